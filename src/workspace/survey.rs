//! Finds the secret and the protected paths under some folders, for the sandbox to keep out of reach.
//! A folder is read again only when its change time moved, so a later survey costs one `stat` a folder.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use super::{SYSTEM_SETTINGS, Workspace, is_system_setting, real_path};
use crate::secrets::may_be_secret_file;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Kernel file systems, which hold no files of the user's.
const NOT_FILES: &[&str] = &["/proc", "/sys", "/dev"];

#[derive(Default)]
pub struct Survey {
    folders: HashMap<OsString, Folder>,
}

#[derive(Default, PartialEq)]
pub struct Findings {
    pub secret: BTreeSet<PathBuf>,
    pub protected: BTreeSet<PathBuf>,
    /// The change time of each folder above a secret. These are granted entry by entry, so a new entry matters.
    stamps: Vec<Option<Stamp>>,
}

impl Findings {
    /// Files that do not exist and must not come to: a `commondir` would point git at other settings and hooks.
    pub fn forbidden(&self) -> impl Iterator<Item = PathBuf> {
        let settings = self
            .protected
            .iter()
            .filter(|path| path.ends_with("config"));
        settings
            .map(|config| config.with_file_name("commondir"))
            .filter(|file| !file.exists())
    }
}

type Stamp = (u64, i64, i64);

#[derive(Default)]
struct Folder {
    /// `None` when the folder changed so recently that a further change could get the same time.
    stamp: Option<Stamp>,
    subfolders: Vec<PathBuf>,
    /// Entries to judge at every survey, as their content or target can change while the folder does not.
    suspects: Vec<PathBuf>,
    private_settings: Vec<PathBuf>,
}

impl Survey {
    /// Surveys the workspace and the system's settings, or with `everywhere` the whole file system.
    pub fn run(&mut self, workspace: &Workspace, everywhere: bool) -> Result<Findings> {
        let mut findings = Findings::default();
        findings.secret.extend(workspace.own_data.iter().cloned());
        findings.protected.extend(
            workspace
                .programs
                .iter()
                .filter(|path| workspace.contains(path))
                .cloned(),
        );
        let mut pending: Vec<PathBuf> = SYSTEM_SETTINGS.iter().map(PathBuf::from).collect();
        pending.extend(
            workspace
                .contains(&workspace.root)
                .then(|| workspace.root.clone()),
        );
        let roots = pending.clone();
        pending.extend(everywhere.then(|| PathBuf::from("/")));
        let started = Instant::now();
        while let Some(path) = pending.pop() {
            ensure!(
                started.elapsed() < TIME_LIMIT,
                "there are too many files to check for secrets; work in a smaller folder"
            );
            let Some(folder) = self.folder(workspace, &path) else {
                continue;
            };
            findings
                .secret
                .extend(folder.private_settings.iter().cloned());
            let mut hidden = Vec::new();
            for suspect in &folder.suspects {
                if workspace.is_secret(suspect) {
                    findings.secret.insert(real_path(suspect));
                    hidden.push(suspect);
                } else if workspace.contains(suspect) && workspace.is_protected(suspect) {
                    findings.protected.insert(real_path(suspect));
                }
            }
            let skipped = |sub: &PathBuf| {
                let outside = || {
                    NOT_FILES.iter().any(|place| sub == Path::new(place))
                        || roots.contains(sub)
                        || workspace.is_public(sub)
                };
                hidden.contains(&sub)
                    || (everywhere
                        && !is_system_setting(&path)
                        && !workspace.contains(&path)
                        && outside())
            };
            pending.extend(
                folder
                    .subfolders
                    .iter()
                    .filter(|sub| !skipped(sub))
                    .cloned(),
            );
        }
        // A link with a secret's name must not hide what commands need, such as /dev/null or the workspace.
        findings
            .secret
            .retain(|path| !workspace.root.starts_with(path) && !path.starts_with("/dev"));
        let above: BTreeSet<&Path> = findings
            .secret
            .iter()
            .flat_map(|path| path.ancestors().skip(1))
            .collect();
        let granted = above
            .into_iter()
            .filter(|folder| everywhere || workspace.contains(folder));
        findings.stamps = granted
            .map(|folder| fs::metadata(folder).ok().as_ref().map(stamp))
            .collect();
        Ok(findings)
    }

    fn folder(&mut self, workspace: &Workspace, path: &Path) -> Option<&Folder> {
        let meta = fs::symlink_metadata(path)
            .ok()
            .filter(fs::Metadata::is_dir)?;
        if self
            .folders
            .get(path.as_os_str())
            .is_none_or(|known| known.stamp != Some(stamp(&meta)))
        {
            let changed = SystemTime::UNIX_EPOCH
                + Duration::new(meta.ctime().max(0) as u64, meta.ctime_nsec() as u32);
            let settled = changed
                .elapsed()
                .is_ok_and(|age| age > Duration::from_millis(20));
            let folder = Folder {
                stamp: settled.then(|| stamp(&meta)),
                ..read_folder(workspace, path)
            };
            self.folders.insert(path.as_os_str().to_owned(), folder);
        }
        self.folders.get(path.as_os_str())
    }
}

fn stamp(meta: &fs::Metadata) -> Stamp {
    (meta.ino(), meta.ctime(), meta.ctime_nsec())
}

fn read_folder(workspace: &Workspace, path: &Path) -> Folder {
    let mut folder = Folder::default();
    let is_setting = is_system_setting(path);
    let in_git = path.iter().any(|name| name == ".git");
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else {
            continue;
        };
        if is_setting
            && !kind.is_symlink()
            && entry.metadata().is_ok_and(|meta| meta.mode() & 0o004 == 0)
        {
            folder.private_settings.push(entry.path());
            continue;
        }
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let steers_git =
            in_git && (name == "hooks" || name == "commondir" || name.starts_with("config"));
        let telling = name.starts_with('.')
            && (workspace.is_a_home(path) || matches!(&*name, ".git" | ".agent" | ".mcp.json"));
        let mounted_secrets = path == "/run" && matches!(&*name, "secrets" | "credentials");
        // The system's certificate folder is hundreds of links to public .pem files.
        if (may_be_secret_file(&name) && !(is_setting && kind.is_symlink()))
            || steers_git
            || telling
            || mounted_secrets
        {
            folder.suspects.push(entry.path());
        }
        if kind.is_dir() && !(in_git && name == "objects") {
            folder.subfolders.push(entry.path());
        }
    }
    folder
}
