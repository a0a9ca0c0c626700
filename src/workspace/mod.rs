//! The working folder, and what any path is to it. The file tools and the sandbox both go by these rules.

pub mod change;
pub mod checkpoints;
pub mod survey;
pub mod undo;

use crate::secrets::{is_secret_file, may_be_secret_file};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

const SYSTEM: &[&str] = &[
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/include",
    "/usr/share",
    "/usr/local",
    "/nix/store",
    "/snap",
    "/opt/homebrew",
    "/System/Library",
    "/Library/Developer",
    "/run/systemd/resolve",
];

/// Readable where their mode says that anyone may read them.
const SYSTEM_SETTINGS: &[&str] = &["/etc", "/private/etc", "/usr/local/etc"];

/// Git's settings, toolchains and skills. Folders that also hold credentials are named by their harmless parts.
const IN_HOME: &str = ".gitconfig .gitignore .gitignore_global .gitattributes .config/git/config .config/git/ignore \
    .config/git/attributes .agents/skills .cargo/bin .cargo/registry .cargo/git .cargo/config.toml .rustup .pyenv .nvm \
    .rbenv .asdf .sdkman/candidates .volta .bun/bin .deno/bin .local/bin .local/lib .local/share/mise \
    .local/share/uv/python .local/share/uv/tools .local/share/pipx .m2/repository go/bin go/pkg";

/// The folder that the agent works in.
pub struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) home: Option<PathBuf>,
    /// The agent's own settings and data.
    pub(crate) own_data: Vec<PathBuf>,
    /// The programs of configured tools, which run outside the sandbox and so must not be rewritten.
    pub(crate) programs: Vec<PathBuf>,
    /// Toolchains that the environment points to.
    pub(crate) toolchains: Vec<PathBuf>,
    public: OnceLock<Vec<PathBuf>>,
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
            toolchains: Vec::new(),
            public: OnceLock::new(),
        })
    }

    /// The folder itself, with links resolved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A path as a model wrote it, made absolute. Links are not resolved.
    pub(crate) fn absolute(&self, path: &str) -> PathBuf {
        match (
            path.strip_prefix("~/").or((path == "~").then_some("")),
            &self.home,
        ) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.root.join(path),
        }
    }

    pub(crate) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root)
            .map_or(path, |rest| if rest == "" { Path::new(".") } else { rest })
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.root.parent().is_some() && path.starts_with(&self.root)
    }

    /// What may be read without any right, beside the workspace and the system's settings.
    pub(crate) fn public_places(&self) -> &[PathBuf] {
        self.public.get_or_init(|| {
            let in_home = self
                .home
                .iter()
                .flat_map(|home| IN_HOME.split(' ').map(|name| home.join(name)));
            let places = SYSTEM
                .iter()
                .map(PathBuf::from)
                .chain(in_home)
                .chain(self.toolchains.iter().cloned());
            let holds_home = |place: &PathBuf| {
                self.home
                    .as_ref()
                    .is_some_and(|home| home.starts_with(place))
            };
            places
                .filter_map(|place| place.canonicalize().ok())
                .filter(|place| !holds_home(place))
                .collect()
        })
    }

    pub(crate) fn is_public(&self, path: &Path) -> bool {
        is_system_setting(path)
            || self
                .public_places()
                .iter()
                .any(|place| path.starts_with(place))
    }

    /// Whether `path`, or a folder above it, holds secrets.
    pub(crate) fn is_secret(&self, path: &Path) -> bool {
        // The user chose the workspace, so the names of the folders above it do not count.
        let counted = path
            .ancestors()
            .take_while(|folder| !self.root.starts_with(folder));
        let mut counted = counted.peekable();
        self.own_data.iter().any(|own| path.starts_with(own))
            || (counted.peek().is_some() && self.is_home_dotfile(path) && !self.is_public(path))
            || counted.any(|entry| is_secret_file(entry) || is_private_setting(entry))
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
        let own = || {
            self.own_data
                .iter()
                .any(|own| own.as_os_str() == path.as_os_str())
        };
        let inside = path
            .as_os_str()
            .as_encoded_bytes()
            .starts_with(self.root.join("").as_os_str().as_encoded_bytes());
        let ordinary = inside
            && self.root.parent().is_some()
            && !name.starts_with('.')
            && !may_be_secret_file(&name)
            && !own();
        !ordinary && self.is_secret(path)
    }

    fn is_home_dotfile(&self, path: &Path) -> bool {
        let hidden_in_home = |entry: &Path| {
            entry
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                && entry.parent().is_some_and(|folder| self.is_a_home(folder))
                && !(self.root.starts_with(entry) && path.starts_with(&self.root))
        };
        path.ancestors().any(hidden_in_home)
    }

    fn is_a_home(&self, folder: &Path) -> bool {
        let among_homes = folder
            .parent()
            .is_some_and(|parent| parent == "/home" || parent == "/Users");
        Some(folder) == self.home.as_deref() || folder == "/root" || among_homes
    }

    /// Whether changing `path` would let code run outside the sandbox later.
    pub(crate) fn is_protected(&self, path: &Path) -> bool {
        let names: Vec<String> = self
            .relative(path)
            .iter()
            .map(|name| name.to_string_lossy().to_lowercase())
            .collect();
        let steers_git = |name: &String| {
            matches!(
                name.as_str(),
                "hooks" | "config" | "config.worktree" | "commondir"
            )
        };
        let in_git = names
            .iter()
            .position(|name| name == ".git")
            .is_some_and(|at| match &names[at + 1..] {
                [] => !path.is_dir(),
                [first, rest @ ..] if first == "modules" || first == "worktrees" => {
                    rest.iter().any(steers_git)
                }
                [first, ..] => steers_git(first),
            });
        in_git
            || names
                .iter()
                .any(|name| name == ".agent" || name == ".mcp.json")
            || self.programs.iter().any(|program| program == path)
            || self.is_home_dotfile(path)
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
            Component::ParentDir => drop(real.pop()),
            _ => real.push(component),
        }
        if let Some(target) = real.read_link().ok().filter(|_| links_left > 0) {
            real.pop();
            return resolve_by_steps(
                &real.join(target).join(components.as_path()),
                links_left - 1,
            );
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
            .is_ok_and(|meta| meta.permissions().mode() & 0o004 == 0)
}

