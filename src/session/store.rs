//! The folder of saved sessions: one JSON Lines file each, so that no run waits for another.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use serde::Serialize;

use super::journal::{Journal, LogFile};
use super::record::{self, FORMAT_VERSION, Header, Line, Record};
pub use super::search::Phrase;
use super::{Session, migrate};
use crate::sys;
use crate::util::sync::filter_map_on_all_cores;
use crate::util::{disk, text};

const LONGEST_ID: usize = 128;
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// Saved sessions, as seen from one working folder.
#[derive(Clone)]
pub struct Store {
    pub(crate) root: PathBuf,
    pub(crate) folder: PathBuf,
    pub(crate) terminal: bool,
}

#[derive(Serialize)]
pub struct Listing {
    pub id: String,
    pub updated: Timestamp,
    pub folder: PathBuf,
    pub title: String,
    #[serde(skip)]
    terminal: bool,
}

impl Store {
    pub fn path(&self, id: &str) -> Result<PathBuf> {
        let is_allowed = |c: char| c.is_alphanumeric() || "-_. @+".contains(c);
        let is_plain = id.chars().all(is_allowed) && !id.starts_with(['.', '-']);
        ensure!(
            is_plain && (1..=LONGEST_ID).contains(&id.len()),
            "a session's name is up to {LONGEST_ID} bytes of letters, digits, `-`, `_` and `.`"
        );
        Ok(self.root.join(format!("{id}.jsonl")))
    }

    fn existing(&self, id: &str) -> Result<PathBuf> {
        let path = self.path(id)?;
        ensure!(
            path.is_file(),
            "there is no session `{id}`; `agent sessions` lists them"
        );
        Ok(path)
    }

    pub fn create(&self) -> Session {
        let id = format!(
            "{}-{:08x}",
            Timestamp::now().strftime("%Y%m%d"),
            fastrand::u32(..)
        );
        self.session(&id, None, 0)
    }

    fn session(&self, id: &str, file: Option<File>, length: usize) -> Session {
        let header = Header {
            version: FORMAT_VERSION,
            folder: self.folder.to_string_lossy().as_ref().into(),
            terminal: self.terminal,
        };
        let store = self.clone();
        let own_id = id.to_owned();
        let log = LogFile {
            path: self.root.join(format!("{id}.jsonl")),
            file,
            length: length as u64,
            header,
            on_first_write: Some(Box::new(move || store.mark_latest(&own_id))),
        };
        Session {
            journal: Journal::saving_to(log),
            ..Session::default()
        }
    }

    pub async fn resume(&self, id: &str, on_wait: impl FnOnce()) -> Result<Session> {
        self.existing(id)?;
        self.open(id, on_wait).await
    }

