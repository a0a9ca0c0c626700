//! What a client is told about a run: the `--json` object, and the HTTP status that goes with it.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::refusal::Refusal;
use crate::types::outcome::{Outcome, Status};

#[derive(Clone)]
pub struct Report {
    pub status: StatusCode,
    pub json: Value,
}

/// Tokens, as both of OpenAI's routes count them.
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub cache_written: u64,
    pub output: u64,
    pub total: u64,
}

impl Report {
    pub fn of(outcome: &Outcome) -> Self {
        let status = match outcome.status {
            Status::Ok => StatusCode::OK,
            Status::Limit => StatusCode::UNPROCESSABLE_ENTITY,
            Status::Error | Status::Interrupted => StatusCode::BAD_GATEWAY,
        };
        Self {
            status,
            json: json!(outcome),
        }
    }

    /// A run that failed outside the loop.
    pub fn failure(refusal: Refusal) -> Self {
        Self {
            status: refusal.status,
            json: json!(Outcome::failure(refusal.message)),
        }
    }

    /// A run that has not ended, with the calls that it has started.
    pub fn running(calls: Vec<Value>) -> Self {
        let mut json = json!(Outcome::failure(String::new()));
        json["status"] = "running".into();
        json["error"] = Value::Null;
        json["tool_calls"] = calls.into();
        Self {
            status: StatusCode::ACCEPTED,
            json,
        }
    }

    /// A run whose server was killed, with the calls that it had started.
    pub fn lost(calls: Vec<Value>) -> Self {
        let mut report = Self::running(calls);
        report.status = StatusCode::BAD_GATEWAY;
        report.json["status"] = json!(Status::Interrupted);
        report.json["error"] = "the server stopped during this run, which is not started again. \
            The calls in `tool_calls` may have taken effect"
            .into();
        report
    }

    pub fn is_running(&self) -> bool {
        self.status == StatusCode::ACCEPTED
    }

    /// The answer, or the error that an OpenAI route gives in its place.
    pub fn answer(&self) -> Result<&str, Refusal> {
        if let Some(answer) = self.json["answer"].as_str() {
            return Ok(answer);
        }
        let error = self.json["error"].as_str().unwrap_or_default();
        // Vercel's SDK repeats a request after any 5xx, whatever the headers say, and the calls would be made again.
        if self.status.is_server_error() && !self.json["tool_calls"][0].is_null() {
            return Err(Refusal::new(StatusCode::FAILED_DEPENDENCY, error));
        }
        Err(Refusal::new(self.status, error))
    }

    pub fn tokens(&self) -> Tokens {
        let count = |name: &str| self.json["usage"][name].as_u64().unwrap_or(0);
        let input = count("input_tokens");
        let output = count("output_tokens");
        Tokens {
            input,
            cached: count("cached_tokens"),
            cache_written: count("cache_write_tokens"),
            output,
            total: input.saturating_add(output),
        }
    }
}
