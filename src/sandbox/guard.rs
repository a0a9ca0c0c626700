//! Keeps git's hooks and settings as they were, while letting the tools that write them run to their end.
//!
//! With a mount namespace, commands change a copy, and only harmless settings are carried over to the real file.
//! Without one they change the real thing, and the reaper puts it back. So nothing here may log or print.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::scratch::remove_tree;
use crate::sys::process::{
    create_with_mode, is_locked_by_owner, make_link, make_owner_writable, mode_of, open_regular,
};
use crate::workspace::git_config;

/// A file that a command made larger than this is not read; that it differs is enough.
const LARGEST_READ: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// No change lasts.
    Unchanged,
    /// It can only be removed.
    UnchangedOrRemoved,
    /// A settings file of git's, in which harmless changes last.
    GitSettings,
}

/// A file or folder, and what it held before a command.
#[derive(Clone, PartialEq)]
pub struct Guarded {
    pub path: PathBuf,
    pub rule: Rule,
    before: Snapshot,
}

/// Each entry by the names that lead to it. The path itself has none.
type Snapshot = BTreeMap<PathBuf, Entry>;

#[derive(Clone, PartialEq)]
enum Entry {
    Folder,
    File { content: Vec<u8>, mode: u32 },
    Link(PathBuf),
    Other,
}

impl Guarded {
    pub fn new(path: PathBuf, rule: Rule) -> Self {
        let before = snapshot(&path);
        Self { path, rule, before }
    }

    pub fn exists(&self) -> bool {
        !self.before.is_empty()
    }

    pub fn copy_to(&self, copy: &Path) -> io::Result<()> {
        write_out(&self.before, copy)
    }

    /// After a command that worked on `copy`. `None` if it changed nothing, and otherwise what the model must hear.
    pub fn carry_over(&self, copy: &Path) -> Option<Vec<String>> {
        let after = snapshot(copy);
        if after == self.before {
            return None;
        }
        if self.rule == Rule::Unchanged {
            return Some(vec![self.not_kept()]);
        }
        let before = text_of(&self.before);
        let filtered = git_config::keep_harmless(&before, &text_of(&after));
        let mut notes = Vec::from_iter(self.not_saved(&filtered.refused));
        if filtered.text != before
            && let Err(error) = self.save_settings(&before, &filtered.text)
        {
            notes.push(format!("{} was not saved: {error}", self.path.display()));
        }
        Some(notes)
    }

    /// Writes in place, under git's own lock. A new file would take the path out from under a running job's mount.
    fn save_settings(&self, before: &str, after: &str) -> io::Result<()> {
        let lock = self.path.with_added_extension("lock");
        File::create_new(&lock)?;
        let write = || {
            let mut file = open_regular(&self.path, true)?;
            let mut now = String::new();
            file.read_to_string(&mut now)?;
            if now != before && now != after {
                return Err(io::Error::other("it was changed elsewhere meanwhile"));
            }
            let mut file = open_regular(&self.path, true)?;
            file.write_all(after.as_bytes())?;
            file.set_len(after.len() as u64)
        };
        let written = write();
        fs::remove_file(lock)?;
        written
    }

    /// After a command that worked on the real path, once all its processes have ended.
    pub fn put_back(&self, workspace: &Path) -> Option<String> {
        let parent = self.path.parent()?;
        // A repository that is gone, with the folder that it was in, leaves nothing to guard.
        let git_folder = self.path.ancestors().find(|step| step.ends_with(".git"));
        if let Some(top) = git_folder.and_then(Path::parent)
            && (!top.exists() || top.is_file() || top.canonicalize().is_ok_and(|real| real != top))
            && !top.ancestors().any(is_locked_by_owner)
        {
            return None;
        }
        if let Some(note) = remove_detour(parent, workspace) {
            return Some(note);
        }
        // A repository that was removed runs no hooks.
        if !parent.is_dir() {
            return None;
        }
        let after = snapshot(&self.path);
        if after == self.before
            || (self.rule == Rule::UnchangedOrRemoved && self.path.symlink_metadata().is_err())
        {
            return None;
        }
        let mut wanted = self.before.clone();
        let mut note = Some(self.not_kept());
        if self.rule == Rule::GitSettings
            && let Some(Entry::File { content, mode }) = after.get(Path::new(""))
            && let Ok(text) = str::from_utf8(content)
        {
            let filtered = git_config::keep_harmless(&text_of(&self.before), text);
            note = Some(self.not_saved(&filtered.refused)?);
            let content = filtered.text.into_bytes();
            wanted = [(
                PathBuf::new(),
                Entry::File {
                    content,
                    mode: *mode,
                },
            )]
            .into();
        }
        if wanted.is_empty() && self.path.ends_with("hooks") {
            wanted.insert(PathBuf::new(), Entry::Folder);
        }
        remove_tree(&self.path);
        match write_out(&wanted, &self.path) {
            Ok(()) => note,
            Err(error) => Some(format!(
                "{} could not be put back: {error}",
                self.path.display()
            )),
        }
    }

