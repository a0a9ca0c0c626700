//! Changes of mode, owner and time, where no read-only mount stops them. They work on what a command may write.

use std::fs;
use std::os::fd::OwnedFd;

use libc::AT_SYMLINK_NOFOLLOW;
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, Uid};
use rustix::io::Errno;

use super::{Answer, Broker, Call};
use crate::sandbox::linux::mounts::path_of;
use crate::sandbox::linux::syscalls::FCHMODAT2;

enum Change {
    Mode(u64),
    Owner(u64, u64),
    /// The address of two times, or 0 for now.
    Times(u64),
}

impl Broker {
    pub(super) fn change_metadata(&self, call: &Call) -> Result<Answer, Errno> {
        let [a, b, c, d, e, _] = call.arguments;
        // A descriptor, the address of a path from there or 0, flags, and the change.
        let (from, path, flags, change) = match call.number {
            libc::SYS_fchmod => (a, 0, 0, Change::Mode(b)),
            libc::SYS_fchmodat => (a, b, 0, Change::Mode(c)),
            FCHMODAT2 => (a, b, d, Change::Mode(c)),
            libc::SYS_fchown => (a, 0, 0, Change::Owner(b, c)),
            libc::SYS_fchownat => (a, b, e, Change::Owner(c, d)),
            libc::SYS_utimensat => (a, b, d, Change::Times(c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (libc::AT_FDCWD as u64, a, 0, Change::Mode(b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (libc::AT_FDCWD as u64, a, 0, Change::Owner(b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => (
                libc::AT_FDCWD as u64,
                a,
                AT_SYMLINK_NOFOLLOW as u64,
                Change::Owner(b, c),
            ),
            // Programs take this as a disk that has no extended attributes, and go on.
            _ => return Err(Errno::NOTSUP),
        };
        let target = open_target(
            call,
            from as i32,
            path,
            flags as i32 & AT_SYMLINK_NOFOLLOW != 0,
        )?;
        let through = path_of(&target);
        let real = fs::read_link(&through).map_err(|_| Errno::NOENT)?;
        // A pipe or a socket has no path, and so is the command's own.
        if real.is_absolute() && !self.may_write(&real) {
            return Err(Errno::ROFS);
        }
        match change {
            Change::Mode(mode) => rustix::fs::chmod(through, Mode::from_raw_mode(mode as u32))?,
            Change::Owner(user, group) => {
                let user = (user as u32 != u32::MAX).then(|| Uid::from_raw(user as u32));
                let group = (group as u32 != u32::MAX).then(|| Gid::from_raw(group as u32));
                rustix::fs::chownat(&target, "", user, group, AtFlags::EMPTY_PATH)?;
            }
            Change::Times(address) => {
                rustix::fs::utimensat(CWD, through, &read_times(call, address)?, AtFlags::empty())?;
            }
        }
        Ok(Answer::Done)
    }
}

fn open_target(
    call: &Call,
    from: i32,
    path_address: u64,
    keep_link: bool,
) -> Result<OwnedFd, Errno> {
    let mut path = Vec::new();
    if path_address != 0 {
        path = call.read(path_address, libc::PATH_MAX as usize)?;
        let end = path.iter().position(|byte| *byte == 0);
        path.truncate(end.ok_or(Errno::NAMETOOLONG)?);
    }
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    if keep_link && !path.is_empty() {
        flags |= OFlags::NOFOLLOW;
    }
    rustix::fs::open(call.path_for_us(from, &path), flags, Mode::empty())
}

fn read_times(call: &Call, address: u64) -> Result<Timestamps, Errno> {
    let mut numbers = [0, UTIME_NOW, 0, UTIME_NOW];
    if address != 0 {
        let bytes = call.read(address, size_of_val(&numbers))?;
        for (number, word) in numbers.iter_mut().zip(bytes.as_chunks().0) {
            *number = i64::from_ne_bytes(*word);
        }
    }
    let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
    Ok(Timestamps {
        last_access: time(numbers[0], numbers[1]),
        last_modification: time(numbers[2], numbers[3]),
    })
}
