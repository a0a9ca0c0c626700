//! The loop, its bounds, and what `ask` reads and prints.

use crate::support::*;

fn sum(n: usize) -> Reply {
    call("calculator", json!({"expr": format!("{n}+1")}))
}

#[test]
fn every_call_is_answered_and_only_the_answer_is_printed() {
    let narrated = calls(&[
        ("calculator", json!({"expr": "123*456"})),
        ("get_time", json!({"timezone": "UTC+8"})),
    ]);
    let narrated = narrated.with(0, say("Let me.").parts.remove(0));
    let (run, endpoint) = Home::new().ask([narrated, say("答案是 56088\n\n")], &["Go."]);
    assert_eq!(run.exits(0).out, "答案是 56088\n");
    let results = endpoint.last().results();
    assert_eq!(results[0], "123*456 = 56088 (56,088)");
    has!(results[1], "UTC+08:00");
    assert_eq!(endpoint.connections(), 1);
}

#[test]
fn each_request_begins_with_the_bytes_of_the_one_before() {
    let mut home = Home::new();
    let (_, endpoint) = home.ask([sum(1), sum(2), say("Done.")], &["Go."]);
    let (_, other_run) = home.ask([say("Done.")], &["Go."]);
    for pair in endpoint.seen().windows(2) {
        assert!(
            pair[1]
                .text
                .starts_with(pair[0].text.trim_end_matches("]}"))
        );
    }
    assert_eq!(endpoint.seen()[0].text, other_run.last().text);
}

#[test]
fn bad_calls_become_results_that_say_how_to_do_better() {
    let mut home = Home::new();
    has!(
        home.model_calls("calculater", json!({}), &[]).1,
        "Did you mean `calculator`"
    );
    has!(
        home.model_calls("get_weather", json!({"town": "x"}), &[]).1,
        "\"city\" is a required property"
    );
    has!(
        home.model_calls("calculator", json!("six times seven"), &[])
            .1,
        "not valid JSON",
        "\"expr\""
    );
    has!(
        home.model_calls("no such/tool", json!({}), &[]).1,
        "there is no tool"
    );
}

#[test]
fn harmless_slips_are_mended() {
    let mut home = Home::new();
    home.put("a.txt", "one\ntwo\nthree\n");
    let slips = [
        r#"{"path": "a.txt", "offset": "3", "limit": null,}"#,
        "```json\n{\"path\": \"a.txt\", \"offset\": 3.0}\n```",
        r#""{\"path\":\"a.txt\",\"offset\":3}""#,
    ];
    for arguments in slips {
        assert_eq!(
            home.model_calls("read_file", arguments.into(), &[]).1,
            "three\n"
        );
    }
}

