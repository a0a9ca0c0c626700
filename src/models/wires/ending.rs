//! Why a model stopped. The normal ends are listed: any other reason means that the reply is not whole.

use super::Assembled;
use crate::models::tagged::{Split, UNREADABLE_CALL};
use crate::types::model::{Delta, Failure, ModelError, Sink};
use crate::types::reply::{Ending, Reply};
use crate::util::text;

const NORMAL: &[&str] = &[
    "stop",
    "tool_calls",
    "function_call",
    "end_turn",
    "tool_use",
    "stop_sequence",
    "eos",
    "eos_token",
    "complete",
    "completed",
];
const OUTPUT_LIMIT: &[&str] = &["length", "max_tokens", "max_output_tokens", "model_length"];
const WINDOW_FULL: &str = "model_context_window_exceeded";
/// These may be part of a longer reason, such as `content_filter: RECITATION`.
const FILTERED: &[&str] = &[
    "content_filter",
    "sensitive",
    "safety",
    "recitation",
    "guardrail",
    "prohibited",
    "blocklist",
    "refusal",
];
const FAILED: &[&str] = &[
    "error",
    "abort",
    "failed",
    "cancelled",
    "insufficient_system_resource",
    "malformed_function_call",
];

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Stop {
    Normal,
    OutputLimit,
    WindowFull,
    Filtered,
    /// The server gave up, and may not the next time.
    Failed,
    Unknown,
}

impl Stop {
    /// Some servers end a whole reply with no reason at all.
    pub fn of(reason: &str) -> Self {
        let reason = reason.to_lowercase();
        let holds_one_of = |words: &[&str]| words.iter().any(|word| reason.contains(word));
        if reason.is_empty() || NORMAL.contains(&reason.as_str()) {
            Self::Normal
        } else if OUTPUT_LIMIT.contains(&reason.as_str()) {
            Self::OutputLimit
        } else if reason == WINDOW_FULL {
            Self::WindowFull
        } else if holds_one_of(FILTERED) {
            Self::Filtered
        } else if holds_one_of(FAILED) {
            Self::Failed
        } else {
            Self::Unknown
        }
    }
}

/// Completes `reply` with its text and its ending, in the same way for every wire.
pub fn conclude(mut reply: Reply, split: Split, reason: &str, sink: Sink) -> Assembled {
    let stop = Stop::of(reason);
    reply.text = split.text;
    if reply.calls.is_empty() {
        reply.calls = split.calls;
    }
    let shown = text::one_line(reason, 60);
    if stop != Stop::Normal {
        log::debug!("the reply ended with `{shown}`, which counts as {stop:?}");
        reply.ending = Ending::CutOff;
    }
    let is_empty = reply.text.trim().is_empty() && reply.calls.is_empty();
    let flaw: Option<ModelError> = match stop {
        Stop::Filtered => Some(Failure::Content.because(format!(
            "the provider's content filter stopped the reply ({shown})"
        ))),
        Stop::Failed => Some(
            Failure::Transient(None).because(format!("the server ended the reply with `{shown}`")),
        ),
        Stop::WindowFull if is_empty => {
            Some(Failure::Overflow.because("the request fills the model's window"))
        }
        Stop::WindowFull | Stop::Unknown => {
            sink(Delta::Warning(&format!(
                "the server ended the reply with `{shown}`, which is not a normal end"
            )));
            None
        }
        Stop::Normal if split.has_unreadable_call && reply.calls.is_empty() => {
            Some(Failure::Transient(None).because(UNREADABLE_CALL))
        }
        Stop::Normal | Stop::OutputLimit => None,
    };
    Assembled { reply, flaw }
}
