//! A conversation: an append-only log, and the messages that it adds up to.
//! Invariant: before a model sees them, every tool call has exactly one result.

mod journal;
mod migrate;
pub mod record;
pub mod scope;
mod search;
pub mod state;
pub mod store;
pub mod undo;
pub mod usage;

use std::ops::Range;

pub use journal::Journal;
use record::{Line, Record};
use scope::{Scope, ScopeConfig};

use crate::secrets::Scanned;
use crate::types::message::{CallStatus, Message, ToolResult, User};
use crate::types::model::{Preamble, Request, tokens_of, turn_start};
use crate::types::outcome::Status;
use crate::types::reply::{Reply, Timing, ToolCall};
use crate::util::text;

const FAILED: &str =
    "[This request failed before it reached you. Do not go on with it unless asked to.]";
const CANCELLED: &str = "[The user cancelled this request. Do not go on with it unless asked to.]";
const INTERRUPTED: &str =
    "Error: the run was interrupted, so this call may not have run, or only in part.";
/// The note that stands for what is left out of a result is about this long.
const NOTE_BYTES: usize = 120;

/// A conversation. The default one lives in memory only.
#[derive(Default)]
pub struct Session {
    messages: Vec<Message>,
    pub(crate) preamble: Preamble,
    pub(crate) journal: Journal,
    /// Made when an agent first works on the session.
    scope: Option<Scope>,
    counted: Option<Counted>,
    /// Where each fold ends, as a count of messages.
    folds: Vec<usize>,
    /// The last question has had no ending yet.
    is_open: bool,
}

/// The provider's own count of the tokens of a request.
#[derive(Clone, Copy)]
struct Counted {
    messages: usize,
    tokens: usize,
}

impl Session {
    /// The id that it is saved under.
    pub fn id(&self) -> Option<String> {
        self.journal.session_id()
    }

