//! Where a run and its sub-agents write their records, and the notes that tools keep between steps.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use reqwest::Url;
use serde_json::Value;

use super::record::{Header, Line, Record};
use crate::secrets::Secrets;
use crate::util::disk;
use crate::util::sync::Locked;
use crate::workspace::undo::{Change, Snapshot};

const WRITE_BUFFER: usize = 1 << 16;
const OUTSIDE_CONTENT: &str = "outside_content";
/// The names of the tools that the finder has turned up.
pub const FOUND_TOOLS: &str = "found_tools";
/// Set once the model was shown a redaction mark in place of a secret.
pub const SAW_REDACTION: &str = "saw_redaction";
pub const PLAN: &str = "plan";

#[derive(Clone, Default)]
pub struct Journal {
    shared: Arc<Mutex<Shared>>,
    parent: Option<String>,
}

#[derive(Default)]
struct Shared {
    log: Option<Log>,
    /// The records, where there is no file to read them from, or from the point where writing failed.
    unsaved: Vec<Line>,
    /// Nothing will read its records, so only its notes are kept.
    notes_only: bool,
    failure: Option<String>,
    notes: HashMap<String, Value>,
    secrets: Arc<Secrets>,
}

pub(super) struct Log {
    pub path: PathBuf,
    /// Opened and locked. A new session gets its file with its first record.
    pub file: Option<File>,
    /// The length of its whole lines.
    pub length: u64,
    pub header: Header,
    /// Called once something was saved, to make this the session that `--continue` finds.
    pub on_first_write: Option<Box<dyn FnOnce() + Send>>,
}

impl Log {
    fn append(&mut self, line: &Line, secrets: &Secrets) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = disk::open_private(&self.path, OpenOptions::new().append(true))?;
                file.try_lock()?;
                self.file.insert(file)
            }
        };
        let header = (self.length == 0).then(|| Line {
            record: Record::Session(self.header.clone()),
            at: line.at,
            parent: None,
        });
        // An ordinary record is one write. One that fails partway is taken back.
        let write = || {
            let mut writer = BufWriter::with_capacity(WRITE_BUFFER, &*file);
            for line in header.iter().chain([line]) {
                serde_json::to_writer(&mut writer, &redacted(line, secrets)?)?;
                writer.write_all(b"\n")?;
            }
            writer.into_inner()?.stream_position()
        };
        self.length = write().inspect_err(|_| drop(file.set_len(self.length)))?;
        self.on_first_write
            .take()
            .into_iter()
            .for_each(|mark| mark());
        Ok(())
    }
}

impl Journal {
    pub(super) fn saving_to(log: Log) -> Self {
        Self {
            shared: Arc::new(Mutex::new(Shared {
                log: Some(log),
                ..Shared::default()
            })),
            parent: None,
        }
    }

    pub fn of_notes_only() -> Self {
        Self {
            shared: Arc::new(Mutex::new(Shared {
                notes_only: true,
                ..Shared::default()
            })),
            parent: None,
        }
    }

    /// The same journal, for the sub-agent that this call starts.
    pub fn under(&self, call_id: &str) -> Self {
        Self {
            shared: self.shared.clone(),
            parent: Some(call_id.to_owned()),
        }
    }

    pub fn redact_with(&self, secrets: &Arc<Secrets>) {
        self.shared.locked().secrets = secrets.clone();
    }

    /// Saves `record` and hands it back.
    pub fn write(&self, record: Record) -> Record {
        self.write_line(Line {
            record,
            at: Timestamp::now(),
            parent: self.parent.clone(),
        })
    }

    /// After one failure nothing more is written, so the file has no gap.
    pub(super) fn write_line(&self, line: Line) -> Record {
        let Shared {
            log,
            unsaved,
            notes_only,
            failure,
            secrets,
            ..
        } = &mut *self.shared.locked();
        if let Some(log) = log.as_mut().filter(|_| unsaved.is_empty()) {
            match log.append(&line, secrets) {
                Ok(()) => return line.record,
                Err(error) => {
                    *failure = Some(format!(
                        "cannot save the rest of the session to {}: {error}",
                        log.path.display()
                    ))
                }
            }
        }
        unsaved.extend((!*notes_only).then(|| line.clone()));
        line.record
    }

