//! The Linux sandbox. Landlock decides what can be read and written, seccomp shuts the network and the side doors,
//! and a mount namespace, where the system gives one, makes the exceptions inside a writable workspace.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, io};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use tokio::process::Command;

use super::mounts::{self, Mounts};
use super::{Access, Process, reaper, syscalls};
use crate::util::sync::Locked;
use crate::workspace::Workspace;
use crate::workspace::survey::Findings;

const RULES: ABI = ABI::V5;
/// The Landlock versions that first control truncation and signals.
const CONTROLS_TRUNCATION: i64 = 3;
const CONTROLS_SIGNALS: i64 = 6;

#[derive(Default)]
pub struct Jail {
    kernel: OnceLock<Kernel>,
    /// Building the rules opens hundreds of paths, so they are kept while nothing changes.
    last: Mutex<Option<Arc<Confinement>>>,
}

struct Kernel {
    landlock: i64,
    namespaces: bool,
}

struct Confinement {
    access: Access,
    findings: Findings,
    mounts: Option<Mounts>,
    ruleset: OwnedFd,
    filter: seccompiler::BpfProgram,
}

impl Jail {
    fn kernel(&self) -> &Kernel {
        self.kernel.get_or_init(|| Kernel {
            // SAFETY: with this flag the call only returns the version.
            landlock: unsafe {
                libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32)
            },
            namespaces: mounts::available(),
        })
    }

    fn works(&self) -> bool {
        let kernel = self.kernel();
        syscalls::SUPPORTED
            && (kernel.landlock >= CONTROLS_TRUNCATION
                || (kernel.landlock > 0 && kernel.namespaces))
    }

    pub fn shortfall(&self, access: Access) -> Option<&'static str> {
        if !self.works() {
            return Some(
                "this kernel has no usable Landlock, so the command would run with no sandbox",
            );
        }
        (access.write && !self.kernel().namespaces).then_some(
            "this system denies user namespaces, so the workspace's secrets and git hooks cannot be protected",
        )
    }

    pub fn spawn(
        &self,
        command: Command,
        workspace: &Workspace,
        scratch: &Path,
        findings: Findings,
        access: Access,
    ) -> Result<Process> {
        if !self.works() {
            return super::spawn_unconfined(command);
        }
        let kernel = self.kernel();
        // What does not exist cannot be mounted over.
        let forbidden = findings.forbidden().filter(|_| access.write);
        let forbidden = forbidden
            .map(|file| CString::new(file.into_os_string().into_vec()))
            .collect::<Result<_, _>>()?;
        let mut last = self.last.locked();
        let confinement = match &*last {
            Some(known) if known.access == access && known.findings == findings => known.clone(),
            _ => Arc::new(Confinement {
                mounts: kernel
                    .namespaces
                    .then(|| Mounts::plan(workspace, scratch, &findings, access.write))
                    .transpose()?,
                ruleset: ruleset(workspace, scratch, &findings.secret, access)?,
                filter: syscalls::filter(syscalls::Allowed {
                    network: access.net,
                    metadata: kernel.namespaces || access.write,
                    signals: kernel.landlock >= CONTROLS_SIGNALS,
                })?,
                access,
                findings,
            }),
        };
        *last = Some(confinement.clone());
        drop(last);
        reaper::spawn(command, forbidden, move || confinement.enter())
            .context("cannot start the command in the sandbox")
    }
}

impl Confinement {
    /// Runs between fork and exec, so it must not allocate.
    fn enter(&self) -> io::Result<()> {
        if let Some(mounts) = &self.mounts {
            mounts.enter()?;
        }
        // Root keeps its way into files that others own, and nothing else.
        let kept = rustix::thread::capabilities(None)?.permitted
            & (CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER);
        let sets = CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        };
        rustix::thread::set_capabilities(None, sets)?;
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: both calls take plain numbers. The first keeps descriptors that we inherited from the command.
        unsafe {
            libc::syscall(
                libc::SYS_close_range,
                3,
                libc::c_int::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            );
            if libc::syscall(
                libc::SYS_landlock_restrict_self,
                self.ruleset.as_raw_fd(),
                0,
            ) != 0
            {
                return Err(io::Error::last_os_error());
            }
        }
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())
    }
}

fn ruleset(
    workspace: &Workspace,
    scratch: &Path,
    secret: &BTreeSet<PathBuf>,
    access: Access,
) -> Result<OwnedFd> {
    let (read, everything) = (AccessFs::from_read(RULES), AccessFs::from_all(RULES));
    let write = everything & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let created = Ruleset::default()
        .handle_access(everything)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?;
    let mut rules = Rules { created, secret };
    let system = ["/etc", "/proc", "/sys"].map(Path::new);
    for place in workspace
        .public_places()
        .iter()
        .map(PathBuf::as_path)
        .chain(system)
    {
        rules.read_around_secrets(place)?;
    }
    if access.read {
        rules.grant(Path::new("/"), AccessFs::ReadDir.into())?;
        for entry in fs::read_dir("/")?
            .flatten()
            .filter(|entry| entry.file_name() != "dev" && !entry.path().is_symlink())
        {
            rules.read_around_secrets(&entry.path())?;
        }
    }
    for device in ["/dev/zero", "/dev/random", "/dev/urandom"] {
        rules.grant(Path::new(device), read)?;
    }
    rules.grant(Path::new("/dev/null"), write)?;
    rules.grant(scratch, write)?;
    match (workspace.contains(&workspace.root), access.write) {
        // New files must be readable too, so here the mounts hide the secrets.
        (true, true) => rules.grant(&workspace.root, write)?,
        (true, false) => rules.read_around_secrets(&workspace.root)?,
        (false, _) => {}
    }
    Option::<OwnedFd>::from(rules.created).context("Landlock is not available")
}

struct Rules<'a> {
    created: RulesetCreated,
    secret: &'a BTreeSet<PathBuf>,
}

impl Rules<'_> {
    fn grant(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
        // What cannot be opened is gone or out of reach already.
        if let Ok(opened) = PathFd::new(path) {
            (&mut self.created).add_rule(PathBeneath::new(opened, access))?;
        }
        Ok(())
    }

    /// Landlock only grants, so a folder with a secret in it is granted entry by entry.
    fn read_around_secrets(&mut self, path: &Path) -> Result<()> {
        let first_inside = self
            .secret
            .range(path.to_owned()..)
            .next()
            .filter(|secret| secret.starts_with(path));
        match first_inside {
            None => self.grant(path, AccessFs::from_read(RULES)),
            Some(secret) if secret == path => Ok(()),
            Some(_) => {
                self.grant(path, AccessFs::ReadDir.into())?;
                // A link gets the rights of its target, wherever that is.
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                let mut entries =
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
                entries.try_for_each(|entry| self.read_around_secrets(&entry.path()))
            }
        }
    }
}
