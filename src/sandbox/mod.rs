//! Runs programs, held by the operating system to the rights that were granted. It never judges a command's text.
//!
//! `plan` turns the rights and a survey of the workspace into lists of paths. A `Jail`, one for each system, holds a
//! program to those lists. Everything else here is the same on every system.

mod bounds;
mod caches;
mod confinement;
mod environment;
mod guard;
mod hints;
mod host;
mod jobs;
#[cfg(target_os = "linux")]
mod linux;
mod log_file;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(
    target_os = "linux",
    allow(
        dead_code,
        reason = "compiled with the tests, so that it cannot go stale unseen"
    )
)]
mod macos;
pub mod output;
mod plan;
mod process;
mod proxy;
mod scratch;
mod session;
mod start;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use confinement::Mode;
pub use host::Host;
pub use jobs::JobState;
#[cfg(target_os = "linux")]
use linux::Jail;
#[cfg(not(target_os = "linux"))]
use macos::Jail;
pub use process::{Process, spawn_unconfined};
use session::Session;
use tokio::process::Command;

use crate::util::sync::Locked;
use crate::workspace::Workspace;
use crate::workspace::survey::Survey;

/// What a program may do beyond reading the project and the system.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Access {
    pub read: bool,
    pub write: bool,
    pub net: bool,
    /// Reached through a proxy. Empty with `net`.
    pub hosts: Vec<Host>,
    pub secrets: bool,
    /// No sandbox at all.
    pub all: bool,
}

/// Why this system cannot hold a command to exactly the rights that it was given.
#[derive(Clone, PartialEq, Debug)]
pub enum Limitation {
    NoSandbox,
    /// A command could create start-up files there.
    HoldsHome,
    /// Without a mount namespace, nothing inside a writable folder can be hidden.
    CannotHide(PathBuf),
    /// Without a mount namespace, git's hooks are only put back when a command ends.
    UnguardedJob,
}

impl std::fmt::Display for Limitation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let denied = "this system denies user namespaces";
        match self {
            Self::NoSandbox => f.write_str("this system has no sandbox"),
            Self::HoldsHome => f.write_str(
                "the workspace holds the home folder, where a command could create start-up files",
            ),
            Self::CannotHide(path) => write!(
                f,
                "{denied}, so {} cannot be hidden; `agent doctor` has the remedy",
                path.display()
            ),
            Self::UnguardedJob => write!(
                f,
                "{denied}, so git's hooks are not protected while a job runs; `agent doctor` has the remedy"
            ),
        }
    }
}

/// What `agent doctor` says about this system's sandbox.
pub struct Diagnosis {
    pub layers: String,
    /// What is missing, and the one-time remedy.
    pub advice: Option<String>,
}

/// What the sandboxes of all sessions share.
pub struct Config {
    workspace: Arc<Workspace>,
    /// The user's variables, secrets included.
    environment: Vec<(String, String)>,
    /// Where package caches are kept. With none, they last for one session.
    data: Option<PathBuf>,
    survey: Mutex<Survey>,
}

impl Config {
    pub fn new(
        workspace: Arc<Workspace>,
        environment: Vec<(String, String)>,
        data: Option<PathBuf>,
    ) -> Self {
        Self {
            workspace,
            environment,
            data,
            survey: Mutex::default(),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let found = self.environment.iter().find(|(known, _)| known == name);
        let value = found.map(|(_, value)| value.as_str());
        value.filter(|value| !value.is_empty())
    }
}

/// One session's sandbox. Nothing is made or started until it is used, and dropping it ends the session's jobs.
pub struct Sandbox {
    session: Arc<Session>,
    jobs: jobs::Jobs,
}

impl Sandbox {
    pub fn new(config: Arc<Config>, user: Option<String>) -> Self {
        Self {
            session: Arc::new(Session::new(config, user, Jail::default())),
            jobs: jobs::Jobs::default(),
        }
    }

    /// What the model must know about this sandbox, in very few words. The rest is told when it matters.
    pub fn situation(&self) -> Option<String> {
        Some("Commands can always write in $TMPDIR.".into())
    }

    /// Puts text that is too long for the model where its tools can search and page through it.
    pub(crate) fn set_aside(&self, text: &str) -> Result<PathBuf> {
        let (mut file, path) = self.session.scratch()?.new_file("long")?;
        std::io::Write::write_all(&mut file, text.as_bytes())?;
        Ok(path)
    }

    /// Whether `path` is in this session's own scratch folder.
    pub(crate) fn is_scratch(&self, path: &Path) -> bool {
        let scratch = self.session.scratch.get();
        scratch.is_some_and(|scratch| path.starts_with(scratch.path()))
    }

    /// The regular file that a command wrote at `path`, if that is in a `/tmp` that only commands can see.
    pub fn open_temporary(&self, path: &Path) -> Option<File> {
        if self.session.config.workspace.is_in_project(path) || self.is_scratch(path) {
            return None;
        }
        self.session.jail.open_temporary(path)
    }

    /// The project's secret files, committed ones too, as of the last command.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        self.session.secret_files.locked().clone()
    }

    /// Keeps later commands from changing `files`, in place of those named before.
    pub fn keep_read_only(&self, files: Vec<PathBuf>) {
        *self.session.kept_read_only.locked() = files;
    }

    pub fn can_keep_read_only(&self) -> bool {
        self.session.jail.can_hide(&self.session)
    }

    /// Why this system cannot hold a command to exactly `access`, if it cannot.
    pub fn limitation(&self, access: &Access) -> Option<Limitation> {
        self.session.limitation(access)
    }

    /// `limitation` for a command that would stay running in the background.
    pub fn job_limitation(&self, access: &Access) -> Option<Limitation> {
        if let Some(limitation) = self.limitation(access) {
            return Some(limitation);
        }
        let is_unguarded =
            access.write && !access.all && !self.session.jail.can_hide(&self.session);
        is_unguarded.then_some(Limitation::UnguardedJob)
    }

    pub fn diagnose(&self) -> Diagnosis {
        self.session.jail.diagnose(&self.session)
    }

    /// A program in the workspace, with piped output and no input. It gets the usual variables only, or with
    /// `whole_environment` all that are not secret.
    pub fn command(&self, argv: &[String], whole_environment: bool) -> Command {
        let config = &self.session.config;
        let mut variables = environment::without_secrets(&config.environment);
        if !whole_environment {
            variables.retain(|(name, _)| environment::is_usual(name));
        }
        let mut command = Command::new(argv.first().map_or("", String::as_str));
        command.args(argv.iter().skip(1));
        command.current_dir(&config.workspace.root);
        command.env_clear().envs(variables);
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `script` as a command of the shell that models write for.
    pub fn shell(&self, script: &str, access: &Access) -> Command {
        let has_bash = Path::new("/bin/bash").exists();
        let shell = if has_bash { "/bin/bash" } else { "/bin/sh" };
        let mut command = self.command(&[shell.into(), "-c".into(), script.into()], true);
        if access.secrets {
            command.envs(self.session.config.environment.iter().cloned());
        }
        command.envs(environment::UNATTENDED.iter().copied());
        command
    }

    /// Starts `command` within `access`, as far as this system can; the caller has dealt with any `limitation`.
    pub async fn spawn(&self, command: Command, access: Access) -> Result<Process> {
        self.session.spawn(command, &access, Mode::TwoStreams).await
    }

    /// `spawn`, with both streams as one, for `Process::follow`.
    pub async fn spawn_ordered(&self, command: Command, access: Access) -> Result<Process> {
        self.session.spawn(command, &access, Mode::OneStream).await
    }
}
