//! Anthropic's Messages API, the only one over which Anthropic gives Claude's cache discount.

mod history;
mod reply;
mod request;

use super::{Assembler, Outgoing, Wire};
use crate::config::endpoint::Endpoint;

pub struct Messages;

impl Wire for Messages {
    fn resource(&self) -> &'static str {
        "messages"
    }

    fn credentials(&self, endpoint: &Endpoint) -> Vec<(&'static str, String)> {
        let mut headers = vec![("anthropic-version", "2023-06-01".to_owned())];
        if let Some(key) = &endpoint.key {
            headers.push(("x-api-key", key.value.clone()));
            // Some of the others that speak this API read only a bearer token.
            if !endpoint.is_at("anthropic") {
                headers.push(("authorization", format!("Bearer {}", key.value)));
            }
        }
        headers
    }

    fn body(&self, outgoing: &Outgoing) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::body(outgoing))
    }

    fn assembler<'a>(&self, outgoing: &Outgoing<'a>) -> Box<dyn Assembler + 'a> {
        Box::new(reply::MessagesReply::new(outgoing))
    }
}
