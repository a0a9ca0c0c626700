//! Checkpoints: what lets `agent undo` take back a whole turn, whatever changed the files.
//!
//! The workspace is scanned before and after each call that could write (`scan`), and new content goes into a private
//! `store`. What differs across a call is the agent's, and what differs between calls is the user's (`recorder`).
//! Undo compares the turn's changes with the disk (`plan`), keeps what it will replace, and only then writes (`restore`).

mod area;
mod git_format;
mod history;
mod identify;
mod parallel;
mod patch;
mod plan;
mod prune;
mod recorder;
mod recover;
mod restore;
mod scan;
mod state;
mod store;
mod tree;
mod turn;
mod turn_log;
mod watch;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::history::{History, Report, changed_rebuilt_folders};
pub use self::patch::FileDiff;
pub use self::plan::{Conflicts, OnConflict};
use self::state::any_path;
use self::store::Store;
pub use self::turn::Turn;
pub use self::turn_log::Direction;
pub use self::watch::{Checkpoints, Watch};

/// A larger file is kept only where the file system can clone it.
pub const LARGEST_FILE: u64 = 256 << 20;
/// Of content that git does not have.
const MOST_BYTES_A_TURN: u64 = 2 << 30;
const MOST_FILES: usize = 1_000_000;

/// The error of a workspace that is too large for a checkpoint.
#[derive(Debug)]
pub enum TooMuch {
    Files,
    Bytes,
}

impl fmt::Display for TooMuch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Files => write!(f, "the workspace has over {MOST_FILES} files"),
            Self::Bytes => write!(
                f,
                "the workspace has over {} GB that git does not hold",
                MOST_BYTES_A_TURN >> 30
            ),
        }
    }
}

/// The line of a session file that ties a question to its checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub turn: String,
    #[serde(with = "any_path")]
    pub workspace: PathBuf,
}

/// What a turn changed.
#[derive(Default, Serialize)]
pub struct Changed {
    /// Its files and links, relative to the workspace.
    pub paths: Vec<String>,
    /// The lines added and the lines removed, if they were counted.
    pub lines: Option<(usize, usize)>,
    /// Whether it changed git's branches, index or stash.
    pub git: bool,
    /// Whether it has a checkpoint.
    pub can_undo: bool,
}

/// The session's background jobs at one moment.
#[derive(Clone, Copy, Default)]
pub struct Jobs {
    /// Whether one is running that can change files between calls.
    pub can_write: bool,
    /// How many have been stopped so far.
    pub stopped: usize,
}

/// What a call can change.
#[derive(Clone)]
pub enum Reach {
    /// This file, given with links resolved.
    File(PathBuf),
    Workspace,
}

/// Removes the checkpoints that the session in `file` made, unless a run is using their workspace's store.
pub fn forget(file: &Path, entries: &[Entry]) {
    let session = file.file_stem().unwrap_or_default().to_string_lossy();
    for entries in entries.chunk_by(|a, b| a.workspace == b.workspace) {
        let ids: Vec<_> = entries.iter().map(|entry| entry.turn.as_str()).collect();
        // The data folder is one of those above the file.
        let mut stores = file
            .ancestors()
            .map(|data| Store::folder_for(data, &entries[0].workspace));
        if let Some(store) = stores.find(|store| store.is_dir()) {
            prune::forget(&store, &session, &ids);
        }
    }
}
