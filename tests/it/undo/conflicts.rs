//! The user, background jobs and other runs change files too.

use std::sync::Arc;

use super::*;

/// A turn of two commands, between which the user writes `content` to `path`.
fn turn_around_an_edit(
    home: &mut Home,
    first: Reply,
    (path, content): (&str, &'static str),
    second: &str,
) {
    let path = home.work.join(path);
    let edit = Part::Until(Arc::new(move || fs::write(&path, content).is_ok()));
    let replies = [first, shell_call(second).with(0, edit), say("Done.")];
    home.ask(replies, &["--allow", "write", "Go."]).0.exits(0);
}

#[test]
fn what_the_user_changed_during_or_after_the_turn_stays() {
    let mut home = Home::new();
    for name in ["a", "b", "c"] {
        home.put(name, "0");
    }
    turn_around_an_edit(
        &mut home,
        shell_call("echo 1 >a; mkdir new; touch new/f"),
        ("b", "mine"),
        "rm a",
    );
    home.put("c", "mine");
    home.put("new/mine", "mine");
    home.run(&["undo"]).exits(0);
    assert_eq!(
        ["a", "b", "c", "new/mine", "new/f"].map(|name| home.read(name)),
        ["0", "mine", "mine", "mine", "(missing)"]
    );
}

#[test]
fn an_edit_that_a_later_command_destroyed_comes_back() {
    let mut home = Home::new();
    home.put("b", "0");
    turn_around_an_edit(&mut home, shell_call("true"), ("b", "mine"), "rm b");
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("b"), "mine");
}

#[test]
fn a_file_that_both_changed_stops_everything_and_nothing_is_ever_lost() {
    let mut home = Home::new();
    home.put("a", "0");
    home.put("b", "0");
    turn(&mut home, "printf 1 >a; printf 1 >b", &[]);
    home.put("b", "mine");
    let both = |home: &Home| [home.read("a"), home.read("b")];
    has!(
        home.run(&["undo"]).exits(1).err,
        "nothing was undone",
        "\n  b\n",
        !"\n  a\n",
        "--force"
    );
    assert_eq!(both(&home), ["1", "mine"]);

    home.run(&["undo", "--force"]).exits(0);
    assert_eq!(both(&home), ["0", "0"]);
    home.put("a", "mine too");
    has!(
        home.run(&["redo"]).exits(1).err,
        "nothing was redone",
        "\n  a\n"
    );
    home.run(&["redo", "--force"]).exits(0);
    assert_eq!(both(&home), ["1", "mine"]);
    home.run(&["undo"]).exits(0);
    assert_eq!(both(&home), ["mine too", "0"]);
}

#[test]
fn keep_keeps_the_users_version_and_undoes_the_rest() {
    let mut home = Home::new();
    home.put("a", "0");
    home.put("b", "0");
    turn_around_an_edit(
        &mut home,
        shell_call("printf 1 >a; printf 1 >b"),
        ("b", "mine"),
        "printf + >>b",
    );
    has!(home.run(&["undo"]).exits(1).err, "\n  b\n");
    home.run(&["undo", "--keep"]).exits(0);
    assert_eq!([home.read("a"), home.read("b")], ["0", "mine"]);

    turn(&mut home, "printf 1 >a; printf 1 >b", &[]);
    home.put("b", "mine again");
    has!(
        home.run(&["undo", "--keep"]).exits(0).out,
        "left b as it is"
    );
    assert_eq!([home.read("a"), home.read("b")], ["0", "mine again"]);
}

#[test]
fn undo_never_writes_through_a_link() {
    let mut home = Home::new();
    home.put("d/f", "0");
    turn(&mut home, "rm d/f", &[]);
    user(&home, "rmdir d; ln -s ../tmp d");
    has!(home.run(&["undo"]).exits(1).err, "\n  d\n");
    home.run(&["undo", "--force"]).exits(0);
    assert_eq!(
        [home.read("d/f"), home.read("../tmp/f")],
        ["0", "(missing)"]
    );
    home.run(&["redo"]).exits(0);
    assert!(home.work.join("d").is_symlink());
}

