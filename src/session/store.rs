//! The folder of saved sessions: one JSON Lines file each, so that no run waits for another.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{BufRead, BufReader, Read, Write};

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};
use serde::Serialize;
use serde_json::Value;

use super::Session;
use super::journal::{Journal, LogFile};
use super::record::{self, FORMAT_VERSION, Header, Line, Record};
use crate::sys;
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
        let plain = id
            .chars()
            .all(|c| c.is_alphanumeric() || "-_. @+".contains(c))
            && !id.starts_with(['.', '-']);
        let fits = (1..=LONGEST_ID).contains(&id.len());
        ensure!(
            plain && fits,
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
        let (store, marked) = (self.clone(), id.to_owned());
        let on_first_write = Some(Box::new(move || store.mark_latest(&marked)) as _);
        let log = LogFile {
            path: self.root.join(format!("{id}.jsonl")),
            file,
            length: length as u64,
            header,
            on_first_write,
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
        let (started, mut on_wait) = (Instant::now(), Some(on_wait));
        let mut file = loop {
            let file = disk::open_private(&path, OpenOptions::new().read(true).append(true))
                .with_context(cannot)?;
            match file.try_lock() {
                Ok(()) if !sys::files::is_removed(&file.metadata()?) => break file,
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
                _ if started.elapsed() > LOCK_WAIT => {
                    bail!("another run is using the session `{id}`; try again when it ends")
                }
                _ => on_wait.take().into_iter().for_each(|tell| tell()),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).with_context(cannot)?;
        let mut lines = record::parse(&bytes).with_context(cannot)?;
        // The temporary files that these pointed to ended with their run.
        lines.retain(|line| !matches!(line.record, Record::SetAside { .. }));
        let length = record::whole_length(&bytes);
        if length < bytes.len() {
            file.set_len(length as u64).with_context(cannot)?;
        }
        Ok(self.session(id, Some(file), length).replay(lines, None))
    }

    /// A new session with all of `original`'s records.
    pub fn fork(&self, original: &Session) -> Result<Session> {
        let fork = self.create();
        let mut lines = original.journal.lines()?;
        lines.retain(|line| !matches!(line.record, Record::Session(_)));
        lines
            .iter()
            .for_each(|line| drop(fork.journal.write_line(line.clone())));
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
        let _ = fs::remove_dir_all(super::undo::undo_folder(&path));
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
        for terminal_only in [false, true]
            .into_iter()
            .filter(|only| !only || self.terminal)
        {
            let file =
                disk::open_private(&self.pointer(terminal_only), OpenOptions::new().write(true));
            let _ = file.and_then(|mut file| file.write_all(padded.as_bytes()));
        }
    }

    /// The last session of this folder.
    pub fn latest(&self, terminal_only: bool) -> Option<String> {
        let id = fs::read_to_string(self.pointer(terminal_only))
            .ok()?
            .trim_end()
            .to_owned();
        if self.existing(&id).is_ok() {
            return Some(id);
        }
        let mut all = self
            .newest_first()
            .into_iter()
            .filter_map(|(changed, id)| self.listing(changed, id));
        all.find(|other| other.folder == self.folder && (other.terminal || !terminal_only))
            .map(|other| other.id)
    }

    pub fn newest_first(&self) -> Vec<(SystemTime, String)> {
        let entries: Vec<_> = fs::read_dir(&self.root)
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let dated = |entry: &fs::DirEntry| {
            let id = entry
                .file_name()
                .into_string()
                .ok()?
                .strip_suffix(".jsonl")?
                .to_owned();
            Some((entry.metadata().ok()?.modified().ok()?, id))
        };
        let mut sessions = crate::util::sync::filter_map_on_all_cores(&entries, dated);
        sessions.sort_unstable_by(|a, b| b.cmp(a));
        sessions
    }

    /// Reads only as far as the first question.
    pub fn listing(&self, changed: SystemTime, id: String) -> Option<Listing> {
        let lines = BufReader::new(File::open(self.path(&id).ok()?).ok()?)
            .lines()
            .map_while(Result::ok);
        let mut records = lines.filter_map(|line| serde_json::from_str::<Record>(&line).ok());
        let Record::Session(Header {
            folder, terminal, ..
        }) = records.next()?
        else {
            return None;
        };
        let question = records.find_map(|record| {
            if let Record::User(user) = record {
                Some(user.text)
            } else {
                None
            }
        });
        let title = text::one_line(&question.unwrap_or_default(), 60);
        Some(Listing {
            id,
            updated: changed.try_into().ok()?,
            folder,
            title,
            terminal,
        })
    }

    /// Whether any message of a session holds the phrase.
    pub fn mentions(&self, id: &str, phrase: &Phrase) -> bool {
        let Some(bytes) = self.path(id).ok().and_then(|path| fs::read(path).ok()) else {
            return false;
        };
        let in_message = |line: &[u8]| {
            let record = serde_json::from_slice::<Value>(line).unwrap_or_default();
            let mut calls = record["calls"].as_array().into_iter().flatten();
            let holds = |field: &Value| {
                phrase
                    .plain
                    .is_match(crate::util::json::plain(field).as_bytes())
            };
            holds(&record["text"]) || calls.any(|call| holds(&call["arguments"]))
        };
        phrase.as_json.is_match(&bytes)
            && bytes
                .split(|byte| *byte == b'\n')
                .any(|line| phrase.as_json.is_match(line) && in_message(line))
    }
}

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
}
