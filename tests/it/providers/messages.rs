//! Anthropic's Messages API.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn thinking(signature: &str) -> Value {
    json!({"type": "thinking", "thinking": "Hm.", "signature": signature})
}

fn tool_use(id: &str, name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": input})
}

/// Where a request's cache marks are, as `message.block`.
fn marks(seen: &Seen) -> Vec<String> {
    let mut marks = Vec::new();
    for (number, message) in seen.messages().iter().enumerate() {
        for (place, block) in message["content"].as_array().unwrap().iter().enumerate() {
            if block.get("cache_control").is_some() {
                marks.push(format!("{number}.{place}"));
            }
        }
    }
    marks
}

#[test]
fn blocks_go_back_in_their_order_and_the_cache_is_marked_and_priced() {
    let blocks = [
        thinking("sig-1"),
        text("First 杭."),
        tool_use("a", "calculator", json!({"expr": "6*7"})),
        thinking("sig-2"),
        text("Then."),
        tool_use("b", "read_file", json!({"path": "missing"})),
        tool_use("c", "read_file", json!({"path": "shot.png"})),
    ];
    let endpoint = Endpoint::script([
        message(&blocks, "tool_use"),
        message(&[text("42")], "end_turn"),
    ]);
    let home = home_at("anthropic", &endpoint, "name = 'claude-sonnet-4-5'");
    home.put("shot.png", PNG);
    let outcome = home.run(&["ask", "--json", "Go."]).exits(0).json();

    let sent = endpoint.last();
    has!(
        sent.head,
        "POST /v1/messages",
        format!("x-api-key: {KEY}"),
        "anthropic-version",
        !"authorization"
    );
    assert_eq!(sent.messages()[1]["content"], json!(blocks));
    let results = &sent.messages()[2]["content"];
    assert_eq!(results[0]["content"], "6*7 = 42");
    assert_eq!(results[1]["is_error"], true);
    assert_eq!(
        results[2]["content"][1]["source"]["media_type"],
        "image/png"
    );
    assert_eq!(marks(&sent), ["0.0", "2.2"]);
    assert_eq!(sent.json["system"][0]["cache_control"]["type"], "ephemeral");
    assert_eq!(sent.json["max_tokens"], 64_000);

    let usage = &outcome["usage"];
    assert_eq!(usage["input_tokens"], 2000);
    assert_eq!(usage["cache_write_tokens"], 180);
    assert_eq!(usage["cost_is_estimate"], true);
    let expected = 2.0 * (10.0 * 3.0 + 900.0 * 0.3 + 90.0 * 3.75 + 100.0 * 15.0) / 1e6;
    assert!((usage["cost_usd"].as_f64().unwrap() - expected).abs() < 1e-6);
}

#[test]
fn a_lone_question_is_not_written_to_the_cache() {
    let endpoint = Endpoint::answering(done);
    let home = home_at("anthropic", &endpoint, "");
    home.run(&["ask", "--no-tools", "Go."]).exits(0);
    assert!(marks(&endpoint.last()).is_empty());
}

#[test]
fn thinking_that_is_bound_to_an_older_history_is_refused_once() {
    // Each signature holds the system prompt's length and the place of its reply.
    let endpoint = Endpoint::answering(|seen| {
        let prompt = format!("sig-{}-", seen.json["system"].to_string().len());
        if seen.text.matches("sig-").count() != seen.text.matches(&prompt).count() {
            return error(
                400,
                "Invalid `signature` in `thinking` block: bound to a different conversation",
            );
        }
        let signature = format!("{prompt}{}", seen.messages().len());
        message(&[thinking(&signature), text("Done.")], "end_turn")
    });
    let home = home_at("anthropic", &endpoint, "");
    let ask = |flags: &[&str]| {
        let before = endpoint.seen().len();
        home.run(&[&["ask", "--session", "s"], flags, &["Go."]].concat())
            .exits(0);
        let signatures = endpoint.last().text.matches("sig-").count();
        (endpoint.seen().len() - before, signatures)
    };
    assert_eq!(ask(&[]), (1, 0));
    assert_eq!(ask(&[]), (1, 1));
    assert_eq!(ask(&["--system", "Be brief."]), (2, 0));
    assert_eq!(
        ask(&["--system", "Be brief."]),
        (1, 1),
        "later thinking still goes back"
    );
    assert_eq!(
        ask(&["--system", "Be as thorough as you possibly can."]),
        (1, 0)
    );
}