    /// The messages as the model sees them, after any compaction.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn request(&self) -> Request<'_> {
        Request {
            preamble: &self.preamble,
            messages: &self.messages,
            folds: &self.folds,
        }
    }

    /// A new conversation in a scope that exists, as a sub-agent has.
    pub(crate) fn within(scope: Scope) -> Self {
        Self {
            journal: scope.journal.clone(),
            scope: Some(scope),
            ..Self::default()
        }
    }

    /// Its scope, which is made from `config` the first time.
    pub(crate) fn scope(&mut self, config: &ScopeConfig) -> &Scope {
        self.scope.get_or_insert_with(|| {
            let scope = Scope::new(config, self.journal.clone());
            scope.learn_secrets_again();
            scan_again(&mut self.messages, &scope);
            scope
        })
    }

    /// The conversation that `lines` add up to, for the agent or for the sub-agent of one call.
    pub(crate) fn replay(mut self, lines: Vec<Line>, parent: Option<&str>) -> Self {
        for line in lines {
            let is_ours = line.parent.as_deref() == parent;
            match line.record {
                Record::State { update } => self.journal.replay(update, is_ours),
                record if is_ours => self.apply(record),
                _ => {}
            }
        }
        self
    }

    pub(crate) fn record(&mut self, record: Record) {
        let record = self.journal.write(record);
        self.apply(record);
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Preamble(preamble) => self.preamble = preamble,
            Record::User(user) => {
                if user.starts_turn() {
                    self.is_open = true;
                }
                self.messages.push(Message::User(user));
            }
            Record::Assistant(reply) => {
                self.counted = self.count_in(&reply);
                self.messages.push(Message::Assistant(reply));
            }
            Record::Tool(result) => self.messages.push(Message::Tool(result)),
            Record::Shrink { before, keep } => {
                for message in self.history().iter_mut().take(before) {
                    shrink(message, keep);
                }
            }
            Record::Summary { before, text } => {
                let before = before.min(self.messages.len());
                self.history()
                    .splice(..before, [Message::User(User::agent_note(text))]);
            }
            Record::Fold { from, to, text } => self.fold(from..to, text),
            Record::SetAside { position, text } => {
                if let Some(Message::User(user)) = self.history().get_mut(position) {
                    user.text = text;
                }
            }
            Record::Rewind { to } => self.history().truncate(to),
            Record::Done { status, .. } => self.close_question(status),
            _ => {}
        }
    }

    /// The messages, for a change after which the provider's count and cache no longer hold.
    fn history(&mut self) -> &mut Vec<Message> {
        self.counted = None;
        self.folds.clear();
        &mut self.messages
    }

    /// Moves these steps to where the model can ask for them, and leaves `text` in their place.
    fn fold(&mut self, steps: Range<usize>, text: Scanned) {
        // A file that was edited by hand may name messages that are not there.
        if self.messages.get(steps.clone()).is_none() {
            return;
        }
        self.counted = None;
        self.folds.retain(|end| *end <= steps.start);
        self.folds.push(steps.start + 1);
        let mut calls = Vec::new();
        let mut results = Vec::new();
        for message in self
            .messages
            .splice(steps, [Message::User(User::agent_note(text))])
        {
            match message {
                Message::Assistant(reply) => calls.extend(reply.calls),
                Message::Tool(result) => results.push(result),
                Message::User(_) => {}
            }
        }
        self.journal
            .model_state()
            .folded
            .extend(calls.into_iter().zip(results));
    }

    fn count_in(&self, reply: &Reply) -> Option<Counted> {
        let tokens = reply.usage.input_tokens as usize;
        // A count below the preamble's alone is a placeholder, or leaves out what was cached.
        let least = self.preamble.system.len() / 8 + self.preamble.tools.len() * 30;
        (tokens > least).then_some(Counted {
            messages: self.messages.len(),
            tokens,
        })
    }

    /// Marks a question that was not answered. Otherwise the model would carry it out along with the next.
    fn close_question(&mut self, status: Status) {
        if !self.is_open {
            return;
        }
        self.is_open = false;
        let Some(start) = turn_start(&self.messages) else {
            return;
        };
        let had_no_reply = start + 1 == self.messages.len();
        let mark = match status {
            Status::Interrupted => CANCELLED,
            Status::Error if had_no_reply => FAILED,
            _ => return,
        };
        if let Message::User(question) = &mut self.messages[start] {
            question.add_background(&Scanned::trusted(mark));
        }
    }

    /// The size of the next request: the provider's last count, and an estimate of what came since.
    pub(crate) fn tokens(&self) -> usize {
        match self.counted {
            Some(counted) => counted.tokens + tokens_of(&self.messages[counted.messages..]),
            None => self.request().tokens(),
        }
    }

    /// Gives a result to each call that a crash or an interruption left without one, and returns those calls.
    pub(crate) fn close_open_calls(&mut self) -> Vec<ToolCall> {
        let results = self
            .messages
            .iter()
            .rev()
            .take_while(|message| matches!(message, Message::Tool(_)))
            .count();
        let Some(Message::Assistant(reply)) = self.messages.iter().rev().nth(results) else {
            return Vec::new();
        };
        let open: Vec<ToolCall> = reply.calls.iter().skip(results).cloned().collect();
        for call in &open {
            let text = Scanned::trusted(INTERRUPTED);
            self.record(Record::Tool(ToolResult::new(
                call,
                CallStatus::Error,
                text,
                Timing::start(),
            )));
        }
        open
    }

    /// Drops the last turn and returns its question. The log keeps it.
    pub(crate) fn rewind_turn(&mut self) -> Option<User> {
        let to = turn_start(&self.messages)?;
        let Message::User(question) = self.messages[to].clone() else {
            return None;
        };
        self.record(Record::Rewind { to });
        Some(question)
    }
}

/// Whether cutting this message to `keep` bytes would make it smaller.
pub(crate) fn can_shrink(message: &Message, keep: usize) -> bool {
    let Message::Tool(result) = message else {
        return false;
    };
    !result.keep && (result.text.len() > keep + NOTE_BYTES || !result.images.is_empty())
}

fn shrink(message: &mut Message, keep: usize) {
    let Message::Tool(result) = message else {
        return;
    };
    if result.keep {
        return;
    }
    result.images.clear();
    if result.text.len() > keep + NOTE_BYTES {
        let shorter =
            text::without_middle(&result.text, keep, "call the tool again if you need them");
        result.text = Scanned::trusted(shorter);
    }
}

/// Masks what a saved history has in clear: it may be from a run with `--allow secrets`, or from an older release.
/// Any other history stays as it is, and so does the provider's cache.
fn scan_again(messages: &mut [Message], scope: &Scope) {
    for message in messages {
        let text = match message {
            Message::User(user) => &mut user.text,
            Message::Tool(result) => &mut result.text,
            Message::Assistant(_) => continue,
        };
        *text = scope.scan(std::mem::take(text).into_string());
    }
}
