//! Takes a checkpoint: walks the workspace, reads the files whose stamp moved, and stores the content that is new.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::area::Area;
use super::identify::{identify, is_closed, is_gone};
use super::parallel::on_all_cores;
use super::state::{Id, Kind, State};
use super::store::{BLOCK, Store};
use super::tree::{Item, Listing, Stamp, Tree, UNSETTLED};
use super::{LARGEST_FILE, MOST_BYTES_A_TURN, MOST_FILES, TooMuch};
use crate::sys::tree::{Folder, Stat, Type};

const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1_000 * MILLISECOND;

pub struct Scan<'a> {
    pub area: &'a Area,
    /// With no store, files are told apart by their stamps and never read.
    pub store: Option<&'a Store>,
    /// The first scan of a turn decides anew which folders are left out and which files cannot be kept.
    pub is_first: bool,
    /// Whether content that cannot be stored is an error. What the agent itself made can be undone without it.
    pub must_keep: bool,
    pub cancel: &'a CancellationToken,
}

/// A folder in which something moved.
struct Fresh {
    folder: PathBuf,
    listing: Listing,
    /// The positions of the items that have yet to be read.
    unread: Vec<(usize, Stat)>,
}

enum Found {
    Same(Arc<Listing>),
    Fresh(Fresh),
}

/// A file or a link that has to be read, and where its item is.
struct Unread {
    path: PathBuf,
    stat: Stat,
    folder: usize,
    item: usize,
    /// `None` once it turned out to be gone.
    state: Option<State>,
}

