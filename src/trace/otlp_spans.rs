//! A turn as OpenTelemetry spans, named by its GenAI conventions.

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1 as proto;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use serde_json::{Value, json};

use super::tree::{Span, TurnTrace, Work};
use crate::secrets::Secrets;
use crate::types::message::{CallStatus, ToolResult};
use crate::types::outcome::Status;
use crate::types::reply::{Reply, Timing, ToolCall};

pub struct Encoder<'a> {
    pub trace_id: u128,
    pub secrets: &'a Secrets,
    /// Whether questions, answers, arguments and results are sent.
    pub with_content: bool,
    pub spans: Vec<proto::Span>,
}

impl Encoder<'_> {
    pub fn turn(&mut self, turn: &TurnTrace, session: Option<&str>, parent: Option<u64>) {
        let mut fields = json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "agent",
            "gen_ai.conversation.id": session,
        });
        if self.with_content {
            fields["gen_ai.input.messages"] = messages("user", turn.question);
            if let Some(answer) = turn.answer {
                fields["gen_ai.output.messages"] = messages("assistant", answer);
            }
        }
        if turn.status != Some(Status::Ok) {
            fields["error.type"] = json!(turn.status);
        }
        let id = self.add(
            "invoke_agent agent".into(),
            SpanKind::Internal,
            turn.timing,
            parent,
            fields,
        );
        for span in &turn.spans {
            self.span(span, id);
        }
    }

    fn span(&mut self, span: &Span, parent: u64) {
        let id = match span.work {
            Work::Step { reply, .. } | Work::Aside { reply, .. } => {
                let name = format!("chat {}", reply.model);
                self.add(
                    name,
                    SpanKind::Client,
                    span.timing(),
                    Some(parent),
                    chat_fields(reply),
                )
            }
            Work::Tool { call, result } => {
                let name = format!("execute_tool {}", result.name);
                let fields = self.tool_fields(call, result);
                self.add(
                    name,
                    SpanKind::Internal,
                    span.timing(),
                    Some(parent),
                    fields,
                )
            }
        };
        for child in &span.children {
            self.span(child, id);
        }
    }

    fn tool_fields(&self, call: Option<&ToolCall>, result: &ToolResult) -> Value {
        let mut fields = json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": result.name,
            "gen_ai.tool.call.id": result.id,
            "agent.tool.allowed_by": result.allowed_by,
        });
        if self.with_content {
            fields["gen_ai.tool.call.arguments"] = json!(call.map(|call| &call.arguments));
            fields["gen_ai.tool.call.result"] = json!(result.text);
        }
        if result.status != CallStatus::Ok {
            fields["error.type"] = json!(result.status);
        }
        fields
    }

    /// Adds one span, and returns its id.
    fn add(
        &mut self,
        name: String,
        kind: SpanKind,
        timing: Timing,
        parent: Option<u64>,
        mut fields: Value,
    ) -> u64 {
        self.secrets.scrub_json(&mut fields);
        let id = fastrand::u64(1..);
        let start = timing.started.as_nanosecond() as u64;
        let mut span = proto::Span {
            trace_id: self.trace_id.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            name,
            kind: kind.into(),
            start_time_unix_nano: start,
            end_time_unix_nano: start + (timing.ms * 1e6) as u64,
            attributes: attributes(&fields),
            ..Default::default()
        };
        if let Some(parent) = parent {
            span.parent_span_id = parent.to_be_bytes().into();
        }
        if !fields["error.type"].is_null() {
            span.status = Some(proto::Status {
                code: proto::status::StatusCode::Error.into(),
                ..Default::default()
            });
        }
        self.spans.push(span);
        id
    }
}

fn messages(role: &str, text: &str) -> Value {
    json!([{"role": role, "parts": [{"type": "text", "content": text}]}])
}

/// The fields of a JSON object that are not null. All but numbers are sent as text.
pub fn attributes(fields: &Value) -> Vec<KeyValue> {
    let mut attributes = Vec::new();
    for (key, value) in fields.as_object().into_iter().flatten() {
        let value = if value.is_null() {
            continue;
        } else if let Some(whole) = value.as_i64() {
            any_value::Value::IntValue(whole)
        } else if let Some(number) = value.as_f64() {
            any_value::Value::DoubleValue(number)
        } else {
            any_value::Value::StringValue(crate::util::json::plain(value))
        };
        attributes.push(KeyValue {
            key: key.clone(),
            value: Some(AnyValue { value: Some(value) }),
            ..Default::default()
        });
    }
    attributes
}

fn chat_fields(reply: &Reply) -> Value {
    let (provider, address) = crate::models::origin(reply);
    json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": reply.model,
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage.cached_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
        "gen_ai.response.time_to_first_chunk": reply.timing.first_token_ms.map(|ms| ms / 1_000.0),
        "server.address": address,
        "agent.cost_usd": reply.usage.cost_usd,
        "agent.retries": reply.timing.retries,
    })
}