#[test]
fn cut_off_arguments_never_run() {
    let mut home = Home::new();
    let cut = stream(
        vec![call_delta(
            0,
            "write_file",
            &json!(r#"{"path": "a", "content": "hal"#),
        )],
        "length",
    );
    let (_, endpoint) = home.ask([cut, say("Done.")], &["--allow", "write", "Go."]);
    has!(endpoint.last().results()[0], "cut off");
    assert_eq!(home.read("a"), "(missing)");
}

#[test]
fn each_bound_ends_the_run_with_status_3() {
    let endless = || (0..60).map(sum);
    let cycle = (0..60).map(|step| sum(step % 2));
    let cases: [(Vec<Reply>, &[&str], &str, usize); 6] = [
        (endless().collect(), &["--max-steps", "3"], "--max-steps", 3),
        (
            endless().collect(),
            &["--max-tokens", "200"],
            "--max-tokens",
            2,
        ),
        (vec![sum(1)], &[], "repeating", 5),
        (cycle.collect(), &[], "repeating", 8),
        (
            vec![stream(vec![json!({"content": "half"})], "length")],
            &[],
            "cut short",
            1,
        ),
        (
            vec![say("never ends").until(1, Part::Pause(30_000))],
            &["--timeout", "0.3"],
            "--timeout",
            0,
        ),
    ];
    for (replies, flags, cause, steps) in cases {
        let outcome = Home::new()
            .ask(replies, &[flags, &["--json", "Go."]].concat())
            .0
            .exits(3)
            .json();
        assert_eq!(
            (&outcome["status"], &outcome["answer"], &outcome["steps"]),
            (&json!("limit"), &Value::Null, &json!(steps))
        );
        has!(outcome["error"].as_str().unwrap(), cause);
    }
}

#[test]
fn json_and_events_have_their_documented_shape() {
    let outcome = Home::new()
        .ask([sum(1), say("2")], &["--json", "--no-session", "Go."])
        .0
        .json();
    let usage = json!({"input_tokens": 200, "cached_tokens": 0, "cache_write_tokens": 0, "output_tokens": 20, "cost_usd": null});
    let made = json!([{"name": "calculator", "arguments": {"expr": "1+1"}, "status": "ok"}]);
    assert_eq!(
        outcome,
        json!({"status": "ok", "answer": "2", "error": null, "model": "m", "session": null, "steps": 2, "usage": usage, "tool_calls": made,
            "denied": false, "warnings": [], "changed": []})
    );
    let events = json_lines(
        &Home::new()
            .ask([sum(1), say("2")], &["--events", "Go."])
            .0
            .out,
    );
    let types: Vec<_> = events
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        types,
        [
            "step",
            "call_progress",
            "tool_call",
            "tool_result",
            "step",
            "text",
            "done"
        ]
    );
    assert_eq!(
        Home::new().run(&["ask", "--json", "Go."]).exits(2).json()["status"],
        "error"
    );
}

#[test]
fn the_prompt_is_the_arguments_then_the_pipe_then_the_files() {
    let endpoint = Endpoint::script([say("Done.")]);
    let home = Home::with(&endpoint);
    home.put("notes.md", "\u{feff}笔记\n");
    home.put("a.png", b"\x89PNG\r\n\x1a\n");
    let run = home
        .pipe(*b"caf\xe9\n", &["-f", "notes.md", "ask", "Sum", "up"])
        .exits(0);
    assert_eq!(
        endpoint.last().prompt(),
        "Sum up\n\ncaf\u{fffd}\n\n<file path=\"notes.md\">\n笔记\n</file>"
    );
    has!(run.err, "not all UTF-8");
    home.pipe("only piped", &["-f", "a.png"]).exits(0);
    has!(
        endpoint.last().text,
        "only piped",
        "data:image/png;base64,iVBORw0KGgo="
    );
    has!(home.run(&["ask"]).exits(2).err, "no prompt");
    has!(
        home.shell("yes | agent ask Go.").exits(2).err,
        "limit of 64 MB"
    );
}

#[test]
fn a_silent_pipe_names_the_flag_that_skips_it() {
    let endpoint = Endpoint::script([say("Done.")]);
    has!(
        Home::with(&endpoint)
            .shell("(sleep 3; echo late) | agent ask Go.")
            .exits(0)
            .err,
        "add -n"
    );
    has!(endpoint.last().prompt(), "late");
}

#[test]
fn a_closed_reader_is_no_error_but_a_full_disk_is() {
    let endpoint = Endpoint::script([stream(
        vec![json!({"content": "line\n".repeat(50_000)})],
        "stop",
    )]);
    let home = Home::with(&endpoint);
    for flag in ["-q", "--stream"] {
        let run = home.shell(&format!("agent ask {flag} Go. | head -n 1"));
        assert_eq!((&*run.out, &*run.err), ("line\n", ""));
        if std::path::Path::new("/dev/full").exists() {
            has!(
                home.shell(&format!("agent ask {flag} Go. >/dev/full"))
                    .exits(1)
                    .err,
                "cannot write"
            );
        }
    }
}

