//! From rights and a survey to the lists of paths that a jail enforces.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::Access;
use super::guard::{Guarded, Rule};
use crate::sys::process::Stamp;
use crate::util::disk::create_private_dir;
use crate::workspace::public::package_settings;
use crate::workspace::settings_files::read_small;
use crate::workspace::survey::{Findings, Verdict};
use crate::workspace::{Workspace, real_path};

/// Two commands with equal plans can share all that was set up for the first.
#[derive(Default, PartialEq)]
pub struct Plan {
    pub read: bool,
    pub write: bool,
    pub net: bool,
    /// What cannot be read or changed.
    pub hidden: BTreeSet<PathBuf>,
    /// What a system that can mount shows in the place of a file.
    pub stand_ins: BTreeMap<PathBuf, Vec<u8>>,
    /// Inside the writable folders, what cannot be changed.
    pub read_only: BTreeSet<PathBuf>,
    /// Files that are too large for undo to keep. They are read-only where the system can mount.
    pub too_large: BTreeSet<PathBuf>,
    /// Git's hooks and settings, also those that do not exist yet.
    pub guarded: Vec<Guarded>,
    /// The same of other repositories and worktrees in the workspace. They are put back and never mounted over, since
    /// git could then neither move nor remove them.
    pub guarded_in_place: Vec<Guarded>,
    /// Rules and mounts stick to a file, not to its name, so they are made anew when one of these differs.
    stamps: Vec<Option<Stamp>>,
}

impl Plan {
    pub fn new(
        workspace: &Workspace,
        findings: &Findings,
        access: &Access,
        too_large: &[PathBuf],
        is_job: bool,
    ) -> Self {
        let mut plan = Self {
            read: access.read,
            write: access.write,
            net: access.net,
            hidden: findings.private.clone(),
            ..Self::default()
        };
        plan.hidden.insert(workspace.scratch_parent().to_owned());
        for (path, verdict) in &findings.secret {
            plan.add_secret_file(path, verdict, access.secrets);
        }
        plan.keep_git_from_hidden_files(workspace);
        for settings in package_settings(workspace).1 {
            let content = settings.without_credentials.into_bytes();
            plan.stand_ins.insert(real_path(&settings.path), content);
        }
        if access.write {
            plan.too_large.extend(too_large.iter().cloned());
            plan.protect(workspace, findings);
        }
        let writable = workspace.writable_folders();
        let is_writable =
            |path: &Path| access.write && writable.iter().any(|folder| path.starts_with(folder));
        plan.read_only
            .retain(|path| is_writable(path) && path.symlink_metadata().is_ok());
        plan.guarded.retain(|guarded| is_writable(&guarded.path));
        // A job would have too long to make use of a change before it is put back.
        if !is_job {
            plan.leave_nested_repositories_movable(workspace);
        }
        plan.stamp(workspace);
        plan
    }

    fn add_secret_file(&mut self, path: &Path, verdict: &Verdict, may_read: bool) {
        if verdict.is_visible() {
            return;
        }
        if may_read {
            self.read_only.insert(path.to_owned());
            return;
        }
        self.hidden.insert(path.to_owned());
        if let Verdict::AsCommitted(content) | Verdict::WithoutCredentials(content) = verdict {
            self.stand_ins.insert(path.to_owned(), content.clone());
        }
    }

    /// `git add -A` would stop at a hidden file, or commit its stand-in, so git is told to ignore them.
    fn keep_git_from_hidden_files(&mut self, workspace: &Workspace) {
        let Some(repository) = workspace.repository() else {
            return;
        };
        let mut patterns = String::new();
        for path in &self.hidden {
            if let Ok(name) = path.strip_prefix(&repository.top) {
                patterns += "\n/";
                for character in name.to_string_lossy().chars() {
                    if "\\*?[ ".contains(character) {
                        patterns.push('\\');
                    }
                    patterns.push(character);
                }
            }
        }
        let file = repository.common_dir.join("info/exclude");
        // A command could have made it a link to a secret.
        if !patterns.is_empty()
            && real_path(&file) == file
            && let Some(own) = read_small(&file)
        {
            self.stand_ins
                .insert(file, format!("{own}{patterns}\n").into_bytes());
        }
    }

