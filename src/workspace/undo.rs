//! A change to one file, and the record that can reverse it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::change::Change;
use super::real_path;
use crate::util::{disk, text};

/// Holds only the bytes that the change removed, so the rest of the file, and any secret in it, is not copied.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub path: PathBuf,
    /// `None` when the change created the file.
    before_sha256: Option<String>,
    after_sha256: String,
    kept_start: usize,
    kept_end: usize,
    /// Base64, as a file need not be UTF-8.
    removed: String,
    /// Holds them in place of `removed` when the file has a secret, which a session must not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    removed_file: Option<PathBuf>,
    new_folders: usize,
}

impl Snapshot {
    pub fn of(change: &Change) -> Self {
        let (before, after) = (change.before.as_deref().unwrap_or_default(), &change.after);
        let kept_start = before.iter().zip(after).take_while(|(a, b)| a == b).count();
        let ends = before[kept_start..]
            .iter()
            .rev()
            .zip(after[kept_start..].iter().rev());
        let kept_end = ends.take_while(|(a, b)| a == b).count();
        Self {
            path: change.path.clone(),
            before_sha256: change.before.as_ref().map(text::sha256),
            after_sha256: text::sha256(after),
            kept_start,
            kept_end,
            removed: BASE64_STANDARD.encode(&before[kept_start..before.len() - kept_end]),
            removed_file: None,
            new_folders: change
                .path
                .ancestors()
                .skip(1)
                .take_while(|folder| !folder.exists())
                .count(),
        }
    }

    /// Moves the removed bytes out of this record, into a private file in `folder`.
    pub fn keep_apart(&mut self, folder: &Path) -> Result<()> {
        let file = folder.join(text::fingerprint(&self.removed));
        disk::save_private(&file, std::mem::take(&mut self.removed).as_bytes())?;
        self.removed_file = Some(file);
        Ok(())
    }

    fn reverse(&self, content: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let now = content.as_ref().map(text::sha256);
        if now == self.before_sha256 {
            return Ok(content); // The write failed, or an undo that was cut short got this far.
        }
        let untouched =
            now.as_ref() == Some(&self.after_sha256) && real_path(&self.path) == self.path;
        ensure!(
            untouched,
            "{} was changed after the agent wrote it, so nothing was undone",
            self.path.display()
        );
        let mut content = content.unwrap_or_default();
        ensure!(
            self.kept_start + self.kept_end <= content.len(),
            "the undo record is damaged"
        );
        let removed = self
            .removed_file
            .as_ref()
            .map_or(Ok(self.removed.clone()), fs::read_to_string)
            .context("the undo record is gone")?;
        content.splice(
            self.kept_start..content.len() - self.kept_end,
            BASE64_STANDARD.decode(removed)?,
        );
        Ok(self.before_sha256.is_some().then_some(content))
    }
}

/// Reverses `snapshots`, or none of them if a file has changed since. Returns the files.
pub fn restore(snapshots: &[Snapshot]) -> Result<Vec<PathBuf>> {
    let mut files = std::collections::BTreeMap::<&Path, Option<Vec<u8>>>::new();
    for snapshot in snapshots.iter().rev() {
        let content = files
            .remove(&*snapshot.path)
            .unwrap_or_else(|| fs::read(&snapshot.path).ok());
        files.insert(&snapshot.path, snapshot.reverse(content)?);
    }
    for (path, content) in &files {
        let written = match content {
            Some(content) => disk::replace(path, content, disk::ORDINARY),
            None if path.exists() => fs::remove_file(path).map_err(Into::into),
            None => Ok(()),
        };
        written.with_context(|| format!("cannot put back {}", path.display()))?;
    }
    for snapshot in snapshots.iter().rev() {
        for folder in snapshot.path.ancestors().skip(1).take(snapshot.new_folders) {
            let _ = fs::remove_dir(folder); // It stays if something else was put there.
        }
    }
    Ok(files.into_keys().map(Path::to_owned).collect())
}
