//! What a checkpoint covers, and which turn an undo takes.

use super::*;

#[test]
fn every_kind_of_change_is_undone_outside_a_repository() {
    let mut home = Home::new();
    home.put("src/a.py", "a\n");
    home.put("笔记/想法.md", "mine\n");
    home.put("empty", "");
    home.put("big.bin", vec![7; 3 << 20]);
    user(
        &home,
        "ln -s src link; mkdir hollow; mkdir locked; echo x >locked/f; chmod 555 locked; echo y >\"$(printf 'gbk\\272\\274')\"",
    );
    for command in [
        "chmod 755 locked; rm -r ./*",
        "mv src lib; mkdir -p new/deep; echo 1 >new/deep/f; echo more >>big.bin",
        "chmod 600 src/a.py; chmod 700 src; ln -sfn 笔记 link",
        "rm -r src; echo file >src; rm empty; mkdir empty; touch empty/f; rm link; mkdir link",
        "rm -r src; ln -s ../tmp src",
        "echo z >locked/f; cp -p src/a.py keep; echo b >src/a.py; touch -r keep src/a.py; rm keep",
    ] {
        goes_back_and_forth(&mut home, command);
    }
    assert!(!home.work.join("../tmp/a.py").exists());
    user(&home, "chmod 755 locked");
}

#[test]
fn undo_goes_back_turn_by_turn_and_redo_comes_forward() {
    let mut home = Home::new();
    home.put("a", "0\n");
    turn(&mut home, "echo 1 >a", &["--session", "s"]);
    let write = json!({"path": "d/e/b", "content": "b"});
    let replies = [
        call("write_file", write),
        shell_call("echo 2 >a; echo c >>d/e/b"),
        say("Done."),
    ];
    home.ask(replies, &["--session", "s", "--allow", "write", "Second."])
        .0
        .exits(0);

    let said = home.run(&["undo"]).exits(0).out;
    assert_eq!(
        said,
        "put back a\nremoved d/e/b\nThese were the changes for: Second.\n`agent redo` makes them again.\n"
    );
    assert!(home.read("a") == "1\n" && !home.work.join("d").exists());
    home.run(&["undo", "s"]).exits(0);
    assert_eq!(home.read("a"), "0\n");
    has!(home.run(&["undo"]).exits(1).err, "nothing to undo");
    for content in ["1\n", "2\n"] {
        home.run(&["redo"]).exits(0);
        assert_eq!(home.read("a"), content);
    }
    has!(home.run(&["redo"]).exits(1).err, "nothing to redo");

    let (_, endpoint) = home.ask([say("Yes.")], &["--session", "s", "Still there?"]);
    has!(
        endpoint.last().text,
        "The user undid your changes to a, d/e/b.",
        "The user restored your changes to a."
    );
}

#[test]
fn an_earlier_turn_is_taken_only_when_asked_for() {
    let mut home = Home::new();
    home.put("a", "0\n");
    turn(&mut home, "echo 1 >a", &[]);
    turn(&mut home, "echo 2 >a", &[]);
    home.ask([say("Hello.")], &["Just a question."]).0.exits(0);
    has!(
        home.run(&["undo"]).exits(1).err,
        "the last turn changed no file",
        "--earlier"
    );
    assert_eq!(home.run(&["diff"]).exits(0).out, "");
    has!(home.run(&["diff", "--earlier"]).exits(0).out, "-1\n+2\n");
    home.run(&["undo", "--earlier"]).exits(0);
    assert_eq!(home.read("a"), "1\n");
    // The turn before that belongs to another session.
    has!(home.run(&["undo"]).exits(1).err, "--earlier");
    home.run(&["undo", "--earlier"]).exits(0);
    assert_eq!(home.read("a"), "0\n");
}

#[test]
fn a_run_that_saves_nothing_lists_its_changes_and_is_not_passed_over() {
    let mut home = Home::new();
    turn(&mut home, "echo wanted >a", &[]);
    let stored = home.stored();
    let command = json!({"command": "echo unwanted >b"});
    let replies = [call("shell", command), say("Done.")];
    let (run, _) = home.ask(
        replies,
        &["--allow", "write", "--no-session", "--json", "Go."],
    );
    assert_eq!(run.json()["changed"], json!(["b"]));
    assert_eq!(home.stored(), stored);
    has!(home.run(&["undo"]).exits(1).err, "had no checkpoint");
    assert_eq!(home.read("a"), "wanted\n");
}

#[test]
fn a_run_that_cannot_write_takes_no_checkpoint() {
    let mut home = Home::new();
    home.put("a", "0");
    has!(
        home.model_calls("shell", json!({"command": "ls"}), &[]).1,
        "a"
    );
    assert!(!home.data.join("checkpoints").exists());
}

#[test]
fn a_call_with_no_model_can_be_undone() {
    let home = Home::new();
    home.put("a", "0");
    home.tool("shell", json!({"command": "rm a"}), WRITE);
    assert_eq!(home.read("a"), "(missing)");
    let undone = home.run(&["undo", "--json"]).exits(0).json();
    assert_eq!(undone["files"], json!([home.work.join("a")]));
    assert_eq!(home.read("a"), "0");
}

