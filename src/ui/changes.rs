//! What a turn changed, and what an undo took back.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::session::undo::Undone;

pub fn undone(undone: &Undone, here: &Path, json: bool) -> Result<()> {
    if json {
        return super::print_json(undone);
    }
    let line = |file: &PathBuf| {
        format!(
            "{} {}\n",
            if file.exists() { "put back" } else { "removed" },
            file.strip_prefix(here).unwrap_or(file).display()
        )
    };
    let lines: String = undone.files.iter().map(line).collect();
    super::print(&format!(
        "{lines}These were the changes for: {}\nWhat commands did is not undone.",
        undone.question
    ))
}
