//! Exports each turn over OTLP/HTTP, by OpenTelemetry's GenAI conventions. It never fails a run.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as proto;
use prost::Message;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

use super::{Span, TurnTrace, Work};
use crate::config::Environment;
use crate::secrets::Secrets;
use crate::session::Session;
use crate::types::message::CallStatus;
use crate::types::outcome::Status;
use crate::types::reply::{Reply, Timing};
use crate::util::net::Http;

/// How long a finished run waits for the collector, unless OTEL_EXPORTER_OTLP_TIMEOUT says otherwise.
const LAST_WAIT: Duration = Duration::from_millis(500);
/// More exports than this under way means that the collector is down.
const MOST_PENDING: usize = 256;

pub struct Exporter {
    http: Http,
    url: Url,
    headers: HeaderMap,
    as_json: bool,
    timeout: Option<Duration>,
    resource: Vec<KeyValue>,
    /// The trace and span that TRACEPARENT names.
    parent: Option<(u128, u64)>,
    with_content: bool,
    pending: TaskTracker,
}

impl Exporter {
    pub fn from_environment(
        environment: &Environment,
        http: &Http,
        notice: &dyn Fn(&str),
    ) -> Option<Self> {
        Self::configure(environment, http).unwrap_or_else(|error| {
            notice(&format!("traces are not exported: {error:#}"));
            None
        })
    }

    fn configure(environment: &Environment, http: &Http) -> Result<Option<Self>> {
        let general = |name: &str| environment.get(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let setting = |name: &str| general(&format!("TRACES_{name}")).or(general(name));
        let is = |name: &str, value: &str| {
            environment
                .get(name)
                .is_some_and(|set| set.eq_ignore_ascii_case(value))
        };
        let whole_url = general("TRACES_ENDPOINT").map(str::to_owned);
        let url =
            whole_url
                .or(general("ENDPOINT")
                    .map(|base| format!("{}/v1/traces", base.trim_end_matches('/'))));
        let Some(url) =
            url.filter(|_| !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none"))
        else {
            return Ok(None);
        };
        ensure!(
            setting("PROTOCOL") != Some("grpc"),
            "the protocol grpc is not supported; use http/protobuf, usually on port 4318"
        );
        let header = |(name, value): (String, String)| {
            anyhow::Ok((HeaderName::try_from(name)?, value.try_into()?))
        };
        let mut resource =
            json!({"service.name": "agent", "service.version": env!("CARGO_PKG_VERSION")});
        pairs(environment.get("OTEL_RESOURCE_ATTRIBUTES"))
            .for_each(|(name, value)| resource[name] = value.into());
        environment
            .get("OTEL_SERVICE_NAME")
            .inspect(|name| resource["service.name"] = (*name).into());
        let capture = environment
            .get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
            .unwrap_or_default()
            .to_lowercase();
        Ok(Some(Self {
            http: http.clone(),
            url: url.parse().context("the OTLP endpoint is not a URL")?,
            headers: pairs(setting("HEADERS"))
                .map(header)
                .collect::<Result<_>>()
                .context("OTEL_EXPORTER_OTLP_HEADERS")?,
            as_json: setting("PROTOCOL") == Some("http/json"),
            timeout: setting("TIMEOUT")
                .and_then(|ms| ms.parse().ok())
                .map(Duration::from_millis),
            resource: attributes(resource),
            parent: environment.get("TRACEPARENT").and_then(parse_traceparent),
            with_content: matches!(capture.as_str(), "true" | "span_only" | "span_and_event"),
            pending: TaskTracker::new(),
        }))
    }

    /// Starts sending the session's last turn.
    pub fn export(&self, session: &Session, secrets: &Secrets) {
        let lines = session.journal.lines().unwrap_or_default();
        let Some(turn) = super::turns(&lines)
            .pop()
            .filter(|_| self.pending.len() < MOST_PENDING)
        else {
            return;
        };
        let (trace, parent) = self
            .parent
            .map_or((fastrand::u128(1..), None), |(trace, span)| {
                (trace, Some(span))
            });
        let mut encoder = Encoder {
            trace,
            secrets,
            with_content: self.with_content,
            spans: Vec::new(),
        };
        encoder.turn(&turn, session.id().as_deref(), parent);
        let scope = InstrumentationScope {
            name: "agent".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        let message = ExportTraceServiceRequest {
            resource_spans: vec![proto::ResourceSpans {
                resource: Some(Resource {
                    attributes: self.resource.clone(),
                    ..Default::default()
                }),
                scope_spans: vec![proto::ScopeSpans {
                    scope: Some(scope),
                    spans: encoder.spans,
                    ..Default::default()
                }],
                ..Default::default()
            }],
        };
        let Ok(client) = self.http.client(&self.url) else {
            return;
        };
        let post = client
            .post(self.url.clone())
            .headers(self.headers.clone())
            .timeout(self.timeout.unwrap_or(Duration::from_secs(10)));
        let post = if self.as_json {
            post.json(&message)
        } else {
            post.header(CONTENT_TYPE, "application/x-protobuf")
                .body(message.encode_to_vec())
        };
        self.pending.spawn(post.send());
    }

    pub async fn flush(&self) {
        self.pending.close();
        let _ = tokio::time::timeout(self.timeout.unwrap_or(LAST_WAIT), self.pending.wait()).await;
    }
}

/// `a=1,b=2`, with values percent-encoded.
fn pairs(list: Option<&str>) -> impl Iterator<Item = (String, String)> + '_ {
    let decoded = |value: &str| {
        percent_encoding::percent_decode_str(value.trim())
            .decode_utf8_lossy()
            .into_owned()
    };
    list.unwrap_or_default().split(',').filter_map(move |pair| {
        pair.split_once('=')
            .map(|(name, value)| (name.trim().to_owned(), decoded(value)))
    })
}

fn parse_traceparent(text: &str) -> Option<(u128, u64)> {
    let [_, trace, span, _, ..] = text.split('-').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some((
        u128::from_str_radix(trace, 16).ok()?,
        u64::from_str_radix(span, 16).ok()?,
    ))
    .filter(|(trace, span)| *trace > 0 && *span > 0)
}

fn attributes(fields: Value) -> Vec<KeyValue> {
    let attribute = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::Null => return None,
            Value::Number(number) => number
                .as_i64()
                .map(any_value::Value::IntValue)
                .or(number.as_f64().map(any_value::Value::DoubleValue))?,
            other => any_value::Value::StringValue(crate::util::json::plain(other)),
        };
        Some(KeyValue {
            key: key.clone(),
            value: Some(AnyValue { value: Some(value) }),
            ..Default::default()
        })
    };
    fields
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(attribute)
        .collect()
}

