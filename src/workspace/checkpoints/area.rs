//! Which paths a checkpoint covers, and which of them are git's or a build tool's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::state::{AnyPath, any_path};

/// Names that mean a folder of downloads or build results wherever they stand.
const REBUILT: &[&str] = &[
    "node_modules",
    "__pycache__",
    ".tox",
    ".nox",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".dart_tool",
];
/// All that a Python virtual environment has at its top.
const IN_A_VENV: &str = "pyvenv.cfg bin lib lib64 include share etc man Scripts Lib Include .gitignore .lock CACHEDIR.TAG";
/// Ordinary names, which count only beside the file of the tool that fills them.
const REBUILT_BESIDE: &[(&str, &[&str])] = &[
    ("target", &["Cargo.toml", "pom.xml", "build.sbt"]),
    (".gradle", &["gradlew", "build.gradle", "build.gradle.kts"]),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Area {
    #[serde(with = "any_path")]
    pub workspace: PathBuf,
    /// Git's folders where they are outside the workspace, as for a subfolder, a worktree or a submodule.
    pub git_folders: Vec<AnyPath>,
    /// Where this working tree's own `HEAD` and index are.
    pub own_git_folder: Option<AnyPath>,
    /// The agent's own data and output.
    pub left_out: Vec<AnyPath>,
    /// The dot-files of a home folder are programs' caches and credentials, and `write` does not open them.
    pub is_home: bool,
}

impl Area {
    /// The folders to scan.
    pub fn roots(&self) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        // `/` is the whole machine, and no workspace.
        if self.workspace.parent().is_some() {
            roots.push(self.workspace.clone());
        }
        for AnyPath(folder) in &self.git_folders {
            if !roots.iter().any(|root| folder.starts_with(root)) {
                roots.push(folder.clone());
            }
        }
        roots
    }

    pub fn leaves_out(&self, folder: &Path, name: &OsStr) -> bool {
        let is_hidden = name.as_encoded_bytes().starts_with(b".") && name != ".git";
        if self.is_home && is_hidden && folder == self.workspace {
            return true;
        }
        self.left_out
            .iter()
            .any(|AnyPath(path)| path.file_name() == Some(name) && path.parent() == Some(folder))
    }

    /// Whether `path` is, or is in, the folder of some repository's own records.
    pub fn is_in_git(&self, path: &Path) -> bool {
        if let Ok(inside) = path.strip_prefix(&self.workspace) {
            return inside.iter().any(|name| name == ".git");
        }
        self.git_folders
            .iter()
            .any(|AnyPath(folder)| path.starts_with(folder))
    }

    /// Whether `folder` is one of those in which git, or Git LFS, keeps its objects.
    pub fn holds_objects(&self, folder: &Path) -> bool {
        let Some(parent) = folder.parent() else {
            return false;
        };
        let name = name_of(folder);
        let is_bucket = name.len() == 2 && is_hex(name);
        let in_objects = parent.ends_with("objects") && (is_bucket || name == "pack");
        let in_lfs = is_bucket && parent.with_file_name("").ends_with("lfs/objects");
        (in_objects || in_lfs) && self.is_in_git(folder)
    }

    pub fn is_git_object(&self, path: &Path) -> bool {
        let name = name_of(path);
        let is_loose = name.len() >= 38 && is_hex(name);
        let is_pack =
            name.starts_with("pack-") && (name.ends_with(".pack") || name.ends_with(".idx"));
        (is_loose || is_pack)
            && path
                .parent()
                .is_some_and(|folder| self.holds_objects(folder))
    }

    pub fn is_git_index(&self, path: &Path) -> bool {
        path.ends_with("index") && self.is_in_git(path)
    }

    /// Whether git makes this file only while it works. One that was put back would stop git.
    pub fn is_git_lock(&self, path: &Path) -> bool {
        let name = name_of(path);
        (name.ends_with(".lock") || name == "gc.pid") && self.is_in_git(path)
    }

    /// Whether `path` is the `HEAD`, its log or the index of another working tree of the same repository.
    pub fn is_of_another_worktree(&self, path: &Path) -> bool {
        let (Some(AnyPath(own)), Some(AnyPath(common))) =
            (&self.own_git_folder, self.git_folders.first())
        else {
            return false;
        };
        let folder = if path.ends_with("logs/HEAD") {
            path.ancestors().nth(2)
        } else if path.ends_with("HEAD") || path.ends_with("index") {
            path.parent()
        } else {
            None
        };
        folder.is_some_and(|folder| {
            folder != own
                && (folder == common || folder.parent() == Some(&*common.join("worktrees")))
        })
    }

    pub fn is_rebuilt(&self, folder: &Path) -> bool {
        // A branch may have any name.
        if self.is_in_git(folder) {
            return false;
        }
        let name = name_of(folder);
        if folder.join("pyvenv.cfg").exists() {
            // `python -m venv .` also makes one among a project's own files.
            let mut entries = folder.read_dir().into_iter().flatten().flatten();
            return entries
                .all(|entry| IN_A_VENV.split(' ').any(|usual| entry.file_name() == usual));
        }
        if REBUILT.contains(&name) || folder.join("CACHEDIR.TAG").exists() {
            return true;
        }
        REBUILT_BESIDE.iter().any(|(rebuilt, files)| {
            name == *rebuilt
                && files
                    .iter()
                    .any(|file| folder.with_file_name(file).exists())
        })
    }

    /// How `path` is shown: from the workspace if it is inside.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.workspace).unwrap_or(path)
    }
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
