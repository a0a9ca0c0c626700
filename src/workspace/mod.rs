//! The working folder, and what any path is to it. The file tools and the sandbox both go by these rules.

pub mod survey;
pub mod undo;

use std::io;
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

const KEY_FILES: &str = "id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk .netrc .npmrc .pypirc .pgpass \
    .git-credentials .htpasswd credentials.json credentials.toml .ssh .aws .gnupg .kube";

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
    scratch: OnceLock<io::Result<(tempfile::TempDir, PathBuf)>>,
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
            scratch: OnceLock::new(),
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

    /// A private folder that lasts as long as this value: `$TMPDIR` of commands, and where long texts are put.
    pub(crate) fn scratch(&self) -> Result<&Path> {
        let made = self.scratch.get_or_init(|| {
            let owner_only = std::fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new()
                .prefix("agent-")
                .permissions(owner_only)
                .tempdir()?;
            let path = folder.path().canonicalize()?;
            Ok((folder, path))
        });
        made.as_ref()
            .map(|(_, path)| path.as_path())
            .map_err(|e| anyhow::anyhow!("cannot make a temporary folder: {e}"))
    }

    /// Puts text that is too long for the model where its tools can search and page through it.
    pub(crate) fn set_aside(&self, text: &str) -> Result<PathBuf> {
        let mut file = tempfile::Builder::new()
            .prefix("long-")
            .suffix(".txt")
            .tempfile_in(self.scratch()?)?;
        io::Write::write_all(&mut file, text.as_bytes())?;
        Ok(file.keep()?.1)
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.root.parent().is_some() && path.starts_with(&self.root)
    }

    pub(crate) fn is_scratch(&self, path: &Path) -> bool {
        matches!(self.scratch.get(), Some(Ok((_, scratch))) if path.starts_with(scratch))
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
            || counted.any(|entry| has_secret_name(entry) || is_private_setting(entry))
            || is_process_secret(path)
    }

    /// `is_secret` for a path as it was written: a link counts by its own name too.
    pub(crate) fn leads_to_secret(&self, written: &Path) -> bool {
        let real = real_path(written);
        self.is_secret(&real) || (has_secret_name(written) && !real.is_dir())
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
            && !may_be_secret(&name)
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

/// By the name alone: whether `has_secret_name` could hold. It saves a walk most of its work.
fn may_be_secret(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_key = ["pem", "key", "p12", "pfx", "ppk", "jks", "keystore", "env"]
        .iter()
        .any(|e| e.eq_ignore_ascii_case(extension));
    is_key
        || name
            .get(..4)
            .is_some_and(|start| start.eq_ignore_ascii_case(".env"))
        || (name.starts_with(['.', 'i', 'I', 'c', 'C'])
            && KEY_FILES
                .split(' ')
                .any(|key| key.eq_ignore_ascii_case(name)))
}

pub fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !may_be_secret(&name) || name.eq_ignore_ascii_case(".env.example") {
        return false;
    }
    if name.to_lowercase().ends_with(".pem") {
        // Certificate bundles are .pem files too, and programs need them.
        let small = path
            .metadata()
            .is_ok_and(|meta| meta.is_file() && meta.len() < 4 << 20);
        let text = small
            .then(|| std::fs::read_to_string(path).ok())
            .flatten()
            .unwrap_or_default();
        return text.contains("PRIVATE KEY")
            || !(text.contains("BEGIN CERTIFICATE") || text.contains("PUBLIC KEY"));
    }
    // `.env` is also a usual name for a Python virtual environment.
    !path.join("pyvenv.cfg").exists()
}
