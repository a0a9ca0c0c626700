//! The turns that a workspace's store remembers, and taking one back or making it again.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::area::Area;
use super::patch::{self, FileDiff};
use super::plan::{OnConflict, Planner};
use super::recover::recover_killed_turns;
use super::restore;
use super::scan::nanoseconds;
use super::state::{Change, Id, Kind, State, is_kind};
use super::store::{self, Store};
use super::turn::{self, Doubt, Step, Turn};
use super::turn_log::{self, Author, Direction, FORMAT_VERSION, Header, Line, Reversal, TurnLog};
use crate::sys::tree::{self, Type};
use crate::workspace::undo;

pub struct History {
    store: Store,
    area: Area,

    /// By id.
    pub turns: HashMap<String, Turn>,
}

/// What an undo or a redo did. Paths in the workspace are relative to it.
#[derive(Default)]
pub struct Report {
    pub put_back: Vec<PathBuf>,
    pub removed: Vec<PathBuf>,
    /// Git's branches, index or stash went back too.
    pub git: bool,
    /// Files that stay as they are, as the user may have changed them or we have no copy.
    pub left: Vec<PathBuf>,
    /// Folders that the turn changed and that no checkpoint covers.
    pub rebuilt: Vec<PathBuf>,
}

impl History {
    pub(super) fn open(folder: &Path, area: Area) -> Result<Self> {
        let store = Store::open(folder).context("cannot open the checkpoints")?;

        recover_killed_turns(&store).context("cannot work out what a killed run had changed")?;
        let mut turns = HashMap::new();
        for path in store::entries(&store.folder.join("turns")) {
            if let Some(turn) = Turn::from_lines(turn_log::id_of(&path), turn_log::read(&path)?) {
                turns.insert(turn.id.clone(), turn);
            }
        }
        Ok(Self { store, area, turns })
    }

    /// When the workspace last changed with no checkpoint, as far as we know.
    pub fn last_gap(&self) -> Option<Timestamp> {
        let gap = self.store.last_gap().ok()?;
        if gap == SystemTime::UNIX_EPOCH {
            return None;
        }
        gap.try_into().ok()
    }

    /// Undoes or redoes a turn. A `Conflicts` error means that nothing was changed.
    pub fn reverse(
        &self,
        id: &str,
        direction: Direction,
        on_conflict: OnConflict,
    ) -> Result<Report> {
        let _writers = self.store.exclude_writers(false)?;
        let (mut log, lines) = TurnLog::open(&turn_log::path(&self.store, id))?
            .context("a run is still changing files here; wait for it or stop it")?;
        let mut turn = Turn::from_lines(id.to_owned(), lines).context("the checkpoint is empty")?;
        self.discount_other_runs(&mut turn);
        let area = &turn.header.area;
        let mut steps = steps_to_take(&turn, direction, on_conflict);
        let mut left = Vec::new();
        if turn.last_reversal.is_none() {
            let has_other_steps = !steps.is_empty();
            for change in turn.written_after_kill() {
                if steps.iter().any(|step| step.change.path == change.path) {
                    continue;
                }
                if on_conflict == OnConflict::Force || !has_other_steps {
                    steps.push(Step {
                        doubt: Some(Doubt::MayBeTheUsers),
                        ..Step::new(change.reversed())
                    });
                } else {
                    left.push(change.path);
                }
            }
        }
        let mut plan =
            Planner::new(&self.store, area, on_conflict, turn.is_half_reversed).plan(steps)?;
        restore::keep_replaced(&self.store, &mut plan.changes)?;
        let (moves, rebuilt) = rebuilt_folders(&turn, direction);
        let changes = [&plan.changes[..], &plan.done].concat();
        left.append(&mut plan.left);
        let report = Report::of(area, &changes, &left, &rebuilt);
        let at = Timestamp::now();
        log.append(&Line::Reversing(Reversal {
            direction,
            at,
            changes,
        }))
        .context("cannot write the checkpoint's log, so nothing was changed")?;
        restore::apply(&self.store, &plan.changes, &moves)
            .context("stopped partway; mend the cause and give the same command again")?;
        log.append(&Line::Reversed)?;
        Ok(report)
    }

    /// What a turn changed in the workspace, outside git's own folders.
    pub fn diff(
        &self,
        id: &str,
        prefix: &Path,
    ) -> Result<impl Iterator<Item = FileDiff> + use<'_>> {
        let lines = turn_log::read(&turn_log::path(&self.store, id))?;
        let mut turn = Turn::from_lines(id.to_owned(), lines).context("the checkpoint is empty")?;
        self.discount_other_runs(&mut turn);
        let files = patch::changed_files(&turn.header.area, &turn.steps());
        let prefix = prefix.to_owned();
        Ok(files
            .into_iter()
            .map(move |change| patch::of_file(&self.store, &prefix, &change)))
    }

    fn discount_other_runs(&self, turn: &mut Turn) {
        let until = turn.ended.unwrap_or_else(Timestamp::now);
        turn::discount_other_runs(
            &self.store,
            &turn.id,
            turn.header.at,
            until,
            &mut turn.changes,
        );
    }

    /// Turns the undo records of an earlier version into a turn like any other.
    pub fn import(
        &mut self,
        id: &str,
        at: Timestamp,
        session: Option<String>,
        snapshots: &[undo::Snapshot],
    ) -> Result<()> {
        let mut changes = Vec::new();
        for file in undo::read_back(snapshots)? {
            // Those versions kept a file's mode and owner as they were.
            let stat = tree::stat(&file.path).ok();
            let state_of = |content: Option<Vec<u8>>| -> Result<Option<State>> {
                let (Some(content), Some(stat)) = (content, &stat) else {
                    return Ok(None);
                };
                let size = content.len() as u64;
                let id = self.store.keep_bytes(&content)?;
                Ok(Some(State {
                    id,
                    size,
                    ..State::new(Kind::File, stat)
                }))
            };
            changes.push(Change::new(
                &file.path,
                state_of(file.before)?,
                state_of(file.after)?,
            ));
            for folder in file.path.ancestors().skip(1).take(file.new_folders) {
                let state = tree::stat(folder)
                    .ok()
                    .map(|stat| State::new(Kind::Folder, &stat));
                changes.push(Change::new(folder, None, state));
            }
        }
        let area = self.area.clone();
        let header = Header {
            version: FORMAT_VERSION,
            at,
            file_time: 0,
            session,
            name: None,
            area,
        };
        let lines = vec![
            Line::Turn(header),
            Line::Wrote {
                by: Author::FileTool,
                changes,
            },
            Line::End {
                at,
                rebuilt: Vec::new(),
            },
        ];
        let path = turn_log::path(&self.store, id);
        let mut log = TurnLog::create(&path)?;
        if let Err(error) = lines.iter().try_for_each(|line| log.append(line)) {
            let _ = fs::remove_file(path);
            return Err(error.into());
        }
        let turn = Turn::from_lines(id.to_owned(), lines).context("the checkpoint is empty")?;
        self.turns.insert(id.to_owned(), turn);
        Ok(())
    }
}

