//! Looks for words in the messages of a saved session.

use anyhow::Result;
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use crate::util::json;

/// Words to search for, in any letter case.
pub struct Phrase {
    plain: Regex,
    /// Rules out most files and lines without parsing them.
    as_json: Regex,
}

impl Phrase {
    pub fn new(words: &str) -> Result<Self> {
        let literal = |text: &str| {
            RegexBuilder::new(&regex::escape(text))
                .case_insensitive(true)
                .build()
        };
        let quoted = Value::from(words).to_string();
        Ok(Self {
            plain: literal(words)?,
            as_json: literal(&quoted[1..quoted.len() - 1])?,
        })
    }

    pub(super) fn is_in_session(&self, file: &[u8]) -> bool {
        if !self.as_json.is_match(file) {
            return false;
        }
        let mut lines = file.split(|byte| *byte == b'\n');
        lines.any(|line| self.as_json.is_match(line) && self.is_in_message(line))
    }

    /// The system prompt and the names of fields do not count.
    fn is_in_message(&self, line: &[u8]) -> bool {
        let record = serde_json::from_slice::<Value>(line).unwrap_or_default();
        let is_in = |field: &Value| self.plain.is_match(json::plain(field).as_bytes());
        let mut calls = record["calls"].as_array().into_iter().flatten();
        is_in(&record["text"]) || calls.any(|call| is_in(&call["arguments"]))
    }
}
