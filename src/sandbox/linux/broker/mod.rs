//! Judges the system calls that seccomp hands to us, on a system whose other layers cannot.
//!
//! A command could change the memory that a call points to after we have looked at it. So a call that names an
//! address or a path is never let through: we make it ourselves, on our own copy.

mod metadata;
mod sockets;

use std::io::{self, IoSliceMut};
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{Pid, getpgid};
pub use sockets::{OwnSockets, listeners_on};

use super::Prepared;
use super::syscalls::{Handling, SIGNALS};
use crate::sandbox::Host;
use crate::sandbox::confinement::Launch;
use crate::sandbox::proxy::Refusals;
use crate::sys::process::descendants;

/// Serves one command and all that it starts.
struct Broker {
    handling: Handling,
    net: bool,
    hosts: Vec<Host>,
    proxy_port: Option<u16>,
    writable: Vec<PathBuf>,
    own_sockets: Arc<OwnSockets>,
    refusals: Refusals,
}

/// A broker whose command has not started yet.
pub struct Waiting {
    broker: Broker,
    receiver: UnixStream,
}

impl Waiting {
    /// Also returns the socket on which the command's process sends us the filter's listener.
    pub(super) fn new(
        launch: &Launch,
        prepared: &Prepared,
        own_sockets: Arc<OwnSockets>,
    ) -> Result<(Self, OwnedFd)> {
        let (receiver, sender) = UnixStream::pair()?;
        let broker = Broker {
            handling: prepared.handling,
            net: launch.access.net,
            hosts: launch.access.hosts.clone(),
            proxy_port: launch.proxy_port,
            writable: prepared.writable.clone(),
            own_sockets,
            refusals: launch.refusals.clone(),
        };
        Ok((Self { broker, receiver }, sender.into()))
    }

    pub fn start(self, reaper: u32) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        rustix::net::recvmsg(
            &self.receiver,
            &mut [IoSliceMut::new(&mut [0])],
            &mut extra,
            flags,
        )?;
        let listener = extra.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let listener = Arc::new(listener.context("the sandbox sent no listener")?);
        let broker = Arc::new(self.broker);
        std::thread::Builder::new().spawn(move || broker.serve(&listener, reaper))?;
        Ok(())
    }
}

/// One call, whose thread waits for our answer.
struct Call {
    listener: Arc<OwnedFd>,
    id: u64,
    thread: u32,
    number: libc::c_long,
    arguments: [u64; 6],
}

enum Answer {
    /// We have made the call, and it returned 0.
    Done,
    /// The kernel makes it.
    Continue,
}

impl Broker {
    /// Until the command's last process has ended.
    fn serve(self: Arc<Self>, listener: &Arc<OwnedFd>, reaper: u32) {
        loop {
            let mut waiting = [PollFd::new(listener, PollFlags::IN)];
            if poll(&mut waiting, None) == Err(Errno::INTR) {
                continue;
            }
            if !waiting[0].revents().contains(PollFlags::IN) {
                return;
            }
            let Some(call) = Call::receive(listener) else {
                continue;
            };
            match call.number {
                libc::SYS_connect => self.connect(call),
                libc::SYS_bind => call.answer(self.bind(&call)),
                libc::SYS_listen => call.answer(self.listen(&call)),
                number if SIGNALS.contains(&number) => call.answer(signal(&call, reaper)),
                _ => call.answer(self.change_metadata(&call)),
            }
        }
    }

    fn may_write(&self, path: &std::path::Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }
}

/// A signal may go to the command's own processes. Its target is a plain number, which cannot change under us.
fn signal(call: &Call, reaper: u32) -> Result<Answer, Errno> {
    let target = call.arguments[0] as i32;
    let own = descendants(reaper);
    let group_of = |process: &u32| {
        getpgid(Pid::from_raw(*process as i32))
            .ok()
            .map(Pid::as_raw_pid)
    };
    let is_own = match target {
        0 => true,
        -1 => false,
        group if group < 0 => own
            .iter()
            .any(|process| group_of(process) == Some(group.wrapping_neg())),
        thread => own.contains(&process_of(thread as u32)?),
    };
    // SAFETY: signal 0 only asks whether the target exists.
    let exists = || unsafe { libc::kill(target, 0) } == 0;
    match is_own {
        true => Ok(Answer::Continue),
        false if target < -1 && !exists() => Err(Errno::SRCH),
        false => Err(Errno::PERM),
    }
}

fn process_of(thread: u32) -> Result<u32, Errno> {
    let status = std::fs::read_to_string(format!("/proc/{thread}/status")).unwrap_or_default();
    let listed = status.lines().find_map(|line| line.strip_prefix("Tgid:"));
    listed
        .and_then(|id| id.trim().parse().ok())
        .ok_or(Errno::SRCH)
}

fn last_error() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

impl Call {
    fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: all zeroes is what the call expects, and it writes no more than that structure.
        let notice = unsafe {
            let mut notice: libc::seccomp_notif = zeroed();
            let result = libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &mut notice,
            );
            (result == 0).then_some(notice)?
        };
        Some(Self {
            listener: listener.clone(),
            id: notice.id,
            thread: notice.pid,
            number: notice.data.nr.into(),
            arguments: notice.data.args,
        })
    }

    fn answer(&self, answer: Result<Answer, Errno>) {
        let mut response = libc::seccomp_notif_resp {
            id: self.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match answer {
            Ok(Answer::Done) => {}
            Ok(Answer::Continue) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Err(error) => response.error = -error.raw_os_error(),
        }
        // SAFETY: the call only reads the structure. It fails if the thread has died meanwhile.
        unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &response,
            )
        };
    }

    /// Up to `length` bytes of the caller's memory; fewer where its memory ends.
    fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0u8; length];
        let ours = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: length,
        };
        let theirs = libc::iovec {
            iov_base: address as *mut libc::c_void,
            iov_len: length,
        };
        // SAFETY: our buffer has that length, and the other address is only used by the kernel.
        let read = unsafe { libc::process_vm_readv(self.thread as i32, &ours, 1, &theirs, 1, 0) };
        bytes.truncate(usize::try_from(read).map_err(|_| last_error())?);
        Ok(bytes)
    }

    /// A path by which we reach what the caller calls `path`, if that is relative to its descriptor `from`.
    fn path_for_us(&self, from: i32, path: &[u8]) -> PathBuf {
        use std::os::unix::ffi::OsStringExt;
        let thread = self.thread;
        let (start, rest) = if let Some(rest) = path.strip_prefix(b"/proc/self/") {
            (format!("/proc/{thread}/"), rest)
        } else if path.starts_with(b"/") {
            (format!("/proc/{thread}/root"), path)
        } else {
            let slash = if path.is_empty() { "" } else { "/" };
            match from {
                libc::AT_FDCWD => (format!("/proc/{thread}/cwd{slash}"), path),
                descriptor => (format!("/proc/{thread}/fd/{descriptor}{slash}"), path),
            }
        };
        std::ffi::OsString::from_vec([start.as_bytes(), rest].concat()).into()
    }
}