    fn not_kept(&self) -> String {
        format!(
            "the change to {} was not kept, as it steers programs outside the sandbox; that needs `all`. If git now shows it as changed, do not commit that",
            self.path.display()
        )
    }

    fn not_saved(&self, names: &[String]) -> Option<String> {
        if names.is_empty() {
            return None;
        }
        Some(format!(
            "not saved in {}: {}; a git setting that could name a program needs `all`, or use `git -c`",
            self.path.display(),
            names.join(", ")
        ))
    }
}

/// Removes a link or a `gitdir:` file that a command put in place of a folder on the way to `folder`. Git would
/// follow it to other hooks, and we would follow it out of the workspace.
fn remove_detour(folder: &Path, workspace: &Path) -> Option<String> {
    let mut steps: Vec<&Path> = folder.ancestors().collect();
    steps.retain(|step| !workspace.starts_with(step) || *step == workspace);
    for step in steps.into_iter().rev() {
        let meta = step.symlink_metadata().ok()?;
        if !meta.is_dir() {
            let _ = fs::remove_file(step);
            return Some(format!(
                "{} was a folder; what took its place was removed",
                step.display()
            ));
        }
        make_owner_writable(step);
    }
    None
}

fn text_of(snapshot: &Snapshot) -> String {
    match snapshot.get(Path::new("")) {
        Some(Entry::File { content, .. }) => String::from_utf8_lossy(content).into_owned(),
        _ => String::new(),
    }
}

fn below(root: &Path, names: &Path) -> PathBuf {
    // Joining nothing would add a slash, which follows a link.
    if names == "" {
        root.to_owned()
    } else {
        root.join(names)
    }
}

fn snapshot(root: &Path) -> Snapshot {
    let mut entries = Snapshot::new();
    let mut pending = vec![PathBuf::new()];
    while let Some(names) = pending.pop() {
        let path = below(root, &names);
        let Ok(meta) = path.symlink_metadata() else {
            continue;
        };
        let entry = if meta.is_dir() {
            match fs::read_dir(&path) {
                Ok(inside) => {
                    let inside = inside.flatten().map(|entry| names.join(entry.file_name()));
                    // Git never runs its sample hooks.
                    pending.extend(inside.filter(|name| !is_sample(name)));
                    Entry::Folder
                }
                Err(_) => Entry::Other,
            }
        } else if meta.is_symlink() {
            fs::read_link(&path).map_or(Entry::Other, Entry::Link)
        } else {
            read_file(&path, mode_of(&meta)).unwrap_or(Entry::Other)
        };
        entries.insert(names, entry);
    }
    // An empty folder of hooks is as good as none, and `git init` makes one.
    if entries.len() == 1 && entries.get(Path::new("")) == Some(&Entry::Folder) {
        entries.clear();
    }
    entries
}

fn is_sample(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "sample")
}

fn read_file(path: &Path, mode: u32) -> io::Result<Entry> {
    let mut content = Vec::new();
    let file = open_regular(path, false)?;
    file.take(LARGEST_READ).read_to_end(&mut content)?;
    Ok(Entry::File { content, mode })
}

fn write_out(snapshot: &Snapshot, root: &Path) -> io::Result<()> {
    // A folder sorts before what is in it.
    for (names, entry) in snapshot {
        let path = below(root, names);
        match entry {
            Entry::Folder => fs::create_dir(&path)?,
            Entry::File { content, mode } => create_with_mode(&path, content, *mode)?,
            Entry::Link(target) => make_link(target, &path)?,
            Entry::Other => {}
        }
    }
    Ok(())
}
