//! Compares what an undo or a redo wants with what is on disk, before anything is touched.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::area::Area;
use super::git_format;
use super::identify;
use super::state::{Change, Kind, State, is_kind};
use super::store::{self, Store};
use super::turn::{self, Doubt, Step};
use crate::util::text;

/// What to do about a file that the user changed too.
#[derive(Clone, Copy, PartialEq)]
pub enum OnConflict {
    /// Change nothing at all.
    Refuse,
    /// Replace it. The opposite command brings it back.
    Force,
    /// Keep the user's version, and do the rest.
    Keep,
}

/// The error of an undo or a redo that changed nothing, because of these files.
pub struct Conflicts(BTreeMap<Doubt, Vec<PathBuf>>);

impl fmt::Display for Conflicts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MOST_SHOWN: usize = 20;
        for (doubt, paths) in &self.0 {
            f.write_str(match doubt {
                Doubt::BothChanged => "\nChanged by someone else too:",
                Doubt::MayBeTheUsers => "\nChanged beside a background job or another run, in another worktree or after a kill, so perhaps by you:",
                Doubt::NotKept => "\nNot in the checkpoint, so they cannot be put back:",
            })?;
            for path in paths.iter().take(MOST_SHOWN) {
                write!(f, "\n  {}", text::one_line(&path.to_string_lossy(), 200))?;
            }
            if paths.len() > MOST_SHOWN {
                write!(f, "\n  and {} more", paths.len() - MOST_SHOWN)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Conflicts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Conflicts {}

pub struct Plan {
    /// From what is on disk to what is wanted, sorted by path.
    pub changes: Vec<Change>,
    /// The changes that an interrupted attempt had made already.
    pub done: Vec<Change>,
    /// The files that stay as they are, though the turn changed them.
    pub left: Vec<PathBuf>,
}

pub struct Planner<'a> {
    store: &'a Store,
    area: &'a Area,
    on_conflict: OnConflict,
    /// An earlier attempt stopped partway, so a path may be between its two states.
    is_resuming: bool,
    changes: BTreeMap<PathBuf, Change>,
    doubts: BTreeMap<PathBuf, Doubt>,
    /// Whether each folder is reached without passing a link.
    real_folders: HashMap<PathBuf, bool>,
}

impl<'a> Planner<'a> {
    pub fn new(
        store: &'a Store,
        area: &'a Area,
        on_conflict: OnConflict,
        is_resuming: bool,
    ) -> Self {
        Self {
            store,
            area,
            on_conflict,
            is_resuming,
            changes: BTreeMap::new(),
            doubts: BTreeMap::new(),
            real_folders: HashMap::new(),
        }
    }

    /// Each step goes from the state that the path should have now to the state that is wanted.
    pub fn plan(mut self, steps: Vec<Step>) -> Result<Plan> {
        let removed_repositories = turn::repositories_where(&steps, |head| head.after.is_none());
        let mut done = Vec::new();
        for mut step in steps {
            if self.area.is_git_lock(&step.change.path) {
                step.change.after = None;
            }
            if step.change.after.is_none()
                && turn::is_shared_object(self.area, &step.change, &removed_repositories)
            {
                continue;
            }
            let now = self.look(&step.change.path, step.change.before)?;
            if now != step.change.after {
                self.add(step, now);
            } else if self.is_resuming {
                done.push(step.change);
            } else if now.is_none() && git_format::is_packed_ref(&step.change.path) {
                // The branch's file is gone only because the user ran `git gc`.
                self.doubts.insert(step.change.path, Doubt::BothChanged);
            }
        }
        for change in self.changes.values().cloned().collect::<Vec<_>>() {
            self.add_folders_above(&change)?;
            self.add_strays_within(&change)?;
        }
        self.drop_what_is_not_kept();
        if self.on_conflict == OnConflict::Refuse && !self.doubts.is_empty() {
            return Err(self.conflicts().into());
        }
        if self.on_conflict == OnConflict::Keep {
            let (area, doubts) = (self.area, &self.doubts);
            // `HEAD`, the index and the branches only make sense together.
            let keeps_git = doubts.keys().any(|path| area.is_in_git(path));
            self.changes.retain(|path, _| {
                let is_doubted = path.ancestors().any(|above| doubts.contains_key(above));
                !(is_doubted || keeps_git && area.is_in_git(path))
            });
        }
        let left = self
            .doubts
            .into_keys()
            .filter(|path| !self.changes.contains_key(path))
            .collect();
        let changes = self.changes.into_values().collect();
        Ok(Plan {
            changes,
            done,
            left,
        })
    }

    fn add(
        &mut self,
        Step {
            change, mut doubt, ..
        }: Step,
        now: Option<State>,
    ) {
        let is_folder = |state| is_kind(state, Kind::Folder);
        let is_between = self.is_resuming && (now.is_none() || is_folder(now));
        // One that was put back from another disk is a copy.
        let is_same_object =
            is_kind(now, Kind::GitObject) && is_kind(change.before, Kind::GitObject);
        if now != change.before && !is_between && !is_same_object {
            if is_folder(now) && is_folder(change.after) {
                return; // Only its mode differs, and that is the user's choice.
            }
            doubt = Some(Doubt::BothChanged);
        }
        // No work is lost by putting back a git object, or by making or removing an empty folder.
        let only_folders = !Change::new(&change.path, now, change.after).touches_a_file();
        if let Some(doubt) = doubt
            && !only_folders
            && !is_kind(change.after, Kind::GitObject)
        {
            self.doubts.insert(change.path.clone(), doubt);
        }
        let before = if is_between && now.is_none() {
            change.before
        } else {
            now
        };
        self.insert(&change.path, before, change.after);
    }

    fn insert(&mut self, path: &Path, now: Option<State>, wanted: Option<State>) {
        self.changes
            .insert(path.to_owned(), Change::new(path, now, wanted));
    }

    /// A file needs its folders, which the user may have removed or replaced.
    fn add_folders_above(&mut self, change: &Change) -> Result<()> {
        let Some(wanted) = change.after else {
            return Ok(());
        };
        for folder in change.path.ancestors().skip(1) {
            let planned = self.changes.get(folder).map(|planned| planned.after);
            if planned.is_some_and(|planned| is_kind(planned, Kind::Folder)) {
                break;
            }
            if self.is_real_folder(folder) {
                self.changes.remove(folder);
                break;
            }
            let now = self.look(folder, None)?;
            if now.is_some() {
                self.doubts.insert(folder.to_owned(), Doubt::BothChanged);
            }
            let state = State {
                kind: Kind::Folder,
                mode: 0o755,
                size: 0,
                id: Default::default(),
                staged: None,
                ..wanted
            };
            self.insert(folder, now, Some(state));
        }
        Ok(())
    }

    /// A folder in which the user has put something just stays. That will not do if a file is to take its place,
    /// or if it is a repository, which is of no use in part.
    fn add_strays_within(&mut self, change: &Change) -> Result<()> {
        let must_go =
            change.touches_a_file() || change.path.ends_with(".git") && change.after.is_none();
        if !is_kind(change.before, Kind::Folder) || !must_go {
            return Ok(());
        }
        let mut pending = store::entries(&change.path);
        while let Some(path) = pending.pop() {
            let now = self.look(&path, None)?;
            if is_kind(now, Kind::Folder) {
                pending.extend(store::entries(&path));
            }
            if now.is_some() && !self.changes.contains_key(&path) {
                self.insert(&path, now, None);
                self.doubts.insert(change.path.clone(), Doubt::BothChanged);
            }
        }
        Ok(())
    }

    fn drop_what_is_not_kept(&mut self) {
        // A large file that was only moved is still there to be moved back.
        let on_disk: HashSet<_> = self
            .changes
            .values()
            .filter_map(|change| change.before)
            .map(|state| state.id)
            .collect();
        self.changes.retain(|path, change| {
            let is_kept = change.after.is_none_or(|wanted| {
                self.store.has(path, &wanted)
                    || wanted.kind != Kind::GitObject && on_disk.contains(&wanted.id)
            });
            if !is_kept {
                self.doubts.insert(path.clone(), Doubt::NotKept);
            }
            is_kept
        });
    }

    fn conflicts(&self) -> Conflicts {
        let mut conflicts: BTreeMap<Doubt, Vec<PathBuf>> = BTreeMap::new();
        for (path, doubt) in &self.doubts {
            conflicts
                .entry(*doubt)
                .or_default()
                .push(self.area.relative(path).to_owned());
        }
        Conflicts(conflicts)
    }

    /// What is at `path`. What lies beyond a link is somewhere else, and so counts as nothing.
    fn look(&mut self, path: &Path, if_closed: Option<State>) -> Result<Option<State>> {
        if !path
            .parent()
            .is_some_and(|folder| self.is_real_folder(folder))
        {
            return Ok(None);
        }
        match identify::look(self.area, path) {
            // The turn took away our right to enter the folder, which we give back first.
            Err(error) if identify::is_closed(&error) => Ok(if_closed),
            found => found.with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn is_real_folder(&mut self, folder: &Path) -> bool {
        if let Some(known) = self.real_folders.get(folder) {
            return *known;
        }
        let is_real = match folder.canonicalize() {
            Ok(real) => real == folder && real.is_dir(),
            Err(error) => error.kind() == ErrorKind::PermissionDenied,
        };
        self.real_folders.insert(folder.to_owned(), is_real);
        is_real
    }
}