#[test]
fn a_change_beside_a_background_job_is_the_users_to_judge() {
    let mut home = Home::new();
    home.put("b", "0");
    let job = call("shell", json!({"command": "sleep 60", "background": true}));
    turn_around_an_edit(&mut home, job, ("b", "mine"), "touch a");
    has!(
        home.run(&["undo"]).exits(1).err,
        "background job",
        "\n  b\n"
    );
    home.run(&["undo", "--keep"]).exits(0);
    assert_eq!([home.read("a"), home.read("b")], ["(missing)", "mine"]);
}

#[test]
fn a_background_job_that_ends_is_a_command_like_any_other() {
    let mut home = Home::new();
    home.put("a", "0");
    let job = call(
        "shell",
        json!({"command": "sleep 0.5; rm a", "background": true}),
    );
    let wait = call("job", json!({"id": 1, "wait_s": 20}));
    home.ask([job, wait, say("Done.")], &["--allow", "write", "Go."])
        .0
        .exits(0);
    assert_eq!(home.read("a"), "(missing)");
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("a"), "0");
}

#[test]
fn eight_runs_share_a_store_and_each_undoes_only_its_own_file() {
    let endpoint = Endpoint::answering(|seen| match seen.results().len() {
        0 => call(
            "write_file",
            json!({"path": seen.prompt(), "content": "the same content"}),
        ),
        _ => say("Done."),
    });
    let home = Home::with(&endpoint);
    let names: Vec<String> = (0..8).map(|run| format!("run{run}")).collect();
    let start = |name: &String| home.start(&["ask", "--allow", "write", "--session", name, name]);
    let runs: Vec<Child> = names.iter().map(start).collect();
    for run in runs {
        Run::of(run).exits(0);
    }
    for (undone, name) in names.iter().enumerate() {
        assert_eq!(files(&home.work).len(), 8 - undone);
        home.run(&["undo", name]).exits(0);
        assert_eq!(home.read(name), "(missing)");
    }
}

#[test]
fn what_another_run_wrote_during_a_command_is_not_that_commands() {
    let waiting = shell_call("touch mine; until [ -e theirs ]; do sleep 0.05; done");
    let endpoint = Endpoint::script([waiting, say("Done.")]);
    let home = Home::with(&endpoint);
    let slow = home.start(&[
        "ask",
        "--allow",
        "write",
        "--session",
        "slow",
        "--json",
        "Go.",
    ]);
    assert!(soon(|| home.work.join("mine").exists()));
    has!(home.run(&["undo"]).exits(1).err, "still changing files");
    home.tool(
        "write_file",
        json!({"path": "theirs", "content": "x"}),
        WRITE,
    );
    assert_eq!(Run::of(slow).exits(0).json()["changed"], json!(["mine"]));
    home.run(&["undo", "slow"]).exits(0);
    assert_eq!([home.read("mine"), home.read("theirs")], ["(missing)", "x"]);
}

#[test]
fn edits_that_met_in_one_file_are_undone_one_by_one() {
    let home = Home::new();
    home.put("todo", "0;\n1;\n2;\n3;\n4;\n5;\n6;\n7;\n");
    let start = |task: usize| {
        let edit = json!({"path": "todo", "old": format!("{task};"), "new": "x;"}).to_string();
        home.start(&["tools", "call", "edit_file", &edit, "--allow", "write"])
    };
    for run in Vec::from_iter((0..8).map(start)) {
        Run::of(run).exits(0);
    }
    for _ in 0..8 {
        home.run(&["undo", "--earlier"]).exits(0);
    }
    assert_eq!(home.read("todo"), "0;\n1;\n2;\n3;\n4;\n5;\n6;\n7;\n");
}
