//! Reads one folder, and keeps the few entries that a survey must look at.

use std::fs;
use std::path::{Path, PathBuf};

use crate::secrets::may_be_secret_file;
use crate::sys::process::{Stamp, is_locked_by_owner, is_world_readable};
use crate::workspace::{Workspace, is_agent_setting, is_system_setting};

/// What is in these was downloaded from a registry, so the test keys there are not the user's secrets.
const DEPENDENCIES: &[&str] = &["node_modules", "site-packages", "__pycache__"];

#[derive(Default)]
pub struct Folder {
    /// `None` when the folder changed so recently that a further change could get the same time.
    pub stamp: Option<Stamp>,
    pub subfolders: Vec<Place>,
    /// Entries to judge at every survey, as their content or target can change while the folder does not.
    pub suspects: Vec<PathBuf>,
    /// What is hidden whatever its name.
    pub closed: Vec<PathBuf>,
    pub is_git_folder: bool,
}

#[derive(Clone)]
pub struct Place {
    pub path: PathBuf,
    pub in_git: bool,
}

impl Place {
    pub fn outside_git(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            in_git: false,
        }
    }
}

pub fn read_folder(workspace: &Workspace, place: &Place) -> Folder {
    // One command could lock a folder to keep us from finding its secrets, and the next unlock it.
    if is_locked_by_owner(&place.path) {
        return Folder {
            closed: vec![place.path.clone()],
            ..Folder::default()
        };
    }
    if place.in_git {
        return read_git_folder(&place.path);
    }
    let mut folder = Folder::default();
    let is_setting = is_system_setting(&place.path);
    let is_home = workspace.is_a_home(&place.path);
    for entry in fs::read_dir(&place.path).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else {
            continue;
        };
        if is_setting {
            // The system's certificate folder is hundreds of links to public .pem files.
            if kind.is_symlink() {
                continue;
            }
            if entry.metadata().is_ok_and(|meta| !is_world_readable(&meta)) {
                folder.closed.push(entry.path());
                continue;
            }
        }
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let is_suspect = may_be_secret_file(&name)
            || is_agent_setting(&name)
            || (name == ".git" && !kind.is_dir())
            || (is_home && name.starts_with('.'))
            || (["secrets", "credentials"].contains(&&*name) && place.path == Path::new("/run"));
        if is_suspect {
            folder.suspects.push(entry.path());
        }
        if kind.is_dir() && !DEPENDENCIES.contains(&&*name) {
            folder.subfolders.push(Place {
                path: entry.path(),
                in_git: name == ".git",
            });
        }
    }
    folder
}

/// Inside `.git`, only the git folders of submodules and worktrees matter.
fn read_git_folder(path: &Path) -> Folder {
    let has = |name: &str| path.join(name).is_file();
    let mut folder = Folder {
        is_git_folder: path.ends_with(".git") || has("config") || has("commondir"),
        ..Folder::default()
    };
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        let holds_more = ["modules", "worktrees"]
            .iter()
            .any(|name| entry.file_name() == *name);
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && (holds_more || !folder.is_git_folder)
        {
            folder.subfolders.push(Place {
                path: entry.path(),
                in_git: true,
            });
        }
    }
    folder
}
