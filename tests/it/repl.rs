//! The REPL, on a terminal.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn repl(replies: impl IntoIterator<Item = Reply>) -> (Home, Endpoint, Pty) {
    let endpoint = Endpoint::script(replies);
    let home = Home::with(&endpoint);
    let pty = Pty::start(home.program(AGENT, &[]));
    (home, endpoint, pty)
}

#[test]
fn a_conversation_is_remembered_and_its_history_lasts() {
    let (home, endpoint, mut pty) = repl([
        call("calculator", json!({"expr": "6*7"})),
        say("It is 42."),
        say("Still 42."),
    ]);
    pty.enter(&format!("六乘八\x7f七? {KEY}"));
    pty.shows("✓ calculator 6*7 → 6*7 = 42");
    pty.shows("It is 42.\n200 in, 20 out · ");
    pty.enter("Sure?");
    pty.shows("Still 42.");
    has!(endpoint.last().text, "六乘七?", "It is 42.");
    pty.enter("exit");
    assert_eq!(pty.exit_code(), 0);
    has!(home.stored(), !KEY);

    let mut pty = Pty::start(home.program(AGENT, &["-c"]));
    pty.shows("> Sure?\n\nStill 42.");
    pty.at("\n>", "\x1b[A\x1b[A");
    pty.at("> Sure?", "\x15");
    pty.at("\n>", "\x04");
    assert_eq!(pty.exit_code(), 0);
}

#[test]
fn markdown_is_rendered_and_escapes_never_reach_the_terminal() {
    let long = "汉字".repeat(25) + "。结束";
    let (_home, _endpoint, mut pty) = repl([say(&format!(
        "# Title\n**注意：**这是 \x1b]0;evil\x07\n- a\\*b, **kwargs and **opts\n\n| 名称 | n |\n|---|--:|\n| a | 100 |\n\n{long}\n```rust\nfn x() {{}}\n```"
    ))]);
    pty.enter("Go.");
    pty.shows("Title\n注意：这是 ␛]0;evil␇\n• a*b, **kwargs and **opts\n\n名称 │   n\n─────┼────\na    │ 100\n");
    pty.shows("汉\n字。结束\n```rust\nfn x() {}");
    has!(pty.raw(), "\x1b[35mfn\x1b[0m", !"\x1b]0;");
}

#[test]
fn no_color_turns_colours_off() {
    let endpoint = Endpoint::script([say("**bold** `code`")]);
    let mut home = Home::with(&endpoint);
    home.set("NO_COLOR", "1");
    let pty = Pty::start(home.program(AGENT, &["ask", "-q", "Go."]));
    pty.shows("**bold** `code`");
    has!(pty.raw(), !"\x1b[0m");
}

#[test]
fn a_paste_and_a_continued_line_are_one_message_each() {
    let (_home, endpoint, mut pty) = repl([say("One."), say("Two.")]);
    pty.enter("\x1b[200~first\nsecond\x1b[201~");
    pty.shows("One.");
    pty.enter("third\\");
    pty.at("\\", "fourth\r");
    pty.shows("Two.");
    assert_eq!(
        endpoint.seen().iter().map(Seen::prompt).collect::<Vec<_>>(),
        ["first\nsecond", "third\nfourth"]
    );
}

#[test]
fn ctrl_c_stops_the_answer_and_the_conversation_goes_on() {
    let slow = call("shell", json!({"command": "sleep 30"}));
    let (_home, endpoint, mut pty) = repl([
        say("half an answer and more").until(2, Part::Pause(30_000)),
        slow,
        say("Fine."),
    ]);
    for (question, sign) in [("One.", "half an"), ("Two.", "$ sleep 30")] {
        pty.enter(question);
        pty.shows(sign);
        pty.press("\x03");
    }
    pty.enter("Three.");
    pty.shows("Fine.");
    has!(
        endpoint.last().text,
        "half an answer\\n[interrupted]",
        "Two.\\n\\n[The user cancelled",
        "Three."
    );
}

