//! One session's checkpoints: opens a turn at the first call that can change something, watches each such call,
//! and ends the turn.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::area::Area;
use super::history::History;
use super::recorder::{self, Recorder};
use super::state::{AnyPath, Change, State};
use super::store::Store;
use super::turn_log::Author;
use super::{Changed, Entry, Jobs, Reach, prune};
use crate::util::sync::Locked;
use crate::workspace::{Workspace, real_path};

/// One session's checkpoints. Nothing is opened until a call can change something.
pub struct Checkpoints {
    workspace: Arc<Workspace>,
    /// The agent's data folder.
    data: Option<PathBuf>,
    is_saving: bool,
    shared: Arc<Mutex<Shared>>,
    /// The turn that was last announced to the session.
    announced: Mutex<String>,
    /// For a row of a batch, its own part of the batch's changes.
    row: Option<Mutex<Vec<(Author, Change)>>>,
}

/// What the rows of a batch have in common.
#[derive(Default)]
struct Shared {
    name: Option<String>,
    left_out: Vec<PathBuf>,
    turn: Option<Recorder>,
    /// This turn goes on with no checkpoint.
    is_waived: bool,
    /// This turn has no checkpoint, and its changes cannot even be listed.
    is_blind: bool,
    /// How the calls of this session left each file that they changed.
    last_written: HashMap<PathBuf, Option<State>>,
}

/// A call that is being watched. If it is dropped unfinished, the next scan finds what it changed.
pub struct Watch {
    checkpoints: Arc<Checkpoints>,
    /// For a file tool, the paths that it may change. `None` for a call that may change any.
    paths: Option<Vec<Change>>,
    is_running: bool,
    _writers: Option<File>,
}

impl Checkpoints {
    pub fn new(workspace: Arc<Workspace>, data: Option<PathBuf>) -> Self {
        Self {
            workspace,
            is_saving: data.is_some(),
            data,
            shared: Arc::default(),
            announced: Mutex::default(),
            row: None,
        }
    }

    /// Changes are still listed, but nothing is stored, so they cannot be undone.
    pub fn without_saving(self) -> Self {
        Self {
            is_saving: false,
            ..self
        }
    }

    pub fn is_saving(&self) -> bool {
        self.is_saving
    }

    pub fn workspace(&self) -> &Path {
        self.workspace.root()
    }

    /// The checkpoints of one row of a batch. All rows are one turn, which lasts until `end_turn` is called on `self`.
    pub fn for_row(&self) -> Self {
        Self {
            is_saving: self.is_saving,
            shared: self.shared.clone(),
            row: Some(Mutex::default()),
            ..Self::new(self.workspace.clone(), self.data.clone())
        }
    }

    /// What `agent undo` calls a turn that no saved question describes.
    pub fn name_turn(&self, name: &str) {
        self.shared.locked().name = Some(name.to_owned());
    }

    /// Keeps a file that we ourselves write, such as a batch's results, from being taken for a command's work.
    pub fn leave_out(&self, path: &Path) {
        self.shared
            .locked()
            .left_out
            .push(real_path(&self.workspace().join(path)));
    }

