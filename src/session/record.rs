//! The lines of a session file. It is the one record of a run: history, audit, trace and undo all read it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::migrate::Note;
use super::state::Update;
use crate::secrets::Scanned;
use crate::types::message::{ToolResult, User};
use crate::types::model::Preamble;
use crate::types::outcome::Status;
use crate::types::reply::Reply;
use crate::workspace::checkpoints;
use crate::workspace::undo::Snapshot;

pub const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    pub record: Record,
    pub at: Timestamp,
    /// For a sub-agent's records, the id of the call that started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

/// Positions count the messages as the model saw them when the record was written.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// The first line.
    Session(Header),
    /// The system prompt and tools, whenever they change.
    Preamble(Preamble),
    User(User),
    Assistant(Reply),
    Tool(ToolResult),
    /// The reply to a side request, such as for a summary or a review.
    Aside {
        purpose: String,
        reply: Reply,
    },
    /// Tool results before `before` are cut to `keep` bytes.
    Shrink {
        before: usize,
        keep: usize,
    },
    /// `text` stands for all messages before `before`.
    Summary {
        before: usize,
        text: Scanned,
    },
    /// `text` stands for the steps from `from` up to `to`, which can be read again.
    Fold {
        from: usize,
        to: usize,
        text: Scanned,
    },
    /// A message too long for the window is replaced by a pointer to a temporary file.
    SetAside {
        position: usize,
        text: Scanned,
    },
    /// Messages from `to` on are dropped.
    Rewind {
        to: usize,
    },
    /// A change to the state, such as a new plan.
    State {
        update: Update,
    },
    Checkpoint(checkpoints::Entry),
    Snapshot(Snapshot),
    /// The last turn's changes to files were undone.
    Undone,
    Done {
        status: Status,
        error: Option<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub folder: PathBuf,
    /// Whether a person was at a terminal.
    pub terminal: bool,
}

/// The length of the whole lines in `bytes`. What follows them was torn by a crash.
pub fn whole_length(bytes: &[u8]) -> usize {
    memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1)
}

pub fn parse(bytes: &[u8]) -> Result<Vec<Line>> {
    let text = String::from_utf8_lossy(&bytes[..whole_length(bytes)]);
    let text = text.trim_start_matches('\u{feff}');
    let version = version_of(text).unwrap_or(0);
    ensure!(
        version <= FORMAT_VERSION.into(),
        "it was saved by a newer agent; upgrade to open it"
    );
    let mut lines = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let damaged = || format!("line {} is damaged; mend or delete that line", index + 1);
        lines.extend(parse_line(line).with_context(damaged)?);
    }
    Ok(lines)
}

fn version_of(text: &str) -> Option<u64> {
    let first_line = text.trim_start().lines().next()?;
    serde_json::from_str::<Value>(first_line).ok()?["version"].as_u64()
}

/// `None` for a line of an older format that nothing needs.
fn parse_line(text: &str) -> Result<Option<Line>> {
    let error = match serde_json::from_str(text) {
        Ok(line) => return Ok(Some(line)),
        Err(error) => error,
    };
    let Ok(note) = serde_json::from_str::<Note>(text) else {
        return Err(error.into());
    };
    let Some(update) = note.to_update() else {
        return Ok(None);
    };
    Ok(Some(Line {
        record: Record::State { update },
        at: note.at,
        parent: note.parent,
    }))
}
