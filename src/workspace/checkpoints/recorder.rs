//! A turn while it runs: looks at the workspace before and after each call, and notes whose the differences are.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::area::Area;
use super::identify::{self, is_gone};
use super::recover::recover_killed_turns;
use super::scan::{self, Scan};
use super::state::{Change, Id, Kind, State};
use super::store::Store;
use super::tree::Tree;
use super::turn::{self, Step};
use super::turn_log::{self, Author, FORMAT_VERSION, Header, Line, TurnLog};
use super::{Changed, Jobs, LARGEST_FILE, patch};
use crate::sys::tree;
use crate::util::disk;

pub struct Recorder {
    pub id: String,
    at: Timestamp,
    area: Area,
    /// `None` when nothing is saved. Then the turn's changes can be listed, but not undone.
    pub store: Option<Arc<Store>>,
    log: Option<TurnLog>,
    _heartbeat: Option<mpsc::Sender<()>>,
    /// The workspace at the last scan. A turn of file tools alone never needs one.
    tree: Option<Tree>,
    /// The calls that are running and could write anywhere.
    pub commands: usize,
    /// Who is taken to have made what changed since the last scan.
    author: Author,
    /// The background jobs at the last scan.
    jobs: Jobs,
    /// The user's files that are too large to keep.
    pub large: HashSet<Id>,
    /// The changes that were not plainly the user's, in order.
    pub changes: Vec<(Author, Change)>,
}

impl Recorder {
    pub fn unsaved(area: Area) -> Self {
        let at = Timestamp::now();
        Self {
            id: format!("{}-{:08x}", at.strftime("%Y%m%d%H%M%S"), fastrand::u32(..)),
            at,
            area,
            store: None,
            log: None,
            _heartbeat: None,
            tree: None,
            commands: 0,
            author: Author::User,
            jobs: Jobs::default(),
            large: HashSet::new(),
            changes: Vec::new(),
        }
    }

    pub fn saved(
        folder: &Path,
        area: Area,
        session: Option<String>,
        name: Option<String>,
    ) -> Result<Self> {
        let store = Store::open(folder)?;
        // Now, before this turn writes over the traces.
        if let Err(error) = recover_killed_turns(&store) {
            log::debug!("a killed turn stays open: {error:#}");
        }
        let mut recorder = Self::unsaved(area);
        let path = turn_log::path(&store, &recorder.id);
        let mut log = TurnLog::create(&path)?;
        let mark = turn_log::open_mark(&store, &recorder.id);
        disk::open_private(&mark, OpenOptions::new().write(true))?;
        log.append(&Line::Turn(Header {
            version: FORMAT_VERSION,
            at: recorder.at,
            file_time: tree::stat(&mark)?.changed,
            session,
            name,
            area: recorder.area.clone(),
        }))?;
        recorder._heartbeat = Some(turn_log::start_heartbeat(&path)?);
        recorder.log = Some(log);
        recorder.store = Some(Arc::new(store));
        Ok(recorder)
    }

    /// The same turn, from now on with nothing saved.
    pub fn stop_saving(mut self) -> Self {
        let _ = self.end(self.jobs);
        Self {
            changes: self.changes,
            commands: self.commands,
            ..Self::unsaved(self.area)
        }
    }

    pub fn before_command(&mut self, jobs: Jobs, cancel: &CancellationToken) -> Result<()> {
        self.scan(Author::Command, jobs, cancel)?;
        self.commands += 1;
        Ok(())
    }

    pub fn after_command(&mut self, jobs: Jobs) -> Result<()> {
        self.commands = self.commands.saturating_sub(1);
        self.scan(self.running(jobs), jobs, &CancellationToken::new())
    }

    /// Who can change files while no new call starts.
    fn running(&self, jobs: Jobs) -> Author {
        if self.commands > 0 {
            Author::Command
        } else if jobs.can_write {
            Author::Unsure
        } else {
            Author::User
        }
    }

