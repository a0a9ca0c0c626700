//! Sorts a server's errors by what to do next, and words them so that the user knows the way out.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Response, Url};
use serde_json::Value;

use crate::config::endpoint::Endpoint;
use crate::types::model::{Failure, ModelError};
use crate::util::{net, text};

const OVERFLOW: &[&str] = &[
    "maximum context length",
    "context_length_exceeded",
    "exceeds the context window",
    "prompt is too long",
    "prompt too long",
    "input token count",
    "maximum prompt length",
    "reduce the length of the messages",
    "greater than the context length",
    "exceeds the available context size",
    "messages is too long",
    "range of input length",
];

const CONTENT: &[&str] = &[
    "inappropriate",
    "content_filter",
    "content policy",
    "content_policy",
    "exists risk",
    "flagged",
    "sensitive",
    "image",
];

/// The window is the first number after one of these.
const BEFORE_WINDOW: &[&str] = &[
    "maximum context length is",
    "available context size (",
    "maximum prompt length is",
    "tokens allowed (",
    "tokens >",
    "should be [1,",
];

/// A request that brought no reply.
pub enum Refusal {
    /// An error status, or an error inside a stream with the status that it stands for.
    Status {
        status: u16,
        body: Value,
        wait: Option<Duration>,
        /// The server did not say this status, so the user is not told it.
        inferred: bool,
    },
    Other(ModelError),
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<net::NetError> for Refusal {
    fn from(error: net::NetError) -> Self {
        if error.lasting {
            Self::fatal(error.to_string())
        } else {
            Self::transient(error.to_string())
        }
    }
}

impl From<reqwest::Error> for Refusal {
    fn from(error: reqwest::Error) -> Self {
        net::explain(error).into()
    }
}

impl Refusal {
    pub fn transient(message: impl Into<String>) -> Self {
        Self::Other(Failure::Transient(None).because(message))
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self::Other(Failure::Fatal.because(message))
    }

    pub fn filtered() -> Self {
        Self::Other(Failure::Content.because("the provider's content filter stopped the reply"))
    }

    pub fn by_the_model(words: &str) -> Self {
        Self::Other(Failure::Content.because(format!("the model refused: {words}")))
    }

    pub async fn of_response(response: Response) -> Self {
        let (status, wait) = (
            response.status().as_u16(),
            wait_in_headers(response.headers()),
        );
        let bytes = net::read_body(response, 1).await.unwrap_or_default();
        let body = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Self::Status {
            status,
            wait: wait.or_else(|| wait_in_body(&body)),
            body,
            inferred: false,
        }
    }

    /// An error that came with status 200. If it names no status of its own, it is taken as `otherwise`.
    pub fn in_body(error: Value, otherwise: u16) -> Self {
        let named = ["status_code", "code"].iter().find_map(|field| {
            error[field]
                .as_u64()
                .filter(|code| (400..600).contains(code))
        });
        let status = named
            .map(|code| code as u16)
            .or((error["type"] == "invalid_request_error").then_some(400));
        Self::Status {
            status: status.unwrap_or(otherwise),
            wait: wait_in_body(&error),
            body: error,
            inferred: named.is_none(),
        }
    }

    fn words(&self) -> String {
        if let Self::Status { body, .. } = self {
            body.to_string().to_lowercase()
        } else {
            String::new()
        }
    }

    pub fn is_overflow(&self) -> bool {
        let words = self.words();
        matches!(self, Self::Status { status: 413, .. })
            || (!matches!(self, Self::Status { status: 429, .. })
                && OVERFLOW.iter().any(|phrase| words.contains(phrase)))
    }

    /// The window that an overflow error names.
    pub fn window(&self) -> Option<usize> {
        let words = self.words();
        let after = BEFORE_WINDOW
            .iter()
            .find_map(|phrase| Some(words.split_once(phrase)?.1))?;
        let digits: String = after
            .trim_start()
            .chars()
            .take_while(|c| c.is_ascii_digit() || *c == ',')
            .collect();
        digits
            .replace(',', "")
            .parse()
            .ok()
            .filter(|window| *window >= 256)
    }

