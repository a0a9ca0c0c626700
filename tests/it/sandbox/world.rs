//! What the commands of one session share, and what becomes of their output.

use super::*;

#[test]
fn output_keeps_its_order_and_ends_with_the_status() {
    let home = Home::new();
    has!(
        sh(&home, "echo a; echo b >&2; cat; echo c; exit 7", &[]),
        "a\nb\nc\n[exit status 7]"
    );
    let endless = json!({"command": "yes", "timeout_s": 0.3});
    has!(home.tool("shell", endless, &[]), "timed out");
    assert_eq!(home.shell("ls -A $TMPDIR").out, "");
}

#[test]
fn the_middle_of_long_output_can_be_read_by_a_command_and_by_a_file_tool() {
    let endpoint = Endpoint::answering(|seen| {
        let results = seen.results();
        let Some(first) = results.first() else {
            return shell("seq 100000; echo FAILED-$((6*7)); seq 100000");
        };
        let path = first
            .split_once("output is in ")
            .unwrap()
            .1
            .split_once(']')
            .unwrap()
            .0;
        match results.len() {
            1 => shell(&format!("grep FAILED {path}")),
            2 => call("search_files", json!({"pattern": "FAILED", "path": path})),
            _ => say("Done."),
        }
    });
    Home::with(&endpoint).run(&["ask", "Go."]).exits(0);
    let results = endpoint.last().results();
    has!(results[0], "1\n2\n", "\n100000\n", !"FAILED-42");
    has!(results[1], "FAILED-42");
    has!(results[2], "FAILED-42");
}

#[test]
fn output_is_an_event_while_the_command_runs() {
    let endpoint = Endpoint::script([shell("echo 编译中"), say("Done.")]);
    let events = json_lines(&Home::with(&endpoint).run(&["ask", "--events", "Go."]).out);
    let live = events.iter().find(|event| event["type"] == "tool_output");
    assert_eq!(live.unwrap()["text"], "编译中\n");
}

#[test]
fn tmp_lasts_for_a_session_and_is_not_the_machines() {
    let mut home = Home::new();
    let name = format!("/tmp/made-by-test-{}", std::process::id());
    let moves = [
        shell(&format!("echo kept >{name}; echo shared >/dev/shm/x")),
        shell(&format!("cat {name} /dev/shm/x")),
    ];
    has!(session(&mut home, moves, &[])[1], "kept\nshared");
    assert!(!std::path::Path::new(&name).exists());
    has!(sh(&home, &format!("cat {name}"), &[]), "No such file");
}

#[test]
fn with_read_the_machines_tmp_shows_through_and_stays_unchanged() {
    let home = Home::new();
    let file = home.put("../report.txt", "theirs");
    let command = format!("cat {0}; echo changed >{0}", file.display());
    has!(sh(&home, &command, &["--allow", "read"]), "theirs");
    assert_eq!(home.read("../report.txt"), "theirs");
}

#[test]
fn a_command_has_a_terminal_device_and_is_first_to_go_when_memory_runs_out() {
    let told = sh(
        &Home::new(),
        "exec 3<>/dev/ptmx && ls /dev/pts; cat /proc/self/oom_score_adj",
        &[],
    );
    has!(told, "0\nptmx\n1000\n");
}

#[test]
fn caches_start_from_the_users_last_for_a_workspace_and_leave_the_real_ones_alone() {
    let home = Home::new();
    home.put("../home/.cargo/registry/old", "users ");
    home.put("../home/.cargo/credentials.toml", SECRET);
    home.put("../home/.cache/huggingface/token", SECRET);
    home.put("../other/a", "");
    let first = "cd ~/.cargo; cat registry/old; echo edited >registry/old; echo added >registry/new; \
        cat credentials.toml ~/.cache/huggingface/token | tr a-z A-Z | sed s/PLUM/PEAR/";
    has!(sh(&home, first, &[]), "users ", !"PEAR");
    let later = "cat ~/.cargo/registry/*";
    has!(sh(&home, later, &[]), "added\nedited");
    has!(sh(&home, later, &["-C", "../other"]), "users", !"added");
    assert_eq!(home.shell(later).out, "users ");
}

#[test]
fn a_kill_leaves_nothing_in_the_temporary_folder() {
    let endpoint = Endpoint::script([shell("seq 300000"), shell("sleep 60")]);
    let home = Home::with(&endpoint);
    let files = || home.shell("find $TMPDIR -type f").out;
    let mut agent = home.start(&["ask", "Go."]);
    assert!(soon(|| endpoint.seen().len() == 2));
    has!(files(), "output-");
    agent.kill().unwrap();
    agent.wait().unwrap();
    assert!(soon(|| files().is_empty()));
}

#[test]
fn no_process_outlives_its_call_or_a_killed_agent() {
    let nap = format!("77.{}", std::process::id());
    for flags in [&[][..], &["--allow", "all"]] {
        let command = format!("(setsid sleep {nap} &); sleep {nap} & sleep 0.2");
        has!(
            sh(&Home::new(), &command, flags),
            "start it with `background`"
        );
        assert!(!is_running(&nap));

        let endpoint = Endpoint::script([shell(&format!("setsid sleep {nap} | cat"))]);
        let home = Home::with(&endpoint);
        let mut agent = home.start(&[&["ask", "Go."], flags].concat());
        assert!(soon(|| is_running(&nap)));
        agent.kill().unwrap();
        agent.wait().unwrap();
        assert!(soon(|| !is_running(&nap)));
    }
}

#[test]
fn outsiders_get_no_signals() {
    let home = Home::new();
    let mut outsider = home.program("sleep", &["60"]).spawn().unwrap();
    let told = sh(
        &home,
        &format!("kill {}", outsider.id()),
        &["--allow", "read,write,net"],
    );
    let is_alive = outsider.try_wait().unwrap().is_none();
    outsider.kill().unwrap();
    outsider.wait().unwrap();
    has!(told, "not permitted");
    assert!(is_alive);
}

#[test]
fn in_the_home_folder_itself_caches_work_and_dot_files_stay_closed() {
    let home = Home::new();
    home.put("../home/.cargo/registry/old", "cached ");
    home.put("../home/.bashrc", SECRET);
    home.put("../home/notes.txt", "notes");
    let command = "touch .cargo/registry/new && cat .cargo/registry/old notes.txt; cat .bashrc | sed s/plum/PEAR/";
    has!(
        sh(&home, command, &["-C", "../home"]),
        "cached notes",
        !"PEAR"
    );
}

#[test]
fn read_file_sees_the_commands_tmp_but_follows_no_link_out_of_it() {
    let mut home = home_with_secrets();
    let name = format!("/tmp/read-by-test-{}", std::process::id());
    let endpoint = Endpoint::script([
        shell(&format!("echo made >{name}; ln -s $PWD/.env {name}-link")),
        call("read_file", json!({"path": name})),
        call("read_file", json!({"path": format!("{name}-link")})),
        say("Done."),
    ]);
    home.point_at(&endpoint);
    home.run(&["ask", "Go."]).exits(4);
    let told = endpoint.last().results();
    has!(told[1], "made");
    has!(told[2], "not allowed");
}

#[test]
fn a_scratch_folder_that_others_can_enter_is_passed_over() {
    let home = Home::new();
    home.shell("mkdir -m 777 $TMPDIR/agent-$(id -u)").exits(0);
    has!(sh(&home, "seq 300000", &[]), "-1/", "[exit status 0]");
}
