//! Makes the changes of a plan. Each file is replaced in one step, and doing it all again is harmless.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::identify::is_gone;
use super::state::{Change, Kind, State, is_kind};
use super::store::{self, Store};
use crate::sys::files;
use crate::sys::tree::{self, Type};
use crate::util::{disk, text};

/// Always the same name, so that an attempt clears away the draft of one that was killed.
const DRAFT: &str = ".agent-undo-draft";
const OWNER_MAY_DO_ALL: u32 = 0o700;

/// Stores what the changes would replace, so that they can be reversed.
pub fn keep_replaced(store: &Store, changes: &mut [Change]) -> Result<()> {
    for Change {
        path,
        before,
        after,
    } in changes
    {
        let Some(state) = before else {
            continue;
        };
        if store.has(path, state) || has_same_content(*state, *after) {
            continue;
        }
        let kept = match state.kind {
            Kind::GitObject => store.keep_git_object(path),
            Kind::Opaque => store.adopt_opaque(path, state),
            _ => store.keep(path, *state).map(|kept| *state = kept),
        };
        kept.with_context(|| {
            format!(
                "cannot keep {} as it is now, so nothing was changed",
                path.display()
            )
        })?;
    }
    Ok(())
}

fn has_same_content(state: State, other: Option<State>) -> bool {
    let is_file = matches!(state.kind, Kind::File | Kind::Opaque);
    is_file && other.is_some_and(|other| other.kind == state.kind && other.id == state.id)
}

/// `changes` are sorted by path. `moves` are rebuilt folders that went along when a folder above was renamed.
/// One path that fails does not stop the others.
pub fn apply(store: &Store, changes: &[Change], moves: &[(PathBuf, PathBuf)]) -> Result<()> {
    let is_folder = |state| is_kind(state, Kind::Folder);
    let mut failures = Vec::new();
    let mut attempt = |path: &Path, result: Result<()>| {
        if let Err(error) = result {
            failures.push(format!("{}: {error:#}", path.display()));
        }
    };
    let mut modes = open_folders(changes);
    for Change {
        path,
        before,
        after,
    } in changes
    {
        if before.is_some() && !is_folder(*before) && (after.is_none() || is_folder(*after)) {
            attempt(path, remove_file(path));
        }
        if let Some(wanted) = after
            && wanted.kind == Kind::Folder
        {
            attempt(path, create_folder(path, wanted));
            modes.insert(path, wanted.mode);
        }
    }
    for (from, to) in moves {
        if is_in_real_folder(from) && is_in_real_folder(to) && tree::stat(to).is_err() {
            let _ = fs::rename(from, to); // If it is gone, its tool can rebuild it.
        }
    }
    for Change {
        path,
        before,
        after,
    } in changes.iter().rev()
    {
        if is_folder(*before) && !is_folder(*after) && fs::remove_dir(path).is_ok() {
            modes.remove(&**path);
        }
    }
    for change in changes {
        if let Some(wanted) = change.after
            && wanted.kind != Kind::Folder
        {
            attempt(&change.path, put_file(store, change, &wanted));
        }
    }
    // Last, and from the inside out, as a folder's mode may shut us out.
    for (folder, mode) in modes.into_iter().rev() {
        if tree::stat(folder).is_ok_and(|stat| stat.kind == Type::Folder && stat.mode != mode) {
            attempt(folder, tree::set_mode(folder, mode).map_err(Into::into));
        }
    }
    if let Some(first) = failures.first() {
        bail!(
            "{} could not be put back; the first is {first}",
            text::count(failures.len(), "path")
        );
    }
    Ok(())
}

/// Makes the folders that we must work in writable. Returns the modes that they had.
fn open_folders(changes: &[Change]) -> BTreeMap<&Path, u32> {
    let folders: BTreeSet<&Path> = changes
        .iter()
        .filter_map(|change| change.path.parent())
        .collect();
    let mut modes = BTreeMap::new();
    for folder in folders {
        if let Ok(stat) = tree::stat(folder)
            && stat.kind == Type::Folder
            && stat.mode & OWNER_MAY_DO_ALL != OWNER_MAY_DO_ALL
            && is_in_real_folder(folder)
            && tree::set_mode(folder, stat.mode | OWNER_MAY_DO_ALL).is_ok()
        {
            modes.insert(folder, stat.mode);
        }
    }
    modes
}

/// Undo runs outside the sandbox, so a link that a command planted must not lead it elsewhere.
fn is_in_real_folder(path: &Path) -> bool {
    path.parent()
        .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
}

fn remove_file(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if !is_gone(&error) && !path.is_dir() => Err(error.into()),
        _ => Ok(()),
    }
}

fn create_folder(path: &Path, wanted: &State) -> Result<()> {
    ensure!(is_in_real_folder(path), "its folder is missing");
    if !tree::stat(path).is_ok_and(|stat| stat.kind == Type::Folder) {
        disk::create_private_dir(path)?;
    }
    tree::set_owner(path, wanted.owner);
    Ok(())
}

fn put_file(store: &Store, change: &Change, wanted: &State) -> Result<()> {
    let path = &change.path;
    ensure!(is_in_real_folder(path), "its folder is missing");
    if has_same_content(*wanted, change.before)
        && tree::stat(path).is_ok_and(|stat| stat.kind == Type::File)
    {
        tree::set_owner(path, wanted.owner);
        return Ok(tree::set_mode(path, wanted.mode)?);
    }
    let draft = path.with_file_name(DRAFT);
    let _ = fs::remove_file(&draft);
    let placed = write_draft(store, path, &draft, wanted).and_then(|()| {
        if wanted.kind == Kind::File {
            keep_access_list(path, &draft)?;
        }
        // In this order, as a change of owner clears some bits of the mode.
        tree::set_owner(&draft, wanted.owner);
        if wanted.kind != Kind::Link {
            tree::set_mode(&draft, wanted.mode)?;
        }
        Ok(fs::rename(&draft, path)?)
    });
    // It is still there after a failure, and also if both names were links to one file.
    let _ = fs::remove_file(&draft);
    placed
}

/// A file that is replaced keeps its access list and its other attributes, which a checkpoint does not record.
fn keep_access_list(path: &Path, draft: &Path) -> io::Result<()> {
    if let Ok(metadata) = path.symlink_metadata()
        && metadata.is_file()
    {
        files::copy_access(path, &metadata, &File::open(draft)?)?;
    }
    Ok(())
}

fn write_draft(store: &Store, path: &Path, draft: &Path, wanted: &State) -> Result<()> {
    let whole = store.whole(wanted.id);
    match wanted.kind {
        Kind::Link => {
            let target = tree::name_from_bytes(store.read(wanted.id)?);
            tree::create_link(Path::new(&target), draft)?;
        }
        Kind::GitObject => link_or_copy(&store.git_link(path), draft)?,
        Kind::Opaque => link_or_copy(&whole, draft)?,
        _ if tree::stat(&whole).is_ok_and(|stat| stat.size == wanted.size) => {
            store::clone_or_copy(&mut File::open(whole)?, &mut create(draft)?)?;
        }
        _ => create(draft)?.write_all(&store.read(wanted.id)?)?,
    }
    Ok(())
}

fn create(path: &Path) -> io::Result<File> {
    disk::open_private(path, OpenOptions::new().write(true).create_new(true))
}

/// Either way the file keeps its time, which is part of an opaque file's id.
fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    if fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    let mut from = File::open(from)?;
    let mut to = create(to)?;
    store::clone_or_copy(&mut from, &mut to)?;
    to.set_modified(from.metadata()?.modified()?)
}
