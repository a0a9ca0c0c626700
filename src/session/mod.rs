//! A conversation: an append-only log, and the messages that it adds up to.
//! Invariant: before a model sees them, every tool call has exactly one result.

mod journal;
pub mod record;
pub mod store;

use anyhow::{Context, Result, ensure};
pub use journal::{FOUND_TOOLS, Journal, PLAN, SAW_REDACTION};
use record::{Line, Record};

use crate::types::message::{CallStatus, Message, Timing, ToolCall, ToolResult, User};
use crate::types::model::{Preamble, Request, tokens_of, turn_start};
use crate::types::outcome::Status;
use crate::util::text;
use crate::workspace::undo::{self, Snapshot};

const FAILED: &str =
    "[This request failed before it reached you. Do not go on with it unless asked to.]";
const CANCELLED: &str = "[The user cancelled this request. Do not go on with it unless asked to.]";

/// A conversation. The default one lives in memory only.
#[derive(Default)]
pub struct Session {
    messages: Vec<Message>,
    pub(crate) preamble: Preamble,
    pub(crate) journal: Journal,
    /// The provider's own count of the first so many messages with the preamble.
    counted: Option<(usize, usize)>,
    /// The last question has had no ending yet.
    is_open: bool,
}

#[derive(serde::Serialize)]
pub(crate) struct Undone {
    /// The start of the question whose changes these were.
    pub question: String,
    pub files: Vec<std::path::PathBuf>,
}

impl Session {
    /// The id that it is saved under.
    pub fn id(&self) -> Option<String> {
        self.journal.session_id()
    }

    /// The messages as the model sees them, after any compaction.
    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn request(&self) -> Request<'_> {
        Request {
            preamble: &self.preamble,
            messages: &self.messages,
        }
    }

    /// A sub-agent's conversation, which is saved within its parent's.
    pub(crate) fn nested(journal: Journal) -> Self {
        Self {
            journal,
            ..Self::default()
        }
    }

    /// The conversation that `lines` add up to, for the agent or for the sub-agent of one call.
    pub(crate) fn replay(mut self, lines: Vec<Line>, parent: Option<&str>) -> Self {
        for line in lines {
            match line.record {
                Record::Note { key, value } => self.journal.restore_note(key, value),
                record if line.parent.as_deref() == parent => self.apply(record),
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
        if matches!(
            record,
            Record::Shrink { .. }
                | Record::Summary { .. }
                | Record::SetAside { .. }
                | Record::Rewind { .. }
        ) {
            self.counted = None;
        }
        match record {
            Record::Preamble(preamble) => self.preamble = preamble,
            Record::User(user) => {
                self.is_open |= !user.from_agent;
                self.messages.push(Message::User(user));
            }
            Record::Tool(result) => self.messages.push(Message::Tool(result)),
            Record::Assistant(reply) => {
                // A count below the preamble's alone is a placeholder, or leaves out what was cached.
                let reported = reply.usage.input_tokens as usize;
                let believable =
                    reported > self.preamble.system.len() / 8 + self.preamble.tools.len() * 30;
                self.counted = believable.then_some((self.messages.len(), reported));
                self.messages.push(Message::Assistant(reply));
            }
            Record::Shrink { before, keep } => self
                .messages
                .iter_mut()
                .take(before)
                .for_each(|m| shrink(m, keep)),
            Record::Summary { before, text } => {
                self.messages.splice(
                    ..before.min(self.messages.len()),
                    [Message::User(User::agent_note(text))],
                );
            }
            Record::SetAside { position, text } => {
                if let Some(Message::User(user)) = self.messages.get_mut(position) {
                    user.text = text;
                }
            }
            Record::Rewind { to } => self.messages.truncate(to),
            Record::Done { status, .. } => self.close_question(status),
            _ => {}
        }
    }

    /// Unmarked, a question that was not answered would be carried out along with the next.
    fn close_question(&mut self, status: Status) {
        let Some(at) = turn_start(&self.messages).filter(|_| std::mem::take(&mut self.is_open))
        else {
            return;
        };
        let mark = match status {
            Status::Interrupted => CANCELLED,
            Status::Error if at + 1 == self.messages.len() => FAILED,
            _ => return,
        };
        if let Message::User(question) = &mut self.messages[at] {
            question.background.get_or_insert_default().push_str(mark);
        }
    }

    /// The size of the next request: the provider's last count, and an estimate of what came since.
    pub(crate) fn tokens(&self) -> usize {
        match self.counted {
            Some((messages, tokens)) => tokens + tokens_of(&self.messages[messages..]),
            None => self.request().tokens(),
        }
    }

    /// Gives a result to each call that a crash or an interruption left without one.
    pub(crate) fn close_open_calls(&mut self) -> Vec<ToolCall> {
        let answered = self
            .messages
            .iter()
            .rev()
            .take_while(|message| matches!(message, Message::Tool(_)))
            .count();
        let Some(Message::Assistant(reply)) = self.messages.iter().rev().nth(answered) else {
            return Vec::new();
        };
        let open: Vec<ToolCall> = reply.calls.iter().skip(answered).cloned().collect();
        for call in &open {
            let text =
                "Error: the run was interrupted, so this call may not have run, or only in part."
                    .into();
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

    /// Puts back the files of the last turn that was not undone yet, or with `earlier` of the last that changed any.
    pub(crate) fn undo(&mut self, earlier: bool) -> Result<Undone> {
        let mut turns = vec![(String::new(), Vec::new())];
        for line in self.journal.lines()? {
            match line.record {
                Record::User(user) if !user.from_agent && line.parent.is_none() => {
                    turns.push((text::one_line(&user.text, 60), Vec::new()))
                }
                Record::Snapshot(snapshot) => turns
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, changes)| changes.push(snapshot.clone())),
                Record::Undone => drop(last_with_changes(&mut turns)),
                _ => {}
            }
        }
        let is_latest = turns.last().is_some_and(|(_, changes)| !changes.is_empty());
        let (question, changes) = last_with_changes(&mut turns).context(
            "nothing to undo: no file tool has a change left in this session, and commands are not undone. `agent undo ID` takes another session",
        )?;
        ensure!(
            earlier || is_latest,
            "the last turn changed no file. `agent undo --earlier` puts back the changes for: {question}"
        );
        let files = undo::restore(&changes)?;
        self.close_open_calls();
        self.record(Record::Undone);
        let names: Vec<_> = files
            .iter()
            .map(|file| file.display().to_string())
            .collect();
        self.record(Record::User(User::agent_note(format!(
            "[The user undid your changes to {}.]",
            names.join(", ")
        ))));
        Ok(Undone { question, files })
    }
}

/// Takes it off `turns`, with the turns after it.
fn last_with_changes(turns: &mut Vec<(String, Vec<Snapshot>)>) -> Option<(String, Vec<Snapshot>)> {
    std::iter::from_fn(|| turns.pop()).find(|(_, changes)| !changes.is_empty())
}

fn shrink(message: &mut Message, keep: usize) {
    if let Message::Tool(result) = message {
        result.images.clear();
        if result.text.len() > keep + 120 {
            result.text =
                text::without_middle(&result.text, keep, "call the tool again if you need them");
        }
    }
}