    /// Takes the checkpoint that a call needs. It can take long, so call it on a thread that may block.
    pub fn before_call(
        self: &Arc<Self>,
        reach: &Reach,
        session: Option<String>,
        jobs: Jobs,
        cancel: &CancellationToken,
    ) -> Result<Option<Watch>> {
        let store = self.open_turn(session)?;
        // Taken before `shared`, which a file tool that holds this lock needs in order to finish.
        let is_scan = matches!(reach, Reach::Workspace);
        let writers = store
            .as_ref()
            .map(|store| store.exclude_writers(is_scan))
            .transpose()?;
        let mut shared = self.shared.locked();
        if shared.is_blind {
            return Ok(None);
        }
        let watched = self.record(&mut shared, |turn| match reach {
            Reach::Workspace => turn.before_command(jobs, cancel).map(|()| None),
            Reach::File(path) => turn.before_write(path, jobs, cancel).map(Some),
        });
        match watched {
            Ok(paths) => Ok(Some(Watch {
                checkpoints: self.clone(),
                paths,
                is_running: true,
                _writers: if is_scan { None } else { writers },
            })),
            Err(error) if store.is_none() => {
                log::debug!("this turn's changes cannot be listed: {error:#}");
                shared.is_blind = true;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Starts a turn unless one is open. Returns its store, if it has one.
    fn open_turn(&self, session: Option<String>) -> Result<Option<Arc<Store>>> {
        let mut shared = self.shared.locked();
        let mut folder = self.store_folder();
        if (!self.is_saving || shared.is_waived)
            && let Some(folder) = folder.take()
        {
            Store::mark_gap(&folder);
        }
        if shared.turn.is_none() {
            let area = self.area(&shared.left_out);
            let session = if self.row.is_some() { None } else { session };
            shared.turn = Some(match folder {
                Some(folder) => {
                    match Recorder::saved(&folder, area, session, shared.name.clone()) {
                        Ok(turn) => turn,
                        Err(error) => {
                            // This turn will leave no record, and undo must not take the one before in its place.
                            Store::mark_gap(&folder);
                            return Err(error);
                        }
                    }
                }
                None => Recorder::unsaved(area),
            });
        }
        Ok(shared.turn.as_ref().and_then(|turn| turn.store.clone()))
    }

    fn store_folder(&self) -> Option<PathBuf> {
        Some(Store::folder_for(self.data.as_ref()?, self.workspace()))
    }

    fn area(&self, left_out: &[PathBuf]) -> Area {
        let workspace = &self.workspace;
        let left_out = left_out.iter().chain(&workspace.own_data).cloned();
        let git_folder = workspace
            .repository()
            .map(|repository| repository.common_dir.clone());
        Area {
            workspace: workspace.root().to_owned(),
            own_git_folder: workspace
                .repository()
                .map(|repository| AnyPath(repository.git_dir.clone())),
            git_folders: git_folder.into_iter().map(AnyPath).collect(),
            left_out: left_out
                .chain(self.data.as_deref().map(real_path))
                .map(AnyPath)
                .collect(),
            is_home: workspace.home.as_deref() == Some(workspace.root()),
        }
    }

    /// Runs one step of the open turn, and takes note of the changes that it finds.
    fn record<T>(
        &self,
        shared: &mut Shared,
        step: impl FnOnce(&mut Recorder) -> Result<T>,
    ) -> Result<T> {
        let turn = shared.turn.as_mut().context("the turn has ended")?;
        let known = turn.changes.len();
        let result = step(turn);
        let found = &turn.changes[known..];
        if let Some(row) = &self.row {
            row.locked().extend_from_slice(found);
        }
        for (by, change) in found {
            if *by != Author::Unsure {
                shared
                    .last_written
                    .insert(change.path.clone(), change.after);
            }
        }
        result
    }

    /// Goes on with no checkpoint until the turn ends.
    pub fn waive(&self) {
        let mut shared = self.shared.locked();
        shared.is_waived = true;
        shared.turn = shared.turn.take().map(Recorder::stop_saving);
    }

    /// The line to put into the session, the first time that it is asked for in a turn.
    pub fn new_entry(&self) -> Option<Entry> {
        let shared = self.shared.locked();
        let turn = shared.turn.as_ref()?;
        let mut announced = self.announced.locked();
        if turn.store.is_none() || *announced == turn.id {
            return None;
        }
        announced.clone_from(&turn.id);
        Some(Entry {
            turn: turn.id.clone(),
            workspace: self.workspace().to_owned(),
        })
    }

    /// The user's files that are too large to keep, until `accept_large_files`.
    pub fn large_files(&self) -> Vec<PathBuf> {
        let shared = self.shared.locked();
        shared
            .turn
            .as_ref()
            .map(Recorder::large_files)
            .unwrap_or_default()
    }

    /// The user lets this turn change them.
    pub fn accept_large_files(&self) {
        if let Some(turn) = &mut self.shared.locked().turn {
            turn.large.clear();
        }
    }

    /// Whether a call of this session made or changed the file, and nobody has since.
    pub fn is_as_a_call_left_it(&self, path: &Path) -> bool {
        let Some(Some(written)) = self.shared.locked().last_written.get(path).copied() else {
            return false;
        };
        let area = self.area(&[]);
        // The turn that wrote it may have had a checkpoint or not.
        [false, true].into_iter().any(|reads_content| {
            recorder::look(&area, path, reads_content).is_ok_and(|now| now == Some(written))
        })
    }

    /// Ends the turn, and says what it changed.
    pub fn end_turn_beside(&self, jobs: Jobs) -> Changed {
        let mut shared = self.shared.locked();
        if let (Some(row), Some(turn)) = (&self.row, &shared.turn) {
            return turn.summary(&row.locked());
        }
        if shared.turn.is_some()
            && let Err(error) = self.record(&mut shared, |turn| turn.end(jobs))
        {
            log::debug!("the turn stays open, to be ended like one that was killed: {error:#}");
        }
        shared.is_waived = false;
        shared.is_blind = false;
        let Some(turn) = shared.turn.take() else {
            return Changed::default();
        };
        let changed = turn.summary(&turn.own_changes());
        // Dropping the turn lets go of the store, which pruning needs to itself.
        drop(turn);
        if self.is_saving
            && let Some(folder) = self.store_folder()
        {
            prune::prune_if_due(&folder);
        }
        changed
    }

    /// `end_turn_beside` where no job is left, as at the end of a batch.
    pub fn end_turn(&self) -> Changed {
        self.end_turn_beside(Jobs::default())
    }

    /// The turns of this workspace, from all sessions.
    pub fn history(&self) -> Result<History> {
        match self.store_folder() {
            Some(folder) if self.is_saving => History::open(&folder, self.area(&[])),
            _ => anyhow::bail!("there are no checkpoints, as nothing is saved under --no-session"),
        }
    }

    /// The way from the top of the repository to the workspace. A patch needs it for `git apply` to take it there.
    pub fn patch_prefix(&self) -> &Path {
        let inside = self
            .workspace
            .repository()
            .and_then(|repository| self.workspace().strip_prefix(&repository.top).ok());
        inside.unwrap_or(Path::new(""))
    }
}

impl Watch {
    /// Notes what the call changed. It can take long, so call it on a thread that may block.
    pub fn finish(mut self, jobs: Jobs) -> Result<()> {
        let checkpoints = self.checkpoints.clone();
        if let Some(paths) = self.paths.take() {
            self.is_running = false;
            return checkpoints.record(&mut checkpoints.shared.locked(), |turn| {
                turn.after_write(paths)
            });
        }
        let store = checkpoints
            .shared
            .locked()
            .turn
            .as_ref()
            .and_then(|turn| turn.store.clone());
        let _writers = store.map(|store| store.exclude_writers(true));
        self.is_running = false;
        checkpoints.record(&mut checkpoints.shared.locked(), |turn| {
            turn.after_command(jobs)
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if !self.is_running {
            return;
        }
        let paths = self.paths.take();
        let checkpoints = &self.checkpoints;
        let _ = checkpoints.record(&mut checkpoints.shared.locked(), |turn| match paths {
            Some(paths) => turn.after_write(paths),
            None => {
                turn.commands = turn.commands.saturating_sub(1);
                Ok(())
            }
        });
    }
}
