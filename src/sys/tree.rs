//! Reading a tree of files and putting one back. Nothing here follows a link in a path's last part.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Type {
    File,
    Link,
    Folder,
    /// A pipe, a socket or a device.
    Special,
}

/// What the system knows of a path. Times are nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Stat {
    pub kind: Type,
    pub mode: u32,
    /// The user and the group.
    pub owner: (u32, u32),
    pub size: u64,
    pub inode: u64,
    /// How many names the file has.
    pub links: u64,
    pub modified: i64,
    /// When anything about it last changed. No program can set this time back.
    pub changed: i64,
}

#[allow(
    clippy::unnecessary_cast,
    reason = "the fields' types differ between systems"
)]
fn convert(stat: rustix::fs::Stat) -> Stat {
    let nanoseconds =
        |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest);
    Stat {
        kind: match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Type::File,
            FileType::Symlink => Type::Link,
            FileType::Directory => Type::Folder,
            _ => Type::Special,
        },
        mode: stat.st_mode as u32 & 0o7777,
        owner: (stat.st_uid, stat.st_gid),
        size: stat.st_size as u64,
        inode: stat.st_ino as u64,
        links: stat.st_nlink as u64,
        modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    }
}

pub fn stat(path: &Path) -> io::Result<Stat> {
    Ok(convert(rustix::fs::lstat(path)?))
}

/// An open folder. Looking names up in it is faster than looking up whole paths.
pub struct Folder(OwnedFd);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(path, flags, Mode::empty())?))
    }

    /// The entry `name`, or with `.` the folder itself.
    pub fn stat(&self, name: &OsStr) -> io::Result<Stat> {
        let stat = rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(convert(stat))
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }
}

/// Opens a file to read it. It does not wait if a pipe has taken the file's place.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Fills `buffer` from `offset`. Threads may share the file.
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Only root may give a file away. For others the owner is right already, so a failure is no error.
pub fn set_owner(path: &Path, (user, group): (u32, u32)) {
    let _ = std::os::unix::fs::lchown(path, Some(user), Some(group));
}

pub fn can_set_owner() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn create_link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

/// The reverse of `OsStr::as_encoded_bytes`.
pub fn name_from_bytes(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

/// The free bytes and all the bytes of the disk that holds `path`.
pub fn disk_space(path: &Path) -> io::Result<(u64, u64)> {
    let disk = rustix::fs::statvfs(path)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    Ok((free, disk.f_blocks.saturating_mul(disk.f_frsize)))
}