#[test]
fn a_batch_is_undone_as_one() {
    let endpoint = Endpoint::answering(|seen| match seen.results().len() {
        0 => shell_call(&format!("echo done >{0}; echo {0} >>all", seen.prompt())),
        _ => say("Done."),
    });
    let home = Home::with(&endpoint);
    home.put("all", "");
    home.put("rows.txt", "r1\nr2\nr3\nr4\n");
    let before = files(&home.work);
    home.run(&[
        "batch",
        "rows.txt",
        "-j",
        "4",
        "--allow",
        "write",
        "-o",
        "out.jsonl",
    ])
    .exits(0);
    assert_eq!(home.read("all").lines().count(), 4);
    home.run(&["undo"]).exits(0);
    let mut after = files(&home.work);
    assert!(after.remove(Path::new("out.jsonl")).is_some());
    assert_eq!(after, before);
}

#[test]
fn folders_that_a_tool_rebuilds_are_left_out_and_named() {
    let mut home = Home::new();
    home.put("app/index.js", "0");
    home.put("app/node_modules/p/lib/deep.js", "0");
    home.put("env/pyvenv.cfg", "");
    home.put("target/notes.txt", "no tool made this");
    turn(
        &mut home,
        "echo 1 >app/node_modules/p/lib/deep.js; rm -r target",
        &[],
    );
    has!(
        home.run(&["undo"]).exits(0).out,
        "put back target/notes.txt",
        "left app/node_modules changed",
        !"env"
    );
    assert_eq!(home.read("app/node_modules/p/lib/deep.js"), "1\n");

    turn(&mut home, "rm -r env", &[]);
    has!(home.run(&["undo"]).exits(1).err, "changed only env");
    home.put("service/pyvenv.cfg", "");
    home.put("service/app.py", "no tool made this");
    goes_back_and_forth(&mut home, "rm service/app.py");
    goes_back_and_forth(&mut home, "mv app web");
    // A mark that appears during the turn does not take a folder out of its checkpoint.
    goes_back_and_forth(&mut home, "touch app/CACHEDIR.TAG; rm app/index.js");
}

#[test]
fn a_killed_or_interrupted_turn_is_undone_and_later_edits_are_kept() {
    for signal_number in [libc::SIGKILL, libc::SIGINT] {
        let endpoint = Endpoint::script([
            shell_call("echo 1 >a"),
            shell_call(&format!("echo 2 >a; rm b; {THEN_HANG}")),
        ]);
        let home = Home::with(&endpoint);
        for name in ["a", "b", "c"] {
            home.put(name, "0");
        }
        kill_when_ready(
            &home,
            home.start(&["ask", "--allow", "write", "Go."]),
            signal_number,
        );
        home.put("c", "mine");
        home.put("d", "mine");
        home.run(&["undo"]).exits(0);
        assert_eq!(
            ["a", "b", "c", "d", "ready"].map(|name| home.read(name)),
            ["0", "0", "mine", "mine", "(missing)"]
        );
    }
}

#[test]
fn the_undo_records_of_format_1_still_work() {
    let home = Home::new();
    let session = include_str!("../../formats/undo-1.jsonl")
        .replace("{WORK}", home.work.to_str().unwrap())
        .replace("{DATA}", home.data.to_str().unwrap());
    home.put("../home/agent/sessions/old.jsonl", session);
    home.put("../home/agent/sessions/old.undo/8b6fde53cefa1303", "MQ==");
    // The session has three turns, and the third is undone.
    home.put("a.txt", "two\n");
    home.put("app.conf", format!("key = {KEY}\nport = 2\n"));
    home.put("d/e/new.txt", "mine\n");
    has!(
        home.run(&["undo", "old"]).exits(1).err,
        "nothing was undone"
    );
    home.put("d/e/new.txt", "new\n");
    let after_second = files(&home.work);

    has!(
        home.run(&["diff", "--earlier", "old"]).exits(0).out,
        "-one\n+two\n"
    );
    has!(home.run(&["undo", "old"]).exits(0).out, "Second.");
    assert_eq!(home.read("app.conf"), format!("key = {KEY}\nport = 1\n"));
    assert!(home.read("a.txt") == "one\n" && !home.work.join("d").exists());
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("a.txt"), "zero\n");
    home.run(&["redo"]).exits(0);
    home.run(&["redo"]).exits(0);
    assert_eq!(files(&home.work), after_second);
}

#[test]
fn rewind_takes_back_all_turns_since_a_question_or_none() {
    let mut home = Home::new();
    for (question, command) in [
        ("One.", "echo 1 >a"),
        ("Two.", "echo 2 >a; echo 2 >b"),
        ("Three.", "echo 3 >a"),
    ] {
        let flags = ["--session", "s", "--allow", "write", question];
        home.ask([shell_call(command), say("Done.")], &flags)
            .0
            .exits(0);
    }
    home.put("b", "mine");
    let endpoint = Endpoint::script([say("Answered.")]);
    home.point_at(&endpoint);
    let mut pty = Pty::start(home.program(AGENT, &["--session", "s"]));
    pty.enter("/rewind 2");
    pty.shows("nothing was undone");
    assert_eq!([home.read("a"), home.read("b")], ["3\n", "mine"]);

    pty.enter("/rewind 2 --keep");
    pty.shows("Back before: Two.");
    assert_eq!([home.read("a"), home.read("b")], ["1\n", "mine"]);
    // The question is in the editor again.
    pty.at("> Two.", "\r");
    pty.shows("Answered.");
    has!(endpoint.last().text, "One.", "Two.", !"Three.", !"echo 2");
}
