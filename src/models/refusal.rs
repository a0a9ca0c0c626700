//! Sorts a server's errors by what to do next, and words them so that the user knows the way out.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Response, Url};
use serde_json::Value;

use super::wordings::{self, Meaning};
use crate::config::CHOSEN_MODEL;
use crate::config::endpoint::{Endpoint, Source};
use crate::types::model::{Failure, ModelError};
use crate::util::{json, net, text};

/// Why a request brought no reply.
pub enum Refusal {
    /// The server said why. A changed request may do better.
    Server(ServerError),
    /// Anything else, already sorted.
    Other(ModelError),
}

impl From<ServerError> for Refusal {
    fn from(error: ServerError) -> Self {
        Self::Server(error)
    }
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

    pub fn not_a_reply(data: &str) -> Self {
        let start = text::one_line(data, 100);
        Self::transient(format!(
            "the server sent something that is no reply: {start}"
        ))
    }

    pub fn by_the_model(words: &str) -> Self {
        Self::Other(Failure::Content.because(format!("the model refused: {words}")))
    }

    /// An error in the middle of a reply. Unless it says otherwise, it is the server's fault.
    pub fn in_stream(error: Value) -> Self {
        ServerError::in_body(error, 500).into()
    }

    pub fn explain(self, endpoint: &Endpoint, url: &Url, model: &str) -> ModelError {
        match self {
            Self::Server(error) => error.explain(endpoint, url, model),
            Self::Other(error) => error,
        }
    }
}

/// An error status, or an error in a body that came with status 200.
pub struct ServerError {
    pub status: u16,
    /// Whether the server said this status. If not, the user is not told it.
    status_was_said: bool,
    pub body: Value,
    /// The body in lower case.
    words: String,
    wait: Option<Duration>,
}

impl ServerError {
    fn new(status: u16, status_was_said: bool, body: Value) -> Self {
        Self {
            status,
            status_was_said,
            words: body.to_string().to_lowercase(),
            wait: wait_in_body(&body),
            body,
        }
    }

    pub async fn of_response(response: Response) -> Self {
        let status = response.status().as_u16();
        let wait = wait_in_headers(response.headers());
        let bytes = net::read_body(response, 1).await.unwrap_or_default();
        let body = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        let mut error = Self::new(status, true, body);
        error.wait = wait.or(error.wait);
        error
    }

