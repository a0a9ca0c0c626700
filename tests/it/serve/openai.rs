//! The two OpenAI routes.

use super::*;

const CHAT: &str = "/v1/chat/completions";
const RESPONSES: &str = "/v1/responses";

fn narrating_calculator() -> Endpoint {
    Endpoint::answering(|seen| match seen.results().pop() {
        Some(result) => say(&result),
        None => call("calculator", json!({"expr": "6*7"})).with(0, say("Let me.").parts.remove(0)),
    })
}

fn joined(response: &Response, pointer: &str) -> String {
    let events = response.events();
    events
        .iter()
        .filter_map(|event| event.pointer(pointer)?.as_str())
        .collect()
}

#[test]
fn chat_completions_give_the_final_answer_streamed_or_not() {
    let endpoint = narrating_calculator();
    let mut home = Home::with(&endpoint);
    let messages = json!([
        {"role": "system", "content": "rule-1"},
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": null, "tool_calls": [{"id": "1", "function": {"name": "own"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "own-result"},
        {"role": "assistant", "content": "earlier"},
        {"role": "user", "content": [{"type": "text", "text": "b"}]},
    ]);
    let tools = json!([{"type": "function", "function": {"name": "clients_own"}}]);
    let chat = |server: &Server, stream: bool| {
        server.post(
            CHAT,
            TOKEN,
            json!({"model": "any", "messages": messages, "tools": tools, "stream": stream}),
        )
    };
    let server = Server::start(&mut home, &[]);
    has!(
        chat(&server, false).body,
        r#""content":"6*7 = 42""#,
        r#""total_tokens":220"#
    );
    has!(
        endpoint.last().text,
        "rule-1",
        "earlier",
        "own-result",
        !"clients_own"
    );
    let streamed = chat(&server, true);
    assert!(streamed.body.ends_with("data: [DONE]\n\n"));
    assert_eq!(joined(&streamed, "/choices/0/delta/content"), "6*7 = 42");

    let live = chat(&Server::start(&mut home, &["--stream"]), true);
    assert_eq!(
        joined(&live, "/choices/0/delta/content"),
        "Let me.\n\n6*7 = 42"
    );
    has!(home.stored(), !"earlier", !"6*7");
}

#[test]
fn a_response_streams_its_events_in_order() {
    let endpoint = narrating_calculator();
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &[]);
    let streamed = server.post(RESPONSES, TOKEN, json!({"input": "Go.", "stream": true}));
    let events = streamed.events();
    let kinds: Vec<_> = events
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        kinds.join(" ").replace("response.", ""),
        "created in_progress output_item.added content_part.added output_text.delta output_text.done \
        content_part.done output_item.done completed"
    );
    assert_eq!(joined(&streamed, "/delta"), "6*7 = 42");
    assert_eq!(events[8]["sequence_number"], 8);
    assert_eq!(
        events[8]["response"]["output"][0]["content"][0]["text"],
        "6*7 = 42"
    );
    assert_eq!(events[8]["response"]["usage"]["total_tokens"], 220);
}

#[test]
fn an_earlier_response_can_be_named_by_its_own_user() {
    let endpoint = Endpoint::script([say("answer-1"), say("answer-2")]);
    let mut home = Home::with(&endpoint);
    home.set("OTHER", "other-0123456789abcdef");
    home.configure("serve.users.other.token_env = 'OTHER'");
    let server = Server::start(&mut home, &[]);
    let first = server
        .post(
            RESPONSES,
            TOKEN,
            json!({"input": "question-1", "instructions": "rule-1"}),
        )
        .json();
    has!(endpoint.last().text, "rule-1");

    let going_on = json!({"input": "question-2", "previous_response_id": first["id"]});
    assert_eq!(server.post(RESPONSES, TOKEN, going_on.clone()).status, 200);
    has!(endpoint.last().text, "question-1", "answer-1", !"rule-1");
    let reference = json!({"type": "item_reference", "id": first["output"][0]["id"]});
    let referring = json!({"input": [{"role": "user", "content": "a"}, reference, {"role": "user", "content": "b"}]});
    assert_eq!(server.post(RESPONSES, TOKEN, referring.clone()).status, 200);
    has!(endpoint.last().text, "answer-1", !"question-1");
    for request in [going_on, referring] {
        assert_eq!(
            server
                .post(RESPONSES, "other-0123456789abcdef", request)
                .status,
            400
        );
    }
}

#[test]
fn a_schema_is_kept_and_a_failure_is_no_answer_on_either_route() {
    let endpoint = Endpoint::answering(|seen| match seen.prompt() {
        "fail" => error(400, "refused-3"),
        "age" => say("seven"),
        _ => say(r#"{"age": 7}"#),
    });
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &["--stream"]);
    let schema = json!({"type": "object", "required": ["age"]});
    let messages = |text: &str| json!([{"role": "user", "content": text}]);
    let format = json!({"type": "json_schema", "json_schema": {"schema": schema}});
    let chat = server.post(
        CHAT,
        TOKEN,
        json!({"messages": messages("age"), "response_format": format, "stream": true}),
    );
    assert_eq!(joined(&chat, "/choices/0/delta/content"), r#"{"age": 7}"#);
    let format = json!({"type": "json_schema", "schema": schema});
    let response = server
        .post(
            RESPONSES,
            TOKEN,
            json!({"input": "age", "text": {"format": format}}),
        )
        .json();
    assert_eq!(response["output"][0]["content"][0]["text"], r#"{"age": 7}"#);

    for (path, field) in [(CHAT, "messages"), (RESPONSES, "input")] {
        let whole = server.post(path, TOKEN, json!({field: messages("fail")}));
        assert_eq!(whole.status, 502);
        has!(whole.head, "x-should-retry: false");
        let streamed = server.post(
            path,
            TOKEN,
            json!({field: messages("fail"), "stream": true}),
        );
        has!(streamed.body, "refused-3", !"[DONE]", !"response.completed");
        let forced = server.post(
            path,
            TOKEN,
            json!({field: messages("a"), "tool_choice": "required"}),
        );
        assert_eq!(forced.status, 400);
    }
}

#[test]
fn a_run_that_failed_after_a_call_gets_a_status_that_clients_do_not_retry() {
    let endpoint = Endpoint::script([call("get_time", json!({})), error(400, "down")]);
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &[]);
    let failed = server.post(RESPONSES, TOKEN, json!({"input": "Go."}));
    assert_eq!(failed.status, 424);
}

#[test]
fn a_clients_system_text_and_earlier_messages_are_scanned() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &[]);
    let messages = ["system", "user", "assistant", "tool", "user"]
        .map(|role| json!({"role": role, "content": format!("{role}: postgres://app:Zq81-hunter-{role}@db/app")}));
    for (path, field) in [(CHAT, "messages"), (RESPONSES, "input")] {
        assert_eq!(
            server.post(path, TOKEN, json!({field: messages})).status,
            200
        );
        has!(
            endpoint.last().text,
            "system: postgres",
            "assistant: postgres",
            !"Zq81-hunter"
        );
    }
}
