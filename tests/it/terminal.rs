//! The screen and the keyboard while the agent works.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::*;

const APPROVAL: &str = "say why not:";

/// Holds a reply back until it is opened.
#[derive(Default)]
struct Latch(Arc<AtomicBool>);

impl Latch {
    fn part(&self) -> Part {
        let is_open = self.0.clone();
        Part::Until(Arc::new(move || is_open.load(SeqCst)))
    }

    fn open(&self) {
        self.0.store(true, SeqCst);
    }
}

/// The REPL, with "Go." asked.
fn working(replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> (Home, Endpoint, Pty) {
    let endpoint = Endpoint::script(replies);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(AGENT, flags));
    pty.enter("Go.");
    (home, endpoint, pty)
}

fn endless() -> Reply {
    say("half an answer").until(1, Part::Pause(30_000))
}

fn write_a() -> Reply {
    call("write_file", json!({"path": "a", "content": "x\n"}))
}

#[test]
fn typing_stays_out_of_the_answer_and_comes_back_at_the_prompt() {
    let latch = Latch::default();
    let (_home, _endpoint, mut pty) =
        working([say("It is due in March.").with(1, latch.part())], &[]);
    pty.shows("It is d");
    pty.at("\n»", "\x1b[A\x1b[A欧元呢x\x7f\x01用");
    pty.ends_with("\n» 用欧元呢");
    latch.open();
    has!(
        pty.ends_with("\n> 用欧元呢"),
        "> Go.\n\nIt is due in March.\n",
        !"»"
    );
}

#[test]
fn an_entered_line_reaches_the_model_at_the_next_step_and_a_command_waits() {
    let latch = Latch::default();
    let first = call("get_time", json!({})).with(0, latch.part());
    let (_home, endpoint, mut pty) = working([first, say("Done.")], &[]);
    assert!(soon(|| endpoint.seen().len() == 1));
    for line in ["停，只改中文文档", "/rights"] {
        pty.at("\n»", &format!("{line}\r"));
        pty.shows(&format!("next: {line}"));
    }
    latch.open();
    pty.shows("> 停，只改中文文档\n\nDone.");
    pty.shows("> /rights\nnothing is granted");
    assert_eq!(endpoint.seen().len(), 2);
    assert_eq!(endpoint.last().prompt(), "停，只改中文文档");
}

#[test]
fn escape_stops_the_answer_and_hands_back_what_was_entered() {
    let (_home, endpoint, mut pty) = working([endless()], &[]);
    pty.shows("half an");
    pty.at("\n»", "and then\r");
    pty.shows("next: and then");
    pty.press("\x1b");
    has!(pty.ends_with("\n> and then"), "interrupted");
    assert_eq!(endpoint.seen().len(), 1);
}

#[test]
fn nothing_that_was_typed_ahead_answers_an_approval() {
    let latch = Latch::default();
    let (home, endpoint, mut pty) = working([write_a().with(0, latch.part()), say("Done.")], &[]);
    assert!(soon(|| endpoint.seen().len() == 1));
    pty.at("\n»", "y\r");
    pty.shows("next: y");
    pty.at("\n»", "yes");
    pty.ends_with("» yes");
    latch.open();
    pty.at(APPROVAL, "\r");
    pty.shows(&format!("{APPROVAL} \n[y]es"));
    pty.at(APPROVAL, "n\r");
    pty.ends_with("\n> yes");
    assert_eq!(
        (&*home.read("a"), endpoint.last().prompt()),
        ("(missing)", "y")
    );
}

#[test]
fn words_at_the_plans_question_revise_it_and_change_nothing() {
    let endpoint = Endpoint::script([say("1. Edit. 2. Deploy."), write_a(), say("1. Edit only.")]);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(AGENT, &["--allow", "write"]));
    pty.enter("/plan Fix it");
    pty.at("[y/N]", "不要第二步\r");
    pty.shows("1. Edit only.");
    pty.at("[y/N]", "\x1b");
    pty.ends_with("\n>");
    has!(endpoint.last().text, "不要第二步");
    assert_eq!(home.read("a"), "(missing)");
}

#[test]
fn a_signal_leaves_the_terminal_in_order() {
    for (number, status) in [
        (libc::SIGTERM, 143),
        (libc::SIGHUP, 129),
        (libc::SIGQUIT, -1),
    ] {
        let (_home, _endpoint, mut pty) = working([endless()], &[]);
        pty.shows("half an");
        assert!(!pty.is_in_order());
        signal(&pty.child, number);
        assert_eq!(pty.exit_code(), status);
        assert!(
            soon(|| pty.is_in_order() && !pty.screen().contains('»')),
            "{number}"
        );
    }
    let (_home, _endpoint, mut pty) = working([say("Done.")], &[]);
    pty.shows("Done.");
    pty.at("\n>", "x");
    signal(&pty.child, libc::SIGTERM);
    assert_eq!(pty.exit_code(), 143);
    assert!(soon(|| pty.is_in_order()));
}

