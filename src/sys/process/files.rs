//! Owners, modes, change times and free space.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::Access;

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn mode_of(meta: &Metadata) -> u32 {
    meta.mode() & 0o777
}

pub fn is_world_readable(meta: &Metadata) -> bool {
    meta.mode() & 0o004 != 0
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|meta| meta.is_file() && meta.mode() & 0o111 != 0)
}

/// Whether this user, outside any sandbox, may read `path`, or with `write` change it.
pub fn may_access(path: &Path, write: bool) -> bool {
    let access = if write {
        Access::WRITE_OK
    } else {
        Access::READ_OK
    };
    rustix::fs::access(path, access).is_ok()
}

/// Whether this user cannot look into `folder` now, but owns it and so could change that.
pub fn is_locked_by_owner(folder: &Path) -> bool {
    rustix::fs::access(folder, Access::READ_OK | Access::EXEC_OK).is_err()
        && folder
            .symlink_metadata()
            .is_ok_and(|meta| meta.is_dir() && meta.uid() == user_id())
}

/// Whether `path` is a folder, not a link to one, that only this user can enter.
pub fn is_own_private_folder(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|meta| meta.is_dir() && meta.uid() == user_id() && meta.mode() & 0o077 == 0)
}

/// Lets the owner change a folder again. A link is not followed.
pub fn make_owner_writable(folder: &Path) {
    if let Ok(meta) = folder.symlink_metadata()
        && meta.is_dir()
        && meta.mode() & 0o700 != 0o700
    {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(meta.mode() | 0o700));
    }
}

/// Makes a file that must not exist yet, so that no link can steer the write.
pub fn create_with_mode(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut options = File::options();
    let mut file = options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    file.write_all(content)?;
    file.set_permissions(fs::Permissions::from_mode(mode))
}

/// Opens a regular file. It follows no link and waits on no pipe that a command put in the file's place.
pub fn open_regular(path: &Path, write: bool) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .write(write)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

pub fn make_link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// The bytes that are free on the disk that holds `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok()?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The bytes that `path` and all below it take on the disk.
pub fn space_used(path: &Path) -> u64 {
    let mut total = 0;
    let mut pending = vec![path.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(meta) = entry.metadata() else { continue };
            total += meta.blocks() * 512;
            if meta.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    total
}

/// Differs after any change to a file, or to the list of a folder's entries.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Stamp {
    inode: u64,
    time: SystemTime,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::from(&path.symlink_metadata().ok()?))
    }

    /// For a folder, a stamp that differs only when another folder has taken its place.
    pub fn of_identity(path: &Path) -> Option<Self> {
        let meta = path.symlink_metadata().ok()?;
        let mut stamp = Self::from(&meta);
        if meta.is_dir() {
            stamp.time = meta.created().unwrap_or(stamp.time);
        }
        Some(stamp)
    }

    fn from(meta: &Metadata) -> Self {
        let since_1970 = Duration::new(meta.ctime().max(0) as u64, meta.ctime_nsec() as u32);
        Self {
            inode: meta.ino(),
            time: SystemTime::UNIX_EPOCH + since_1970,
        }
    }

    pub fn is_after(&self, time: SystemTime) -> bool {
        self.time > time
    }

    /// Whether the change is old enough that a further one would get another time.
    pub fn is_settled(&self) -> bool {
        let age = self.time.elapsed().unwrap_or_default();
        age > Duration::from_millis(20)
    }
}