    /// Scans the workspace, and notes what changed since the last scan. What changes from now on is `next`'s.
    /// If this fails nothing is noted, and the next scan finds the same changes again.
    fn scan(&mut self, next: Author, jobs: Jobs, cancel: &CancellationToken) -> Result<()> {
        // A job that ran to its end was a command like any other. One that was stopped was more likely a server.
        let job_ended =
            self.author == Author::Unsure && !jobs.can_write && jobs.stopped == self.jobs.stopped;
        let by = if job_ended {
            Author::Command
        } else {
            self.author
        };
        let scan = Scan {
            area: &self.area,
            store: self.store.as_deref(),
            is_first: self.tree.is_none(),
            must_keep: by != Author::Command && next == Author::Command,
            cancel,
        };
        let must_keep = scan.must_keep;
        let (tree, changes) = match &self.tree {
            Some(old) => {
                let tree = scan.run(old)?;
                let changes = old.changes_to(&tree);
                (tree, changes)
            }
            None => (self.first_scan(&scan)?, Vec::new()),
        };
        if must_keep {
            self.note_large(&tree, &changes);
        }
        self.note(Line::Scanned { by, changes, next })?;
        self.tree = Some(tree);
        self.author = next;
        self.jobs = jobs;
        Ok(())
    }

    fn first_scan(&self, scan: &Scan) -> Result<Tree> {
        let Some(store) = &self.store else {
            return scan.run(&Tree::default());
        };
        let tree = scan.run(&Tree::load(&store.folder.join("tree")).unwrap_or_default())?;
        let mut draft = store.draft()?;
        tree.save(draft.as_file_mut())?;
        // Renaming over a file makes some file systems write it out at once, which is slow.
        let mark = turn_log::open_mark(store, &self.id);
        fs::remove_file(&mark)?;
        draft.persist(&mark).map_err(|failure| failure.error)?;
        Ok(tree)
    }

    fn note_large(&mut self, tree: &Tree, changes: &[Change]) {
        let Some(store) = &self.store else {
            return;
        };
        let is_unkept = |state: &State| {
            state.size > LARGEST_FILE && state.kind == Kind::Opaque && !store.has_clone(state)
        };
        if self.tree.is_none() {
            let states = tree.items().map(|(_, item)| item.state);
            self.large
                .extend(states.filter(is_unkept).map(|state| state.id));
        }
        let states = changes.iter().filter_map(|change| change.after);
        self.large
            .extend(states.filter(is_unkept).map(|state| state.id));
    }