    /// An error that came with status 200. If it stands for no status of its own, it is taken as `otherwise`.
    pub fn in_body(error: Value, otherwise: u16) -> Self {
        for field in ["status_code", "code"] {
            if let Some(status @ 400..600) = error[field].as_u64() {
                return Self::new(status as u16, true, error);
            }
        }
        let status = match (error["type"].as_str(), error["status_code"].as_u64()) {
            (Some("invalid_request_error"), _) => 400,
            // The numbers are MiniMax's.
            (Some("authentication_error"), _) | (_, Some(1004 | 2049)) => 401,
            (Some("rate_limit_error"), _) | (_, Some(1002)) => 429,
            (Some("overloaded_error"), _) => 529,
            _ => otherwise,
        };
        Self::new(status, false, error)
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    pub fn means(&self, meaning: Meaning) -> bool {
        let error = self.body.get("error").unwrap_or(&self.body);
        let code = error.get("code").unwrap_or(&error["status_code"]);
        wordings::means(meaning, &self.words, &json::plain(code))
    }

    pub fn is_overflow(&self) -> bool {
        // A rate limit may count tokens too.
        self.status == 413 || (self.status != 429 && self.means(Meaning::Overflow))
    }

    /// Whether it is about the key or the balance, which no change to the request would help.
    pub fn is_about_account(&self) -> bool {
        self.is_bad_key() || self.means(Meaning::NoCredit)
    }

    fn is_bad_key(&self) -> bool {
        self.status == 401 || (self.status <= 403 && self.means(Meaning::BadKey))
    }

    fn is_no_credit(&self, endpoint: &Endpoint) -> bool {
        let may_lift = self.wait.is_some()
            || endpoint
                .provider
                .is_some_and(|provider| provider.quota_means_wait);
        self.status == 402
            || self.means(Meaning::NoCredit)
            || (self.means(Meaning::QuotaUsedUp) && !may_lift)
    }

    /// The window that an error for overflow names.
    pub fn window(&self) -> Option<usize> {
        wordings::window_in(&self.words)
    }

    /// The server's own message, on one line.
    pub fn message(&self) -> String {
        let message = message_in(&self.body).unwrap_or_else(|| json::plain(&self.body));
        text::one_line(&message, 400)
    }

    pub fn explain(&self, endpoint: &Endpoint, url: &Url, model: &str) -> ModelError {
        let said = self.message();
        let code = if self.status_was_said {
            format!(" ({})", self.status)
        } else {
            String::new()
        };
        let place = without_credentials(url);
        if self.is_overflow() {
            return Failure::Overflow.because(said);
        }
        if self.is_no_credit(endpoint) {
            return Failure::Quota.because(format!(
                "{said}{code}. Check the account's balance and quota"
            ));
        }
        if self.is_bad_key() {
            return Failure::Key.because(key_refused(endpoint, &place, &code, &said));
        }
        match self.status {
            429 => Failure::RateLimit(self.wait).because(format!("rate limit (429): {said}")),
            408 | 409 | 425 | 500..=599 => {
                Failure::Transient(self.wait).because(format!("the server failed{code}: {said}"))
            }
            300..=399 => Failure::Fatal.because(format!(
                "{place} redirects to another host{code}; use that as the base URL"
            )),
            _ if self.means(Meaning::BadCall) => Failure::Transient(None).because(said),
            _ if self.status == 404 || self.means(Meaning::WrongModelOrPath) => {
                Failure::Fatal.because(format!(
                    "{said}{code}. Check the URL {place} and the model `{model}`; `agent models` lists them"
                ))
            }
            _ => {
                let about_content = self.means(Meaning::Content) || self.means(Meaning::BadImage);
                let kind = if about_content {
                    Failure::Content
                } else {
                    Failure::Fatal
                };
                kind.because(format!("the server refused the request{code}: {said}"))
            }
        }
    }
}

/// A URL that may be shown and saved: a key may stand in its query or before its host.
pub fn without_credentials(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn key_refused(endpoint: &Endpoint, place: &str, code: &str, said: &str) -> String {
    let Some(key) = &endpoint.key else {
        return format!(
            "{place} wants a key{code}: {said}. Set MODEL_API_KEY with MODEL_BASE_URL, or api_key_env"
        );
    };
    let mut message = format!(
        "the server refused the key from {}{code}: {said}",
        key.source
    );
    if matches!(&key.source, Source::Entry(name) if name.starts_with(CHOSEN_MODEL)) {
        message += ". `agent setup` changes it";
    }
    if let Some(abroad) = endpoint.provider.and_then(|provider| provider.abroad) {
        message += &format!(". For a key from outside mainland China, use --provider {abroad}");
    }
    message
}

fn message_in(body: &Value) -> Option<String> {
    match body {
        Value::String(message) => Some(message.clone()),
        Value::Array(errors) => errors.iter().find_map(message_in),
        Value::Object(fields) => {
            let message = ["error", "message", "detail", "msg", "status_msg"]
                .iter()
                .find_map(|field| message_in(fields.get(*field)?))?;
            // OpenRouter passes on the words of the provider behind it.
            match body["metadata"]["raw"].as_str() {
                Some(upstream) => Some(format!("{message}: {upstream}")),
                None => Some(message),
            }
        }
        _ => None,
    }
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds = text.trim().trim_end_matches('s').parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

fn time_until(date: &str) -> Option<Duration> {
    let then = jiff::fmt::rfc2822::parse(date).ok()?.timestamp();
    then.duration_since(jiff::Timestamp::now()).try_into().ok()
}

fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let coarse = header("retry-after").and_then(|text| seconds(text).or_else(|| time_until(text)));
    let fine = header("retry-after-ms").and_then(seconds);
    // Azure has sent both, and a zero in one of them.
    coarse.max(fine.map(|wait| wait / 1000))
}

/// Gemini names its wait deep in the body.
fn wait_in_body(body: &Value) -> Option<Duration> {
    let body = body.to_string();
    let (_, after) = body.split_once("\"retryDelay\":\"")?;
    seconds(after.split('"').next()?)
}
