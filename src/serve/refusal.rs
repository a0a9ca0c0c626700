//! Why a request gets no answer, in the form that OpenAI's clients show.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    /// In how many seconds the same request may succeed.
    retry_after: Option<u64>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            retry_after: None,
        }
    }

    pub fn bad_request(error: anyhow::Error) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("{error:#}"))
    }

    /// The server's own storage failed.
    pub fn internal(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }

    pub fn too_many(message: String, retry_after: u64) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message).retry_after(retry_after)
    }

    pub fn retry_after(mut self, seconds: u64) -> Self {
        self.retry_after = Some(seconds);
        self
    }

    pub fn body(&self) -> Value {
        let kind = if self.status.is_client_error() {
            "invalid_request_error"
        } else {
            "server_error"
        };
        json!({"error": {"message": self.message, "type": kind, "code": self.status.as_u16()}})
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.retry_after {
            Some(seconds) => ("retry-after", seconds.to_string()),
            // A run that failed may have acted, so OpenAI's SDK must not repeat it by itself.
            None => ("x-should-retry", "false".to_owned()),
        };
        (self.status, [advice], Json(self.body())).into_response()
    }
}