    /// Where the user's files that are too large to keep are now.
    pub fn large_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        if let Some(tree) = &self.tree
            && !self.large.is_empty()
        {
            for (folder, item) in tree.items() {
                if self.large.contains(&item.state.id) {
                    files.push(folder.join(&item.name));
                }
            }
        }
        files.sort();
        files
    }

    /// Keeps the file at `path`. Returns it and the folders that it would need, for `after_write`.
    pub fn before_write(
        &mut self,
        path: &Path,
        jobs: Jobs,
        cancel: &CancellationToken,
    ) -> Result<Vec<Change>> {
        // What a command did to the file must be noted first.
        if self.author != Author::User {
            self.scan(self.running(jobs), jobs, cancel)?;
        }
        let before = self.look_and_keep(path)?;
        ensure!(
            before.is_none_or(|state| state.kind != Kind::Opaque),
            "{} is too large to keep, or may not be read",
            self.area.relative(path).display()
        );
        let mut watched = vec![Change::new(path, before, before)];
        let missing = path
            .ancestors()
            .skip(1)
            .take_while(|folder| !folder.exists());
        watched.extend(missing.map(|folder| Change::new(folder, None, None)));
        self.note(Line::Writing(watched.clone()))?;
        Ok(watched)
    }

    pub fn after_write(&mut self, mut changes: Vec<Change>) -> Result<()> {
        for change in &mut changes {
            // The new content is kept for `agent diff`. Undo can do without it.
            change.after = self
                .look_and_keep(&change.path)
                .or_else(|_| self.look(&change.path))?;
        }
        changes.retain(|change| change.before != change.after);
        self.note(Line::Wrote {
            by: Author::FileTool,
            changes,
        })?;
        self.note(Line::WroteAt(Timestamp::now()))
    }

    fn look(&self, path: &Path) -> io::Result<Option<State>> {
        look(&self.area, path, self.store.is_some())
    }

    fn look_and_keep(&self, path: &Path) -> io::Result<Option<State>> {
        match (self.look(path)?, &self.store) {
            (Some(state), Some(store)) if state.has_content() && !store.has(path, &state) => {
                store.keep(path, state).map(Some)
            }
            (state, _) => Ok(state),
        }
    }

    fn note(&mut self, line: Line) -> Result<()> {
        if let (Some(log), Some(store)) = (&mut self.log, &self.store) {
            let length = log.length();
            log.append(&line)?;
            store.count_added(log.length() - length);
        }
        if let Line::Scanned { by, changes, .. } | Line::Wrote { by, changes } = line
            && by != Author::User
        {
            self.changes
                .extend(changes.into_iter().map(|change| (by, change)));
        }
        Ok(())
    }

    /// If this fails the turn stays open, and is ended later like one that was killed.
    pub fn end(&mut self, jobs: Jobs) -> Result<()> {
        let never = CancellationToken::new();
        // An interrupted command may still be writing, so its turn is left open on purpose.
        if self.author == Author::Command {
            return self.scan(Author::Dying, jobs, &never);
        }
        if self.author == Author::Unsure {
            self.scan(Author::User, jobs, &never)?;
        }
        let rebuilt = self
            .tree
            .as_ref()
            .map(Tree::rebuilt_folders)
            .unwrap_or_default();
        self.note(Line::End {
            at: Timestamp::now(),
            rebuilt,
        })?;
        let Some(store) = &self.store else {
            return Ok(());
        };
        let mark = turn_log::open_mark(store, &self.id);
        if self.tree.is_none() {
            return Ok(fs::remove_file(mark)?);
        }
        let tree = store.folder.join("tree");
        let _ = fs::remove_file(&tree); // As in `first_scan`.
        Ok(fs::rename(mark, tree)?)
    }

    /// The turn's changes, less those that other runs made meanwhile.
    pub fn own_changes(&self) -> Vec<(Author, Change)> {
        let mut changes = self.changes.clone();
        if let Some(store) = &self.store {
            turn::discount_other_runs(store, &self.id, self.at, Timestamp::now(), &mut changes);
        }
        changes
    }

    pub fn summary(&self, changes: &[(Author, Change)]) -> Changed {
        let steps = turn::net_steps(&self.area, changes);
        let files = patch::changed_files(&self.area, &steps);
        let is_in_git =
            |step: &Step| step.change.touches_a_file() && self.area.is_in_git(&step.change.path);
        Changed {
            paths: files
                .iter()
                .map(|file| file.path.to_string_lossy().into_owned())
                .collect(),
            lines: self
                .store
                .as_ref()
                .and_then(|store| patch::count_lines(store, &files)),
            // With no content to compare, `git status` would count as a change.
            git: self.store.is_some() && steps.iter().any(is_in_git),
            can_undo: self.store.is_some(),
        }
    }
}

/// What is at `path`, in the terms of a recorder that reads content or of one that does not.
pub fn look(area: &Area, path: &Path, reads_content: bool) -> io::Result<Option<State>> {
    if reads_content {
        return identify::look(area, path);
    }
    match tree::stat(path) {
        Ok(stat) => Ok(Some(scan::unread_state(&stat))),
        Err(error) if is_gone(&error) => Ok(None),
        Err(error) => Err(error),
    }
}