    pub fn explain(&self, endpoint: &Endpoint, url: &Url, model: &str) -> ModelError {
        let (status, body, wait, inferred) = match self {
            Self::Status {
                status,
                body,
                wait,
                inferred,
            } => (*status, body, *wait, *inferred),
            Self::Other(error) => return error.kind.because(&error.message),
        };
        let (said, words) = (
            text::one_line(
                &message_in(body).unwrap_or_else(|| crate::util::json::plain(body)),
                400,
            ),
            self.words(),
        );
        let code = if inferred {
            String::new()
        } else {
            format!(" ({status})")
        };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let quota_is_final = wait.is_none()
            && !endpoint
                .provider
                .is_some_and(|provider| provider.quota_means_wait);
        let no_credit = status == 402
            || says(&["arrearage"])
            || (says(&["insufficient_quota"]) && quota_is_final);
        match status {
            _ if self.is_overflow() => Failure::Overflow.because(said),
            _ if no_credit => Failure::Quota.because(format!("{said}{code}. Check the account's balance and quota")),
            _ if status == 401 || (status <= 403 && says(&["api key", "api_key"])) => {
                Failure::Key.because(match &endpoint.key {
                    Some(key) => format!("the server refused the key from {}{code}: {said}", key.source),
                    None => format!(
                        "{place} wants a key{code}: {said}. Set MODEL_API_KEY with MODEL_BASE_URL, or api_key_env"
                    ),
                })
            }
            429 => Failure::RateLimit(wait).because(format!("rate limit (429): {said}")),
            408 | 409 | 425 | 500..=599 => Failure::Transient(wait).because(format!("the server failed{code}: {said}")),
            // The server checked the model's call and found it wanting; the next try may do better.
            _ if says(&["tool_use_failed"]) => Failure::Transient(None).because(said),
            300..=399 => {
                Failure::Fatal.because(format!("{place} redirects to another host{code}; use that as the base URL"))
            }
            _ if status == 404
                || says(&["invalid model", "model_not_found", "model not exist", "unexpected endpoint"]) =>
            {
                Failure::Fatal.because(format!(
                    "{said}{code}. Check the URL {place} and the model `{model}`; `agent models` lists them"
                ))
            }
            _ => {
                let kind = if says(CONTENT) { Failure::Content } else { Failure::Fatal };
                kind.because(format!("the server refused the request{code}: {said}"))
            }
        }
    }
}

fn message_in(body: &Value) -> Option<String> {
    match body {
        Value::String(message) => Some(message.clone()),
        Value::Array(errors) => errors.iter().find_map(message_in),
        Value::Object(fields) => {
            let message = ["error", "message", "detail", "msg"]
                .iter()
                .find_map(|field| message_in(fields.get(*field)?))?;
            Some(
                body["metadata"]["raw"]
                    .as_str()
                    .map_or(message.clone(), |upstream| format!("{message}: {upstream}")),
            )
        }
        _ => None,
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().trim_end_matches('s').parse().ok()?).ok()
}

fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let until_date = |text| {
        jiff::fmt::rfc2822::parse(text)
            .ok()?
            .timestamp()
            .duration_since(jiff::Timestamp::now())
            .try_into()
            .ok()
    };
    let whole = header("retry-after").and_then(|text| seconds(text).or_else(|| until_date(text)));
    whole.max(
        header("retry-after-ms")
            .and_then(seconds)
            .map(|wait| wait / 1000),
    )
}

fn wait_in_body(body: &Value) -> Option<Duration> {
    seconds(
        body.to_string()
            .split_once("\"retryDelay\":\"")?
            .1
            .split('"')
            .next()?,
    )
}