#[test]
fn slash_commands_work_and_complete() {
    let (home, endpoint, mut pty) =
        repl([say("First."), say("Again."), say("Forked."), say("Fresh.")]);
    let steps = [
        ("/he\t", "/retry"),
        ("/tools", "get_weather"),
        ("/rights r\t", "nothing is granted"),
        ("/model mm", "does not list that one"),
        ("/model", "/model NAME takes"),
        ("/compact", "too little"),
        ("!!printf un%s ended; exit 3", "unended   "),
        ("/modle", "Did you mean `model`"),
        ("Question.", "First."),
        ("/retry", "Again."),
        ("/trace", "decides to answer"),
        ("/usage", "200 in"),
    ];
    for (typed, shown) in steps {
        pty.enter(typed);
        pty.shows(shown);
    }
    has!(endpoint.last().text, "Question.", !"First.");
    pty.enter("/fork");
    pty.enter("/model other");
    pty.enter("More.");
    pty.shows("Forked.");
    has!(endpoint.last().text, "Again.", r#""model":"other""#);
    pty.enter("/new");
    pty.enter("Anew.");
    pty.shows("Fresh.");
    has!(endpoint.last().text, !"Question.");
    let sessions = home.run(&["sessions", "--json"]).json();
    assert_eq!(sessions.as_array().unwrap().len(), 3);
    pty.enter(&format!("/resume {}", sessions[2]["id"].as_str().unwrap()));
    pty.shows("2 messages\n\n> Question.");
    pty.enter("/memory add I like tea");
    pty.enter("/memory");
    pty.shows("user  I like tea");
}

#[test]
fn files_commands_the_editor_and_skills_feed_a_question() {
    let endpoint = Endpoint::script([say("One."), say("Two."), say("Three.")]);
    let mut home = Home::with(&endpoint);
    home.put("notes.txt", "file-text");
    home.put(
        ".agents/skills/release/SKILL.md",
        "---\ndescription: x\n---\nskill-body",
    );
    home.set("EDITOR", "echo from-editor >");
    let mut pty = Pty::start(home.program(AGENT, &[]));
    pty.enter("!echo shared-$((1+1))");
    pty.enter("!!echo private-$((1+1))");
    pty.enter("看@not\t的内容");
    pty.shows("One.");
    has!(
        endpoint.last().prompt(),
        "file-text",
        "shared-2",
        !"private-2"
    );
    pty.enter("/edit");
    pty.shows("Two.");
    assert_eq!(endpoint.last().prompt(), "from-editor");
    pty.enter("/release 1.2");
    pty.shows("Three.");
    has!(endpoint.last().prompt(), "1.2", "skill-body");
}

#[test]
fn plan_changes_nothing_until_it_is_approved_and_undo_takes_it_back() {
    let write = || call("write_file", json!({"path": "a", "content": "x"}));
    let endpoint = Endpoint::script([
        write(),
        call("shell", json!({"command": "touch a"})),
        say("I would write a."),
        write(),
        say("Still only a plan."),
        write(),
        say("Written."),
    ]);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(AGENT, &["--allow", "write"]));
    pty.enter("/plan make a");
    pty.shows("I would write a.");
    assert_eq!(home.read("a"), "(missing)");
    pty.at("[y/N]", "n\r");
    pty.enter("/retry");
    pty.shows("Still only a plan.");
    assert_eq!(home.read("a"), "(missing)");
    pty.at("[y/N]", "y\r");
    pty.shows("Written.");
    assert_eq!(home.read("a"), "x");
    pty.enter("/undo");
    pty.shows("removed a");
    assert_eq!(home.read("a"), "(missing)");
}

