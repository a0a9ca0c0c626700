//! The working folder, and what any path is to it. The file tools and the sandbox both go by these rules.

pub mod change;
pub mod checkpoints;
pub mod git_config;
pub mod public;
mod repository;
pub mod settings_files;
pub mod survey;
pub mod undo;

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
pub use repository::Repository;

use crate::secrets::{is_secret_file, may_be_secret_file};
use crate::sys::process::{is_own_private_folder, is_world_readable, user_id};

/// Readable where their mode says that anyone may read them.
const SYSTEM_SETTINGS: &[&str] = &["/etc", "/private/etc", "/usr/etc", "/usr/local/etc"];

/// The folder that the agent works in.
pub struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) home: Option<PathBuf>,
    /// The agent's own settings and data.
    pub(crate) own_data: Vec<PathBuf>,
    /// The programs of configured tools, which run outside the sandbox and so must not be rewritten.
    pub(crate) programs: Vec<PathBuf>,
    /// The files of the hooks and tools that run inside the sandbox, and so must be readable there.
    pub(crate) sandboxed_programs: Vec<PathBuf>,
    /// Where linked skills really are. Set before any call.
    pub(crate) skill_folders: OnceLock<Vec<PathBuf>>,
    /// The variables that say where programs and toolchains are.
    variables: Vec<(String, String)>,
    public: OnceLock<Vec<PathBuf>>,
    repository: OnceLock<Option<Repository>>,
    scratch_parent: OnceLock<PathBuf>,
}

impl Workspace {
    /// The workspace at `root`, which must exist.
    pub fn new(root: &Path) -> Result<Self> {
        Ok(Self {
            root: root
                .canonicalize()
                .with_context(|| format!("cannot work in {}", root.display()))?,
            home: std::env::home_dir().map(|home| real_path(&home)),
            own_data: Vec::new(),
            programs: Vec::new(),
            sandboxed_programs: Vec::new(),
            skill_folders: OnceLock::new(),
            variables: Vec::new(),
            public: OnceLock::new(),
            repository: OnceLock::new(),
            scratch_parent: OnceLock::new(),
        })
    }

    /// The folder itself, with links resolved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes readable what is installed on the `PATH` of `environment`, and the toolchains that it names.
    pub(crate) fn add_toolchains(&mut self, environment: &[(String, String)]) {
        for (name, value) in environment {
            if public::names_a_place(name) {
                self.variables.push((name.clone(), value.clone()));
            }
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let found = self.variables.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }

    /// A path as a model wrote it, made absolute. Links are not resolved.
    pub(crate) fn absolute(&self, path: &str) -> PathBuf {
        self.in_home(path).unwrap_or_else(|| self.root.join(path))
    }

    /// Where `path` is, if it begins with `~`.
    fn in_home(&self, path: &str) -> Option<PathBuf> {
        let home = self.home.as_ref()?;
        if path == "~" {
            return Some(home.clone());
        }
        Some(home.join(path.strip_prefix("~/")?))
    }

    pub(crate) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        match path.strip_prefix(&self.root) {
            Ok(rest) if rest == "" => Path::new("."),
            Ok(rest) if self.contains(path) => rest,
            _ => path,
        }
    }

