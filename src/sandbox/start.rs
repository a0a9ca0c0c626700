//! Whether a command can be held to its rights, and the steps that start it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::process::Command;

use super::confinement::{Confinement, Launch, Mode};
use super::plan::Plan;
use super::process::Process;
use super::proxy::{self, Refusals};
use super::session::Session;
use super::{Access, Limitation};
use crate::sys::process::Setup;
use crate::util::sync::Locked;
use crate::workspace::public::package_settings;
use crate::workspace::survey::Findings;

impl Session {
    fn survey(&self, everywhere: bool) -> Result<Findings> {
        let config = &self.config;
        let findings = config.survey.locked().run(&config.workspace, everywhere)?;
        *self.secret_files.locked() = findings.secret.keys().cloned().collect();
        Ok(findings)
    }

    pub fn limitation(&self, access: &Access) -> Option<Limitation> {
        let workspace = &self.config.workspace;
        if access.all {
            return None;
        }
        if !self.jail.works(self) {
            return Some(Limitation::NoSandbox);
        }
        if !access.write || !workspace.contains(&workspace.root) {
            return None;
        }
        if workspace.holds_home(&workspace.root) {
            return Some(Limitation::HoldsHome);
        }
        if self.jail.can_hide(self) {
            return None;
        }
        // If the survey fails, so will the command, with the reason.
        let findings = self.survey(false).ok()?;
        let mut secrets: Vec<PathBuf> = findings.private.into_iter().collect();
        secrets.push(workspace.scratch_parent().to_owned());
        for (path, verdict) in findings.secret {
            if !verdict.is_visible() && !access.secrets {
                secrets.push(path);
            }
        }
        let exposed = secrets.iter().find(|path| workspace.contains(path))?;
        Some(Limitation::CannotHide(
            workspace.relative(exposed).to_owned(),
        ))
    }

    pub async fn spawn(
        self: &Arc<Self>,
        command: Command,
        access: &Access,
        mode: Mode,
    ) -> Result<Process> {
        let session = self.clone();
        let access = access.clone();
        // Surveying a large workspace takes long enough to hold up streaming.
        tokio::task::spawn_blocking(move || session.start(command, access, mode)).await?
    }

    fn start(self: Arc<Self>, mut command: Command, access: Access, mode: Mode) -> Result<Process> {
        let one_stream = mode != Mode::TwoStreams;
        if access.all || !self.jail.works(&self) {
            command.env("TMPDIR", self.scratch()?.folder("tmp")?);
            let setup = Setup {
                one_stream,
                ..Setup::default()
            };
            return Process::start(command, setup, Some(self));
        }
        let findings = self.survey(access.read)?;
        let too_large = self.kept_read_only.locked().clone();
        let plan = Arc::new(Plan::new(
            &self.config.workspace,
            &findings,
            &access,
            &too_large,
            mode == Mode::Job,
        ));
        self.point_at_caches(&mut command)?;
        let refusals = Refusals::default();
        let network = proxy::open(&self, &access, &refusals, &mut command)?;
        let launch = Launch {
            session: &self,
            plan: plan.clone(),
            access: &access,
            mode,
            refusals: refusals.clone(),
            proxy_port: network.proxy_port,
        };
        let mut confined = self.jail.confine(command, launch)?;
        confined.setup.one_stream = one_stream;
        let mut process = Process::start(confined.command, confined.setup, Some(self))?;
        (confined.on_start)(process.child.id().unwrap_or_default())?;
        process.confinement = Some(Confinement {
            // What appears while a job runs may as well be the user's.
            before: (access.write && mode != Mode::Job).then_some(findings),
            access,
            plan,
            refusals,
            _network: network,
            on_end: Some(confined.on_end),
        });
        Ok(process)
    }

    fn point_at_caches(&self, command: &mut Command) -> Result<()> {
        let can_mount = self.jail.can_mount(self);
        command.envs(self.caches(can_mount)?.variables(&self.config));
        // uv would warn that it cannot link from its cache, which is on another mount.
        command.env("UV_LINK_MODE", "copy");
        if can_mount {
            return Ok(());
        }
        for (number, settings) in package_settings(&self.config.workspace)
            .1
            .iter()
            .enumerate()
        {
            if let Some(variable) = settings.variable {
                let copy = self.scratch()?.path().join(format!("settings-{number}"));
                if !copy.exists() {
                    fs::write(&copy, &settings.without_credentials)?;
                }
                command.env(variable, copy);
            }
        }
        Ok(())
    }
}
