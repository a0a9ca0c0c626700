//! A mount namespace in which everything is read-only but what was granted. Unlike Landlock it can take away:
//! it covers secrets and pins git's hooks inside a writable workspace, and it stops changes of mode and time.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};

use crate::workspace::Workspace;
use crate::workspace::survey::Findings;

#[derive(Clone, Copy)]
enum Treatment {
    Writable,
    /// Writable, but it cannot be renamed to make room for another.
    Pinned,
    ReadOnly,
    HiddenFile,
    HiddenFolder,
    /// Also mounted as /dev/shm, where programs keep their semaphores.
    SharedMemory,
}

pub struct Mounts {
    identity: Identity,
    /// Outer paths come before the paths inside them.
    steps: Vec<(CString, Treatment)>,
    workspace: CString,
}

impl Mounts {
    pub fn plan(
        workspace: &Workspace,
        scratch: &std::path::Path,
        findings: &Findings,
        write: bool,
    ) -> Result<Self> {
        let mut steps = vec![(scratch.to_owned(), Treatment::Writable)];
        // Not where it would cover the workspace or the scratch folder itself.
        if !workspace.root.starts_with("/dev/shm") && !scratch.starts_with("/dev/shm") {
            steps.push((scratch.to_owned(), Treatment::SharedMemory));
        }
        if write && workspace.contains(&workspace.root) {
            steps.push((workspace.root.clone(), Treatment::Writable));
            let mut protected: BTreeSet<_> = findings
                .protected
                .iter()
                .filter(|p| workspace.contains(p))
                .cloned()
                .collect();
            // What does not exist cannot be mounted over, and git runs hooks from a folder made later all the same.
            for config in findings
                .protected
                .iter()
                .filter(|path| path.ends_with(".git/config"))
            {
                let hooks = config.with_file_name("hooks");
                protected.extend(std::fs::create_dir(&hooks).is_ok().then_some(hooks));
            }
            let inside = |folder: &&Path| workspace.contains(folder) && *folder != workspace.root;
            let own_data = workspace
                .own_data
                .iter()
                .filter(|path| workspace.contains(path));
            own_data
                .clone()
                .filter(|path| !path.exists())
                .try_for_each(|path| crate::util::disk::create_private_dir(path))?;
            let above = protected
                .iter()
                .chain(own_data)
                .flat_map(|path| path.ancestors().skip(1))
                .filter(inside);
            steps.extend(
                above
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .map(|folder| (folder.to_owned(), Treatment::Pinned)),
            );
            steps.extend(
                protected
                    .into_iter()
                    .map(|path| (path, Treatment::ReadOnly)),
            );
            for secret in findings
                .secret
                .iter()
                .filter(|path| workspace.contains(path))
            {
                steps.push((
                    secret.clone(),
                    if secret.is_dir() {
                        Treatment::HiddenFolder
                    } else {
                        Treatment::HiddenFile
                    },
                ));
            }
        }
        let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let steps = steps
            .into_iter()
            .map(|(path, treatment)| Ok((c_path(&path)?, treatment)))
            .collect::<Result<_>>()?;
        Ok(Self {
            identity: Identity::current(),
            steps,
            workspace: c_path(&workspace.root)?,
        })
    }

    /// Runs between fork and exec, so it must not allocate.
    pub fn enter(&self) -> io::Result<()> {
        self.identity.enter_read_only_namespace()?;
        for (path, treatment) in &self.steps {
            match treat(path, *treatment) {
                Err(gone) if gone.kind() == io::ErrorKind::NotFound => {}
                other => other?,
            }
        }
        // The working folder still points below the new mounts.
        Ok(rustix::process::chdir(self.workspace.as_c_str())?)
    }
}

fn treat(path: &CStr, treatment: Treatment) -> io::Result<()> {
    if let Treatment::HiddenFolder = treatment {
        return Ok(mount(
            c"none",
            path,
            c"tmpfs",
            MountFlags::RDONLY,
            c"mode=000",
        )?);
    }
    if let Treatment::SharedMemory = treatment {
        return Ok(mount_bind_recursive(path, c"/dev/shm")?);
    }
    // A device that cannot be opened, not an empty file, which git would commit in the secret's place.
    mount_bind_recursive(
        if let Treatment::HiddenFile = treatment {
            c"/dev/null"
        } else {
            path
        },
        path,
    )?;
    match treatment {
        Treatment::Writable => {
            match set_attributes(path, 0, libc::MOUNT_ATTR_RDONLY, libc::AT_RECURSIVE) {
                // Something here was read-only before we came, and stays so.
                Err(_) => set_attributes(path, 0, libc::MOUNT_ATTR_RDONLY, 0).or(Ok(())),
                done => done,
            }
        }
        Treatment::Pinned => Ok(()),
        _ => set_attributes(
            path,
            libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV,
            0,
            libc::AT_RECURSIVE,
        ),
    }
}

fn set_attributes(path: &CStr, set: u64, clear: u64, flags: libc::c_int) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: set,
        attr_clr: clear,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: both pointers are valid for the call, and the size is that of the structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// The lines that keep our user and group the same inside a user namespace.
struct Identity {
    user: String,
    group: String,
}

impl Identity {
    fn current() -> Self {
        let (user, group) = (
            rustix::process::geteuid().as_raw(),
            rustix::process::getegid().as_raw(),
        );
        Self {
            user: format!("{user} {user} 1"),
            group: format!("{group} {group} 1"),
        }
    }

    fn enter_read_only_namespace(&self) -> io::Result<()> {
        // SAFETY: the process has one thread, and shares nothing that these flags would part it from.
        let unshare = |flags| unsafe { libc::unshare(flags) } == 0;
        // Root needs no user namespace, and in one it could not reach other users' files.
        if !unshare(libc::CLONE_NEWNS) {
            if !unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) {
                return Err(io::Error::last_os_error());
            }
            let maps = [
                (c"/proc/self/setgroups", "deny"),
                (c"/proc/self/uid_map", &self.user),
                (c"/proc/self/gid_map", &self.group),
            ];
            for (file, line) in maps {
                rustix::io::write(
                    rustix::fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                    line.as_bytes(),
                )?;
            }
        }
        mount_change(
            c"/",
            MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
        )?;
        set_attributes(c"/", libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE)
    }
}

/// Whether this system gives us a mount namespace. Trying is the only way to know.
pub fn available() -> bool {
    let identity = Identity::current();
    // SAFETY: the child makes only async-signal-safe calls and exits.
    unsafe {
        match libc::fork() {
            -1 => false,
            0 => libc::_exit(identity.enter_read_only_namespace().is_err().into()),
            child => {
                let mut status = 1;
                libc::waitpid(child, &mut status, 0) == child && status == 0
            }
        }
    }
}
