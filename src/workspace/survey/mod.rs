//! Finds the secret files and the git folders that the sandbox must keep from commands.
//! A folder is read again only when its change time moved, so a later survey costs one `stat` a folder.

mod folder;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::repository::top_above;
use super::settings_files::{read_small, without_credentials};
use super::{SYSTEM_SETTINGS, Workspace, is_agent_setting, real_path};
use folder::{Folder, Place, read_folder};

use crate::secrets::is_secret_file;
use crate::sys::process::{Stamp, is_locked_by_owner};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Kernel file systems, which hold no files of the user's.
const NOT_FILES: &[&str] = &["/proc", "/sys", "/dev"];
const LARGEST_COMPARED: u64 = 16 << 20;

#[derive(Default)]
pub struct Survey {
    folders: HashMap<OsString, Folder>,
    /// The secrets among the system's settings, which are looked for once.
    system: Option<BTreeSet<PathBuf>>,
    /// What was decided about each of the project's secret files. It stands until the file changes.
    verdicts: HashMap<PathBuf, (Option<Stamp>, Verdict)>,
    /// Repositories that this session's commands made. They could have put anything in them already.
    made_by_commands: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub enum Verdict {
    /// Git would show its content anyway.
    Committed,
    /// A command of this session wrote it.
    MadeByCommand,
    Hidden,
    /// Commands see what is committed, so that git finds no change.
    AsCommitted(Vec<u8>),
    WithoutCredentials(Vec<u8>),
}

impl Verdict {
    pub fn is_visible(&self) -> bool {
        matches!(self, Self::Committed | Self::MadeByCommand)
    }
}

#[derive(Default, Clone, PartialEq)]
pub struct Findings {
    /// What only the right `all` opens.
    pub private: BTreeSet<PathBuf>,
    /// The project's own secret files.
    pub secret: BTreeMap<PathBuf, Verdict>,
    /// The agent's settings, its tools' programs, and the files that point git at its folder.
    pub protected: BTreeSet<PathBuf>,
    pub git_folders: BTreeSet<PathBuf>,
}

impl Survey {
    /// Surveys the project and the system's settings, or with `everywhere` the whole file system.
    pub fn run(&mut self, workspace: &Workspace, everywhere: bool) -> Result<Findings> {
        let mut findings = self.walk_project(workspace)?;
        if let Some(locked) = findings
            .private
            .iter()
            .find(|path| workspace.root.starts_with(path) && is_locked_by_owner(path))
        {
            bail!(
                "{} cannot be listed, so it cannot be checked for secrets",
                locked.display()
            );
        }
        self.judge_secret_files(workspace, &mut findings.secret);
        let is_users = |path: &PathBuf| !self.made_by_commands.contains(path);
        findings.git_folders.retain(is_users);
        findings.protected.retain(is_users);
        findings.protected.extend(workspace.programs.clone());

        findings.private.extend(workspace.own_data.clone());
        let system: Vec<PathBuf> = SYSTEM_SETTINGS.iter().map(PathBuf::from).collect();
        if self.system.is_none() {
            let roots = system.iter().map(|path| Place::outside_git(path)).collect();
            self.system = Some(self.walk(workspace, roots, |_| false)?.private);
        }
        findings
            .private
            .extend(self.system.iter().flatten().cloned());
        if everywhere {
            let mut done = [system, workspace.project_folders()].concat();
            done.extend(NOT_FILES.iter().map(PathBuf::from));
            done.extend_from_slice(workspace.public_places());
            done.push(workspace.scratch_parent().to_owned());
            let done: BTreeSet<OsString> = done.into_iter().map(OsString::from).collect();
            let everything = vec![Place::outside_git(Path::new("/"))];
            let outside = self.walk(workspace, everything, |path| {
                done.contains(path.as_os_str())
            })?;
            findings.private.extend(outside.private);
        }
        // A link with a secret's name must not hide what commands need, such as /dev/null or the workspace.
        findings
            .private
            .retain(|path| !workspace.root.starts_with(path) && !path.starts_with("/dev"));
        Ok(findings)
    }

    /// Takes what has appeared since `before` as the work of the command that just ended. That command could read
    /// it all, so hiding it from the next one would protect nothing, and would break a build that makes test keys.
    pub fn note_made_by_command(&mut self, workspace: &Workspace, before: &Findings) -> Result<()> {
        let now = self.walk_project(workspace)?;
        for path in now.secret.into_keys() {
            let is_new = matches!(
                before.secret.get(&path),
                None | Some(Verdict::MadeByCommand)
            );
            if is_new && workspace.contains(&path) && !may_be_the_users(&path) {
                let stamp = Stamp::of(&path);
                self.verdicts.insert(path, (stamp, Verdict::MadeByCommand));
            }
        }
        let pointers = now
            .protected
            .into_iter()
            .filter(|path| path.ends_with(".git"));
        for path in now.git_folders.into_iter().chain(pointers) {
            let is_new = !before.git_folders.contains(&path) && !before.protected.contains(&path);
            // The user's own git will look at a repository at the top, so that one is guarded from now on.
            if is_new && path != workspace.root.join(".git") {
                self.made_by_commands.insert(path);
            }
        }
        Ok(())
    }

    fn walk_project(&mut self, workspace: &Workspace) -> Result<Findings> {
        let git_folder = workspace.repository().map(|found| &found.common_dir);
        let mut roots = Vec::new();
        for path in workspace.project_folders() {
            let in_git = Some(&path) == git_folder;
            roots.push(Place { path, in_git });
        }
        let is_ours = |path: &Path| {
            let ours = workspace.own_data.iter().map(PathBuf::as_path);
            ours.chain([workspace.scratch_parent()])
                .any(|own| own.as_os_str() == path.as_os_str())
        };
        let mut findings = self.walk(workspace, roots, is_ours)?;
        findings.git_folders.extend(git_folder.cloned());
        Ok(findings)
    }

