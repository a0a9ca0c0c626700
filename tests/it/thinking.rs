//! Answer checks, sub-agents, and more than one model.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

#[test]
fn reflection_catches_a_dropped_result_and_is_bounded() {
    let both = calls(&[
        ("calculator", json!({"expr": "6*7"})),
        ("get_time", json!({})),
    ]);
    let replies = [
        both,
        say("42."),
        say("The time is missing."),
        say("42, at noon."),
        say("**OK**"),
    ];
    let (run, endpoint) = Home::new().ask(replies, &["--reflect", "6*7, and the time?"]);
    assert_eq!(run.out, "42, at noon.\n");
    has!(
        endpoint.seen()[2].prompt(),
        "and the time?",
        "Result of get_time",
        "Assistant: 42."
    );
    has!(endpoint.seen()[3].prompt(), "The time is missing.");
    assert_eq!(
        Home::new()
            .ask([say("Never good.")], &["--reflect", "Go."])
            .1
            .seen()
            .len(),
        5
    );
}

#[test]
fn a_check_sends_its_failure_back_until_it_passes_or_a_bound_is_hit() {
    let replies = [
        say("Too early."),
        call("write_file", json!({"path": "ok", "content": ""})),
        say("Done."),
    ];
    let (run, endpoint) = Home::new().ask(
        replies,
        &["--allow", "write", "--check", "cat ok && grep Done", "Go."],
    );
    assert_eq!(run.exits(0).out, "Done.\n");
    has!(endpoint.seen()[1].prompt(), "No such file");
    let mut home = Home::new();
    assert_eq!(
        home.ask(
            [say("No.")],
            &["--check", "touch made", "--max-steps", "3", "Go."]
        )
        .0
        .exits(3)
        .out,
        ""
    );
    assert_eq!(home.read("made"), "(missing)");
    has!(
        home.ask([say("No.")], &["--check", "nosuchcmd", "Go."])
            .0
            .exits(1)
            .err,
        "--check cannot be run"
    );
}

#[test]
fn sub_agents_run_side_by_side_in_their_roles_and_appear_in_the_trace() {
    let begun = AtomicUsize::new(0);
    let endpoint = Endpoint::answering(move |seen| match seen.prompt() {
        "main-task" if seen.results().is_empty() => calls(&[
            ("delegate", json!({"task": "one"})),
            ("delegate", json!({"task": "two", "agent": "reviewer"})),
        ]),
        "main-task" => say("Done."),
        task => {
            begun.fetch_add(1, Ordering::SeqCst);
            say(&format!(
                "{task} {} {} {}",
                soon(|| begun.load(Ordering::SeqCst) >= 2),
                seen.json["model"],
                seen.tools().len()
            ))
        }
    });
    let home = Home::with(&endpoint);
    home.configure(
        "[agents.reviewer]\ninstructions = 'Be strict.'\nmodel = 'r'\ntools = ['read_file']",
    );
    let outcome = home.run(&["ask", "--json", "main-task"]).json();
    assert_eq!(
        endpoint.last().results(),
        ["one true \"m\" 12", "two true \"r\" 1"]
    );
    assert_eq!(
        (&outcome["steps"], &outcome["usage"]["input_tokens"]),
        (&json!(4), &json!(400))
    );
    assert_eq!(
        home.run(&["trace", "--json"]).json()[0]["spans"][2]["children"][0]["reply"]["model"],
        "r"
    );
    has!(home.run(&["trace", "--request", "2"]).out, !"main-task");
    assert_eq!(
        home.run(&["ask", "--agent", "reviewer", "three"]).out,
        "three true \"r\" 1\n"
    );
    has!(endpoint.last().text, "Be strict.");
}

#[test]
fn sub_agents_share_the_bounds_and_the_rights() {
    let endpoint = Endpoint::answering(|seen| {
        calls(&[
            ("delegate", json!({"task": "deeper"})),
            (
                "write_file",
                json!({"path": "made", "content": seen.text.len().to_string()}),
            ),
        ])
    });
    let home = Home::with(&endpoint);
    home.run(&["ask", "--max-steps", "6", "Go."]).exits(3);
    assert_eq!(
        (endpoint.seen().len(), home.read("made")),
        (6, "(missing)".into())
    );
}

#[test]
fn a_fallback_takes_over_mid_conversation_with_its_own_key() {
    let down = error(503, "overloaded").header("retry-after", "0");
    let main = Endpoint::script([call("get_time", json!({})), down]);
    let spare = Endpoint::script([call("calculator", json!({"expr": "1"})), say("Done.")]);
    let home = Home::with(&main);
    home.configure(&format!(
        "fallback = ['spare']\n[models.spare]\nbase_url = '{}'\nname = 'other'",
        spare.url
    ));
    let run = home.run(&["ask", "--json", "Go."]).exits(0);
    assert_eq!(
        (
            &run.json()["model"],
            main.seen().len(),
            spare.last().results().len()
        ),
        (&json!("other"), 5, 2)
    );
    has!(run.err, "other takes over");
    has!(spare.last().head, !KEY);
}

#[test]
fn auto_hands_over_when_the_small_model_asks_repeats_itself_or_fails() {
    let cases = [
        (say("Easy."), "small", 100),
        (call("hand_over", json!({})), "m", 300),
        (call("calculator", json!({"expr": "1"})), "m", 400),
        (error(400, "no"), "m", 200),
    ];
    for (reply, answered_by, tokens) in cases {
        let main = Endpoint::script([call("get_time", json!({})), say("Hard.")]);
        let small = Endpoint::script([reply]);
        let home = Home::with(&main);
        home.configure(&format!(
            "small_model = 'fast'\n[models.fast]\nbase_url = '{}'\nname = 'small'",
            small.url
        ));
        let outcome = home
            .run(&["ask", "-m", "auto", "--json", "Go."])
            .exits(0)
            .json();
        assert_eq!(
            (&outcome["model"], &outcome["usage"]["input_tokens"]),
            (&json!(answered_by), &json!(tokens))
        );
    }
}

#[test]
fn a_read_waits_for_the_sub_agent_before_it() {
    let endpoint = Endpoint::answering(|seen| match (seen.prompt(), seen.results().pop()) {
        (_, Some(result)) => say(&result),
        ("write", _) => call("write_file", json!({"path": "f", "content": "fresh"})),
        _ => calls(&[
            ("delegate", json!({"task": "write"})),
            ("read_file", json!({"path": "f"})),
        ]),
    });
    assert_eq!(
        Home::with(&endpoint)
            .run(&["ask", "--allow", "write", "Go."])
            .out,
        "fresh\n"
    );
}
