//! Exports each turn over OTLP/HTTP, by OpenTelemetry's GenAI conventions. It never fails a run.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as proto;
use prost::Message;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::json;
use tokio_util::task::TaskTracker;

use super::otlp_spans::{Encoder, attributes};
use super::tree::turns;
use crate::config::Environment;
use crate::secrets::Secrets;
use crate::session::Session;
use crate::util::net::{self, Http};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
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
    parent: Option<Parent>,
    with_content: bool,
    pending: TaskTracker,
}

/// The span that TRACEPARENT names, under which ours go.
#[derive(Clone, Copy)]
struct Parent {
    trace_id: u128,
    span_id: u64,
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
        let Some(url) = endpoint(environment) else {
            return Ok(None);
        };
        // Each setting has a variable for traces, and one for all signals.
        let setting = |name: &str| {
            let for_traces = environment.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
            for_traces.or(environment.get(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        ensure!(
            setting("PROTOCOL") != Some("grpc"),
            "the protocol grpc is not supported; use http/protobuf, usually on port 4318"
        );
        let timeout_ms = setting("TIMEOUT").and_then(|ms| ms.parse().ok());
        let capture = environment.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let capture = capture.unwrap_or_default().to_lowercase();
        Ok(Some(Self {
            http: http.clone(),
            url: url.parse().context("the OTLP endpoint is not a URL")?,
            headers: headers(setting("HEADERS")).context("OTEL_EXPORTER_OTLP_HEADERS")?,
            as_json: setting("PROTOCOL") == Some("http/json"),
            timeout: timeout_ms.map(Duration::from_millis),
            resource: resource(environment),
            parent: environment.get("TRACEPARENT").and_then(parse_traceparent),
            with_content: matches!(capture.as_str(), "true" | "span_only" | "span_and_event"),
            pending: TaskTracker::new(),
        }))
    }

    /// Starts sending the session's last turn.
    pub fn export(&self, session: &Session, secrets: &Secrets) {
        if self.pending.len() >= MOST_PENDING {
            log::debug!("a trace is dropped: {MOST_PENDING} are waiting for the collector");
            return;
        }
        let lines = session.journal.lines().unwrap_or_default();
        let Some(turn) = turns(&lines).pop() else {
            return;
        };
        let mut encoder = Encoder {
            trace_id: self
                .parent
                .map_or(fastrand::u128(1..), |parent| parent.trace_id),
            secrets,
            with_content: self.with_content,
            spans: Vec::new(),
        };
        let parent = self.parent.map(|parent| parent.span_id);
        encoder.turn(&turn, session.id().as_deref(), parent);
        self.send(&self.message(encoder.spans));
    }

    fn message(&self, spans: Vec<proto::Span>) -> ExportTraceServiceRequest {
        let scope = InstrumentationScope {
            name: "agent".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        ExportTraceServiceRequest {
            resource_spans: vec![proto::ResourceSpans {
                resource: Some(Resource {
                    attributes: self.resource.clone(),
                    ..Default::default()
                }),
                scope_spans: vec![proto::ScopeSpans {
                    scope: Some(scope),
                    spans,
                    ..Default::default()
                }],
                ..Default::default()
            }],
        }
    }

    fn send(&self, message: &ExportTraceServiceRequest) {
        let Ok(client) = self.http.client(&self.url) else {
            return;
        };
        let post = client
            .post(self.url.clone())
            .headers(self.headers.clone())
            .timeout(self.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let post = if self.as_json {
            post.json(message)
        } else {
            post.header(CONTENT_TYPE, "application/x-protobuf")
                .body(message.encode_to_vec())
        };
        self.pending.spawn(async move {
            match post.send().await {
                Ok(response) => log::debug!("the collector answered {}", response.status()),
                Err(error) => log::debug!("a trace is lost: {}", net::explain(error)),
            }
        });
    }

    pub async fn flush(&self) {
        self.pending.close();
        let _ = tokio::time::timeout(self.timeout.unwrap_or(LAST_WAIT), self.pending.wait()).await;
    }
}

/// Where traces go, unless exporting is switched off.
fn endpoint(environment: &Environment) -> Option<String> {
    let is = |name: &str, value: &str| {
        environment
            .get(name)
            .is_some_and(|set| set.eq_ignore_ascii_case(value))
    };
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return None;
    }
    if let Some(whole) = environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
        return Some(whole.to_owned());
    }
    let base = environment.get("OTEL_EXPORTER_OTLP_ENDPOINT")?;
    Some(format!("{}/v1/traces", base.trim_end_matches('/')))
}

fn headers(list: Option<&str>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs(list) {
        headers.append(HeaderName::try_from(name)?, value.try_into()?);
    }
    Ok(headers)
}

fn resource(environment: &Environment) -> Vec<KeyValue> {
    let mut fields = json!({"service.name": "agent", "service.version": env!("CARGO_PKG_VERSION")});
    for (name, value) in pairs(environment.get("OTEL_RESOURCE_ATTRIBUTES")) {
        fields[name] = value.into();
    }
    if let Some(name) = environment.get("OTEL_SERVICE_NAME") {
        fields["service.name"] = name.into();
    }
    attributes(&fields)
}

/// `a=1,b=2`, with values percent-encoded.
fn pairs(list: Option<&str>) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for pair in list.unwrap_or_default().split(',') {
        if let Some((name, value)) = pair.split_once('=') {
            let value = percent_encoding::percent_decode_str(value.trim()).decode_utf8_lossy();
            pairs.push((name.trim().to_owned(), value.into_owned()));
        }
    }
    pairs
}

/// `VERSION-TRACE-SPAN-FLAGS`, in which an id of zero is not valid.
fn parse_traceparent(text: &str) -> Option<Parent> {
    let parts: Vec<&str> = text.split('-').collect();
    let [_, trace_id, span_id, _, ..] = parts[..] else {
        return None;
    };
    let trace_id = u128::from_str_radix(trace_id, 16).ok()?;
    let span_id = u64::from_str_radix(span_id, 16).ok()?;
    if trace_id == 0 || span_id == 0 {
        return None;
    }
    Some(Parent { trace_id, span_id })
}