/// A process's environment, memory and open files, devices, and mounted secrets.
fn is_process_secret(path: &Path) -> bool {
    let of_process = path.strip_prefix("/proc").is_ok_and(|rest| {
        rest == "kcore"
            || rest
                .as_os_str()
                .as_encoded_bytes()
                .first()
                .is_some_and(u8::is_ascii_digit)
    });
    of_process || path.starts_with("/run/secrets") || path.starts_with("/run/credentials")
}

impl Workspace {
    /// The folders of programs on the PATH, their libraries, and the toolchains that variables point to.
    pub(crate) fn add_toolchains(&mut self, environment: &[(String, String)]) {
        let get = |name: &str| {
            environment
                .iter()
                .find(|(known, _)| known == name)
                .map(|(_, value)| value.as_str())
        };
        let variable = |name| get(name).map(PathBuf::from);
        let on_path = std::env::split_paths(get("PATH").unwrap_or_default());
        let programs = on_path.filter(|folder| {
            folder.is_absolute()
                && ["bin", "sbin", "shims"]
                    .iter()
                    .any(|name| folder.ends_with(name))
        });
        let mut places: Vec<PathBuf> = programs
            .flat_map(|bin| [bin.with_file_name("lib"), bin])
            .collect();
        places.extend(
            [
                "RUSTUP_HOME",
                "GOROOT",
                "JAVA_HOME",
                "VIRTUAL_ENV",
                "CONDA_PREFIX",
                "PYENV_ROOT",
                "NVM_DIR",
            ]
            .into_iter()
            .filter_map(variable),
        );
        places.extend(variable("CARGO_HOME").iter().flat_map(|home| {
            ["bin", "registry", "git", "config.toml"].map(|part| home.join(part))
        }));
        self.toolchains = places;
    }
}