    fn protect(&mut self, workspace: &Workspace, findings: &Findings) {
        for path in &findings.protected {
            self.read_only.insert(path.clone());
            self.read_only.insert(real_path(path));
        }
        // Or a command could make the agent's settings before the agent does.
        for own in &workspace.own_data {
            if workspace.contains(own) && !own.exists() {
                let _ = create_private_dir(own);
            }
        }
        let mut git_folders = findings.git_folders.clone();
        // For the one that `git init` may be about to make.
        let own = workspace.root.join(".git");
        if own.symlink_metadata().is_err() && workspace.repository().is_none() {
            git_folders.insert(own);
        }
        for folder in git_folders {
            self.guard(folder.join("config.worktree"), Rule::GitSettings);
            // It would point git at other settings and hooks.
            self.guard(folder.join("commondir"), Rule::Unchanged);
            if !folder.join("commondir").exists() {
                // What does not exist cannot be mounted over.
                let _ = fs::create_dir(folder.join("hooks"));
                self.guard(folder.join("hooks"), Rule::Unchanged);
                self.guard(folder.join("config"), Rule::GitSettings);
            }
        }
        for path in workspace.paths_that_git_obeys() {
            self.guard(path, Rule::Unchanged);
        }
    }

    fn leave_nested_repositories_movable(&mut self, workspace: &Workspace) {
        let at_root = workspace.root.join(".git");
        let repository = workspace.repository();
        let common_dir = repository.map_or(&at_root, |found| &found.common_dir);
        let git_dir = repository.map_or(&at_root, |found| &found.git_dir);
        let is_nested = |path: &Path| {
            if path.starts_with(common_dir) {
                let is_ours = git_dir != common_dir && path.starts_with(git_dir);
                return path.starts_with(common_dir.join("worktrees")) && !is_ours;
            }
            path != at_root && workspace.relative(path).iter().any(|name| name == ".git")
        };
        let nested = self
            .guarded
            .extract_if(.., |guarded| is_nested(&guarded.path));
        self.guarded_in_place.extend(nested);
        for pointer in self.read_only.clone() {
            if pointer.ends_with(".git")
                && is_nested(&pointer)
                && pointer.is_file()
                && !pointer.is_symlink()
            {
                self.read_only.remove(&pointer);
                self.guarded_in_place
                    .push(Guarded::new(pointer, Rule::UnchangedOrRemoved));
            }
        }
    }

    fn guard(&mut self, mut path: PathBuf, rule: Rule) {
        if path.is_symlink() {
            self.read_only.insert(path.clone());
            path = real_path(&path);
        }
        if self.guarded.iter().all(|known| known.path != path) {
            self.guarded.push(Guarded::new(path, rule));
        }
    }

    fn stamp(&mut self, workspace: &Workspace) {
        let in_project = self
            .hidden
            .iter()
            .filter(|path| workspace.is_in_project(path));
        let guarded = self.guarded.iter().map(|guarded| &guarded.path);
        let covered = in_project.chain(guarded).chain(self.stand_ins.keys());
        for path in covered.chain(&self.read_only).chain(&self.too_large) {
            self.stamps.push(Stamp::of_identity(path));
        }
        // A folder above a secret is granted entry by entry, so a new entry matters.
        let above = self.hidden.iter().flat_map(|path| path.ancestors().skip(1));
        for folder in above.collect::<BTreeSet<_>>() {
            if self.read || workspace.is_in_project(folder) {
                self.stamps.push(Stamp::of(folder));
            }
        }
    }

    /// The hidden path that is `path` or lies above it.
    pub fn hiding<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|above| self.hidden.contains(*above))
    }
}
