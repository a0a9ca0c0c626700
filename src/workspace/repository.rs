//! The git repository around the workspace, found by reading files, and our own careful use of git.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::settings_files::read_small;
use super::{Workspace, git_config, real_path};
use crate::sys::process::is_executable;

/// The settings whose value is a file that git reads or a folder that it looks in.
const NAMING_FILES: &[&str] = &[
    "include.path",
    "includeif.path",
    "core.hookspath",
    "core.excludesfile",
    "core.attributesfile",
    "commit.template",
    "init.templatedir",
];

pub struct Repository {
    /// The top of the working tree.
    pub top: PathBuf,
    /// Where this working tree's `HEAD` and index are.
    pub git_dir: PathBuf,
    /// Where the objects, settings and hooks are. It differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    pub(super) fn around(workspace: &Workspace) -> Option<Self> {
        let top = top_above(&workspace.root)?;
        // A repository of dot-files must not open the whole home folder to each project in it.
        if top.parent().is_none() || (top != workspace.root && workspace.holds_home(top)) {
            return None;
        }
        let entry = top.join(".git");
        let git_dir = if entry.is_dir() {
            entry.canonicalize().ok()?
        } else {
            let pointer = read_small(&entry)?;
            let named = pointer.strip_prefix("gitdir:")?.trim();
            top.join(named).canonicalize().ok()?
        };
        let is_worktree = git_dir.join("commondir").exists() && git_dir != entry;
        let common_dir = if is_worktree {
            git_dir.parent()?.parent()?.to_owned()
        } else {
            git_dir.clone()
        };
        let repository = Self {
            top: top.to_owned(),
            git_dir,
            common_dir,
        };
        if repository.git_dir != entry && !repository.points_back() {
            log::debug!("{} names another project's git folder", entry.display());
            return None;
        }
        Some(repository)
    }

    /// Whether a git folder elsewhere is this working tree's own. A `.git` file can be written by a command or come
    /// in an archive, and must not open someone else's repository.
    fn points_back(&self) -> bool {
        let leads_to =
            |named: &str, path: &Path| real_path(&self.git_dir.join(named.trim())) == path;
        let Some(settings) = read_small(&self.common_dir.join("config")) else {
            return false;
        };
        if !self.common_dir.join("objects").is_dir() {
            return false;
        }
        if self.git_dir != self.common_dir {
            let named = read_small(&self.git_dir.join("gitdir")).unwrap_or_default();
            return leads_to(&named, &self.top.join(".git"));
        }
        match git_config::values(&settings, "core.worktree").last() {
            Some(named) => leads_to(named, &self.top),
            // What `git init --separate-git-dir` makes.
            None => {
                git_config::values(&settings, "core.bare") == ["false"]
                    && !self.git_dir.ends_with(".git")
            }
        }
    }

    /// The `.git` files of its linked worktrees. Git prunes a worktree whose file it cannot find.
    pub fn worktree_pointers(&self) -> Vec<PathBuf> {
        let mut pointers = Vec::new();
        for entry in std::fs::read_dir(self.common_dir.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let named = read_small(&entry.path().join("gitdir")).unwrap_or_default();
            let pointer = real_path(&entry.path().join(named.trim()));
            if pointer.ends_with(".git") && pointer.is_file() {
                pointers.push(pointer);
            }
        }
        pointers
    }

    pub fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.top) || path.starts_with(&self.common_dir)
    }
}

