//! The lines of a session file. It is the one record of a run: history, audit, trace and undo all read it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::message::{Reply, ToolResult, User};
use crate::types::model::Preamble;
use crate::types::outcome::Status;
use crate::workspace::undo::Snapshot;

pub const FORMAT_VERSION: u32 = 1;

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
    /// A model call beside the conversation, such as a summary or a review.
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
        text: String,
    },
    /// A message too long for the window is replaced by a pointer to a temporary file.
    SetAside {
        position: usize,
        text: String,
    },
    /// Messages from `to` on are dropped.
    Rewind {
        to: usize,
    },
    /// State that tools keep, such as the plan.
    Note {
        key: String,
        value: Value,
    },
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
    let mut lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
        .peekable();
    let version = lines
        .peek()
        .and_then(|(_, first)| serde_json::from_str::<Value>(first).ok()?["version"].as_u64());
    ensure!(
        version.unwrap_or(0) <= FORMAT_VERSION.into(),
        "it was saved by a newer agent; upgrade to open it"
    );
    let damaged = |index: usize| format!("line {} is damaged; mend or delete that line", index + 1);
    lines
        .map(|(index, line)| serde_json::from_str(line).with_context(|| damaged(index)))
        .collect()
}
