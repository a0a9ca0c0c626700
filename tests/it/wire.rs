//! What servers do wrong, or only differently.

use crate::support::*;

fn piece(call: Value) -> Value {
    json!({"tool_calls": [call]})
}

#[test]
fn a_stream_may_be_split_anywhere() {
    let deltas = vec![
        json!({"reasoning_content": "想"}),
        json!({"content": "杭州 "}),
        json!({"content": [{"type": "text", "text": "20°C"}]}),
    ];
    let parts = stream(deltas, "stop").parts.into_iter().flat_map(|part| {
        if let Part::Bytes(bytes) = part {
            bytes
        } else {
            Vec::new()
        }
    });
    let whole = format!(
        "\u{feff}: hello\n\n{}",
        String::from_utf8(parts.collect()).unwrap().trim_end()
    )
    .replace('\n', "\r\n");
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..12 {
        let parts = whole
            .as_bytes()
            .chunks(random.usize(1..40))
            .map(|piece| Part::Bytes(piece.into()))
            .collect();
        assert_eq!(
            Home::new()
                .ask([Reply { parts, ..say("") }], &["Go."])
                .0
                .out,
            "杭州 20°C\n"
        );
    }
}

#[test]
fn calls_are_put_together_however_they_are_numbered() {
    let function = |name: &str, arguments: &str| json!({"name": name, "arguments": arguments});
    let (one, two) = (
        function("calculator", r#"{"expr":"1"}"#),
        function("calculator", r#"{"expr":"2"}"#),
    );
    let (start, end) = (function("calculator", r#"{"expr":"#), |n: &str| {
        function("", &format!("\"{n}\"}}"))
    });
    let layouts = [
        json!([{"function": one}, {"function": two}]),
        json!([{"index": 0, "id": "a", "function": one}, {"index": 0, "id": "b", "function": two}]),
        json!([{"index": 0, "id": "a", "function": one}, {"index": 1, "id": "a", "function": two}]),
        json!([{"index": 1, "function": start}, {"index": 2, "function": start}, {"index": 2, "id": "", "function": end("2")}, {"index": 1, "function": end("1")}]),
        json!([{"function": {"name": "calculator", "arguments": {"expr": "1"}}}, {"function": two}]),
    ];
    for layout in layouts {
        let reply = stream(
            layout
                .as_array()
                .unwrap()
                .iter()
                .cloned()
                .map(piece)
                .collect(),
            "stop",
        );
        assert_eq!(
            Home::new()
                .ask([reply, say("Done.")], &["Go."])
                .1
                .last()
                .results(),
            ["1 = 1", "2 = 2"],
            "{layout}"
        );
    }
}

#[test]
fn reasoning_and_signatures_go_back_as_they_came_but_not_to_another_model() {
    let mut signed = call_delta(0, "get_time", &json!({}));
    signed["tool_calls"][0]["extra_content"] = json!({"signature": "sig-1"});
    let detail = |fields: Value| json!({"reasoning_details": [fields]});
    let deltas = vec![
        json!({"reasoning": "let me "}),
        json!({"reasoning": "think"}),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "a"})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": "sig-2"})),
        signed,
    ];
    let mut home = Home::new();
    let (run, endpoint) = home.ask(
        [
            stream(deltas, "tool_calls"),
            say("<think>hm</think>\n\nNoon."),
        ],
        &["Go."],
    );
    assert_eq!(run.out, "Noon.\n");
    let echoed = endpoint.last().messages()[2].clone();
    assert_eq!(
        (&echoed["reasoning"], &echoed["reasoning_content"]),
        (&json!("let me think"), &Value::Null)
    );
    assert_eq!(
        echoed["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "sig-2"}])
    );
    assert_eq!(
        echoed["tool_calls"][0]["extra_content"]["signature"],
        "sig-1"
    );
    let other = home
        .ask([say("Yes.")], &["-c", "-m", "other", "Sure?"])
        .1
        .last();
    has!(other.text, "Noon.", !"sig-", !"let me think");
    assert_eq!(
        other.messages()[3]["tool_call_id"].as_str().unwrap().len(),
        9
    );
}

#[test]
fn a_broken_reply_is_asked_for_again_and_leaves_no_trace_in_the_answer() {
    let half = || say("half an answer");
    let failed_midway = half().until(
        1,
        events([json!({"error": {"message": "overloaded", "code": 503}})])
            .parts
            .remove(0),
    );
    for broken in [
        error(503, "busy"),
        half().until(1, Part::HangUp),
        half().until(1, Part::Pause(0)),
        failed_midway,
        say(""),
    ] {
        let run = Home::new()
            .ask([broken, say("Whole.")], &["Go."])
            .0
            .exits(0);
        assert_eq!(run.out, "Whole.\n");
        has!(run.err, "trying again");
    }
}

#[test]
fn the_servers_own_wait_is_kept_unless_it_is_too_long() {
    let (_, endpoint) = Home::new().ask(
        [
            error(429, "slow down").header("retry-after", "2"),
            say("Done."),
        ],
        &["Go."],
    );
    assert!((endpoint.seen()[1].at - endpoint.seen()[0].at).as_secs_f64() >= 2.0);
    let (run, endpoint) = Home::new().ask(
        [error(429, "slow down").header("retry-after", "3600")],
        &["Go."],
    );
    has!(run.exits(1).err, "3600 s");
    assert_eq!(endpoint.seen().len(), 1);
}

#[test]
fn keep_alives_alone_are_a_stall() {
    let parts = (0..300)
        .flat_map(|_| {
            [
                Part::Bytes(": ping\n\ndata: {\"choices\":[]}\n\n".into()),
                Part::Pause(100),
            ]
        })
        .collect();
    let mut home = Home::new();
    home.configure("[models.m]\nstall_timeout_s = 1");
    has!(
        home.ask([Reply { parts, ..say("") }, say("Done.")], &["Go."])
            .0
            .exits(0)
            .err,
        "stalled"
    );
}

#[test]
fn final_errors_fail_at_once_and_name_the_way_out() {
    let quota = Reply {
        status: 429,
        ..json_reply(json!({"error": {"message": "none left", "code": "insufficient_quota"}}))
    };
    let huge = stream(vec![json!({"content": "x".repeat(1 << 20)}); 40], "stop");
    let cases = [
        (error(401, "no"), "OPENAI_API_KEY"),
        (
            error(404, "no such model"),
            "/v1/chat/completions and the model `m`",
        ),
        (quota, "balance and quota"),
        (
            json_reply(json!({"error": "Unexpected endpoint"})),
            "Check the URL",
        ),
        (body(200, "text/html", "<html>"), "web page"),
        (
            stream(vec![json!({"content": "so"})], "content_filter"),
            "content filter",
        ),
        (
            stream(vec![json!({"refusal": "I cannot"})], "stop"),
            "refused: I cannot",
        ),
        (
            error(307, "").header("location", "http://127.0.0.1:9/"),
            "redirects to another host",
        ),
        (huge, "32 MB"),
    ];
    for (reply, advice) in cases {
        let (run, endpoint) = Home::new().ask([reply], &["Go."]);
        assert_eq!(
            (run.code, &*run.out, endpoint.seen().len()),
            (1, "", 1),
            "{advice}"
        );
        has!(run.err, advice);
    }
}

#[test]
fn a_refused_field_is_dropped_and_refused_tools_move_into_the_prompt() {
    let endpoint = Endpoint::answering(|seen| {
        if !seen.json["stream_options"].is_null() {
            error(400, "Unrecognized argument: stream_options")
        } else if !seen.tools().is_empty() {
            error(400, "m does not support tools")
        } else if seen.prompt().contains("<tool_response>\n6*7 = 42") {
            say("42")
        } else {
            say(
                "<tool_call>\n{\"name\": \"calculator\", \"arguments\": {\"expr\": \"6*7\"}}\n</tool_call>",
            )
        }
    });
    assert_eq!(Home::with(&endpoint).run(&["ask", "Go."]).out, "42\n");
    assert_eq!(endpoint.seen().len(), 4);
    has!(endpoint.last().messages()[0].to_string(), "get_weather");
}

fn response(items: Vec<Value>) -> Reply {
    let done = items
        .into_iter()
        .map(|item| json!({"type": "response.output_item.done", "item": item}));
    let usage = json!({"input_tokens": 7, "output_tokens": 3, "input_tokens_details": {"cached_tokens": 2}});
    events(done.chain([
        json!({"type": "response.completed", "response": {"status": "completed", "usage": usage}}),
    ]))
}

const NEEDS_RESPONSES: &str =
    "Function tools with reasoning_effort are not supported. Use /v1/responses instead.";

#[test]
fn the_responses_api_is_used_when_the_server_asks_for_it() {
    let endpoint = Endpoint::answering(|seen| {
        let message = |phase, text| json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
        let reasoning =
            json!({"type": "reasoning", "id": "r", "encrypted_content": "sealed", "summary": []});
        let call = json!({"type": "function_call", "call_id": "c", "name": "calculator", "arguments": "{\"expr\":\"6*7\"}"});
        if seen.path != "/v1/responses" {
            error(400, NEEDS_RESPONSES)
        } else if seen.text.contains("6*7 = 42") {
            response(vec![
                message("commentary", "So."),
                message("final_answer", "42"),
            ])
        } else {
            response(vec![reasoning, call])
        }
    });
    let outcome = Home::with(&endpoint).run(&["ask", "--json", "Go."]).json();
    assert_eq!(
        (&outcome["answer"], &outcome["usage"]["cached_tokens"]),
        (&json!("42"), &json!(4))
    );
    let sent = endpoint.last().json;
    assert_eq!(
        (
            &sent["store"],
            &sent["input"][1]["encrypted_content"],
            &sent["input"][3]["call_id"]
        ),
        (&json!(false), &json!("sealed"), &json!("c"))
    );
}

#[test]
fn without_a_responses_endpoint_reasoning_is_turned_off() {
    let endpoint = Endpoint::answering(|seen| {
        if seen.path == "/v1/responses" {
            error(404, "not found")
        } else if seen.json["reasoning_effort"] == "none" {
            say("Done.")
        } else {
            error(400, NEEDS_RESPONSES)
        }
    });
    has!(
        Home::with(&endpoint).run(&["ask", "Go."]).exits(0).err,
        "reasoning is turned off"
    );
}

#[test]
fn only_a_normal_end_is_a_whole_answer() {
    let endings = [
        ("STOP", 0),
        ("eos_token", 0),
        ("length", 3),
        ("model_context_window_exceeded", 3),
        ("OTHER", 3),
        ("content_filter: RECITATION", 1),
    ];
    for (reason, code) in endings {
        let reply = stream(vec![json!({"content": "Step one"})], reason);
        let (run, _) = Home::new().ask([reply], &["Go."]);
        assert_eq!(run.code, code, "{reason}");
    }
}

#[test]
fn a_call_in_the_text_is_run_or_asked_for_again() {
    let replies = [
        say("<tool_call>\n<function=calculator>\n<parameter=expr>\n6*"),
        say(
            "Let me see.<tool_call>calculator<arg_key>expr</arg_key><arg_value>42</arg_value></tool_call>",
        ),
        say("It is plain.\n</think>\n\nDone."),
    ];
    let (run, endpoint) = Home::new().ask(replies, &["Go."]);
    assert_eq!(run.exits(0).out, "Done.\n");
    assert_eq!(endpoint.last().results(), ["42 = 42"]);
}

#[test]
fn content_comes_whole_as_json_or_cut_inside_a_character() {
    let whole = |content: &str| {
        let reply = format!(
            r#"{{"choices": [{{"message": {{"content": {content}}}, "finish_reason": "stop"}}]}}"#
        );
        let (run, _) = Home::new().ask([body(200, "application/json", reply)], &["Go."]);
        run.exits(0).out
    };
    for json in [
        r#"{"id": 202701041234567890123}"#,
        r#"[{"type": "cat"}]"#,
        r#"["a", "b"]"#,
        "42",
    ] {
        assert_eq!(whole(json), format!("{json}\n"));
    }
    assert_eq!(whole(r#""a\ud83d b""#), "a\u{fffd} b\n");

    let half = |escape: &str| {
        let event = format!(r#"data: {{"choices": [{{"delta": {{"content": "{escape}"}}}}]}}"#);
        Part::Bytes(format!("{event}\n\n").into())
    };
    let reply = say("!").with(0, half(r"\ud83d")).with(1, half(r"\ude00"));
    assert_eq!(Home::new().ask([reply], &["Go."]).0.out, "😀!\n");
}

#[test]
fn a_long_number_in_arguments_keeps_its_digits() {
    let mut home = Home::new();
    home.configure("[tools.order]\ndescription = 'x'\nparameters = 'id'\ncommand = ['echo', '{id}']\nread_only = true");
    let (_, told) = home.model_calls("order", r#"{"id": 202701041234567890123}"#.into(), &[]);
    has!(told, "202701041234567890123");
}