#[test]
fn signals_give_their_status_and_still_one_json_object() {
    for (number, status) in [(libc::SIGINT, 130), (libc::SIGTERM, 143)] {
        let endpoint = Endpoint::script([say("never ends").until(1, Part::Pause(30_000))]);
        let home = Home::with(&endpoint);
        let child = home.start(&["ask", "--json", "Go."]);
        assert!(soon(|| !endpoint.seen().is_empty()));
        signal(&child, number);
        assert_eq!(Run::of(child).exits(status).json()["status"], "interrupted");
    }
}

#[test]
fn the_key_appears_in_no_output_request_or_file() {
    let mut home = Home::new();
    home.put("notes.txt", format!("before {KEY} after"));
    let replies = [
        call("read_file", json!({"path": "notes.txt"})),
        say("Done."),
    ];
    let (run, endpoint) = home.ask(replies, &["--events", "-v", &format!("my key is {KEY}")]);
    has!(endpoint.last().results()[0], "before ", " after");
    has!(endpoint.last().text, !KEY);
    has!(run.err, "1 secret in the input", !KEY);
    has!(run.out, !KEY);
    let (run, _) = home.ask([error(401, &format!("bad key {KEY}"))], &["Go."]);
    has!(run.exits(1).err, "OPENAI_API_KEY", !KEY);
    has!(home.stored(), !KEY);
}

#[test]
fn a_right_total_that_differs_from_the_calculators_result_stands() {
    let replies = [call("calculator", json!({"expr": "1500*12"})), say("18500")];
    let (run, endpoint) = Home::new().ask(
        replies,
        &["Rent is 1500 a month, and a fee of 500. The year's total?"],
    );
    assert_eq!(run.exits(0).out, "18500\n");
    assert_eq!(endpoint.seen().len(), 2);
}

#[test]
fn a_read_only_call_starts_while_the_reply_streams_and_others_wait_for_its_end() {
    let mut home = Home::new();
    home.configure(
        "[tools.look]\ndescription = 'x'\ncommand = ['touch', 'looked']\nread_only = true",
    );
    let (looked, written) = (home.work.join("looked"), home.work.join("written"));
    let seen_early = std::sync::Arc::new(std::sync::Mutex::new((false, true)));
    let noted = seen_early.clone();
    let midway = move || {
        *noted.lock().unwrap() = (looked.exists(), written.exists());
        looked.exists()
    };
    let both = calls(&[
        ("look", json!({})),
        ("write_file", json!({"path": "written", "content": "x"})),
    ]);
    home.ask(
        [
            both.with(2, Part::Until(std::sync::Arc::new(midway))),
            say("Done."),
        ],
        &["--allow", "write", "Go."],
    )
    .0
    .exits(0);
    assert_eq!(*seen_early.lock().unwrap(), (true, false));
    assert_eq!(home.read("written"), "x");
}

#[test]
fn a_reply_that_is_retried_acts_once() {
    let mut home = Home::new();
    home.configure("[tools.act]\ndescription = 'x'\ncommand = ['sh', '-c', 'echo x >>log']");
    let reply = call("act", json!({}));
    home.ask(
        [reply.clone().until(1, Part::HangUp), reply, say("Done.")],
        &["--allow", "act", "Go."],
    )
    .0
    .exits(0);
    assert_eq!(home.read("log"), "x\n");
}

#[test]
fn a_reader_that_stalls_does_not_keep_a_signal_from_being_heard() {
    let endpoint = Endpoint::script([stream(
        vec![json!({"content": "word ".repeat(100_000)})],
        "stop",
    )]);
    let home = Home::with(&endpoint);
    home.put("rows", "Go.\n");
    for words in [
        &["ask", "Go."][..],
        &["ask", "--stream", "Go."],
        &["batch", "rows"],
    ] {
        let mut child = home.start(words);
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        signal(&child, libc::SIGTERM);
        assert!(soon(|| child.try_wait().unwrap().is_some()), "{words:?}");
        assert_eq!(child.wait().unwrap().code(), Some(143), "{words:?}");
    }
}
