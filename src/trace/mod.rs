//! What happened in a session, as a tree of timed spans. It is read from the session's records and nothing else.

pub mod otlp;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::models;
use crate::session::Session;
use crate::session::record::{Line, Record};
use crate::types::message::ToolResult;
use crate::types::outcome::Status;
use crate::types::reply::{Reply, Timing, ToolCall, Usage, ms_between};

#[derive(Serialize)]
pub struct TurnTrace<'a> {
    pub question: &'a str,
    pub timing: Timing,
    pub spans: Vec<Span<'a>>,
    /// `None` if the run was killed, or still goes on.
    pub status: Option<Status>,
    pub answer: Option<&'a str>,
    pub error: Option<&'a str>,
    pub usage: Usage,
}

#[derive(Serialize)]
pub struct Span<'a> {
    #[serde(flatten)]
    pub work: Work<'a>,
    /// What a sub-agent did within this call.
    pub children: Vec<Span<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Work<'a> {
    /// Steps are numbered through the whole session.
    Step {
        number: usize,
        reply: &'a Reply,
    },
    Aside {
        purpose: &'a str,
        reply: &'a Reply,
    },
    Tool {
        call: Option<&'a ToolCall>,
        result: &'a ToolResult,
    },
}

impl Span<'_> {
    pub fn timing(&self) -> Timing {
        match self.work {
            Work::Step { reply, .. } | Work::Aside { reply, .. } => reply.timing,
            Work::Tool { result, .. } => result.timing,
        }
    }
}

pub fn turns(lines: &[Line]) -> Vec<TurnTrace<'_>> {
    let (mut turns, mut steps) = (Vec::<TurnTrace>::new(), 0);
    // A sub-agent's spans are recorded before the result of the call that they belong to.
    let mut nested = std::collections::HashMap::<&str, Vec<Span>>::new();
    for line in lines {
        let starts = match &line.record {
            _ if line.parent.is_some() => None,
            Record::User(user) if user.starts_turn() => Some((&*user.text, line.at)),
            Record::Assistant(reply) if turns.last().is_none_or(|turn| turn.status.is_some()) => {
                Some(("(going on)", reply.timing.started))
            }
            _ => None,
        };
        if let Some((question, started)) = starts {
            let timing = Timing {
                started,
                ..Timing::default()
            };
            turns.push(TurnTrace {
                question,
                timing,
                spans: Vec::new(),
                status: None,
                answer: None,
                error: None,
                usage: Usage::NOTHING,
            });
        }
        steps += usize::from(matches!(line.record, Record::Assistant(_)));
        let Some(turn) = turns.last_mut().filter(|turn| turn.status.is_none()) else {
            continue;
        };
        turn.timing.ms = ms_between(turn.timing.started, line.at);
        if let Record::Assistant(reply) | Record::Aside { reply, .. } = &line.record {
            turn.usage += reply.usage;
        }
        let children = match &line.record {
            Record::Tool(result) if line.parent.is_none() => {
                nested.remove(result.id.as_str()).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        let spans = line
            .parent
            .as_deref()
            .map_or(&mut turn.spans, |parent| nested.entry(parent).or_default());
        let last_reply = spans.iter().rev().find_map(|span| {
            if let Work::Step { reply, .. } = span.work {
                Some(reply)
            } else {
                None
            }
        });
        let work = match &line.record {
            Record::Assistant(reply) => Work::Step {
                number: steps,
                reply,
            },
            Record::Aside { purpose, reply } => Work::Aside { purpose, reply },
            Record::Tool(result) => Work::Tool {
                call: last_reply
                    .and_then(|reply| reply.calls.iter().find(|call| call.id == result.id)),
                result,
            },
            Record::Done { status, error } if line.parent.is_none() => {
                (turn.status, turn.error) = (Some(*status), error.as_deref());
                turn.answer = last_reply
                    .filter(|_| *status == Status::Ok)
                    .map(|reply| reply.text.as_str());
                continue;
            }
            _ => continue,
        };
        spans.push(Span { work, children });
    }
    turns
}

/// The URL and body of the request of one step, rebuilt from the records before it.
pub fn request_of_step(mut lines: Vec<Line>, step: usize) -> Result<(String, Vec<u8>)> {
    let replies = lines
        .iter()
        .enumerate()
        .filter_map(|(index, line)| match &line.record {
            Record::Assistant(reply) => Some((index, reply.clone(), line.parent.clone())),
            _ => None,
        });
    let (index, reply, parent) = replies
        .into_iter()
        .nth(step.wrapping_sub(1))
        .with_context(|| format!("this session has no step {step}"))?;
    lines.truncate(index);
    if let Some(parent) = &parent {
        // Some providers use the same call ids at every step.
        let call_began = lines
            .iter()
            .rposition(|line| matches!((&line.record, &line.parent), (Record::Assistant(_), None)));
        lines.drain(..call_began.unwrap_or(0));
        lines.retain(|line| line.parent.as_ref() == Some(parent));
    }
    let session = Session::default().replay(lines, parent.as_deref());
    models::request_behind(&reply, &session.request())
        .with_context(|| format!("step {step} made no request that was answered over HTTP"))
}
