//! Holds the stores of all workspaces together to a bound of size and age. A store that is in use is left alone.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::state::{Id, Kind, State};
use super::store::{self, BLOCK, GROWTH_UNIT, Store};
use super::tree::Tree;
use super::turn_log::{self, Line};
use crate::sys::tree::{self, Type};
use crate::util::disk;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LONGEST_KEPT: Duration = DAY.saturating_mul(14);
const MOST_BYTES: u64 = 5 << 30;
/// Pruning reads all the stores, so it waits for this much growth, or for a day.
const GROWTH_BETWEEN_PRUNINGS: u64 = 256 << 20;

/// Prunes if it is due. `current` is the store of the turn that just ended, which is always kept.
pub fn prune_if_due(current: &Path) {
    let growth = current.with_file_name("growth");
    let pruned = current.with_file_name("pruned");
    let grown = growth.metadata().map_or(0, |meta| meta.len() * GROWTH_UNIT);
    let is_due = grown > GROWTH_BETWEEN_PRUNINGS || age(&pruned) > DAY;
    if is_due || !pruned.exists() {
        let mark = disk::open_private(&pruned, OpenOptions::new().write(true));
        let _ = mark.and_then(|mark| mark.set_modified(SystemTime::now()));
    }
    if is_due {
        let _ = fs::remove_file(growth);
        prune(current, MOST_BYTES);
    }
}

fn prune(current: &Path, most_bytes: u64) {
    let mut folders = store::entries(&current.with_file_name(""));
    folders.retain(|folder| folder.is_dir());
    // Those that were used longest ago come first.
    folders.sort_by_cached_key(|folder| {
        (
            folder == current,
            std::cmp::Reverse(age(&folder.join("turns"))),
        )
    });
    for folder in &folders {
        remove_turns(folder, |logs| {
            logs.iter().filter(|log| age(log) > LONGEST_KEPT).count()
        });
    }
    let mut total: u64 = folders.iter().map(|folder| size_of(folder)).sum();
    for folder in &folders {
        let fewest = usize::from(folder == current);
        while total > most_bytes {
            let size = size_of(folder);
            let removed = remove_turns(folder, |logs| {
                logs.len()
                    .div_ceil(2)
                    .min(logs.len().saturating_sub(fewest))
            });
            total = total.saturating_sub(size) + size_of(folder);
            if removed == 0 {
                break;
            }
        }
    }
}

/// Removes the oldest turns, as many as `how_many` says, and the content that only they needed. Returns that number.
fn remove_turns(folder: &Path, how_many: impl Fn(&[PathBuf]) -> usize) -> usize {
    let Some(store) = Store::open_alone(folder) else {
        return 0;
    };
    let mut logs = store::entries(&folder.join("turns"));
    logs.sort_by_cached_key(|log| std::cmp::Reverse(age(log)));
    let count = how_many(&logs);
    remove_logs(&store, &logs[..count]);
    count
}

/// Removes these turns of a workspace, as when their session is removed.
pub fn forget(folder: &Path, session: &str, ids: &[&str]) {
    let Some(store) = Store::open_alone(folder) else {
        return;
    };
    let mut logs: Vec<_> = ids.iter().map(|id| turn_log::path(&store, id)).collect();
    // A fork names the turns of the session that it came from, and a row those of its batch.
    logs.retain(|log| {
        let lines = turn_log::read(log).unwrap_or_default();
        matches!(lines.first(), Some(Line::Turn(header)) if header.session.as_deref() == Some(session))});
    if !logs.is_empty() {
        remove_logs(&store, &logs);
    }
}

fn remove_logs(store: &Store, logs: &[PathBuf]) {
    log::debug!(
        "removing {} turns from {}",
        logs.len(),
        store.folder.display()
    );
    for log in logs {
        let _ = fs::remove_file(log);
        let _ = fs::remove_file(turn_log::open_mark(store, &turn_log::id_of(log)));
    }
    if store::entries(&store.folder.join("turns")).is_empty() {
        // The tree goes first: it must never name content that is gone. The lock goes last.
        let _ = fs::remove_file(store.folder.join("tree"));
        for part in store::entries(&store.folder)
            .iter()
            .filter(|part| part.is_dir())
        {
            let _ = fs::remove_dir_all(part);
        }
        for lock in ["writers", "lock"] {
            let _ = fs::remove_file(store.folder.join(lock));
        }
        let _ = fs::remove_dir(&store.folder);
    } else if let Err(error) = sweep(store) {
        log::debug!("{} is not pruned: {error:#}", store.folder.display());
    }
}

/// The content and the git objects that some turn or tree still names.
#[derive(Default)]
struct Needed {
    content: HashSet<Id>,
    git_links: HashSet<PathBuf>,
}