/// An undo or a redo reverses exactly what the last one did, so neither can lose what the other replaced.
fn steps_to_take(turn: &Turn, direction: Direction, on_conflict: OnConflict) -> Vec<Step> {
    let mut steps = Vec::new();
    let Some(last) = &turn.last_reversal else {
        for mut step in turn.steps() {
            if on_conflict == OnConflict::Keep {
                step = step.since_users_edit();
            }
            step.change = step.change.reversed();
            steps.push(step);
        }
        return steps;
    };
    for change in &last.changes {
        // The same direction again finishes one that stopped partway.
        let change = if last.direction == direction {
            change.clone()
        } else {
            change.reversed()
        };
        steps.push(Step::new(change));
    }
    steps
}

/// The rebuilt folders that have to be moved, from where to where, and the others that the turn changed.
fn rebuilt_folders(turn: &Turn, direction: Direction) -> (Vec<(PathBuf, PathBuf)>, Vec<PathBuf>) {
    let mut gone: Vec<(Id, &Path)> = Vec::new();
    let mut come: Vec<(Id, &Path)> = Vec::new();
    for (_, change) in &turn.changes {
        if let Some(state) = change.before.filter(|state| state.kind == Kind::Rebuilt) {
            match come
                .iter()
                .position(|entry| *entry == (state.id, &change.path))
            {
                Some(position) => drop(come.remove(position)),
                None => gone.push((state.id, &change.path)),
            }
        }
        if let Some(state) = change.after.filter(|state| state.kind == Kind::Rebuilt) {
            come.push((state.id, &change.path));
        }
    }
    let mut moves = Vec::new();
    let mut changed = Vec::new();
    for (id, old) in gone {
        let is_the_same = |(other, new): &(Id, &Path)| {
            *other == id && *new != old && new.file_name() == old.file_name()
        };
        match (come.iter().position(is_the_same), direction) {
            (Some(position), Direction::Undo) => {
                moves.push((come.remove(position).1.to_owned(), old.to_owned()))
            }
            (Some(position), Direction::Redo) => {
                moves.push((old.to_owned(), come.remove(position).1.to_owned()))
            }
            (None, _) => changed.push(old.to_owned()),
        }
    }
    changed.extend(come.into_iter().map(|(_, new)| new.to_owned()));
    if direction == Direction::Redo {
        return (moves, Vec::new());
    }
    // These folders are large, so they are searched only now, and never while the turn runs.
    for folder in &turn.rebuilt {
        let has_moved = moves.iter().any(|(from, _)| from == folder);
        if !has_moved && was_changed_during(turn, folder) {
            changed.push(folder.clone());
        }
    }
    changed.sort();
    changed.dedup();
    (moves, changed)
}

/// The folders that a turn changed and that no checkpoint covers, relative to the workspace.
pub fn changed_rebuilt_folders(turn: &Turn) -> Vec<PathBuf> {
    let (_, changed) = rebuilt_folders(turn, Direction::Undo);
    Report::of(&turn.header.area, &[], &[], &changed).rebuilt
}

fn was_changed_during(turn: &Turn, folder: &Path) -> bool {
    let ended = turn.ended.and_then(|at| SystemTime::try_from(at).ok());
    let during = turn.header.file_time..=nanoseconds(ended.unwrap_or_else(SystemTime::now));
    let mut pending = vec![folder.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(stat) = tree::stat(&path) else {
            continue;
        };
        if during.contains(&stat.changed) {
            return true;
        }
        if stat.kind == Type::Folder {
            pending.extend(store::entries(&path));
        }
    }
    false
}

impl Report {
    fn of(area: &Area, changes: &[Change], left: &[PathBuf], rebuilt: &[PathBuf]) -> Self {
        let relative = |path: &PathBuf| area.relative(path).to_owned();
        let mut report = Self {
            left: left.iter().map(relative).collect(),
            rebuilt: rebuilt.iter().map(relative).collect(),
            ..Self::default()
        };
        for change in changes.iter().filter(|change| change.touches_a_file()) {
            if area.is_in_git(&change.path) {
                report.git = true;
            } else if change.after.is_none() || is_kind(change.after, Kind::Folder) {
                report.removed.push(relative(&change.path));
            } else {
                report.put_back.push(relative(&change.path));
            }
        }
        report
    }
}
