//! No run dies of a refusal that a changed request can cure.

use super::*;

/// Refuses, with these words, every request whose body holds `unwanted`.
fn refusing(unwanted: &'static str, words: &'static str) -> Endpoint {
    Endpoint::answering(move |seen| {
        if seen.text.contains(unwanted) {
            error(400, words)
        } else {
            done(seen)
        }
    })
}

#[test]
fn a_refused_field_is_left_out_or_renamed() {
    let cases = [
        (
            "mistral",
            "",
            "prompt_cache_key",
            "Unknown field prompt_cache_key",
        ),
        (
            "anthropic",
            "",
            "cache_control",
            "cache_control: Extra inputs are not permitted",
        ),
        (
            "anthropic",
            "",
            "eager_input",
            "tools.0.custom.eager_input_streaming: Extra inputs are not permitted",
        ),
        (
            "anthropic",
            "",
            "adaptive",
            "thinking.type: Input tag 'adaptive' does not match",
        ),
        (
            "anthropic",
            "name = 'x'",
            "32000",
            "max_tokens: 32000 > 8192, which is the maximum",
        ),
        (
            "volcengine",
            "",
            "max_tokens",
            "The parameter `max_tokens` is above the maximum value",
        ),
        (
            "groq",
            "request = { max_tokens = 9 }",
            "max_tokens",
            "Unsupported parameter: 'max_tokens'",
        ),
        (
            "groq",
            "request = { max_completion_tokens = 9 }",
            "max_completion",
            "Unknown field max_completion_tokens",
        ),
        (
            "gemini",
            "",
            "additionalProperties",
            "Unknown name \"additionalProperties\" at 'tools[0].function_declarations[0]'",
        ),
    ];
    let strict_tool = "[tools.t]\ndescription = 'x'\ncommand = ['true']\n\
        parameters = { type = 'object', additionalProperties = false }";
    for (provider, more, unwanted, words) in cases {
        let endpoint = refusing(unwanted, words);
        let home = home_at(provider, &endpoint, &format!("{more}\n{strict_tool}"));
        home.run(&["ask", "Go."]).exits(0);
        assert_eq!(endpoint.seen().len(), 2, "{words}");
        assert!(endpoint.last().json["tools"].is_array(), "{words}");
    }
}

#[test]
fn a_field_that_only_chat_completions_has_keeps_working() {
    let endpoint = Endpoint::answering(|seen| {
        if seen.path == "/v1/responses" {
            error(400, "Unknown parameter: 'seed'.")
        } else {
            done(seen)
        }
    });
    home_at("openai", &endpoint, "request = { seed = 7 }")
        .run(&["ask", "Go."])
        .exits(0);
    assert_eq!(endpoint.last().json["seed"], 7);
}

#[test]
fn a_refused_flag_is_left_out_with_a_warning_that_survives_quiet() {
    let cases = [
        (
            "--temperature",
            "0.7",
            "\"temperature\":",
            "`temperature` is deprecated for this model",
        ),
        (
            "--effort",
            "low",
            "reasoning_effort",
            "Unsupported parameter: 'reasoning_effort'",
        ),
    ];
    for (flag, value, unwanted, words) in cases {
        let run = Home::with(&refusing(unwanted, words)).run(&["ask", "-q", flag, value, "Go."]);
        has!(run.exits(0).err, "is left out", words);
    }
}

#[test]
fn a_refusal_that_nothing_would_cure_is_not_sent_again() {
    let (run, endpoint) = Home::new().ask(
        [error(400, "bad temperature, image or max_tokens")],
        &["Go."],
    );
    run.exits(1);
    assert_eq!(endpoint.seen().len(), 1);
}

#[test]
fn an_image_that_is_refused_stays_out_and_each_new_one_is_tried() {
    let endpoint = refusing("image_url", "messages[1].content must be a string");
    let home = Home::with(&endpoint);
    home.put("shot.png", PNG);
    let ask = |flags: &[&str]| {
        let before = endpoint.seen().len();
        let run = home.run(&[&["ask", "-q", "--session", "s"], flags, &["Go."]].concat());
        let warned = run.exits(0).err.contains("without seeing it");
        (endpoint.seen().len() - before, warned)
    };
    assert_eq!(ask(&["-f", "shot.png"]), (2, true));
    has!(endpoint.last().prompt(), "you cannot see it");
    assert_eq!(ask(&[]), (1, false));
    assert_eq!(ask(&["-f", "shot.png"]), (2, true));

    let seeing = Endpoint::script([say("A cat.")]);
    home.run(&[
        "ask",
        "--session",
        "s",
        "--base-url",
        &seeing.url,
        "-m",
        "eyes",
        "Look.",
    ])
    .exits(0);
    assert_eq!(seeing.last().text.matches("data:image/png").count(), 2);
}

#[test]
fn an_outage_does_not_cost_the_model_its_image() {
    let mut home = Home::new();
    home.put("shot.png", PNG);
    let page = body(500, "text/html", "<body style='background-image: none'>");
    let (run, endpoint) = home.ask([page, say("A cat.")], &["-f", "shot.png", "Go."]);
    run.exits(0);
    has!(endpoint.last().text, "data:image/png");
}

/// Reads at most 4,096 tokens and says nothing of the rest. With `tells_window` it has Ollama's own API too.
fn ollama(tells_window: bool) -> Endpoint {
    Endpoint::answering(move |seen| {
        if seen.path == "/api/ps" && tells_window {
            return json_reply(json!({"models": [{"name": "m:latest", "context_length": 4096}]}));
        }
        let tokens = seen.text.len() / 4;
        let answer = if tokens > 4096 { "blind" } else { "seeing" };
        stream_counting(vec![json!({"content": answer})], "stop", tokens.min(4096))
    })
}

#[test]
fn input_that_ollama_confirms_it_dropped_is_never_answered_from() {
    let endpoint = ollama(true);
    let run = Home::with(&endpoint).pipe("a line of the log\n".repeat(2_000), &["ask", "Go."]);
    has!(run.out, !"blind");
    has!(run.err, "OLLAMA_CONTEXT_LENGTH");
}

#[test]
fn a_low_count_alone_is_a_warning_and_a_stated_window_is_believed() {
    let endpoint = ollama(false);
    let home = Home::with(&endpoint);
    let ask = || {
        home.pipe("a line of the log\n".repeat(2_000), &["ask", "-q", "Go."])
            .exits(0)
    };
    has!(ask().err, "may not have seen all");
    home.configure("[models.m]\ncontext_window = 128000");
    assert_eq!(ask().err, "");
}

#[test]
fn the_debug_log_says_why_and_holds_no_key() {
    let endpoint = Endpoint::script([
        error(503, KEY),
        error(400, "no stream_options"),
        say("Done."),
    ]);
    let mut home = Home::with(&endpoint);
    home.set("AGENT_LOG", "debug");
    has!(
        home.run(&["ask", "Go."]).exits(0).err,
        "failed as Transient",
        "NoStreamOptions",
        !KEY
    );
}
