//! What a turn's log adds up to: for each path, its state before the turn and after it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;

use super::area::Area;
use super::state::{AnyPath, Change, Kind, State, is_kind};
use super::store::{self, Store};
use super::turn_log::{self, Author, Direction, Header, Line, Reversal};

/// Why a change is not simply taken back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// The user changed the file too.
    BothChanged,
    /// It may have been the user who changed it.
    MayBeTheUsers,
    /// The checkpoint does not have the content to put back.
    NotKept,
}

#[derive(Clone)]
pub struct Step {
    pub change: Change,
    pub doubt: Option<Doubt>,
    /// How the user left the file between two of the agent's changes to it.
    pub users_version: Option<Option<State>>,
}

impl Step {
    pub fn new(change: Change) -> Self {
        Self {
            change,
            doubt: None,
            users_version: None,
        }
    }

    /// Only what the agent did after the user's last edit.
    pub fn since_users_edit(self) -> Self {
        match self.users_version {
            Some(before) => Self::new(Change {
                before,
                ..self.change
            }),
            None => self,
        }
    }
}

pub struct Turn {
    pub id: String,
    pub header: Header,
    /// `None` while it is running.
    pub ended: Option<Timestamp>,
    /// When a file tool last wrote.
    pub last_write: Option<Timestamp>,
    /// The changes that were not plainly the user's, in order.
    pub changes: Vec<(Author, Change)>,
    pub rebuilt: Vec<PathBuf>,
    pub last_reversal: Option<Reversal>,
    /// The last undo or redo was killed or failed partway.
    pub is_half_reversed: bool,
}

impl Turn {
    /// `None` for a log that was cut off before its first line.
    pub fn from_lines(id: String, lines: Vec<Line>) -> Option<Self> {
        let mut lines = lines.into_iter();
        let Line::Turn(header) = lines.next()? else {
            return None;
        };
        let mut turn = Self {
            id,
            header,
            ended: None,
            last_write: None,
            changes: Vec::new(),
            rebuilt: Vec::new(),
            last_reversal: None,
            is_half_reversed: false,
        };
        for line in lines {
            match line {
                Line::Turn(_)
                | Line::Writing(_)
                | Line::Scanned {
                    by: Author::User, ..
                } => {}
                Line::Scanned { by, changes, .. } | Line::Wrote { by, changes } => {
                    turn.changes
                        .extend(changes.into_iter().map(|change| (by, change)));
                }
                Line::End { at, rebuilt } => {
                    turn.ended = Some(at);
                    turn.rebuilt = rebuilt.into_iter().map(|AnyPath(folder)| folder).collect();
                }
                Line::Reversing(reversal) => {
                    turn.last_reversal = Some(reversal);
                    turn.is_half_reversed = true;
                }
                Line::WroteAt(at) => turn.last_write = Some(at),
                Line::Reversed => turn.is_half_reversed = false,
            }
        }
        Some(turn)
    }

    /// When it was undone, even in part, unless it was redone since.
    pub fn undone_at(&self) -> Option<Timestamp> {
        let reversal = self.last_reversal.as_ref()?;
        let is_undone = reversal.direction == Direction::Undo || self.is_half_reversed;
        is_undone.then_some(reversal.at)
    }

    pub fn is_wholly_undone(&self) -> bool {
        self.undone_at().is_some() && !self.is_half_reversed
    }

    pub fn has_changes(&self) -> bool {
        self.ended.is_none() || !self.steps().is_empty() || !self.written_after_kill().is_empty()
    }

    pub fn steps(&self) -> Vec<Step> {
        net_steps(&self.header.area, &self.changes)
    }

    /// Files that the killed run may have changed, but that someone else certainly wrote last.
    pub fn written_after_kill(&self) -> Vec<Change> {
        let late = self
            .changes
            .iter()
            .filter(|(by, _)| *by == Author::AfterKill);
        late.map(|(_, change)| change.clone()).collect()
    }
}