    /// Whether `path` is in the workspace. Nothing is when the workspace is `/`, as under cron.
    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.root.parent().is_some() && path.starts_with(&self.root)
    }

    /// The git repository that the workspace is in, as it was when first asked for.
    pub(crate) fn repository(&self) -> Option<&Repository> {
        let found = self.repository.get_or_init(|| Repository::around(self));
        found.as_ref()
    }

    /// Whether `path` is in the workspace or elsewhere in its repository.
    pub(crate) fn is_in_project(&self, path: &Path) -> bool {
        self.contains(path) || self.repository().is_some_and(|repo| repo.contains(path))
    }

    /// The workspace, its repository and its git folder, less any that is inside another.
    pub(crate) fn project_folders(&self) -> Vec<PathBuf> {
        let Some(repository) = self.repository() else {
            return self.writable_folders();
        };
        let mut folders = vec![repository.top.clone()];
        if !repository.common_dir.starts_with(&repository.top) {
            folders.push(repository.common_dir.clone());
        }
        folders
    }

    /// What the right `write` opens: the workspace, and its git folder wherever that is.
    pub(crate) fn writable_folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        if self.contains(&self.root) {
            folders.push(self.root.clone());
        }
        if let Some(repository) = self.repository()
            && !self.contains(&repository.common_dir)
        {
            folders.push(repository.common_dir.clone());
        }
        folders
    }

    /// The folder that holds the scratch folder of each of this user's sessions.
    pub(crate) fn scratch_parent(&self) -> &Path {
        self.scratch_parent.get_or_init(|| {
            let temporary = real_path(&std::env::temp_dir());
            let name = format!("agent-{}", user_id());
            let mut folder = temporary.join(&name);
            // Anyone can take a name in /tmp, and root in a container has the same id as root outside.
            let mut number = 0;
            while folder.symlink_metadata().is_ok() && !is_own_private_folder(&folder) {
                number += 1;
                folder = temporary.join(format!("{name}-{number}"));
            }
            folder
        })
    }

    /// What may be read without any right, beside the project and the system's settings.
    pub(crate) fn public_places(&self) -> &[PathBuf] {
        self.public.get_or_init(|| public::places(self))
    }

    pub(crate) fn is_public(&self, path: &Path) -> bool {
        let mut places = self.public_places().iter();
        is_system_setting(path) || places.any(|place| path.starts_with(place))
    }

    /// Whether the home folder is `folder` or lies inside it.
    pub(crate) fn holds_home(&self, folder: &Path) -> bool {
        let home = self.home.as_ref();
        home.is_some_and(|home| home.starts_with(folder))
    }

    /// Whether `path`, or a folder above it, holds secrets.
    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        if self.is_private(path) {
            return true;
        }
        // The user chose the workspace, so the names of the folders above it do not count.
        path.ancestors()
            .take_while(|entry| !self.root.starts_with(entry))
            .any(|entry| is_secret_file(entry) || is_private_setting(entry))
    }

    /// Whether `path` is a secret file of the project's own, which the right `secrets` opens.
    pub(crate) fn is_project_secret(&self, path: &Path) -> bool {
        self.is_in_project(path) && !self.is_private(path)
    }

    /// What only the right `all` opens: the agent's data, the home folder's dot-files, and other processes.
    fn is_private(&self, path: &Path) -> bool {
        let above_workspace = self.root.starts_with(path);
        self.own_data.iter().any(|own| path.starts_with(own))
            || (!above_workspace && self.is_home_dotfile(path) && !self.is_public(path))
            || is_process_secret(path)
    }

    /// `is_secret` for a path as it was written: a link counts by its own name too.
    pub(crate) fn leads_to_secret(&self, written: &Path) -> bool {
        let real = real_path(written);
        self.is_secret(&real) || (is_secret_file(written) && !real.is_dir())
    }

    /// `is_secret` for a walk, which has checked the folders above `path` already.
    pub(crate) fn is_secret_entry(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("agent-") && path == self.scratch_parent() {
            return true;
        }
        let is_ordinary = !name.starts_with('.')
            && !may_be_secret_file(&name)
            && self.contains(path)
            && !self.own_data.iter().any(|own| own == path);
        !is_ordinary && self.is_secret(path)
    }

    fn is_home_dotfile(&self, path: &Path) -> bool {
        path.ancestors().any(|entry| {
            let name = entry.file_name().unwrap_or_default();
            let is_hidden = name.as_encoded_bytes().starts_with(b".");
            // Someone who works in ~/.config/nvim means the agent to see that folder.
            let is_chosen = || self.root.starts_with(entry) && path.starts_with(&self.root);
            is_hidden && entry.parent().is_some_and(|folder| self.is_a_home(folder)) && !is_chosen()
        })
    }

    fn is_a_home(&self, folder: &Path) -> bool {
        let among_homes = folder
            .parent()
            .is_some_and(|parent| parent == "/home" || parent == "/Users");
        Some(folder) == self.home.as_deref() || folder == "/root" || among_homes
    }

    /// Whether changing `path` would let code run outside the sandbox later.
    pub(crate) fn is_protected(&self, path: &Path) -> bool {
        // In lower case, as many file systems take `.GIT` for `.git`.
        let names: Vec<String> = self
            .relative(path)
            .iter()
            .map(|name| name.to_string_lossy().to_lowercase())
            .collect();
        let named_by_git = self.paths_that_git_obeys();
        steers_git(&names, path)
            || names.iter().any(|name| is_agent_setting(name))
            || self.programs.iter().any(|program| program == path)
            || self.is_home_dotfile(path)
            || named_by_git.iter().any(|named| path.starts_with(named))
    }
}

fn is_agent_setting(name: &str) -> bool {
    name == ".agent" || name == ".mcp.json"
}

/// Whether `path`, whose parts are `names`, is one of git's hooks or settings, or says where they are.
fn steers_git(names: &[String], path: &Path) -> bool {
    let steers = |name: &String| {
        ["hooks", "config", "config.worktree", "commondir"].contains(&name.as_str())
    };
    let Some(at) = names.iter().position(|name| name == ".git") else {
        return false;
    };
    match &names[at + 1..] {
        [] => !path.is_dir(),
        [first, rest @ ..] if first == "modules" || first == "worktrees" => rest.iter().any(steers),
        [first, ..] => steers(first),
    }
}

/// Where `path` really leads. The part that does not exist yet is kept as written.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| resolve_by_steps(path, 40))
}

fn resolve_by_steps(path: &Path, links_left: usize) -> PathBuf {
    let mut real = PathBuf::new();
    let mut components = path.components();
    while let Some(component) = components.next() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                real.pop();
            }
            _ => real.push(component),
        }
        if links_left > 0
            && let Ok(target) = real.read_link()
        {
            real.pop();
            let whole = real.join(target).join(components.as_path());
            return resolve_by_steps(&whole, links_left - 1);
        }
    }
    real
}

fn is_system_setting(path: &Path) -> bool {
    SYSTEM_SETTINGS
        .iter()
        .any(|folder| path.starts_with(folder))
}

/// Root can read `/etc/shadow`; the agent goes by what everyone can.
fn is_private_setting(path: &Path) -> bool {
    is_system_setting(path)
        && path
            .symlink_metadata()
            .is_ok_and(|meta| !is_world_readable(&meta))
}

/// A process's environment, memory and open files, and mounted secrets.
fn is_process_secret(path: &Path) -> bool {
    if let Ok(rest) = path.strip_prefix("/proc") {
        let first = rest.as_os_str().as_encoded_bytes().first();
        return rest == "kcore" || first.is_some_and(u8::is_ascii_digit);
    }
    path.starts_with("/run/secrets") || path.starts_with("/run/credentials")
}