impl Scan<'_> {
    pub fn run(&self, old: &Tree) -> Result<Tree> {
        let (mut tree, mut fresh) = self.walk(old)?;
        let mut unread = Vec::new();
        for (folder, found) in fresh.iter().enumerate() {
            for &(item, stat) in &found.unread {
                let Item { name, state, .. } = &found.listing.items[item];
                let path = found.folder.join(name);
                let state = Some(*state);
                unread.push(Unread {
                    path,
                    stat,
                    folder,
                    item,
                    state,
                });
            }
        }
        if let Some(store) = self.store {
            self.read_and_keep(store, &mut unread)?;
        }
        // Backwards, so that removing an item does not move those that are still to come.
        for file in unread.into_iter().rev() {
            let listing = &mut fresh[file.folder].listing;
            match file.state {
                Some(state) => listing.items[file.item].state = state,
                None => {
                    listing.items.remove(file.item);
                    listing.stamp = UNSETTLED;
                }
            }
        }
        for found in fresh {
            tree.folders.insert(found.folder, Arc::new(found.listing));
        }
        Ok(tree)
    }

    /// Lists all folders, one depth at a time. Returns those that are as in `old`, and the others.
    fn walk(&self, old: &Tree) -> Result<(Tree, Vec<Fresh>)> {
        let now = nanoseconds(SystemTime::now());
        let mut same = Tree::default();
        let mut fresh = Vec::new();
        let mut files = 0;
        let mut level = self.area.roots();
        while !level.is_empty() {
            let listed = on_all_cores(self.cancel, &level, |folder| {
                self.list(folder, old.folders.get(folder), now)
                    .with_context(|| format!("cannot read {}", folder.display()))
            })?;
            for (folder, found) in std::mem::take(&mut level).into_iter().zip(listed) {
                let listing = match &found {
                    Found::Same(listing) => listing,
                    Found::Fresh(found) => &found.listing,
                };
                files += listing.items.len();
                for item in &listing.items {
                    if item.state.kind == Kind::Folder {
                        level.push(folder.join(&item.name));
                    }
                }
                match found {
                    Found::Same(listing) => {
                        same.folders.insert(folder, listing);
                    }
                    Found::Fresh(found) => fresh.push(found),
                }
            }
            // However many files a command has made, they must be found so that it can be undone.
            ensure!(files <= MOST_FILES || !self.must_keep, TooMuch::Files);
        }
        Ok((same, fresh))
    }

    fn list(&self, path: &Path, old: Option<&Arc<Listing>>, now: i64) -> io::Result<Found> {
        let old = old.cloned().unwrap_or_default();
        match self.list_readable(path, &old, now) {
            // A folder that was closed to us has not been emptied.
            Err(error) if is_closed(&error) => Ok(Found::Same(old)),
            Err(error) if is_gone(&error) => Ok(Found::Same(Arc::default())),
            found => found,
        }
    }

    fn list_readable(&self, path: &Path, old: &Arc<Listing>, now: i64) -> io::Result<Found> {
        let folder = Folder::open(path)?;
        let stamp = stamp_of(&folder.stat(OsStr::new("."))?, now);
        let has_same_names = stamp != UNSETTLED && stamp == old.stamp;
        if has_same_names && self.is_unchanged(path, &folder, old, now) {
            return Ok(Found::Same(old.clone()));
        }
        let mut fresh = Fresh {
            folder: path.to_owned(),
            listing: Listing {
                stamp,
                items: Vec::new(),
            },
            unread: Vec::new(),
        };
        let mut names = folder.names()?;
        names.sort_unstable();
        for name in names {
            if self.area.leaves_out(path, &name) {
                // Another run may leave out other paths, so it must list this folder for itself.
                fresh.listing.stamp = UNSETTLED;
                continue;
            }
            match folder.stat(&name) {
                Ok(stat) => self.add(&mut fresh, old.find(&name), name, &stat, now),
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            }
        }
        fresh.listing.items.shrink_to_fit();
        Ok(Found::Fresh(fresh))
    }

    /// For a folder that has the same names as before: whether each still has its stamp.
    fn is_unchanged(&self, path: &Path, folder: &Folder, old: &Listing, now: i64) -> bool {
        old.items.iter().all(|item| {
            if item.state.kind == Kind::GitObject {
                return true;
            }
            if self.is_first && self.area.leaves_out(path, &item.name) {
                return false;
            }
            let stat = folder.stat(&item.name);
            stat.is_ok_and(|stat| self.is_current(item, stamp_of(&stat, now)))
        })
    }

    fn is_current(&self, item: &Item, stamp: Stamp) -> bool {
        let is_judged_anew =
            self.is_first && matches!(item.state.kind, Kind::Opaque | Kind::Rebuilt);
        stamp != UNSETTLED && stamp == item.stamp && !is_judged_anew
    }

    fn add(&self, fresh: &mut Fresh, old: Option<&Item>, name: OsString, stat: &Stat, now: i64) {
        let stamp = stamp_of(stat, now);
        let state = match (old, stat.kind) {
            (Some(old), _) if self.is_current(old, stamp) => old.state,
            (_, Type::Special) => return,
            (_, Type::Folder) => self.folder_state(&fresh.folder.join(&name), old, stat),
            (_, Type::File | Type::Link) => {
                fresh.unread.push((fresh.listing.items.len(), *stat));
                unread_state(stat)
            }
        };
        fresh.listing.items.push(Item { name, stamp, state });
    }

    fn folder_state(&self, path: &Path, old: Option<&Item>, stat: &Stat) -> State {
        // Within a turn a folder stays what it was, or its files would seem to come or go with its mark.
        let is_rebuilt = match old {
            Some(old) if !self.is_first => old.state.kind == Kind::Rebuilt,
            _ => self.area.is_rebuilt(path),
        };
        if !is_rebuilt {
            return State::new(Kind::Folder, stat);
        }
        State {
            // By this it is known again after the folder around it was renamed.
            id: id_from_number(stat.inode),
            ..State::new(Kind::Rebuilt, stat)
        }
    }

    fn read_and_keep(&self, store: &Store, unread: &mut [Unread]) -> Result<()> {
        // Git's objects go first, as they hold the content of most other files.
        let mut objects = Vec::new();
        let mut bytes = 0;
        for file in unread.iter() {
            if file.stat.kind == Type::File && self.area.is_git_object(&file.path) {
                objects.push(&file.path);
            } else if file.stat.size <= LARGEST_FILE {
                bytes += file.stat.size;
            }
        }
        let has_no_git = objects.is_empty() && !store.folder.join("git").exists();
        if self.must_keep && has_no_git {
            ensure!(bytes <= MOST_BYTES_A_TURN, TooMuch::Bytes);
        }
        on_all_cores(self.cancel, &objects, |path| {
            self.excuse(path, store.keep_git_object(path))
        })?;

        // All is read before anything is copied, so that a workspace that is too large costs no disk.
        let needed = AtomicU64::new(0);
        let read = on_all_cores(self.cancel, unread, |file| self.read(store, file, &needed))?;
        let mut missing = Vec::new();
        let mut seen = HashSet::new();
        for (position, (state, is_missing)) in read.into_iter().enumerate() {
            unread[position].state = state;
            if let Some(state) = state
                && is_missing
                && seen.insert(state.id)
            {
                missing.push((position, state));
            }
        }
        let needed = needed.into_inner();
        if missing.is_empty() || store.added() + needed > MOST_BYTES_A_TURN && !self.must_keep {
            return Ok(());
        }
        if self
            .excuse(&store.folder, store.check_space(needed))?
            .is_none()
        {
            return Ok(());
        }
        let kept = on_all_cores(self.cancel, &missing, |(position, state)| {
            let path = &unread[*position].path;
            self.excuse(path, store.keep(path, *state))
        })?;
        for ((position, _), state) in missing.into_iter().zip(kept) {
            if state.is_some() || self.must_keep {
                unread[position].state = state;
            }
        }
        Ok(())
    }

    /// A file's state, and whether its content has yet to be stored. The size of that is added to `needed`.
    fn read(
        &self,
        store: &Store,
        file: &Unread,
        needed: &AtomicU64,
    ) -> Result<(Option<State>, bool)> {
        let Some(state) = identify(self.area, &file.path, &file.stat)
            .with_context(|| format!("cannot read {}", file.path.display()))?
        else {
            return Ok((None, false));
        };
        if state.kind == Kind::Opaque
            && self.must_keep
            && !store.has_clone(&state)
            && let Err(error) = store.clone_opaque(&file.path, &state)
        {
            log::debug!("{} cannot be kept: {error}", file.path.display());
        }
        if !state.has_content() || store.has(&file.path, &state) {
            return Ok((Some(state), false));
        }
        let size = state.size.max(BLOCK);
        let total = needed.fetch_add(size, Ordering::Relaxed) + size;
        ensure!(
            total <= MOST_BYTES_A_TURN || !self.must_keep,
            TooMuch::Bytes
        );
        Ok((Some(state), true))
    }

    /// Turns a failure to store `path` into `None` where the checkpoint is good without it.
    fn excuse<T>(&self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if !self.must_keep || is_gone(&error) => {
                log::debug!("{} is not kept: {error}", path.display());
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The state of a file whose content was not read: any write changes it.
pub fn unread_state(stat: &Stat) -> State {
    if stat.kind == Type::Folder {
        return State::new(Kind::Folder, stat);
    }
    State {
        id: id_from_number(digest(stat)),
        ..State::new(Kind::File, stat)
    }
}

pub fn nanoseconds(time: SystemTime) -> i64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_nanos() as i64
}

fn stamp_of(stat: &Stat, now: i64) -> Stamp {
    // The clock of a file system moves in ticks, and a second write within one would leave the same time.
    let has_whole_seconds = stat.changed % SECOND == 0;
    let tick = if has_whole_seconds {
        2 * SECOND
    } else {
        20 * MILLISECOND
    };
    if stat.changed > now - tick {
        return UNSETTLED;
    }
    digest(stat)
}

fn digest(stat: &Stat) -> u64 {
    let mut hasher = DefaultHasher::new();
    stat.hash(&mut hasher);
    hasher.finish()
}

fn id_from_number(number: u64) -> Id {
    let mut id = Id::default();
    id.0[..8].copy_from_slice(&number.to_be_bytes());
    id
}