/// Joins the changes to each path into one, and drops those that come to nothing.
pub fn net_steps(area: &Area, changes: &[(Author, Change)]) -> Vec<Step> {
    // For each path, its step so far and the states that it went through.
    let mut paths: BTreeMap<&Path, (Step, Vec<Option<State>>)> = BTreeMap::new();
    let unless_rebuilt = |state: Option<State>| state.filter(|state| state.kind != Kind::Rebuilt);
    for (by, change) in changes {
        if *by == Author::AfterKill {
            continue;
        }
        let before = unless_rebuilt(change.before);
        let after = unless_rebuilt(change.after);
        let (step, seen) = paths.entry(&change.path).or_insert_with(|| {
            (
                Step::new(Change::new(&change.path, before, before)),
                vec![before],
            )
        });
        // A scan also finds what a file tool beside it has noted already.
        let is_news = step.change.after != after;
        let is_work_elsewhere =
            before.is_some() && after.is_some() && area.is_of_another_worktree(&change.path);
        if !seen.contains(&before) {
            step.doubt = Some(Doubt::BothChanged);
            step.users_version = Some(before);
        } else if is_news && (*by == Author::Unsure || is_work_elsewhere) {
            step.doubt = step.doubt.or(Some(Doubt::MayBeTheUsers));
        }
        step.change.after = after;
        seen.push(after);
    }
    let mut steps = Vec::new();
    for (step, _) in paths.into_values() {
        // If the agent ended where it began, all that it did was to undo the user's edit.
        let has_come_full_circle = step.change.before == step.change.after;
        steps.push(if has_come_full_circle {
            step.since_users_edit()
        } else {
            step
        });
    }
    steps.retain(|step| step.change.before != step.change.after);
    steps.retain(|step| !(area.is_git_lock(&step.change.path) && step.change.after.is_none()));
    let repositories = repositories_where(&steps, |head| head.before.is_none());
    steps.retain(|Step { change, .. }| {
        change.before.is_some() || !is_shared_object(area, change, &repositories)
    });
    steps
}

/// The git folders whose `HEAD` file has a change of this sort.
pub fn repositories_where(steps: &[Step], sort: impl Fn(&Change) -> bool) -> Vec<PathBuf> {
    let heads = steps
        .iter()
        .filter(|step| step.change.path.ends_with("HEAD") && sort(&step.change));
    heads
        .map(|step| step.change.path.with_file_name(""))
        .collect()
}

/// Whether the change is to a git object, or a folder of them, outside these repositories.
/// Such an object is never removed: it does no harm, and the user's later commits may need it.
pub fn is_shared_object(area: &Area, change: &Change, repositories: &[PathBuf]) -> bool {
    let is_object =
        is_kind(change.before, Kind::GitObject) || is_kind(change.after, Kind::GitObject);
    (is_object || area.holds_objects(&change.path))
        && !repositories
            .iter()
            .any(|folder| change.path.starts_with(folder))
}

/// A scan after a command also finds what other runs did meanwhile. This takes out what their file tools wrote, and
/// marks as unsure what a command of theirs lays claim to as well.
pub fn discount_other_runs(
    store: &Store,
    id: &str,
    since: Timestamp,
    until: Timestamp,
    changes: &mut Vec<(Author, Change)>,
) {
    if changes.iter().all(|(by, _)| *by == Author::FileTool) {
        return;
    }
    let mut claims: HashMap<PathBuf, Vec<(Author, Change)>> = HashMap::new();
    for other in turns_written_since(store, id, since) {
        if other.header.at < until && other.ended.is_none_or(|ended| ended > since) {
            for (by, change) in other.changes {
                claims
                    .entry(change.path.clone())
                    .or_default()
                    .push((by, change));
            }
        }
    }
    changes.retain_mut(|(by, change)| {
        let Some(claims) = claims.get(&change.path) else {
            return true;
        };
        if *by == Author::FileTool || *by == Author::AfterKill {
            return true;
        }
        let is_claimed_by = |author: Author| {
            let theirs = || claims.iter().filter(move |(by, _)| *by == author);
            theirs().any(|(_, other)| other.before == change.before)
                && theirs().any(|(_, other)| other.after == change.after)
        };
        if is_claimed_by(Author::Command) {
            *by = Author::Unsure;
        }
        !is_claimed_by(Author::FileTool)
    });
}

fn turns_written_since(store: &Store, except: &str, since: Timestamp) -> Vec<Turn> {
    let since = SystemTime::try_from(since).unwrap_or(SystemTime::UNIX_EPOCH) - turn_log::HEARTBEAT;
    let mut turns = Vec::new();
    for path in store::entries(&store.folder.join("turns")) {
        let id = turn_log::id_of(&path);
        let written = path.metadata().and_then(|meta| meta.modified());
        if id != except
            && written.is_ok_and(|written| written >= since)
            && let Ok(lines) = turn_log::read(&path)
        {
            turns.extend(Turn::from_lines(id, lines));
        }
    }
    turns
}
