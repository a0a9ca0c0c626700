//! What happened in a session. It is read from the session's records and nothing else.

pub mod otlp;
mod otlp_spans;
mod tree;

use anyhow::{Context, Result};
pub use tree::{Span, TurnTrace, Work, turns};

use crate::models;
use crate::session::Session;
use crate::session::record::{Line, Record};
use crate::types::reply::Reply;

/// The URL and body of the request of one step, rebuilt from the records before it.
pub fn request_of_step(mut lines: Vec<Line>, step: usize) -> Result<(String, Vec<u8>)> {
    let (index, reply) =
        find_step(&lines, step).with_context(|| format!("this session has no step {step}"))?;
    let parent = lines[index].parent.clone();
    lines.truncate(index);
    if parent.is_some() {
        // Some providers use the same call ids at every step, so only the sub-agent's own time is kept.
        let is_parents_reply =
            |line: &Line| matches!(line.record, Record::Assistant(_)) && line.parent.is_none();
        let call_began = lines.iter().rposition(is_parents_reply).unwrap_or(0);
        lines.drain(..call_began);
        lines.retain(|line| line.parent == parent);
    }
    let session = Session::default().replay(lines, parent.as_deref());
    models::request_behind(&reply, &session.request())
        .with_context(|| format!("step {step} made no request that was answered over HTTP"))
}

/// The position and the reply of a step. Steps count from 1.
fn find_step(lines: &[Line], step: usize) -> Option<(usize, Reply)> {
    let mut steps = 0;
    for (index, line) in lines.iter().enumerate() {
        if let Record::Assistant(reply) = &line.record {
            steps += 1;
            if steps == step {
                return Some((index, reply.clone()));
            }
        }
    }
    None
}
