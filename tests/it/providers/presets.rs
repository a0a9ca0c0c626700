//! What a preset adds to a request, and knows about its provider.

use super::*;

fn sent_to(provider: &str, more: &str, flags: &[&str]) -> Seen {
    let endpoint = Endpoint::answering(done);
    let home = home_at(provider, &endpoint, more);
    home.run(&[&["ask"], flags, &["Go."]].concat()).exits(0);
    assert_eq!(endpoint.seen().len(), 1, "{provider}");
    endpoint.last()
}

#[test]
fn each_provider_is_asked_for_its_cache_discount_and_an_unknown_one_is_not() {
    for provider in ["openai", "mistral", "xai"] {
        assert!(sent_to(provider, "", &[]).json["prompt_cache_key"].is_string());
    }
    for provider in ["qwen", "openrouter"] {
        assert_eq!(
            sent_to(provider, "", &[])
                .text
                .matches("cache_control")
                .count(),
            2
        );
    }
    has!(
        sent_to("openrouter", "name = 'openai/x'", &[]).text,
        !"cache_control"
    );
    has!(
        sent_to("gemini", "", &[]).text,
        !"cache_control",
        !"prompt_cache_key"
    );

    let (_, unknown) = Home::new().ask([say("Done.")], &["-m", "claude-opus-5-5", "Go."]);
    let fields: Vec<_> = unknown
        .last()
        .json
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect();
    assert_eq!(
        fields,
        ["model", "stream", "stream_options", "tools", "messages"]
    );
    has!(unknown.last().text, !"cache_control");
}

#[test]
fn a_conversation_keeps_its_cache_key_and_another_has_its_own() {
    let endpoint = Endpoint::answering(done);
    let home = home_at("mistral", &endpoint, "");
    let key = |words: &[&str]| {
        home.run(words).exits(0);
        endpoint.last().json["prompt_cache_key"].clone()
    };
    let first = key(&["ask", "One."]);
    assert_eq!(key(&["ask", "-c", "Two."]), first);
    assert_ne!(key(&["ask", "Two."]), first);
}

#[test]
fn effort_and_temperature_are_spelt_for_each_provider() {
    let old_claude = "name = 'claude-haiku-4-5'";
    let cases = [
        ("groq", "", "low", "/reasoning_effort", json!("low")),
        ("openai", "", "low", "/reasoning/effort", json!("low")),
        ("openrouter", "", "low", "/reasoning/effort", json!("low")),
        ("qwen", "", "low", "/enable_thinking", json!(true)),
        ("deepseek", "", "none", "/thinking/type", json!("disabled")),
        (
            "anthropic",
            "",
            "high",
            "/output_config/effort",
            json!("high"),
        ),
        (
            "anthropic",
            old_claude,
            "low",
            "/thinking/budget_tokens",
            json!(2048),
        ),
    ];
    for (provider, more, effort, place, expected) in cases {
        let sent = sent_to(
            provider,
            more,
            &["--effort", effort, "--temperature", "0.5"],
        );
        assert_eq!(sent.json.pointer(place), Some(&expected), "{provider}");
        assert_eq!(sent.json["temperature"], 0.5);
    }
}

#[test]
fn fields_written_for_chat_completions_are_renamed_for_the_other_wires() {
    let request = "request = { max_completion_tokens = 500, reasoning_effort = 'low' }";
    for (provider, name) in [
        ("openai", "max_output_tokens"),
        ("anthropic", "max_tokens"),
        ("deepseek", "max_tokens"),
    ] {
        let sent = sent_to(provider, request, &[]);
        assert_eq!(sent.json[name], 500, "{provider}");
        has!(sent.text, "effort\":\"low", !"max_completion_tokens");
    }
}

#[test]
fn a_cost_is_the_providers_own_or_else_the_settings_or_else_an_estimate() {
    let usage = |more: &str, cost: Value| {
        let counts = json!({"prompt_tokens": 1_000_000, "completion_tokens": 0, "cost": cost});
        let choice = json!({"message": {"content": "Done."}, "finish_reason": "stop"});
        let endpoint =
            Endpoint::script([json_reply(json!({"choices": [choice], "usage": counts}))]);
        let run = home_at("deepseek", &endpoint, more).run(&["ask", "--json", "Go."]);
        let usage = &run.json()["usage"];
        (
            usage["cost_usd"].as_f64(),
            usage["cost_is_estimate"] == true,
        )
    };
    let price = "price = { input = 2, output = 3 }";
    assert_eq!(usage("", Value::Null), (Some(0.3), true));
    assert_eq!(usage(price, Value::Null), (Some(2.0), false));
    assert_eq!(usage(price, json!(5)), (Some(5.0), false));
    assert_eq!(usage("name = 'unheard-of'", Value::Null), (None, false));
}

#[test]
fn no_credit_leads_to_the_fallback_at_once_however_it_is_worded() {
    let status = |status, body| Reply {
        status,
        ..json_reply(body)
    };
    let wordings = [
        error(400, "Your credit balance is too low"),
        status(
            429,
            json!({"error": {"type": "exceeded_current_quota_error", "message": "suspended"}}),
        ),
        status(
            429,
            json!({"error": {"code": "1310", "message": "已达上限"}}),
        ),
        status(403, json!({"code": 30001, "message": "抱歉"})),
        status(
            200,
            json!({"base_resp": {"status_code": 1008, "status_msg": "no"}}),
        ),
        error(500, "out of money (1008)"),
    ];
    let fallback = Endpoint::script([say("Done.")]);
    for wording in wordings {
        let mut home = Home::new();
        home.configure(&format!(
            "fallback = ['b']\n[models.b]\nbase_url = '{}'\nname = 'b'",
            fallback.url
        ));
        let (run, first) = home.ask([wording], &["Go."]);
        has!(run.exits(0).err, "balance and quota");
        assert_eq!(first.seen().len(), 1);
    }
}

#[test]
fn a_mainland_key_error_names_the_service_abroad() {
    let endpoint = Endpoint::script([error(401, "Invalid Authentication")]);
    let run = home_at("moonshot", &endpoint, "").run(&["ask", "Go."]);
    has!(run.exits(1).err, "--provider kimi-intl");
}

#[test]
fn minimax_gets_its_thinking_back_in_the_text() {
    let deltas = vec![
        json!({"content": "<think>plan-7</think>\n"}),
        call_delta(0, "get_time", &json!({})),
    ];
    let replies = [
        stream(deltas, "tool_calls"),
        say("<think>so</think>It means <think>."),
    ];
    let (run, endpoint) =
        Home::new().ask(replies, &["-m", "MiniMax-M3", "What does <think> mean?"]);
    assert_eq!(run.out, "It means <think>.\n");
    assert_eq!(
        endpoint.last().messages()[2]["content"],
        "<think>plan-7</think>\n\n"
    );
}