/// The nearest folder at or above `path` that has a `.git`.
pub(super) fn top_above(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

impl Workspace {
    fn global_git_settings(&self) -> Vec<PathBuf> {
        let names = ["~/.gitconfig", "~/.config/git/config"];
        names.iter().filter_map(|name| self.in_home(name)).collect()
    }

    /// The paths that the settings `names` in `file` give. A relative one starts at `base`.
    fn paths_in(&self, file: &Path, names: &[&str], base: &Path) -> Vec<PathBuf> {
        let text = read_small(file).unwrap_or_default();
        let values = names
            .iter()
            .flat_map(|name| git_config::values(&text, name));
        values
            .map(|value| self.in_home(&value).unwrap_or_else(|| base.join(value)))
            .collect()
    }

    /// The files that the user's git settings name. Git refuses to start if it cannot read one that is included.
    pub(super) fn files_of_global_git_settings(&self) -> Vec<PathBuf> {
        let mut files = self.global_git_settings();
        let mut next = 0;
        // The bound ends a cycle of includes.
        while next < files.len().min(50) {
            let file = files[next].clone();
            files.extend(self.paths_in(&file, NAMING_FILES, file.parent().unwrap_or(&file)));
            next += 1;
        }
        files
    }

    /// The hooks and included settings that git's settings put in the workspace, such as `.githooks`.
    pub(crate) fn paths_that_git_obeys(&self) -> Vec<PathBuf> {
        let Some(repository) = self.repository() else {
            return Vec::new();
        };
        let own = repository.common_dir.join("config");
        let includes = ["include.path", "includeif.path"];
        let mut paths = self.paths_in(&own, &includes, &repository.common_dir);
        for file in self.global_git_settings().iter().chain([&own]) {
            paths.extend(self.paths_in(file, &["core.hookspath"], &repository.top));
        }
        let real = paths.iter().map(|path| real_path(path));
        real.filter(|path| self.contains(path) && *path != self.root)
            .collect()
    }

    /// Git, to be run in `folder` outside the sandbox. It runs nothing that a setting names, as long as it is only
    /// asked to list or print what is stored.
    fn git(&self, folder: &Path) -> Option<Command> {
        let on_path = std::env::split_paths(self.variable("PATH").unwrap_or("/usr/bin:/bin"));
        // A command could have put a `git` of its own in the project's `.venv/bin`.
        let program = on_path
            .filter(|bin| bin.is_absolute() && !self.is_in_project(bin))
            .filter_map(|bin| bin.join("git").canonicalize().ok())
            .find(|git| is_executable(git) && !self.is_in_project(git))?;
        let mut git = Command::new(program);
        git.current_dir(folder).env_clear();
        git.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none")]);
        for setting in [
            "core.fsmonitor=",
            "core.hooksPath=/dev/null",
            "safe.directory=*",
        ] {
            git.args(["-c", setting]);
        }
        Some(git)
    }

    /// What git's index holds for each of `files`, which are in the working tree at `top`.
    pub(super) fn committed_content(&self, top: &Path, files: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
        let mut request = Vec::new();
        for file in files {
            let name = file.strip_prefix(top).unwrap_or(file).as_os_str();
            request.extend(b":./");
            // A line break in a name would put the answers out of step.
            let bytes = name.as_encoded_bytes().iter();
            request.extend(bytes.map(|byte| if *byte == b'\n' { b'/' } else { *byte }));
            request.push(b'\n');
        }
        let printed = self.cat_file(top, &request).unwrap_or_default();
        let mut rest = printed.as_slice();
        files.iter().map(|_| next_object(&mut rest)).collect()
    }

    fn cat_file(&self, top: &Path, request: &[u8]) -> Option<Vec<u8>> {
        let mut git = self.git(top)?;
        git.args(["cat-file", "--batch=%(objecttype) %(objectsize)"]);
        git.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = git.stderr(Stdio::null()).spawn().ok()?;
        let mut input = child.stdin.take()?;
        // From another thread, as git answers while it reads and both pipes can fill.
        std::thread::scope(|threads| {
            threads.spawn(move || input.write_all(request));
            Some(child.wait_with_output().ok()?.stdout)
        })
    }
}

/// Takes one answer of `git cat-file --batch` off the front of `printed`. `None` for a file that git does not have.
fn next_object(printed: &mut &[u8]) -> Option<Vec<u8>> {
    let end = printed.iter().position(|byte| *byte == b'\n')?;
    let header = String::from_utf8_lossy(&printed[..end]).into_owned();
    *printed = &printed[end + 1..];
    let (kind, size) = header.split_once(' ')?;
    let size: usize = size.parse().ok()?;
    let content = printed.get(..size)?.to_vec();
    *printed = printed.get(size + 1..)?;
    (kind == "blob").then_some(content)
}
