//! The Landlock rules: what can be read, written and connected to. Landlock only grants, and only whole folders.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use crate::sandbox::plan::Plan;
use crate::sandbox::session::Session;
use crate::sys::process::may_access;

pub struct Grants<'a> {
    pub session: &'a Session,
    pub plan: &'a Plan,
    pub writable: &'a [PathBuf],
    /// Where a command may connect to the sockets of the session's other commands.
    pub sockets_in: Option<&'a PathBuf>,
    pub landlock: i64,
}

impl Grants<'_> {
    /// Call it inside the view, where mounts have hidden the project's secrets.
    pub fn with_mounts(&self, copies: &Path) -> Result<OwnedFd> {
        let mut rules = self.common()?;
        for folder in self.session.config.workspace.project_folders() {
            rules.grant(&folder, readable())?;
        }
        for stand_in in self.plan.stand_ins.keys() {
            rules.grant(stand_in, readable())?;
        }
        for own in ["/dev/shm", "/dev/pts", "/dev/ptmx"] {
            rules.grant(Path::new(own), writable())?;
        }
        rules.grant(copies, writable())?;
        rules.finish()
    }

    pub fn without_mounts(&self) -> Result<OwnedFd> {
        let mut rules = self.common()?;
        for folder in self.session.config.workspace.project_folders() {
            rules.read_around_secrets(&folder)?;
        }
        // These are the machine's own. They are opened only while they hold nothing of the user's, as in CI.
        if holds_nothing_usable("/dev/shm") {
            rules.grant(Path::new("/dev/shm"), writable())?;
        }
        if holds_nothing_usable("/dev/pts") {
            rules.grant(Path::new("/dev/pts"), writable())?;
            rules.grant(Path::new("/dev/ptmx"), writable())?;
        }
        rules.finish()
    }

    fn common(&self) -> Result<Rules<'_>> {
        let workspace = &self.session.config.workspace;
        let version = ABI::from(self.landlock as i32);
        let mut ruleset =
            Ruleset::default().handle_access(AccessFs::from_all(version.min(ABI::V9)))?;
        if version >= ABI::V6 {
            ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
        }
        let mut rules = Rules {
            created: ruleset.create()?,
            handled: AccessFs::from_all(version.min(ABI::V9)),
            hidden: &self.plan.hidden,
        };
        let public = workspace.public_places().iter().map(PathBuf::as_path);
        for place in public.chain(["/etc", "/proc", "/sys"].map(Path::new)) {
            rules.read_around_secrets(place)?;
        }
        if self.plan.read {
            rules.grant(Path::new("/"), AccessFs::ReadDir.into())?;
            for entry in fs::read_dir("/")?.flatten() {
                if entry.file_name() != "dev" {
                    rules.read_around_secrets(&entry.path())?;
                }
            }
        }
        for program in workspace
            .sandboxed_programs
            .iter()
            .filter(|program| program.is_file())
        {
            rules.grant(program, readable())?;
        }
        for device in ["/dev/random", "/dev/urandom"] {
            rules.grant(Path::new(device), readable())?;
        }
        // A command has no terminal, so /dev/tty can only lead to one that it has made.
        for device in ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"] {
            rules.grant(Path::new(device), writable())?;
        }
        rules.grant(self.session.scratch()?.path(), readable())?;
        for folder in self.writable {
            rules.grant(folder, writable())?;
        }
        if let Some(folder) = self.sockets_in {
            rules.grant(folder, AccessFs::ResolveUnix.into())?;
        }
        Ok(rules)
    }
}

fn readable() -> BitFlags<AccessFs> {
    AccessFs::from_read(ABI::V5)
}

fn writable() -> BitFlags<AccessFs> {
    AccessFs::from_all(ABI::V5) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
}

fn holds_nothing_usable(folder: &str) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.all(|entry| entry.file_name() == "ptmx" || !may_access(&entry.path(), false))
}

struct Rules<'a> {
    created: RulesetCreated,
    handled: BitFlags<AccessFs>,
    hidden: &'a BTreeSet<PathBuf>,
}

impl Rules<'_> {
    fn grant(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
        let access = access & self.handled;
        // A link would get the rights for its target, wherever that is.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened =
            rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        // What cannot be opened is gone or out of reach already.
        if let Ok(opened) = opened
            && !access.is_empty()
        {
            (&mut self.created).add_rule(PathBeneath::new(opened, access))?;
        }
        Ok(())
    }

    /// A folder with a secret in it is granted entry by entry.
    fn read_around_secrets(&mut self, path: &Path) -> Result<()> {
        let next_hidden = self.hidden.range(path.to_owned()..).next();
        let Some(secret) = next_hidden.filter(|secret| secret.starts_with(path)) else {
            return self.grant(path, readable());
        };
        if secret == path || path.is_symlink() {
            return Ok(());
        }
        self.grant(path, AccessFs::ReadDir.into())?;
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            self.read_around_secrets(&entry.path())?;
        }
        Ok(())
    }

    fn finish(self) -> Result<OwnedFd> {
        Option::<OwnedFd>::from(self.created).context("Landlock is not available")
    }
}
