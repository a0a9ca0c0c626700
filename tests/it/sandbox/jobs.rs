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

#[test]
fn a_later_command_reaches_a_jobs_socket_in_the_workspace() {
    // Outside /tmp, where sockets are judged by Landlock until there is a job.
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let serve = r#"perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Local => "db", Listen => 1);
        open READY, ">ready"; $s->accept->print(6 * 7)'"#;
    let connect = r#"until test -e ready; do sleep 0.05; done
        perl -MIO::Socket::UNIX -e 'print IO::Socket::UNIX->new("db")->getline'"#;
    let flags = ["--allow", "write", "-C", folder.path().to_str().unwrap()];
    let told = session(
        &mut Home::new(),
        [background(serve), shell(connect)],
        &flags,
    );
    has!(told[1], "42\n[exit status 0]");
}
