//! What all routes that start a run read from a request: its JSON body and its `Idempotency-Key`.

use std::time::Duration;

use anyhow::Context;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde_json::Value;

use super::refusal::Refusal;
use crate::util::text;

pub const LARGEST_BODY: usize = 8 << 20;
/// With the 10 s for the headers, a slow client has under 30 s to send its request.
const BODY_TIMEOUT: Duration = Duration::from_secs(19);
const LONGEST_KEY: usize = 255;

pub struct Posted {
    /// Always an object.
    pub body: Value,
    pub key: Option<IdempotencyKey>,
}

#[derive(Clone)]
pub struct IdempotencyKey {
    pub text: String,
    /// Of the route and the body, to notice a key that is used again for something else.
    pub request_hash: String,
}

impl<S: Send + Sync> FromRequest<S> for Posted {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let route = request.uri().path().to_owned();
        let key = key_of(&request)?;
        let reading = tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, state));
        let bytes = match reading.await {
            Ok(Ok(bytes)) => bytes,
            Ok(Err(rejection)) => {
                let message = format!("{rejection}; the limit is {} MB", LARGEST_BODY >> 20);
                return Err(Refusal::new(rejection.status(), message));
            }
            Err(_) => {
                let message = format!("the body did not arrive in {} s", BODY_TIMEOUT.as_secs());
                return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message));
            }
        };
        let body = parse(&bytes).map_err(Refusal::bad_request)?;
        let key = key.map(|text| IdempotencyKey {
            text,
            request_hash: hash(&route, &body),
        });
        Ok(Self { body, key })
    }
}

fn key_of(request: &Request) -> Result<Option<String>, Refusal> {
    let Some(header) = request.headers().get("idempotency-key") else {
        return Ok(None);
    };
    match std::str::from_utf8(header.as_bytes()) {
        Ok(key) if (1..=LONGEST_KEY).contains(&key.len()) => Ok(Some(key.to_owned())),
        _ => {
            let message = format!("an Idempotency-Key is 1 to {LONGEST_KEY} bytes of UTF-8");
            Err(Refusal::new(StatusCode::BAD_REQUEST, message))
        }
    }
}

fn parse(bytes: &[u8]) -> anyhow::Result<Value> {
    // `curl -d @FILE` sends the byte order mark that a Windows editor put there.
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let body: Value = serde_json::from_slice(bytes).context("the body is not JSON in UTF-8")?;
    anyhow::ensure!(body.is_object(), "the body must be a JSON object");
    Ok(body)
}

/// The same for a retry that spaces or orders its fields in another way.
fn hash(route: &str, body: &Value) -> String {
    let mut sorted = body.clone();
    sorted.sort_all_objects();
    text::sha256(format!("{route} {sorted}"))
}
