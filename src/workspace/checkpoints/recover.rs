//! Ends the log of a turn whose run was killed, by working out what its last call had changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::area::Area;
use super::identify::look;
use super::scan::{Scan, nanoseconds};
use super::state::{Change, Kind, State, is_kind};
use super::store::{self, Store};
use super::tree::Tree;
use super::turn_log::{self, Author, HEARTBEAT, Line, TurnLog};
use crate::sys::tree;

/// A command lives on for a moment after the run that started it.
const DYING: Duration = Duration::from_millis(75);

pub fn recover_killed_turns(store: &Store) -> Result<()> {
    for mark in store::entries(&store.folder.join("open")) {
        let path = turn_log::path(store, &turn_log::id_of(&mark));
        if path.exists() {
            let Some((log, lines)) = TurnLog::open(&path)? else {
                continue; // It is still running.
            };
            recover(store, log, lines, Tree::load(&mark))?;
        }
        let _ = fs::remove_file(mark);
    }
    Ok(())
}

fn recover(
    store: &Store,
    mut log: TurnLog,
    lines: Vec<Line>,
    first_scan: Option<Tree>,
) -> Result<()> {
    let died = log.last_heartbeat()? + HEARTBEAT + DYING;
    let mut lines = lines.into_iter();
    let Some(Line::Turn(header)) = lines.next() else {
        return Ok(());
    };
    let mut known = first_scan.as_ref().map(Tree::states).unwrap_or_default();
    let mut running = Author::User;
    let mut writing = Vec::new();
    for line in lines {
        match line {
            Line::Scanned { changes, next, .. } => {
                running = next;
                for change in changes {
                    match change.after {
                        Some(state) => known.insert(change.path, state),
                        None => known.remove(&change.path),
                    };
                }
            }
            Line::Writing(changes) => writing = changes,
            Line::Wrote { .. } | Line::WroteAt(_) => writing.clear(),
            _ => return Ok(()), // It had ended.
        }
    }
    log::debug!("ending a turn whose run was killed");
    let died_at = nanoseconds(died);
    if !writing.is_empty() {
        for change in &mut writing {
            change.after = look(&header.area, &change.path)?;
        }
        note(&mut log, Author::FileTool, writing, died_at)?;
    }
    let mut rebuilt = Vec::new();
    if let Some(first_scan) = first_scan {
        rebuilt = first_scan.rebuilt_folders();
        if running != Author::User {
            let changes = changes_since(store, &header.area, &first_scan, known)?;
            note(&mut log, running, changes, died_at)?;
        }
    }
    let at = died.try_into()?;
    Ok(log.append(&Line::End { at, rebuilt })?)
}

fn changes_since(
    store: &Store,
    area: &Area,
    first_scan: &Tree,
    mut known: BTreeMap<PathBuf, State>,
) -> Result<Vec<Change>> {
    let scan = Scan {
        area,
        store: Some(store),
        is_first: false,
        must_keep: false,
        cancel: &CancellationToken::new(),
    };
    let mut changes = Vec::new();
    for (path, state) in scan.run(first_scan)?.states() {
        let before = known.remove(&path);
        if before != Some(state) {
            changes.push(Change::new(&path, before, Some(state)));
        }
    }
    for (path, state) in known {
        changes.push(Change::new(&path, Some(state), None));
    }
    Ok(changes)
}

/// Notes the changes as `by`'s, except those to files that were written after the run died.
/// A removal has no time of its own, and counts as the run's: putting a file back loses nothing.
fn note(log: &mut TurnLog, by: Author, changes: Vec<Change>, died_at: i64) -> Result<()> {
    let mut ours = Vec::new();
    let mut late = Vec::new();
    for change in changes {
        if change.before == change.after {
            continue;
        }
        // An interrupted run has noted nearly everything, so there the folder's time may speak for a removal.
        let dated_by =
            change
                .path
                .ancestors()
                .take(if by == Author::Dying { usize::MAX } else { 1 });
        let stat = dated_by.filter_map(|path| tree::stat(path).ok()).next();
        let is_late = stat.is_some_and(|stat| stat.changed > died_at);
        // A folder's time moves with what is put into it, and undo removes only empty ones.
        if !is_late || is_kind(change.after, Kind::Folder) {
            ours.push(change);
        } else if change.before.is_some() && by != Author::Dying {
            late.push(change);
        }
    }
    log.append(&Line::Wrote { by, changes: ours })?;
    log.append(&Line::Wrote {
        by: Author::AfterKill,
        changes: late,
    })?;
    Ok(())
}
