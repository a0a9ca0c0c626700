//! A conversation as plain text, for a model that reads about it and is not in it.

use crate::types::message::Message;
use crate::util::text::{self, estimate_tokens};

const ARGUMENT_BYTES: usize = 500;
const RESULT_TOKENS: usize = 1_000;

pub fn transcript(messages: &[Message]) -> String {
    let mut lines = Vec::new();
    for message in messages {
        match message {
            Message::User(user) => lines.push(format!("User: {}", user.text)),
            Message::Assistant(reply) => {
                lines.push(format!("Assistant: {}", reply.text));
                for call in &reply.calls {
                    let arguments = call.arguments_json();
                    lines.push(format!(
                        "Call: {} {}",
                        call.name,
                        text::head(&arguments, ARGUMENT_BYTES)
                    ));
                }
            }
            Message::Tool(result) => {
                lines.push(format!(
                    "Result of {}: {}",
                    result.name,
                    within(&result.text, RESULT_TOKENS)
                ));
            }
        }
    }
    lines.join("\n")
}

/// `text` cut to about `tokens`.
pub fn within(text: &str, tokens: usize) -> String {
    let bytes = text.len().saturating_mul(tokens) / estimate_tokens(text);
    text::without_middle(text, bytes, "not needed here")
}
