//! What the model is told of its situation, what a resumed session keeps, and what is logged of a run.

use std::io::{BufRead, BufReader};

use crate::support::*;

fn system(request: &Seen) -> String {
    request.messages()[0]["content"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn the_system_message_stays_fixed_and_a_change_rides_on_the_next_message() {
    let mut home = Home::new();
    home.put(".git/HEAD", "ref: refs/heads/first\n");
    let (_, endpoint) = home.ask([say("One.")], &["--check", "true always", "Go."]);
    let first = system(&endpoint.last());
    let year = jiff::ZonedDateTime::now().year().to_string();
    has!(
        first,
        year,
        "bash",
        home.work.to_string_lossy(),
        "git branch first",
        "true always"
    );

    let switch = call(
        "write_file",
        json!({"path": ".git/HEAD", "content": "ref: refs/heads/second\n"}),
    );
    let (_, endpoint) = home.ask([switch, say("Two.")], &["-c", "--allow", "all", "More."]);
    assert_eq!(system(&endpoint.last()), first);
    has!(
        endpoint.seen()[0].prompt(),
        "More.",
        "Rights: all",
        !"branch"
    );
    has!(endpoint.last().results()[0], "git branch second", !"Rights");
}

#[test]
fn the_model_hears_when_few_steps_remain() {
    let sums = (0..5).map(|number| call("calculator", json!({"expr": format!("{number}+1")})));
    let (_, endpoint) = Home::new().ask(sums.chain([say("Done.")]), &["--max-steps", "6", "Go."]);
    let results = endpoint.last().results();
    has!(results[1], !"left");
    has!(results[2], "3 steps left");
    has!(results[4], "1 step left");
}

#[test]
fn waiting_is_no_repeat() {
    let mut home = Home::new();
    let poll = |seconds| {
        call(
            "shell",
            json!({"command": format!("sleep {seconds}; echo pending")}),
        )
    };
    let replies = [poll(1), poll(1), poll(1), poll(1), poll(1), say("Done.")];
    home.ask(replies, &["Go."]).0.exits(0);
}

#[test]
fn going_on_keeps_the_model_the_role_and_the_instructions_unless_flags_change_them() {
    let mut home = Home::new();
    home.configure("[agents.poet]\ninstructions = 'Write verse.'\n");
    home.ask(
        [say("One.")],
        &[
            "-m",
            "chosen",
            "--agent",
            "poet",
            "--system",
            "Be brief.",
            "Go.",
        ],
    );
    home.put("AGENTS.md", "A new rule.");
    let request = home.ask([say("Two.")], &["-c", "More."]).1.last();
    assert_eq!(request.json["model"], "chosen");
    has!(system(&request), "Write verse.", "Be brief.", "A new rule.");

    home.ask(
        [say("Three.")],
        &["-c", "-m", "other", "--system", "Be long.", "More."],
    );
    let request = home.ask([say("Four.")], &["-c", "More."]).1.last();
    assert_eq!(request.json["model"], "other");
    has!(system(&request), "Write verse.", "Be long.", !"Be brief.");

    let elsewhere = Endpoint::script([say("Five.")]);
    home.run(&["ask", "-c", "--base-url", &elsewhere.url, "More."])
        .exits(0);
    assert_eq!(elsewhere.last().json["model"], "m");
}

#[test]
fn an_answer_from_the_ends_of_a_long_input_is_sent_back_once() {
    let log = "all is well\n".repeat(60_000);
    let endpoint = Endpoint::script([say("No errors.")]);
    let outcome = Home::with(&endpoint)
        .pipe(log.clone(), &["ask", "-q", "--json", "Any errors?"])
        .exits(0)
        .json();
    assert_eq!(outcome["steps"], 2);
    has!(
        outcome["warnings"].to_string(),
        "does not fit",
        "read only the start and the end"
    );

    let endpoint = Endpoint::answering(|seen| {
        if !seen.results().is_empty() {
            return say("No errors.");
        }
        let path = seen
            .prompt()
            .split(" is in ")
            .nth(1)
            .unwrap()
            .split(':')
            .next()
            .unwrap();
        call("search_files", json!({"pattern": "ERROR", "path": path}))
    });
    let outcome = Home::with(&endpoint)
        .pipe(log, &["ask", "--json", "Any errors?"])
        .exits(0)
        .json();
    assert_eq!(outcome["steps"], 2);
    has!(
        outcome["warnings"].to_string(),
        "does not fit",
        !"read only"
    );
}

#[test]
fn usage_sums_runs_and_batches_by_day_and_model() {
    let mut home = Home::new();
    home.configure("[models.m]\nprice = { input = 1000, output = 2000 }\n");
    home.ask([say("One.")], &["Go."]);
    home.ask([say("Unsaved.")], &["--no-session", "Go."]);
    let (_, _endpoint) = home.ask([say("Two.")], &["-m", "unpriced", "Go."]);
    home.pipe("a\nb\n", &["batch"]).exits(0);
    let rows = home.run(&["usage", "--json"]).exits(0).json();
    assert_eq!(
        (
            &rows[0]["model"],
            &rows[0]["replies"],
            &rows[0]["input_tokens"]
        ),
        (&json!("m"), &json!(3), &json!(300))
    );
    assert_eq!(
        (&rows[1]["model"], &rows[1]["cost_usd"]),
        (&json!("unpriced"), &Value::Null)
    );
    has!(home.run(&["usage"]).out, "$0.3600, and 1 with no price");
}

#[test]
fn the_debug_log_gives_reasons_and_no_secret() {
    let mut home = Home::new();
    let replies = || [call(KEY, json!({})), say("Done.")];
    has!(home.ask(replies(), &["-q", "Go."]).0.err, !"gate]");
    home.set("AGENT_LOG", "debug");
    has!(
        home.ask(replies(), &["-q", "Go."]).0.err,
        "gate]",
        "there is no tool",
        !KEY
    );
}

#[test]
fn input_that_was_too_long_does_not_spoil_the_session() {
    let endpoint = Endpoint::script([say("Hello.")]);
    let home = Home::with(&endpoint);
    home.pipe("all is well\n".repeat(60_000), &["ask", "--no-tools"])
        .exits(1);
    home.run(&["ask", "-c", "--no-tools", "Hi."]).exits(0);
    has!(endpoint.last().text, !"all is well");
}

#[test]
fn a_reply_that_is_stopped_is_charged_by_an_estimate() {
    let mut home = Home::new();
    home.configure("[models.m]\nprice = { input = 1000, output = 2000 }\n");
    let endless = say("a long answer that never ends").until(2, Part::Pause(30_000));
    let endpoint = Endpoint::script([endless]);
    home.point_at(&endpoint);
    let mut child = home.start(&["ask", "--events", "Go."]);
    let mut events = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    events
        .find(|event| event.contains(r#""type":"text""#))
        .unwrap();
    signal(&child, libc::SIGTERM);
    let done = &json_lines(&events.last().unwrap())[0];
    child.wait().unwrap();
    assert!(done["usage"]["cost_usd"].as_f64().unwrap() > 0.5, "{done}");
    assert_eq!(done["usage"]["cost_is_estimate"], true);
}
