//! The file in which a turn notes what it changed, and in which an undo or a redo of it is noted later.
//! It is only appended to, and each step is noted before it is taken, so a kill at any moment leaves enough to go on.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::area::Area;
use super::state::{AnyPath, Change};
use super::store::Store;
use crate::util::disk;

pub const FORMAT_VERSION: u32 = 1;
/// How often a running turn sets the time of its log. After a kill, that time tells its changes from later ones.
pub const HEARTBEAT: Duration = Duration::from_millis(25);

/// Who made a change, going by what was running when it happened.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// Nothing of ours was running.
    User,
    /// A call that names the one file that it writes.
    FileTool,
    /// A call that could write anywhere.
    Command,
    /// The user, or something of ours that ran beside them, such as a background job.
    Unsure,
    /// A command that was interrupted, and that has a moment left in which it can write.
    Dying,
    /// The file was last written after the run had been killed.
    AfterKill,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Undo,
    Redo,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub at: Timestamp,
    /// The same moment by the clock that dates files, which lags a little. In nanoseconds.
    pub file_time: i64,
    pub session: Option<String>,
    /// What to call a turn that no saved question describes, such as a batch.
    pub name: Option<String>,
    pub area: Area,
}

/// An undo or a redo. Its changes go from what it found to what it left, so that it can be reversed in turn.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reversal {
    pub direction: Direction,
    pub at: Timestamp,
    pub changes: Vec<Change>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The first line.
    Turn(Header),
    /// What a scan of the workspace found, and who is taken to make the changes that follow.
    Scanned {
        by: Author,
        changes: Vec<Change>,
        next: Author,
    },
    /// A file tool is about to write. Only `before` is known.
    Writing(Vec<Change>),
    Wrote {
        by: Author,
        changes: Vec<Change>,
    },
    /// Taken while other runs cannot write, so it gives the true order of writes to one file.
    WroteAt(Timestamp),
    End {
        at: Timestamp,
        /// The folders that were left out.
        rebuilt: Vec<AnyPath>,
    },
    Reversing(Reversal),
    Reversed,
}

/// A log that this process has locked. The lock is how others know that the turn is still running.
pub struct TurnLog {
    file: File,
    /// The length of its whole lines.
    length: u64,
}

pub fn path(store: &Store, id: &str) -> PathBuf {
    store.folder.join(format!("turns/{id}.jsonl"))
}

pub fn id_of(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The file that exists until the turn has ended. It holds the tree of the turn's first scan.
pub fn open_mark(store: &Store, id: &str) -> PathBuf {
    store.folder.join("open").join(id)
}

impl TurnLog {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = disk::open_private(path, OpenOptions::new().append(true))?;
        file.lock()?;
        Ok(Self { file, length: 0 })
    }

    /// Locks a log and reads it. `None` if another process holds it.
    pub fn open(path: &Path) -> Result<Option<(Self, Vec<Line>)>> {
        let file = OpenOptions::new().read(true).append(true).open(path)?;
        if file.try_lock().is_err() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut &file, &mut bytes)?;
        let whole = whole_lines(&bytes);
        let length = whole.len() as u64;
        Ok(Some((Self { file, length }, parse(whole, path)?)))
    }

    pub fn append(&mut self, line: &Line) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        // A kill or a full disk may have left part of a line.
        if self.file.metadata()?.len() > self.length {
            self.file.set_len(self.length)?;
        }
        self.file.write_all(&bytes)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn last_heartbeat(&self) -> io::Result<SystemTime> {
        self.file.metadata()?.modified()
    }
}

/// Sets the time of the log at `path` again and again, until the returned value is dropped.
pub fn start_heartbeat(path: &Path) -> io::Result<mpsc::Sender<()>> {
    let file = OpenOptions::new().append(true).open(path)?;
    let (running, stopped) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            let _ = file.set_modified(SystemTime::now());
        }
    })?;
    Ok(running)
}

pub fn read(path: &Path) -> Result<Vec<Line>> {
    parse(whole_lines(&fs::read(path)?), path)
}

fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1)]
}

fn parse(bytes: &[u8], path: &Path) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for text in bytes.split_inclusive(|byte| *byte == b'\n') {
        if lines.is_empty() {
            let header: serde_json::Value = serde_json::from_slice(text).unwrap_or_default();
            ensure!(
                header["turn"]["version"].as_u64() <= Some(FORMAT_VERSION.into()),
                "the checkpoint {} was saved by a newer agent; upgrade to use it",
                path.display()
            );
        }
        let line = serde_json::from_slice(text)
            .with_context(|| format!("the checkpoint {} is damaged; delete it", path.display()))?;
        lines.push(line);
    }
    Ok(lines)
}