#[test]
fn folding_costs_one_refusal_however_often_it_happens() {
    // A signature holds the number of blocks in the first message at its time, to which each fold adds one.
    let replies = AtomicUsize::new(0);
    let endpoint = Endpoint::answering(move |seen| {
        let blocks = seen.messages()[0]["content"].as_array().unwrap().len();
        let signature = format!("sig-{blocks}-");
        if seen.text.matches("sig-").count() != seen.text.matches(&signature).count() {
            return error(400, "The block is bound to a different conversation.");
        }
        let step = replies.fetch_add(1, Ordering::SeqCst);
        if step == 70 {
            return message(&[text("Done.")], "end_turn");
        }
        let read = tool_use(
            &format!("t{step}"),
            "read_file",
            json!({"path": format!("{step}.txt")}),
        );
        message(&[thinking(&signature), read], "tool_use")
    });
    let home = home_at("anthropic", &endpoint, "name = 'claude-sonnet-4-6'");
    for step in 0..70 {
        home.put(&format!("{step}.txt"), "a line of the file\n".repeat(700));
    }
    home.run(&["ask", "--max-steps", "99", "Go."]).exits(0);
    let last = endpoint.last();
    let first_message = last.messages()[0]["content"].as_array().unwrap();
    assert!(first_message.len() > 2, "there were two folds or more");
    assert_eq!(endpoint.seen().len(), 72);
    assert!(last.text.matches("cache_control").count() <= 4);
}

#[test]
fn another_models_conversation_goes_on_with_ids_that_are_unique() {
    let first = Endpoint::script([
        call("calculator", json!({"expr": "1"})),
        call("calculator", json!({"expr": "2"})),
        say("Two."),
    ]);
    let claude = Endpoint::answering(done);
    let mut home = home_at("anthropic", &claude, "");
    home.point_at(&first);
    home.run(&["ask", "Go."]).exits(0);
    home.run(&["ask", "-c", "-m", "a", "More."]).exits(0);
    let sent = claude.last();
    let field = |message: usize, name: &str| sent.messages()[message]["content"][0][name].clone();
    assert_ne!(field(1, "id"), field(3, "id"));
    assert_eq!(field(1, "id"), field(2, "tool_use_id"));
    assert_eq!(field(3, "id"), field(4, "tool_use_id"));
}

#[test]
fn a_call_that_was_cut_off_is_not_run_and_a_pause_is_no_answer() {
    for input in ["", r#"{"timezone": "Asia/"#] {
        let cut = message(&[tool_use("a", "get_time", input.into())], "max_tokens");
        let endpoint = Endpoint::script([cut, message(&[text("So far")], "pause_turn")]);
        let run = home_at("anthropic", &endpoint, "").run(&["ask", "Go."]);
        has!(run.exits(3).err, "pause_turn");
        has!(endpoint.last().text, "cut off at the output limit");
    }
}

#[test]
fn a_relay_gets_its_own_key_and_may_speak_only_chat() {
    let relay = Endpoint::answering(|seen| {
        if seen.path == "/claude/v1/chat/completions" {
            say("Done.")
        } else {
            error(404, "not found")
        }
    });
    let mut home = Home::new();
    home.set("ANTHROPIC_API_KEY", KEY);
    home.set("ANTHROPIC_BASE_URL", &format!("{}/claude", relay.origin));
    has!(home.run(&["ask", "Go."]).exits(0).err, "no cache discount");
    has!(relay.seen()[0].head, "/claude/v1/messages", KEY);
}

#[test]
fn a_trace_rebuilds_the_request_and_the_session_holds_no_key() {
    let calling = [thinking("sig-1"), tool_use("a", "get_time", json!({}))];
    let endpoint = Endpoint::script([
        message(&calling, "tool_use"),
        message(&[text("Noon.")], "end_turn"),
    ]);
    let home = Home::new();
    home.configure(&format!(
        "model = 'a'\n[models.a]\nbase_url = '{}?key={KEY}'\napi = 'messages'\nname = 'm'",
        endpoint.url
    ));
    home.run(&["ask", "--effort", "low", "Go."]).exits(0);
    has!(
        home.run(&["trace", "--request", "2", "--json"])
            .exits(0)
            .out,
        endpoint.last().text
    );
    has!(home.stored(), !KEY);
}