    /// Records how to reverse a change that is about to be made.
    pub fn snapshot(&self, change: &Change) -> anyhow::Result<()> {
        let mut snapshot = Snapshot::of(change);
        let shared = self.shared.locked();
        let before = String::from_utf8_lossy(change.before.as_deref().unwrap_or_default());
        if let Some(log) = shared
            .log
            .as_ref()
            .filter(|_| shared.secrets.are_in(&before))
        {
            snapshot.keep_apart(&undo_folder(&log.path))?;
        }
        drop(shared);
        self.write(Record::Snapshot(snapshot));
        Ok(())
    }

    /// Why saving stopped, once.
    pub fn take_failure(&self) -> Option<String> {
        self.shared.locked().failure.take()
    }

    /// The id of the session, once something of it is saved.
    pub fn session_id(&self) -> Option<String> {
        let shared = self.shared.locked();
        Some(
            shared
                .log
                .as_ref()
                .filter(|log| log.length > 0)?
                .path
                .file_stem()?
                .to_string_lossy()
                .into_owned(),
        )
    }

    /// Every record so far.
    pub fn lines(&self) -> anyhow::Result<Vec<Line>> {
        let shared = self.shared.locked();
        let mut lines = match shared.log.as_ref().filter(|log| log.length > 0) {
            Some(log) => super::record::parse(&std::fs::read(&log.path)?)?,
            None => Vec::new(),
        };
        for line in &shared.unsaved {
            lines.push(serde_json::from_value(redacted(line, &shared.secrets)?)?);
        }
        Ok(lines)
    }

    pub fn note(&self, key: &str) -> Option<Value> {
        self.shared.locked().notes.get(key).cloned()
    }

    pub fn set_note(&self, key: &str, value: Value) {
        if self.note(key).as_ref() != Some(&value) {
            self.restore_note(key.to_owned(), value.clone());
            self.write(Record::Note {
                key: key.to_owned(),
                value,
            });
        }
    }

    pub(super) fn restore_note(&self, key: String, value: Value) {
        self.shared.locked().notes.insert(key, value);
    }

    pub fn found_tools(&self) -> Vec<String> {
        self.note(FOUND_TOOLS)
            .and_then(|names| serde_json::from_value(names).ok())
            .unwrap_or_default()
    }

    /// Notes the URLs in what the user typed, which may then be fetched unasked.
    pub fn note_typed(&self, typed: &str) {
        let ends_url = |c: char| c.is_whitespace() || "<>\"`，。；！？、）】」”".contains(c);
        for (start, _) in typed.match_indices("http") {
            let word = crate::util::text::head(&typed[start..], 8192)
                .split(ends_url)
                .next()
                .unwrap_or_default();
            // Punctuation, or Chinese text, may be part of the URL or follow it with no space.
            let ascii = word
                .split(|c: char| !c.is_ascii())
                .next()
                .unwrap_or_default();
            let bare = |text: &'_ str| {
                text.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '\''])
                    .to_owned()
            };
            let one_less = word.strip_suffix(['.', ',', ';', '!', '?']).unwrap_or(word);
            for url in [
                word.to_owned(),
                one_less.to_owned(),
                bare(word),
                bare(ascii),
            ]
            .iter()
            .filter_map(|url| url.parse().ok())
            {
                self.set_note(&typed_key(&url), true.into());
            }
        }
    }

    pub fn was_typed(&self, url: &Url) -> bool {
        self.note(&typed_key(url)).is_some()
    }

    pub fn note_outside_content(&self) {
        self.set_note(OUTSIDE_CONTENT, true.into());
    }

    /// Whether the model has seen text that the user did not write, and that could be steering it.
    pub fn has_read_outside_content(&self) -> bool {
        self.note(OUTSIDE_CONTENT).is_some()
    }
}

pub(super) fn undo_folder(log: &std::path::Path) -> PathBuf {
    log.with_extension("undo")
}

fn redacted(line: &Line, secrets: &Secrets) -> serde_json::Result<Value> {
    let mut value = serde_json::to_value(line)?;
    secrets.redact_json(&mut value);
    Ok(value)
}

fn typed_key(url: &Url) -> String {
    format!(
        "typed {}",
        url.as_str().split('#').next().unwrap_or_default()
    )
}