#[test]
fn a_turns_changes_are_counted_shown_redone_and_rewound() {
    let write = call("write_file", json!({"path": "a", "content": "new\n"}));
    let endpoint = Endpoint::script([write, say("Written.")]);
    let home = Home::with(&endpoint);
    home.put("a", "old\n");
    let mut pty = Pty::start(home.program(AGENT, &["--allow", "write"]));
    for (typed, shown, content) in [
        ("Change a.", "changed 1 file (+1 -1)", "new\n"),
        ("/diff", "\n-old\n+new", "new\n"),
        ("/undo", "> /undo", "old\n"),
        ("/redo", "> /redo", "new\n"),
        ("/rewind", " 1  Change a.", "new\n"),
        ("/rewind 1", "> /rewind 1", "old\n"),
    ] {
        pty.enter(typed);
        pty.shows(shown);
        assert!(soon(|| home.read("a") == content), "{typed}");
    }
    pty.ends_with("\n> Change a.");
}

#[test]
fn at_a_bound_it_offers_to_go_on() {
    let endpoint = Endpoint::script([call("get_time", json!({})), say("Noon.")]);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(AGENT, &["--max-steps", "1"]));
    pty.enter("Time?");
    pty.at("Go on? [y/N]", "y\r");
    pty.shows("Noon.");
}

#[test]
fn the_first_run_leads_past_a_wrong_key_to_an_answer_and_saves_the_choice() {
    let endpoint = Endpoint::answering(|seen| match seen.path.ends_with("/models") {
        _ if !seen.head.contains(KEY) => error(401, "no"),
        true => json_reply(json!({"data": [{"id": "m"}, {"id": "other"}]})),
        false => say("Hello."),
    });
    let home = Home::new();
    home.configure("# readable by all");
    let mut pty = Pty::start(home.program(AGENT, &[]));
    pty.at("server:", "99\r");
    pty.shows("none of these");
    for (key, shown) in [("wrong", "refused that key"), (KEY, "It has m, other")] {
        pty.at(
            "server:",
            &format!("{}\r", endpoint.url.trim_start_matches("http://")),
        );
        pty.at("not shown):", &format!("{key}\r"));
        pty.shows(shown);
    }
    pty.at("Model [m]:", "\r");
    pty.enter("Hi.");
    pty.shows("Hello.");
    has!(pty.raw(), !KEY);
    has!(
        home.shell("ls -l $AGENT_HOME/config.toml").out,
        "-rw-------"
    );
    assert_eq!(home.run(&["ask", "Again."]).out, "Hello.\n");
    home.run(&["ask", "-m", "other", "Again."]).exits(0);
    assert_eq!(endpoint.last().json["model"], "other");
    home.shell("MODEL_NAME=third agent ask Again.").exits(0);
    assert_eq!(endpoint.last().json["model"], "third");
}

#[test]
fn stars_in_arithmetic_and_long_addresses_stay_whole() {
    let (sums, url) = (
        "x**2+y**2, w*h+a*b, a/** b/**, f(*a, **k), a[0](x), 单价*数量+运费*件数, N(*), S(*)",
        format!("https://example.com/{}", "a".repeat(120)),
    );
    let (_home, _endpoint, mut pty) = repl([say(&format!("{sums} **bold** {url}"))]);
    pty.enter("Go.");
    pty.shows(&format!("{sums} bold"));
    pty.shows("100 in");
    has!(pty.raw(), url);
}

#[test]
fn lines_that_are_typed_ahead_are_each_asked() {
    let (_home, endpoint, mut pty) = repl([say("One."), say("Two.")]);
    pty.enter("first\rsecond");
    pty.shows("Two.");
    assert_eq!(
        endpoint.seen().iter().map(Seen::prompt).collect::<Vec<_>>(),
        ["first", "second"]
    );
}

#[test]
fn the_connection_is_made_before_the_question_is_sent() {
    let (_home, endpoint, mut pty) = repl([say("Hello.")]);
    assert!(soon(|| endpoint.connections() == 1));
    pty.at("\n>", "Hi");
    pty.at("> Hi", ".\r");
    pty.shows("Hello.");
    assert_eq!(endpoint.connections(), 1);
}

