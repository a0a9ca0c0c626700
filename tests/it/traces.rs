//! Looking into a run: the timeline, the exact request, the cost and the export.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use crate::support::*;

fn product() -> [Reply; 2] {
    [
        call("calculator", json!({"expr": "123*456"})),
        say("It is 56088."),
    ]
}

#[test]
fn the_trace_shows_all_five_levels_and_each_exact_request() {
    let mut home = Home::new();
    let (run, endpoint) = home.ask(
        [error(503, "busy")].into_iter().chain(product()),
        &["-v", "it's private"],
    );
    for trace in [run.err, home.run(&["trace"]).out] {
        has!(
            trace,
            "request",
            "it's private",
            "step 1 m",
            "first token",
            "retries: 1",
            "decides to call calculator",
            "allowed by default → 123*456 = 56088",
            "result ok",
            "█"
        );
    }
    assert_eq!(
        home.run(&["trace", "--request", "2", "--json"])
            .out
            .trim_end(),
        endpoint.last().text
    );
    has!(
        home.run(&["trace", "--request", "1"]).out,
        "curl",
        &format!("{}/chat/completions", endpoint.url),
        !KEY
    );
    assert_eq!(
        home.run(&["trace", "--json"]).json()[0]["spans"][1]["result"]["allowed_by"],
        "default"
    );
}

#[test]
fn cost_comes_from_the_provider_or_the_price_and_is_never_guessed() {
    let mut home = Home::new();
    has!(
        home.ask(product(), &["--max-cost", "1", "Go."])
            .0
            .exits(2)
            .err,
        "price"
    );
    let usage = |usage| {
        events([
            json!({"choices": [{"delta": {"content": "x"}, "finish_reason": "stop"}], "usage": usage}),
        ])
    };
    let cost = |home: &mut Home, reply| {
        home.ask([reply], &["--json", "Go."]).0.json()["usage"]["cost_usd"].as_f64()
    };
    assert_eq!(
        cost(&mut home, usage(json!({"prompt_tokens": 1, "cost": 0.5}))),
        Some(0.5)
    );
    home.configure("[models.m]\nprice = { input = 10000, cached = 1000, output = 20000 }");
    assert_eq!(
        cost(
            &mut home,
            usage(
                json!({"prompt_tokens": 300, "completion_tokens": 50, "prompt_cache_hit_tokens": 200})
            )
        ),
        Some(2.2)
    );
    assert_eq!(cost(&mut home, usage(Value::Null)), None);
    has!(
        home.ask(product(), &["--max-cost", "1", "Go."])
            .0
            .exits(3)
            .err,
        "$1.2000"
    );
}

#[test]
fn spans_are_exported_under_the_callers_trace_without_the_prompt() {
    let (mut home, collector) = (Home::new(), Endpoint::script([json_reply(json!({}))]));
    home.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.origin);
    home.set("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b");
    home.set("OTEL_EXPORTER_OTLP_TIMEOUT", "20000");
    home.set(
        "TRACEPARENT",
        &format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)),
    );
    home.ask(product(), &["private-words"]).0.exits(0);
    let export = collector.last();
    has!(export.head, "POST /v1/traces", "x-team: a b");
    has!(
        export.text,
        "gen_ai.usage.input_tokens",
        !"private-words",
        !"56088"
    );
    let spans = ExportTraceServiceRequest::decode(&*export.bytes)
        .unwrap()
        .resource_spans
        .remove(0)
        .scope_spans
        .remove(0)
        .spans;
    assert_eq!(
        spans.iter().map(|span| &*span.name).collect::<Vec<_>>(),
        [
            "invoke_agent agent",
            "chat m",
            "execute_tool calculator",
            "chat m"
        ]
    );
    assert!(
        spans.iter().all(|span| span.trace_id == [0xab; 16])
            && spans[0].parent_span_id == [0xcd; 8]
            && spans[2].parent_span_id == spans[0].span_id
    );

    home.set("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    home.ask(product(), &["private-words"]);
    has!(collector.last().text, "private-words");
    home.set("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:9");
    home.ask(product(), &["Go."]).0.exits(0);
}