    fn walk(
        &mut self,
        workspace: &Workspace,
        mut pending: Vec<Place>,
        is_skipped: impl Fn(&Path) -> bool,
    ) -> Result<Findings> {
        let mut findings = Findings::default();
        let started = Instant::now();
        while let Some(place) = pending.pop() {
            ensure!(
                started.elapsed() < TIME_LIMIT,
                "there are too many files to check for secrets; work in a smaller folder"
            );
            let Some(folder) = self.folder(workspace, &place) else {
                continue;
            };
            if folder.is_git_folder {
                findings.git_folders.insert(place.path);
            }
            findings.private.extend(folder.closed.clone());
            let mut secret_here = Vec::new();
            for suspect in &folder.suspects {
                if findings.add(workspace, suspect) {
                    secret_here.push(suspect);
                }
            }
            for subfolder in &folder.subfolders {
                if !secret_here.contains(&&subfolder.path) && !is_skipped(&subfolder.path) {
                    pending.push(subfolder.clone());
                }
            }
        }
        Ok(findings)
    }

    fn folder(&mut self, workspace: &Workspace, place: &Place) -> Option<&Folder> {
        let stamp = Stamp::of(&place.path)?;
        let key = place.path.as_os_str();
        if self
            .folders
            .get(key)
            .is_none_or(|known| known.stamp != Some(stamp))
        {
            let folder = Folder {
                stamp: stamp.is_settled().then_some(stamp),
                ..read_folder(workspace, place)
            };
            self.folders.insert(key.to_owned(), folder);
        }
        self.folders.get(key)
    }

    /// Git is asked once for each repository, and only about files that changed since the last time.
    fn judge_secret_files(
        &mut self,
        workspace: &Workspace,
        files: &mut BTreeMap<PathBuf, Verdict>,
    ) {
        let mut to_judge: BTreeMap<Option<&Path>, Vec<PathBuf>> = BTreeMap::new();
        for path in files.keys() {
            if self
                .verdicts
                .get(path)
                .is_none_or(|(stamp, _)| *stamp != Stamp::of(path))
            {
                to_judge
                    .entry(top_above(path))
                    .or_default()
                    .push(path.clone());
            }
        }
        for (top, paths) in to_judge {
            let committed = match top {
                Some(top) => workspace.committed_content(top, &paths),
                None => vec![None; paths.len()],
            };
            for (path, committed) in paths.into_iter().zip(committed) {
                let judged = (Stamp::of(&path), judge(&path, committed));
                self.verdicts.insert(path, judged);
            }
        }
        for (path, verdict) in files {
            *verdict = self.verdicts[path].1.clone();
        }
    }
}

impl Findings {
    /// Files `suspect` where it belongs. Returns whether it is secret.
    fn add(&mut self, workspace: &Workspace, suspect: &Path) -> bool {
        if !workspace.is_secret(suspect) {
            let name = suspect.file_name().unwrap_or_default().to_string_lossy();
            if is_agent_setting(&name) || name == ".git" {
                self.protected.insert(suspect.to_owned());
            }
            return false;
        }
        let real = real_path(suspect);
        if !workspace.is_project_secret(&real) {
            self.private.insert(real);
        } else if !workspace.root.starts_with(&real) {
            self.add_secret_files(&real);
        }
        true
    }

    /// File by file, since a secret folder can hold committed files that git must find in place.
    fn add_secret_files(&mut self, path: &Path) {
        let Ok(meta) = path.symlink_metadata() else {
            return;
        };
        if meta.is_file() {
            self.secret.insert(path.to_owned(), Verdict::Hidden);
        } else if is_locked_by_owner(path) {
            self.private.insert(path.to_owned());
        } else if meta.is_dir() {
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                self.add_secret_files(&entry.path());
            }
        }
    }
}

/// People fill in their `.env` while a command runs, so one counts as the command's only if it copies a template.
fn may_be_the_users(path: &Path) -> bool {
    let is_for_variables = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().contains("env"))
    };
    if !is_for_variables(path) {
        return false;
    }
    let content = read_small(path);
    let beside = fs::read_dir(path.parent().unwrap_or(path))
        .into_iter()
        .flatten()
        .flatten();
    let mut templates = beside
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .map(|entry| entry.path())
        .filter(|other| is_for_variables(other) && !is_secret_file(other));
    content.is_none() || !templates.any(|template| read_small(&template) == content)
}

fn judge(path: &Path, committed: Option<Vec<u8>>) -> Verdict {
    let is_small = path
        .metadata()
        .is_ok_and(|meta| meta.len() <= LARGEST_COMPARED);
    let without_returns = |bytes: &[u8]| -> Vec<u8> {
        bytes
            .iter()
            .copied()
            .filter(|byte| *byte != b'\r')
            .collect()
    };
    if is_small
        && let Some(committed) = &committed
        && let Ok(content) = fs::read(path)
        && without_returns(&content) == without_returns(committed)
    {
        log::debug!("{} is committed, so commands see it", path.display());
        return Verdict::Committed;
    }
    if let Some(committed) = committed {
        return Verdict::AsCommitted(committed);
    }
    // Hidden whole, it would send npm to the public registry in place of the project's.
    if path.ends_with(".npmrc")
        && let Some(text) = read_small(path)
    {
        return Verdict::WithoutCredentials(without_credentials(&text).into_bytes());
    }
    Verdict::Hidden
}
