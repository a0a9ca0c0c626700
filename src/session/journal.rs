//! Where a run and its sub-agents write their records, and the state that those add up to.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use reqwest::Url;

use super::record::{self, Header, Line, Record};
use super::state::{self, ModelState, State, Update};
use crate::util::disk;
use crate::util::sync::Locked;

const WRITE_BUFFER: usize = 1 << 16;

/// Clones write to the same log. The default one lives in memory only.
#[derive(Clone, Default)]
pub struct Journal {
    records: Arc<Mutex<Records>>,
    state: Arc<Mutex<State>>,
    model_state: Arc<Mutex<ModelState>>,
    /// For a sub-agent, the id of the call that started it.
    parent: Option<String>,
}

#[derive(Default)]
struct Records {
    file: Option<LogFile>,
    /// All records if there is no file; otherwise those from the point where writing failed.
    unsaved: Vec<Line>,
    /// Nothing will read the records, so they are not kept.
    discard: bool,
    failure: Option<String>,
}

pub(super) struct LogFile {
    pub path: PathBuf,
    /// Opened and locked. A new session gets its file with its first record.
    pub file: Option<File>,
    /// The length of its whole lines.
    pub length: u64,
    pub header: Header,
    /// Called once something was saved, to make this the session that `--continue` finds.
    pub on_first_write: Option<Box<dyn FnOnce() + Send>>,
}

impl LogFile {
    fn append(&mut self, line: &Line) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = disk::open_private(&self.path, OpenOptions::new().append(true))?;
                file.try_lock()?;
                self.file.insert(file)
            }
        };
        let written = if self.length == 0 {
            let record = Record::Session(self.header.clone());
            let header = Line {
                record,
                at: line.at,
                parent: None,
            };
            write_lines(file, &[&header, line])
        } else {
            write_lines(file, &[line])
        };
        if written.is_err() {
            // Take back the part of the line that was written.
            let _ = file.set_len(self.length);
        }
        self.length = written?;
        if let Some(mark_as_latest) = self.on_first_write.take() {
            mark_as_latest();
        }
        Ok(())
    }
}

/// Returns the file's new length. The buffer makes an ordinary record a single write.
fn write_lines(file: &File, lines: &[&Line]) -> io::Result<u64> {
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER, file);
    for line in lines {
        serde_json::to_writer(&mut writer, line)?;
        writer.write_all(b"\n")?;
    }
    writer.into_inner()?.stream_position()
}

impl Journal {
    pub(super) fn saving_to(file: LogFile) -> Self {
        let journal = Self::default();
        journal.records.locked().file = Some(file);
        journal
    }

    /// A journal that keeps its state and no records, so that it can be used for ever.
    pub fn without_records() -> Self {
        let journal = Self::default();
        journal.records.locked().discard = true;
        journal
    }

    /// The same journal, for the sub-agent that this call starts.
    pub(super) fn for_sub_agent(&self, call_id: &str) -> Self {
        Self {
            parent: Some(call_id.to_owned()),
            model_state: Arc::default(),
            ..self.clone()
        }
    }

    /// Saves `record` and hands it back.
    pub fn write(&self, record: Record) -> Record {
        self.write_line(Line {
            record,
            at: Timestamp::now(),
            parent: self.parent.clone(),
        })
    }

    pub(super) fn write_line(&self, line: Line) -> Record {
        let records = &mut *self.records.locked();
        // After one failure nothing more is written, so that the file has no gap.
        if let Some(file) = &mut records.file
            && records.unsaved.is_empty()
        {
            let Err(error) = file.append(&line) else {
                return line.record;
            };
            let path = file.path.display();
            records.failure = Some(format!(
                "cannot save the rest of the session to {path}: {error}"
            ));
        }
        if !records.discard {
            records.unsaved.push(line.clone());
        }
        line.record
    }

    /// Why saving stopped. It is returned once.
    pub fn take_failure(&self) -> Option<String> {
        self.records.locked().failure.take()
    }

    /// The session's file, once something is saved in it.
    pub fn path(&self) -> Option<PathBuf> {
        let records = self.records.locked();
        let file = records.file.as_ref()?;
        (file.length > 0).then(|| file.path.clone())
    }

    /// The id of the session, once something of it is saved.
    pub fn session_id(&self) -> Option<String> {
        Some(self.path()?.file_stem()?.to_string_lossy().into_owned())
    }

    /// Every record so far.
    pub fn lines(&self) -> anyhow::Result<Vec<Line>> {
        let mut lines = match self.path() {
            Some(path) => record::parse(&std::fs::read(path)?)?,
            None => Vec::new(),
        };
        lines.extend(self.records.locked().unsaved.iter().cloned());
        Ok(lines)
    }

    /// Do not hold it across an update.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.locked()
    }

    /// Do not hold it across an update.
    pub fn model_state(&self) -> MutexGuard<'_, ModelState> {
        self.model_state.locked()
    }

    /// Changes the state, and saves the change if it is one.
    pub fn update(&self, update: Update) {
        let changed = self.state().apply(&mut self.model_state(), update.clone());
        if changed {
            self.write(Record::State { update });
        }
    }

    /// Applies an update that was read from the log. What another model knew is dropped.
    pub(super) fn replay(&self, update: Update, from_this_model: bool) {
        if from_this_model {
            self.state().apply(&mut self.model_state(), update);
        } else {
            self.state().apply(&mut ModelState::default(), update);
        }
    }

    /// Lets `url` be fetched unasked.
    fn allow_url(&self, url: &Url) {
        self.update(Update::AllowedUrl(state::url_hash(url.as_str())));
    }

    /// Lets a URL that a search returned be fetched unasked, if it is public.
    pub fn allow_found_url(&self, url: &Url) {
        self.update(Update::FoundUrl(state::url_hash(url.as_str())));
    }

    /// Lets the URLs in what the user typed be fetched unasked.
    pub fn allow_urls_in(&self, typed: &str) {
        for url in state::urls_in(typed) {
            self.allow_url(&url);
        }
    }

    /// The version of this file that the model has seen last.
    pub fn seen_version(&self, path: &Path) -> Option<String> {
        self.model_state()
            .seen_files
            .get(&*path.to_string_lossy())
            .cloned()
    }

    pub fn note_seen(&self, path: &Path, version: String) {
        let path = path.to_string_lossy().into_owned();
        self.update(Update::SeenFile { path, version });
    }
}
