//! The undo records in sessions of format 1. Each holds the bytes that one write removed from one file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::util::text;

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    path: PathBuf,
    /// `None` when the write created the file.
    before_sha256: Option<String>,
    after_sha256: String,
    /// How many bytes at the start of the file, and how many at its end, the write left as they were.
    kept_start: usize,
    kept_end: usize,
    /// In Base64.
    removed: String,
    /// Holds the removed bytes in place of `removed`, where the file had a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    removed_file: Option<PathBuf>,
    new_folders: usize,
}

/// A file before and after all the writes of a turn. `None` means that there is no such file.
pub struct WrittenFile {
    pub path: PathBuf,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// How many of the folders above it were made for it.
    pub new_folders: usize,
}

/// Works out what the files held before the writes, from what they hold now. It changes nothing.
pub fn read_back(snapshots: &[Snapshot]) -> Result<Vec<WrittenFile>> {
    let mut files: BTreeMap<&Path, WrittenFile> = BTreeMap::new();
    for snapshot in snapshots.iter().rev() {
        let file = files.entry(&snapshot.path).or_insert_with(|| {
            let content = fs::read(&snapshot.path).ok();
            WrittenFile {
                path: snapshot.path.clone(),
                before: content.clone(),
                after: content,
                new_folders: 0,
            }
        });
        file.before = snapshot.reverse(file.before.take())?;
        file.new_folders = snapshot.new_folders;
    }
    Ok(files.into_values().collect())
}

impl Snapshot {
    fn reverse(&self, content: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let now = content.as_ref().map(text::sha256);
        if now == self.before_sha256 {
            return Ok(content); // The write failed, or an undo that was cut short got this far.
        }
        ensure!(
            now.as_ref() == Some(&self.after_sha256),
            "{} was changed after the agent wrote it, so nothing was undone. An older agent saved this turn, and kept too little for --force",
            self.path.display()
        );
        let mut content = content.unwrap_or_default();
        ensure!(
            self.kept_start.saturating_add(self.kept_end) <= content.len(),
            "the undo record is damaged"
        );
        let removed = match &self.removed_file {
            Some(file) => fs::read_to_string(file).context("the undo record is gone")?,
            None => self.removed.clone(),
        };
        let written = self.kept_start..content.len() - self.kept_end;
        content.splice(written, BASE64_STANDARD.decode(removed)?);
        Ok(self.before_sha256.is_some().then_some(content))
    }
}
