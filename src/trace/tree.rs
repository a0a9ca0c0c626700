//! A session's records as a tree of timed spans, one tree for each turn.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;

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
    let mut builder = Builder::default();
    for line in lines {
        builder.add(line);
    }
    builder.turns
}

#[derive(Default)]
struct Builder<'a> {
    turns: Vec<TurnTrace<'a>>,
    steps: usize,
    /// Sub-agents' spans, by the id of the call that started each. They are recorded before that call's result.
    waiting_children: HashMap<&'a str, Vec<Span<'a>>>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, line: &'a Line) {
        let is_sub_agents = line.parent.is_some();
        if !is_sub_agents {
            self.start_turn_at(line);
        }
        if matches!(line.record, Record::Assistant(_)) {
            self.steps += 1;
        }
        let Some(turn) = self.turns.last_mut() else {
            return;
        };
        if turn.status.is_some() {
            return;
        }
        turn.timing.ms = ms_between(turn.timing.started, line.at);

        let mut children = Vec::new();
        if let Record::Tool(result) = &line.record
            && !is_sub_agents
        {
            children = self
                .waiting_children
                .remove(result.id.as_str())
                .unwrap_or_default();
        }
        let spans = match &line.parent {
            Some(parent) => self.waiting_children.entry(parent).or_default(),
            None => &mut turn.spans,
        };
        let work = match &line.record {
            Record::Assistant(reply) => {
                turn.usage += reply.usage;
                Work::Step {
                    number: self.steps,
                    reply,
                }
            }
            Record::Aside { purpose, reply } => {
                turn.usage += reply.usage;
                Work::Aside { purpose, reply }
            }
            Record::Tool(result) => {
                let calls = last_reply(spans).map_or(&[][..], |reply| &reply.calls);
                let call = calls.iter().find(|call| call.id == result.id);
                Work::Tool { call, result }
            }
            Record::Done { status, error } if !is_sub_agents => {
                turn.status = Some(*status);
                turn.error = error.as_deref();
                if *status == Status::Ok {
                    turn.answer = last_reply(spans).map(|reply| reply.text.as_str());
                }
                return;
            }
            _ => return,
        };
        spans.push(Span { work, children });
    }

    /// A turn starts with a question, or with a reply when the user let the model go on after a bound.
    fn start_turn_at(&mut self, line: &'a Line) {
        let is_between_turns = self.turns.last().is_none_or(|turn| turn.status.is_some());
        match &line.record {
            Record::User(user) if user.starts_turn() => {
                self.turns.push(TurnTrace::new(&user.text, line.at))
            }
            Record::Assistant(reply) if is_between_turns => {
                self.turns
                    .push(TurnTrace::new("(going on)", reply.timing.started));
            }
            _ => {}
        }
    }
}

impl<'a> TurnTrace<'a> {
    fn new(question: &'a str, started: Timestamp) -> Self {
        Self {
            question,
            timing: Timing {
                started,
                ..Timing::default()
            },
            spans: Vec::new(),
            status: None,
            answer: None,
            error: None,
            usage: Usage::NOTHING,
        }
    }
}

fn last_reply<'a>(spans: &[Span<'a>]) -> Option<&'a Reply> {
    for span in spans.iter().rev() {
        if let Work::Step { reply, .. } = span.work {
            return Some(reply);
        }
    }
    None
}
