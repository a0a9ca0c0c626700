//! Each answer to an approval, on a terminal.

use crate::support::*;

const QUESTION: &str = "say why not:";

/// The model writes two files, one after the other, at the end of a pipe.
fn two_writes(home: &mut Home) -> (Pty, Endpoint) {
    let write = |path| {
        call(
            "write_file",
            json!({"path": path, "content": "new\x1b[2J\n"}),
        )
    };
    let endpoint = Endpoint::script([write("a"), write("b"), say("Done.")]);
    home.point_at(&endpoint);
    home.put("a", "old\n");
    (
        Pty::start(home.program("sh", &["-c", "trap : INT; echo piped | agent ask Go."])),
        endpoint,
    )
}

#[test]
fn yes_allows_one_call_and_no_denies_one() {
    let mut home = Home::new();
    let (mut pty, endpoint) = two_writes(&mut home);
    pty.shows("wants to write a\n  @@ -1 +1 @@\n  -old\n  +new␛[2J");
    pty.at(QUESTION, "\r");
    pty.at(QUESTION, "y\r");
    pty.shows("wants to write b");
    pty.at(QUESTION, "n\r");
    assert_eq!(
        (pty.exit_code(), home.read("a"), home.read("b")),
        (0, "new\x1b[2J\n".into(), "(missing)".into())
    );
    has!(endpoint.last().results()[1], "the user said no");
    has!(home.run(&["trace"]).out, "allowed by user");
}

#[test]
fn a_reason_reaches_the_model() {
    let mut home = Home::new();
    let (mut pty, endpoint) = two_writes(&mut home);
    pty.at(QUESTION, "用另一个文件\r");
    pty.shows("wants to write b");
    has!(endpoint.last().results()[0], "said no: 用另一个文件");
    pty.at(QUESTION, "\x03");
    assert_eq!((pty.exit_code(), home.read("a")), (130, "old\n".into()));
}

#[test]
fn always_lasts_for_the_session_and_saved_until_it_is_revoked() {
    for (answer, next_run) in [("a\r", 4), ("s\r", 0)] {
        let mut home = Home::new();
        let (mut pty, _endpoint) = two_writes(&mut home);
        pty.at(QUESTION, answer);
        assert_eq!(
            (pty.exit_code(), home.read("b")),
            (0, "new\x1b[2J\n".into())
        );
        let write = || {
            home.run(&[
                "tools",
                "call",
                "write_file",
                r#"{"path": "c", "content": ""}"#,
            ])
        };
        write().exits(next_run);
        assert_eq!(
            home.read("../home/agent/config.toml")
                .contains(r#"allow = ["write"]"#),
            next_run == 0
        );
        home.run(&["trust", "--revoke"]).exits(0);
        write().exits(4);
    }
}

#[test]
fn a_command_can_ask_for_one_right_once() {
    let command = |needs: Value| call("shell", json!({"command": "echo x >>log", "needs": needs}));
    let endpoint = Endpoint::script([
        command("write".into()),
        command(Value::Null),
        command("all".into()),
        say("Done."),
    ]);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(AGENT, &["ask", "Go."]));
    pty.shows("with the right `write`\n  echo x >>log");
    pty.at(QUESTION, "y\r");
    pty.at("[y]es, [n]o, or say why not:", "n\r");
    assert_eq!((pty.exit_code(), home.read("log")), (0, "x\n".into()));
}

#[test]
fn one_approval_grants_several_rights_and_names_the_host() {
    let first = json!({"command": "echo x >>log", "needs": "write,net:registry.example"});
    let later = json!({"command": "echo ${HTTPS_PROXY%:*} >>log"});
    let endpoint = Endpoint::script([call("shell", first), call("shell", later), say("Done.")]);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(AGENT, &["ask", "Go."]));
    pty.shows("write,net:registry.example");
    pty.at(QUESTION, "a\r");
    assert_eq!(pty.exit_code(), 0);
    assert_eq!(home.read("log"), "x\nhttp://127.0.0.1\n");
}