    /// Resumes or creates `id`, and holds it against other writers until the session is dropped.
    pub async fn open(&self, id: &str, on_wait: impl FnOnce()) -> Result<Session> {
        let path = self.path(id)?;
        let cannot = || format!("cannot open the session {}", path.display());
        let locked = lock(&path, on_wait).await.with_context(cannot)?;
        let mut file = locked.with_context(|| {
            format!("another run is using the session `{id}`; try again when it ends")
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).with_context(cannot)?;
        let mut lines = record::parse(&bytes).with_context(cannot)?;
        // The temporary files that these pointed to ended with their run.
        lines.retain(|line| !matches!(line.record, Record::SetAside { .. }));
        let length = record::whole_length(&bytes);
        if length < bytes.len() {
            file.set_len(length as u64).with_context(cannot)?;
        }
        migrate::raise_version(&path, &bytes[..length]).with_context(cannot)?;
        Ok(self.session(id, Some(file), length).replay(lines, None))
    }

    /// A new session with all of `original`'s records.
    pub fn fork(&self, original: &Session) -> Result<Session> {
        let fork = self.create();
        let mut lines = original.journal.lines()?;
        lines.retain(|line| !matches!(line.record, Record::Session(_)));
        for line in &lines {
            fork.journal.write_line(line.clone());
        }
        Ok(fork.replay(lines, None))
    }

    pub fn read(&self, id: &str) -> Result<Vec<Line>> {
        let path = self.existing(id)?;
        record::parse(&fs::read(&path)?)
            .with_context(|| format!("cannot read the session {}", path.display()))
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        let path = self.existing(id)?;
        let file = File::open(&path)?;
        ensure!(
            file.try_lock().is_ok(),
            "another run is using the session `{id}`"
        );
        super::undo::forget(&path);
        Ok(fs::remove_file(path)?)
    }

    /// Names the folder's last session, so that finding it does not depend on how many there are.
    fn pointer(&self, terminal_only: bool) -> PathBuf {
        let name = text::fingerprint(self.folder.as_os_str().as_encoded_bytes());
        self.root
            .join("latest")
            .join(name + if terminal_only { ".terminal" } else { "" })
    }

    fn mark_latest(&self, id: &str) {
        // Padded and written in place: truncating or renaming makes some file systems flush.
        let padded = id.to_owned() + &" ".repeat(LONGEST_ID - id.len());
        let write = |pointer: PathBuf| {
            disk::open_private(&pointer, OpenOptions::new().write(true))?
                .write_all(padded.as_bytes())
        };
        // A failure here costs only `--continue`, and the session itself is saved.
        let _ = write(self.pointer(false));
        if self.terminal {
            let _ = write(self.pointer(true));
        }
    }

    /// The last session of this folder.
    pub fn latest(&self, terminal_only: bool) -> Option<String> {
        let pointer = fs::read_to_string(self.pointer(terminal_only)).ok()?;
        let id = pointer.trim_end();
        if self.existing(id).is_ok() {
            return Some(id.to_owned());
        }
        // That one was removed.
        for (changed, id) in self.newest_first() {
            if let Some(other) = self.listing(changed, id)
                && other.folder == self.folder
                && (other.terminal || !terminal_only)
            {
                return Some(other.id);
            }
        }
        None
    }

    /// When each session was last used, and its id.
    pub fn newest_first(&self) -> Vec<(SystemTime, String)> {
        let Ok(folder) = fs::read_dir(&self.root) else {
            return Vec::new();
        };
        let entries: Vec<fs::DirEntry> = folder.flatten().collect();
        let mut sessions = filter_map_on_all_cores(&entries, |entry| {
            let name = entry.file_name();
            let id = name.to_str()?.strip_suffix(".jsonl")?;
            let changed = entry.metadata().ok()?.modified().ok()?;
            Some((changed, id.to_owned()))
        });
        sessions.sort_unstable_by(|a, b| b.cmp(a));
        sessions
    }

    /// Reads only as far as the first question.
    pub fn listing(&self, changed: SystemTime, id: String) -> Option<Listing> {
        let file = File::open(self.path(&id).ok()?).ok()?;
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let mut records = lines.filter_map(|line| serde_json::from_str::<Record>(&line).ok());
        let Record::Session(header) = records.next()? else {
            return None;
        };
        let title = records.find_map(|record| match record {
            Record::User(user) => Some(text::one_line(&user.text, 60)),
            _ => None,
        });
        Some(Listing {
            id,
            updated: changed.try_into().ok()?,
            folder: header.folder,
            title: title.unwrap_or_default(),
            terminal: header.terminal,
        })
    }

    /// Whether any message of a session holds the phrase.
    pub fn mentions(&self, id: &str, phrase: &Phrase) -> bool {
        let Ok(path) = self.path(id) else {
            return false;
        };
        fs::read(path).is_ok_and(|bytes| phrase.is_in_session(&bytes))
    }
}

/// Opens a session's file for this process alone. `None` if another has kept it for too long.
async fn lock(path: &Path, on_wait: impl FnOnce()) -> io::Result<Option<File>> {
    let started = Instant::now();
    let mut on_wait = Some(on_wait);
    while started.elapsed() < LOCK_WAIT {
        let file = disk::open_private(path, OpenOptions::new().read(true).append(true))?;
        match file.try_lock() {
            // Whoever held the lock may have removed the session.
            Ok(()) if sys::files::is_removed(&file.metadata()?) => continue,
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        if let Some(tell_user) = on_wait.take() {
            tell_user();
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(None)
}
