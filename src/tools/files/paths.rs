//! The path that a call names, and the near name when it is wrong.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::tool::CallContext;
use crate::tools::optional_text;
use crate::workspace::Workspace;

/// How many entries are looked at for a near name, so that a wrong path fails quickly in a huge tree.
const MOST_ENTRIES: usize = 20_000;

/// The `path` argument, made absolute. It is the workspace if left out.
pub fn path_of(arguments: &Value, cx: &CallContext) -> PathBuf {
    cx.workspace()
        .absolute(optional_text(arguments, "path").unwrap_or("."))
}

pub fn metadata(path: &Path, cx: &CallContext) -> Result<Metadata> {
    path.metadata().map_err(|error| {
        let shown = cx.workspace().relative(path).display();
        match error.kind() {
            ErrorKind::NotFound => anyhow!(
                "cannot open {shown}: there is no such file.{}",
                suggestion(path, cx)
            ),
            _ => anyhow!("cannot open {shown}: {error}"),
        }
    })
}

/// Opening a pipe or a device could block for ever.
pub fn regular_file(path: &Path, cx: &CallContext) -> Result<Metadata> {
    let shown = cx.workspace().relative(path).display();
    let metadata = metadata(path, cx)?;
    ensure!(!metadata.is_dir(), "{shown} is a folder; use list_files");
    ensure!(metadata.is_file(), "{shown} is not a regular file");
    Ok(metadata)
}

/// `" Did you mean …?"`, or nothing. Only the workspace is looked through, since all of it may be listed.
fn suggestion(missing: &Path, cx: &CallContext) -> String {
    let workspace = cx.workspace();
    if !workspace.contains(missing) {
        return String::new();
    }
    match with_near_names(missing, workspace).or_else(|| in_another_folder(missing, workspace)) {
        Some(path) => format!(" Did you mean `{}`?", workspace.relative(&path).display()),
        None => String::new(),
    }
}

/// `missing`, with each part that does not exist replaced by the nearest that does.
fn with_near_names(missing: &Path, workspace: &Workspace) -> Option<PathBuf> {
    let mut path = workspace.root().to_owned();
    for part in workspace.relative(missing) {
        if path.join(part).exists() {
            path.push(part);
            continue;
        }
        let wanted = loosely(&part.to_string_lossy());
        let mut nearest = None;
        let mut best = 0.7;
        for entry in path.read_dir().ok()?.flatten().take(MOST_ENTRIES) {
            let name = loosely(&entry.file_name().to_string_lossy());
            let same_stem = Path::new(&name).file_stem() == Path::new(&wanted).file_stem();
            let likeness = strsim::normalized_damerau_levenshtein(&name, &wanted)
                .max(if same_stem { 0.8 } else { 0.0 });
            if likeness > best && !entry.path().is_symlink() && !workspace.is_secret(&entry.path())
            {
                best = likeness;
                nearest = Some(entry.path());
            }
        }
        path = nearest?;
    }
    Some(path)
}

fn in_another_folder(missing: &Path, workspace: &Workspace) -> Option<PathBuf> {
    let wanted = loosely(&missing.file_name()?.to_string_lossy());
    let walk = ignore::WalkBuilder::new(workspace.root())
        .require_git(false)
        .parents(false)
        .build();
    walk.flatten()
        .take(MOST_ENTRIES)
        .filter(|entry| loosely(&entry.file_name().to_string_lossy()) == wanted)
        .map(ignore::DirEntry::into_path)
        .find(|path| !workspace.is_secret(path))
}

/// A name without what models get wrong: letter case, spaces, and `-` for `_`.
fn loosely(name: &str) -> String {
    name.to_lowercase()
        .replace(|c: char| c.is_whitespace() || c == '-' || c == '_', "")
}