impl Needed {
    fn of(store: &Store) -> Result<Self> {
        let mut needed = Self::default();
        for log in store::entries(&store.folder.join("turns")) {
            for line in turn_log::read(&log)? {
                let changes = match line {
                    Line::Scanned { changes, .. }
                    | Line::Wrote { changes, .. }
                    | Line::Writing(changes) => changes,
                    Line::Reversing(reversal) => reversal.changes,
                    _ => continue,
                };
                for change in changes {
                    for state in [change.before, change.after].into_iter().flatten() {
                        needed.add(store, &change.path, state);
                    }
                }
            }
        }
        let mut trees = store::entries(&store.folder.join("open"));
        trees.push(store.folder.join("tree"));
        for tree in trees.iter().filter_map(|path| Tree::load(path)) {
            for (folder, item) in tree.items() {
                needed.add(store, &folder.join(&item.name), item.state);
            }
        }
        Ok(needed)
    }

    fn add(&mut self, store: &Store, path: &Path, state: State) {
        if state.kind == Kind::GitObject {
            self.git_links.insert(store.git_link(path));
        } else {
            self.content.insert(state.id);
        }
    }

    fn has_content_named(&self, hex: String) -> bool {
        Id::try_from(hex).is_ok_and(|id| self.content.contains(&id))
    }
}

fn sweep(store: &Store) -> Result<()> {
    let _ = fs::remove_dir_all(store.folder.join("drafts"));
    let needed = Needed::of(store)?;
    // A pack that git has replaced may be the only place of a few files that we need.
    let packs = store.packs();
    let (staying, going): (Vec<_>, Vec<_>) = packs
        .iter()
        .partition(|pack| needed.git_links.contains(&pack.path));
    for &id in &needed.content {
        if going.iter().any(|pack| pack.find(id).is_some())
            && staying.iter().all(|pack| pack.find(id).is_none())
            && !store.has_outside_packs(id)
        {
            store.keep_bytes(&store.read(id)?)?;
        }
    }
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    for bucket in store::entries(&store.folder.join("git")) {
        for link in store::entries(&bucket) {
            if !needed.git_links.contains(&link)
                && !needed.has_content_named(name(&bucket) + &name(&link))
            {
                fs::remove_file(link)?;
            }
        }
    }
    for part in ["small", "whole"] {
        for file in store::entries(&store.folder.join(part)) {
            if !needed.has_content_named(name(&file)) {
                fs::remove_file(file)?;
            }
        }
    }
    Ok(())
}

/// The space that removing the folder would free. A file that has another name, in a repository, costs nothing.
fn size_of(folder: &Path) -> u64 {
    let mut size = 0;
    for path in store::entries(folder) {
        match tree::stat(&path) {
            Ok(stat) if stat.kind == Type::Folder => size += size_of(&path),
            Ok(stat) if stat.links == 1 => size += stat.size.next_multiple_of(BLOCK),
            _ => {}
        }
    }
    size
}

/// Zero for a file that does not exist.
fn age(path: &Path) -> Duration {
    let modified = path.metadata().and_then(|meta| meta.modified());
    modified
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::workspace::Workspace;
    use crate::workspace::checkpoints::{Checkpoints, Direction, Jobs, OnConflict, Reach};

    const SIZE: usize = 1 << 21;

    /// Four turns, each of which fills one file with its number.
    fn four_turns(data: &Path, folder: &Path) -> Arc<Checkpoints> {
        fs::create_dir(folder).unwrap();
        let workspace = Arc::new(Workspace::new(folder).unwrap());
        let checkpoints = Arc::new(Checkpoints::new(workspace, Some(data.to_owned())));
        for number in 0..4 {
            let watch = checkpoints.before_call(
                &Reach::Workspace,
                None,
                Jobs::default(),
                &CancellationToken::new(),
            );
            fs::write(folder.join("file"), vec![number; SIZE]).unwrap();
            watch.unwrap().unwrap().finish(Jobs::default()).unwrap();
            checkpoints.end_turn();
        }
        checkpoints
    }

    #[test]
    fn past_the_bound_all_goes_but_the_last_turn_and_what_is_in_use() {
        let scratch = tempfile::tempdir().unwrap();
        let data = scratch.path().join("data");
        let [idle, busy, current] =
            ["idle", "busy", "current"].map(|name| four_turns(&data, &scratch.path().join(name)));
        let folder = |checkpoints: &Checkpoints| Store::folder_for(&data, checkpoints.workspace());
        let _in_use = busy.history().unwrap();
        prune(&folder(&current), 0);

        assert!(!folder(&idle).exists());
        assert_eq!(busy.history().unwrap().turns.len(), 4);
        assert!(size_of(&folder(&current)) < 3 * SIZE as u64);
        let history = current.history().unwrap();
        let ids: Vec<_> = history.turns.keys().collect();
        assert_eq!(ids.len(), 1);
        history
            .reverse(ids[0], Direction::Undo, OnConflict::Refuse)
            .unwrap();
        assert!(fs::read(current.workspace().join("file")).unwrap() == vec![2; SIZE]);
    }
}
