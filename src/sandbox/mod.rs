//! Runs programs, held by the operating system to the rights that were granted. It never judges a command's text.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(
    target_os = "linux",
    allow(
        dead_code,
        reason = "compiled with the tests, so that it cannot go stale unseen"
    )
)]
mod macos;
#[cfg(target_os = "linux")]
mod mounts;
pub mod output;
mod reaper;
#[cfg(target_os = "linux")]
mod syscalls;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
#[cfg(target_os = "linux")]
use linux::Jail;
#[cfg(not(target_os = "linux"))]
use macos::Jail;
pub use reaper::Process;
use tokio::process::Command;

use crate::secrets;
use crate::util::sync::Locked;
use crate::workspace::Workspace;
use crate::workspace::survey::Survey;

/// The variables that a confined command sees. A closing `*` stands for any ending.
const PASSED_VARIABLES: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ CI CARGO_* RUSTUP_* RUSTFLAGS GOPATH \
    GOROOT JAVA_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_* PYTHONPATH NVM_DIR NODE_PATH NODE_EXTRA_CA_CERTS SSL_CERT_* \
    GIT_AUTHOR_* GIT_COMMITTER_* HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY";

/// What a program may do beyond reading the workspace and the system.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Access {
    pub read: bool,
    pub write: bool,
    pub net: bool,
    /// No sandbox at all.
    pub all: bool,
}

/// What the sandboxes of all sessions share.
pub struct Config {
    workspace: Arc<Workspace>,
    /// The environment without its secrets.
    environment: Vec<(String, String)>,
    survey: Mutex<Survey>,
}

impl Config {
    pub fn new(
        workspace: Arc<Workspace>,
        mut environment: Vec<(String, String)>,
        _data: Option<PathBuf>,
    ) -> Self {
        environment.retain(|(name, value)| !secrets::is_secret_variable(name, value));
        Self {
            workspace,
            environment,
            survey: Mutex::default(),
        }
    }
}

/// One session's sandbox.
pub struct Sandbox {
    config: Arc<Config>,
    jail: Jail,
    scratch: OnceLock<io::Result<(tempfile::TempDir, PathBuf)>>,
}

impl Sandbox {
    pub fn new(config: Arc<Config>, _user: Option<String>) -> Self {
        Self {
            config,
            jail: Jail::default(),
            scratch: OnceLock::new(),
        }
    }

    /// What the model must know about this sandbox, in very few words.
    pub fn situation(&self) -> Option<String> {
        None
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

    pub(crate) fn is_scratch(&self, path: &Path) -> bool {
        matches!(self.scratch.get(), Some(Ok((_, scratch))) if path.starts_with(scratch))
    }

    /// Why this system cannot hold a command to exactly `access`, if it cannot.
    pub fn shortfall(&self, access: Access) -> Option<&'static str> {
        let holds_home = self
            .config
            .workspace
            .home
            .as_ref()
            .is_some_and(|home| home.starts_with(&self.config.workspace.root));
        let new_dotfiles =
            "the workspace holds the home folder, where a command could create start-up files";
        self.jail
            .shortfall(access)
            .or((access.write && holds_home).then_some(new_dotfiles))
            .filter(|_| !access.all)
    }

    /// A command in the workspace, with piped output and no input. It gets the usual variables only,
    /// or with `whole_environment` all that are not secret.
    pub fn command(&self, argv: &[String], whole_environment: bool) -> Command {
        let usual = |name: &str| {
            let name = name.to_ascii_uppercase();
            PASSED_VARIABLES.split(' ').any(|passed| {
                passed
                    .strip_suffix('*')
                    .map_or(passed == name, |p| name.starts_with(p))
            })
        };
        let environment = self
            .config
            .environment
            .iter()
            .filter(|(name, _)| whole_environment || usual(name));
        let mut command = Command::new(argv.first().map_or("", String::as_str));
        command
            .args(argv.iter().skip(1))
            .current_dir(&self.config.workspace.root)
            .env_clear()
            .envs(environment.cloned());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// `script` as a command of the shell that models write for.
    pub fn shell(&self, script: &str, access: Access) -> Command {
        let shell = if Path::new("/bin/bash").exists() {
            "/bin/bash"
        } else {
            "/bin/sh"
        };
        let mut command = self.command(&[shell.into(), "-c".into(), script.into()], access.all);
        // Without the last, `git status` tries to refresh the index.
        command.envs([
            ("TERM", "dumb"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
        ]);
        command
    }

    /// Starts `command` within `access`, as far as this system can; the caller has dealt with any `shortfall`.
    pub async fn spawn(self: &Arc<Self>, mut command: Command, access: Access) -> Result<Process> {
        command.env("TMPDIR", self.scratch()?);
        if access.all {
            return spawn_unconfined(command);
        }
        let sandbox = self.clone();
        // Surveying a large workspace takes long enough to hold up streaming.
        let start = move || {
            let findings = sandbox
                .config
                .survey
                .locked()
                .run(&sandbox.config.workspace, access.read)?;
            sandbox.jail.spawn(
                command,
                &sandbox.config.workspace,
                sandbox.scratch()?,
                findings,
                access,
            )
        };
        tokio::task::spawn_blocking(start).await?
    }
}

/// Starts one of the user's own programs. It is not confined, but it ends with its handle.
pub fn spawn_unconfined(command: Command) -> Result<Process> {
    let program = command
        .as_std()
        .get_program()
        .to_string_lossy()
        .into_owned();
    reaper::spawn(command, Vec::new(), || Ok(())).with_context(|| format!("cannot start {program}"))
}
