//! Commands in the background.

use super::*;

fn background(command: &str) -> Reply {
    call("shell", json!({"command": command, "background": true}))
}

#[test]
fn a_job_is_read_in_pieces_and_waited_for() {
    let mut home = Home::new();
    let moves = [
        background(
            "echo first-$((1)); until test -e /tmp/go; do sleep 0.05; done; echo second-$((2)); exit 3",
        ),
        shell("touch /tmp/go"),
        call("job", json!({"id": 1, "wait_s": 60})),
        call("job", json!({"id": 2})),
    ];
    let told = session(&mut home, moves, &[]);
    has!(told[0], "[job 1: running]");
    has!(told[2], "second-2\n[job 1: ended with exit status 3]");
    assert_eq!(told.concat().matches("first-1").count(), 1);
    has!(told[3], "no job 2");
}

#[test]
fn a_job_ends_when_it_is_stopped_or_its_session_ends() {
    let nap = format!("78.{}", std::process::id());
    let sleep = format!("sleep {nap}");
    let endpoint = Endpoint::script([
        background(&sleep),
        background(&sleep),
        call("job", json!({"id": 1, "stop": true})),
        say("Done."),
    ]);
    Home::with(&endpoint).run(&["ask", "Go."]).exits(0);
    has!(endpoint.last().results()[2], "[job 1: stopped]");
    assert!(soon(|| !is_running(&nap)));
    // The tool costs nothing until there is a job.
    assert!(!endpoint.seen()[0].tools().contains(&"job"));
    assert!(endpoint.seen()[1].tools().contains(&"job"));
}
