//! Opens sessions of format 1. It has one kind of line that is no longer written: the `note`, which kept state under a
//! text key.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::state::{Update, url_hash};

#[derive(Deserialize)]
#[serde(tag = "type", rename = "note")]
pub struct Note {
    key: String,
    value: Value,
    pub at: Timestamp,
    pub parent: Option<String>,
}

impl Note {
    /// `None` for a note that nothing depends on any more.
    pub fn to_update(&self) -> Option<Update> {
        let text = || self.value.as_str().map(str::to_owned);
        let (kind, subject) = self.key.split_once(' ').unwrap_or((&self.key, ""));
        Some(match kind {
            "typed" => Update::AllowedUrl(url_hash(subject)),
            "seen" => Update::SeenFile {
                path: subject.to_owned(),
                version: text()?,
            },
            "outside_content" => Update::ReadOutsideContent,
            "found_tools" => Update::FoundTools(Vec::deserialize(&self.value).ok()?),
            "plan" => Update::Plan(text()?),
            "question_refused" => Update::QuestionRefused(self.value == true),
            _ => return None,
        })
    }
}

/// Marks a file of format 1 as format 2, whose lines it is about to get. `content` is what it holds now.
pub fn raise_version(path: &Path, content: &[u8]) -> io::Result<()> {
    if content.starts_with(br#"{"type":"session","version":1,"#) {
        OpenOptions::new()
            .write(true)
            .open(path)?
            .write_all(br#"{"type":"session","version":2,"#)?;
    }
    Ok(())
}