struct Encoder<'a> {
    trace: u128,
    secrets: &'a Secrets,
    with_content: bool,
    spans: Vec<proto::Span>,
}

impl Encoder<'_> {
    fn turn(&mut self, turn: &TurnTrace, session: Option<&str>, parent: Option<u64>) {
        let message = |role: &str, text: &str| json!([{"role": role, "parts": [{"type": "text", "content": text}]}]);
        let fields = json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "agent",
            "gen_ai.conversation.id": session,
            "gen_ai.input.messages": self.with_content.then(|| message("user", turn.question)),
            "gen_ai.output.messages": turn.answer.filter(|_| self.with_content).map(|answer| message("assistant", answer)),
            "error.type": turn.status.filter(|status| *status != Status::Ok),
        });
        let id = self.add(
            "invoke_agent agent".into(),
            proto::span::SpanKind::Internal,
            turn.timing,
            parent,
            fields,
        );
        turn.spans.iter().for_each(|span| self.span(span, id));
    }

    fn span(&mut self, span: &Span, parent: u64) {
        let (name, kind, fields) = match span.work {
            Work::Step { reply, .. } | Work::Aside { reply, .. } => (
                format!("chat {}", reply.model),
                proto::span::SpanKind::Client,
                chat_fields(reply),
            ),
            Work::Tool { call, result } => {
                let fields = json!({
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": result.name,
                    "gen_ai.tool.call.id": result.id,
                    "gen_ai.tool.call.arguments": call.filter(|_| self.with_content).map(|call| &call.arguments),
                    "gen_ai.tool.call.result": self.with_content.then_some(&result.text),
                    "agent.tool.allowed_by": result.allowed_by,
                    "error.type": (result.status != CallStatus::Ok).then_some(result.status),
                });
                (
                    format!("execute_tool {}", result.name),
                    proto::span::SpanKind::Internal,
                    fields,
                )
            }
        };
        let id = self.add(name, kind, span.timing(), Some(parent), fields);
        span.children.iter().for_each(|child| self.span(child, id));
    }

    fn add(
        &mut self,
        name: String,
        kind: proto::span::SpanKind,
        timing: Timing,
        parent: Option<u64>,
        mut fields: Value,
    ) -> u64 {
        self.secrets.scrub_json(&mut fields);
        let (id, start) = (fastrand::u64(1..), timing.started.as_nanosecond() as u64);
        let failure = proto::Status {
            code: proto::status::StatusCode::Error.into(),
            ..Default::default()
        };
        self.spans.push(proto::Span {
            trace_id: self.trace.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            parent_span_id: parent.map_or_else(Vec::new, |parent| parent.to_be_bytes().into()),
            name,
            kind: kind.into(),
            start_time_unix_nano: start,
            end_time_unix_nano: start + (timing.ms * 1e6) as u64,
            status: (!fields["error.type"].is_null()).then_some(failure),
            attributes: attributes(fields),
            ..Default::default()
        });
        id
    }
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