#[test]
fn ctrl_z_gives_the_terminal_back_and_fg_takes_it_again() {
    let endpoint = Endpoint::script([endless()]);
    let home = Home::with(&endpoint);
    let script =
        "set -m; agent; echo stopped; read line; fg >/dev/null; echo stopped again; read line";
    let mut pty = Pty::start(home.program("sh", &["-c", script]));
    pty.enter("Go.");
    pty.shows("half an");
    pty.at("\n»", "draft");
    pty.at("» draft", "\x1a");
    has!(pty.ends_with("stopped"), !"»");
    assert!(pty.is_in_order());
    pty.press("\r");
    pty.at("» draft", "\x1b");
    pty.at("> draft", "\x1a");
    pty.ends_with("stopped again");
    assert!(pty.is_in_order());
}

#[test]
fn a_command_shows_its_output_as_it_runs_and_a_key_shows_all_of_it() {
    let command = "seq 101 130; until [ -e go ]; do sleep 0.05; done";
    let (home, _endpoint, mut pty) = working(
        [call("shell", json!({"command": command})), say("Done.")],
        &[],
    );
    pty.shows(&format!("• $ {command}\n  │ 126\n"));
    home.put("go", "");
    pty.shows("Done.");
    has!(pty.ends_with("\n>"), "│ 130", !"\n111\n");
    pty.at("\n>", "kept\x0f");
    pty.shows("\n111\n");
    pty.ends_with("\n> kept");
}

#[test]
fn a_coding_task_on_a_narrow_screen() {
    let test =
        "seq 1 30; printf '\\033[31mFAILED\\033[0m test_total: 10%%\\r合计应为 6\\n'; exit 1";
    let edit = json!({"path": "app.py", "old": "sum(items) - 1", "new": "sum(items)"});
    let endpoint = Endpoint::script([
        call(
            "shell",
            json!({"command": "cd . && sh test.sh --verbose --maxfail=1 tests/test_total.py"}),
        ),
        call("read_file", json!({"path": "app.py"})),
        call("edit_file", edit),
        say("**已修复：**`total` 多减了 1，现在返回各项之和。"),
    ]);
    let home = Home::with(&endpoint);
    home.put("test.sh", test);
    home.put(
        "app.py",
        "import os\n\ndef total(items):\n    return sum(items) - 1\n",
    );
    let mut pty = Pty::sized(home.program(AGENT, &["ask", "Go."]), 100, 40);
    pty.at(APPROVAL, "y\r");
    assert_eq!(pty.exit_code(), 0);
    pty.shows("现在返回");
    // A loaded machine adds how long a call took.
    let times = regex::Regex::new(r"\s+\(\d+\.\d s\)").unwrap();
    insta::assert_snapshot!(times.replace_all(&pty.screen(), ""));
}

#[test]
fn a_granted_edit_shows_the_start_of_its_diff() {
    let long = call(
        "write_file",
        json!({"path": "a", "content": "line\n".repeat(100)}),
    );
    let (_home, _endpoint, pty) = working([long, say("Done.")], &["--allow", "write"]);
    pty.shows("Done.");
    has!(
        pty.screen(),
        "✓ edit a +100 -0",
        "│ 12 +line\n  │ … 88 more lines"
    );
}

#[test]
fn ask_leaves_what_is_typed_to_the_shell() {
    let latch = Latch::default();
    let endpoint = Endpoint::script([say("It is due in March.").with(1, latch.part())]);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(
        "sh",
        &["-c", "agent ask Go.; read line; echo \"got $line\""],
    ));
    pty.shows("It is d");
    pty.press("ls -l\r");
    latch.open();
    assert_eq!(pty.ends_with("got ls -l"), "It is due in March.\ngot ls -l");
}

#[test]
fn copy_sends_the_code_to_the_clipboard() {
    let (_home, _endpoint, mut pty) = working([say("Run:\n```sh\nls -l\n```")], &[]);
    pty.shows("100 in");
    pty.enter("/copy");
    pty.shows("sent the code (1 line)");
    has!(pty.raw(), "\x1b]52;c;bHMgLWw=\x07");
}

#[test]
fn resume_is_a_numbered_list_and_brings_back_the_last_exchange_and_the_instructions() {
    let endpoint = Endpoint::script([say("Use **plan B**."), say("Yes.")]);
    let home = Home::with(&endpoint);
    home.run(&["ask", "--system", "Be formal.", "Which plan?"])
        .exits(0);
    let mut pty = Pty::start(home.program(AGENT, &[]));
    pty.enter("/resume");
    pty.shows("\n 1  ");
    pty.enter("1");
    pty.shows("> Which plan?\n\nUse plan B.");
    pty.enter("Sure?");
    pty.shows("Yes.");
    has!(endpoint.last().text, "Be formal.", "Which plan?");
}
