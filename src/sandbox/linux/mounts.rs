//! Plain functions over the system's calls for mounting. They run in a helper, inside the session's namespaces.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, move_mount, open_tree};

/// A copy of the mounts at and below a path, which is not attached anywhere yet.
pub struct Tree(OwnedFd);

impl Tree {
    /// If `path` is a link, the tree is that link.
    pub fn of(path: &Path) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
        Ok(Self(open_tree(CWD, path, flags)?))
    }

    /// No file in it can be changed, and no device opened.
    pub fn read_only(self) -> io::Result<Self> {
        let attributes = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV;
        let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
        set_attributes(self.0.as_raw_fd(), c"", attributes, flags)?;
        Ok(self)
    }

    pub fn attach(self, target: &Path) -> io::Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
        Ok(move_mount(self.0, c"", CWD, target, flags)?)
    }

    /// `attach`, in a folder of ours where the target may have to be made first.
    pub fn attach_making_room(self, target: &Path) -> io::Result<()> {
        let is_folder = File::from(self.0.try_clone()?).metadata()?.is_dir();
        if target.is_symlink() {
            fs::remove_file(target)?;
        }
        if is_folder {
            fs::create_dir_all(target)?;
        } else if !target.exists() {
            fs::create_dir_all(target.parent().unwrap_or(target))?;
            File::create_new(target)?;
        }
        self.attach(target)
    }
}

pub fn make_all_read_only() -> io::Result<()> {
    set_attributes(
        libc::AT_FDCWD,
        c"/",
        libc::MOUNT_ATTR_RDONLY,
        libc::AT_RECURSIVE,
    )
}

/// Only the mount at `path`, and none below it.
pub fn make_read_only(path: &Path) -> io::Result<()> {
    let mounted = File::open(path)?;
    set_attributes(
        mounted.as_raw_fd(),
        c"",
        libc::MOUNT_ATTR_RDONLY,
        libc::AT_EMPTY_PATH,
    )
}

fn set_attributes(
    from: libc::c_int,
    path: &CStr,
    attributes: u64,
    flags: libc::c_int,
) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let size = size_of_val(&change);
    // SAFETY: both pointers are valid for the call, and the size is that of the structure.
    match unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            from,
            path.as_ptr(),
            flags,
            &change,
            size,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Mounts a new file system of this kind.
pub fn new(kind: &str, target: &Path, options: &str) -> io::Result<()> {
    let options = CString::new(options)?;
    Ok(mount(
        kind,
        target,
        kind,
        MountFlags::NOSUID,
        options.as_c_str(),
    )?)
}

/// Shows `lower` at `target`, with every change going to `upper`. `work` is an empty folder on the same disk.
pub fn overlay(lower: &Path, upper: &Path, work: &Path, target: &Path) -> io::Result<()> {
    // By descriptor, since a comma or a colon in a path would be read as part of the options.
    let folders = [File::open(lower)?, File::open(upper)?, File::open(work)?];
    let [lower, upper, work] = folders.each_ref().map(path_of);
    // Without `volatile`, the end of the session would wait until the whole disk is flushed.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    new("overlay", target, &options)
}

/// A path that leads to what `opened` is, from any mount namespace.
pub fn path_of(opened: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", opened.as_fd().as_raw_fd())
}