#[test]
fn neither_a_link_with_a_secrets_name_nor_a_file_of_a_shorter_name_is_attached() {
    let (home, endpoint, mut pty) = repl([say("Read.")]);
    home.put("sub/settings", "hidden");
    std::os::unix::fs::symlink("settings", home.work.join("sub/.env")).unwrap();
    pty.enter("Read @sub/.env");
    pty.shows("holds secrets");
    pty.enter("Read @sub/settings.bak.");
    pty.shows("Read.");
    has!(endpoint.last().text, !"hidden");
}

#[test]
fn a_compaction_that_fails_loses_nothing() {
    let no_summary = call("get_time", json!({}));
    let (_home, endpoint, mut pty) =
        repl([say("First."), say("Second."), no_summary, say("Third.")]);
    for (typed, shown) in [
        ("a", "First."),
        ("b", "Second."),
        ("/compact", "no summary"),
        ("c", "Third."),
    ] {
        pty.enter(typed);
        pty.shows(shown);
    }
    assert_eq!(endpoint.last().messages().len(), 6);
}

#[test]
fn setting_up_again_changes_the_key_and_keeps_the_rest() {
    let (home, endpoint) = (Home::new(), Endpoint::script([say("")]));
    let other = "[models.main]\nprovider = 'ollama'\n";
    home.configure(&format!(
        "{other}[models.main2]\nbase_url = '{}'\nname = 'mine' # why\napi_key = 'old'\n",
        endpoint.url
    ));
    let mut pty = Pty::start(home.program(AGENT, &["setup"]));
    pty.at("server:", &format!("{}\r", endpoint.url));
    pty.at("not shown):", &format!("'{KEY}'\r"));
    pty.at("Model [mine]:", "\r");
    assert_eq!(pty.exit_code(), 0);
    has!(
        home.read("../home/agent/config.toml"),
        "model = \"main2\"",
        other,
        "'mine' # why",
        format!("= \"{KEY}\""),
        !"old"
    );
}

#[test]
fn a_paste_during_an_answer_waits_as_one_question() {
    let pasted = Arc::new(AtomicBool::new(false));
    let flag = pasted.clone();
    let held = say("First part ends.").with(
        1,
        Part::Until(Arc::new(move || flag.load(Ordering::SeqCst))),
    );
    let (home, endpoint, mut pty) = repl([held, say("Second.")]);
    pty.enter("Go.");
    pty.shows("First");
    pty.press("look at\r!touch made\rplease");
    pty.shows("please");
    pasted.store(true, Ordering::SeqCst);
    pty.at("\n> look at\n!touch made\nplease", "\r");
    pty.shows("Second.");
    assert_eq!(
        (endpoint.last().prompt(), &*home.read("made")),
        ("look at\n!touch made\nplease", "(missing)")
    );
}

#[test]
fn ctrl_c_stops_the_shells_loop_too() {
    let endpoint = Endpoint::script([say("half an answer").until(1, Part::Pause(30_000))]);
    let home = Home::with(&endpoint);
    let mut pty = Pty::start(home.program(
        "bash",
        &["-c", "for n in 1 2; do agent ask Go.; done; true"],
    ));
    pty.shows("half");
    pty.press("\x03");
    assert_ne!(pty.exit_code(), 0);
    assert_eq!(endpoint.seen().len(), 1);
}

#[test]
fn a_fence_may_open_on_a_line_of_a_list() {
    let (_home, _endpoint, mut pty) = repl([say("1. ```sh\n   echo **x**\n   ```\n\n**Done**")]);
    pty.enter("Go.");
    pty.shows("echo **x**\n   ```\n\nDone");
}

#[test]
fn a_background_job_is_listed_and_stopped() {
    let job = json!({"command": "echo Listening; sleep 60", "background": true});
    let (_home, _endpoint, mut pty) = repl([call("shell", job), say("Started.")]);
    pty.enter("Go.");
    pty.shows("Started.");
    pty.enter("/jobs");
    pty.shows("1  $ echo Listening; sleep 60  (running");
    pty.enter("/jobs stop 1");
    pty.enter("/jobs");
    pty.shows("(stopped");
}
