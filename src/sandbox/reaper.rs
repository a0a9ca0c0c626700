//! Starts a program so that none of its processes can outlive its handle, or `agent` itself.
//!
//! Between us and the program sits a small forked process, the reaper. It waits until the program exits or a pipe
//! from us closes, which also happens on `kill -9`. Then it kills all descendants, daemons included.
//! Everything here runs between fork and exec, so it must not allocate or lock.

use std::ffi::CString;
use std::io::{self, PipeWriter};
use std::mem::zeroed;
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};

use libc::{c_int, pid_t};
use tokio::process::{Child, Command};

/// A running program. Dropping it ends the program and all that it started.
pub struct Process {
    pub child: Child,
    pub(super) lifeline: Option<PipeWriter>,
}

impl Process {
    pub fn kill(&mut self) {
        self.lifeline = None;
    }
}

/// Spawns `command` with no terminal. `confine` runs in the new process just before exec. The `forbidden` files are
/// removed once all its processes have ended.
pub fn spawn(
    mut command: Command,
    forbidden: Vec<CString>,
    mut confine: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Process> {
    let (watched, lifeline) = io::pipe()?;
    // SAFETY: the closure makes only async-signal-safe calls, and `confine` is held to the same.
    unsafe {
        command.pre_exec(move || {
            libc::setsid();
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    libc::setpgid(0, 0);
                    libc::signal(libc::SIGXFSZ, libc::SIG_DFL);
                    confine()
                }
                program => reap(program, watched.as_raw_fd(), &forbidden),
            }
        });
    }
    Ok(Process {
        child: command.spawn()?,
        lifeline: Some(lifeline),
    })
}

extern "C" fn wake(_: c_int) {}

unsafe fn reap(program: pid_t, lifeline: c_int, forbidden: &[CString]) -> ! {
    // SAFETY: plain system calls on values of this frame, in a process that has one thread and never returns.
    unsafe {
        libc::setpgid(program, program);
        libc::dup2(lifeline, 0);
        close_from(1);
        let (mut all, mut all_but_child): (libc::sigset_t, libc::sigset_t) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::sigfillset(&mut all_but_child);
        libc::sigdelset(&mut all_but_child, libc::SIGCHLD);
        libc::sigprocmask(libc::SIG_SETMASK, &all, null_mut());
        libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t);
        // Another name, so that `killall -9 agent` leaves it to do its job.
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_NAME, c"reaper".as_ptr());

        let mut status = libc::SIGKILL;
        loop {
            let mut seen = 0;
            match libc::waitpid(-1, &mut seen, libc::WNOHANG) {
                ended if ended == program => {
                    status = seen;
                    break;
                }
                orphan if orphan > 0 => continue,
                _ => {}
            }
            let mut readable: libc::fd_set = zeroed();
            libc::FD_SET(0, &mut readable);
            if libc::pselect(
                1,
                &mut readable,
                null_mut(),
                null_mut(),
                null(),
                &all_but_child,
            ) > 0
            {
                break;
            }
        }
        libc::kill(-program, libc::SIGKILL);
        // Each death hands us the next generation of orphans.
        while libc::waitpid(-1, null_mut(), libc::WNOHANG) >= 0 && kill_children() {
            libc::waitpid(-1, null_mut(), 0);
        }
        for file in forbidden {
            libc::unlink(file.as_ptr());
        }
        libc::_exit(if libc::WIFEXITED(status) {
            libc::WEXITSTATUS(status)
        } else {
            128 + libc::WTERMSIG(status)
        })
    }
}

/// Kills the processes that left the group and were handed to us. False if there are none, or no way to tell.
fn kill_children() -> bool {
    let mut list = [0u8; 4096];
    let opened = rustix::fs::open(
        c"/proc/thread-self/children",
        rustix::fs::OFlags::RDONLY,
        rustix::fs::Mode::empty(),
    );
    let length = opened
        .and_then(|file| rustix::io::read(file, &mut list))
        .unwrap_or(0);
    let mut pid = 0;
    for byte in &list[..length] {
        if byte.is_ascii_digit() {
            pid = pid * 10 + pid_t::from(byte - b'0');
        } else if pid > 0 {
            // SAFETY: `pid` is a child that we have not waited for, so it cannot have been reused.
            unsafe { libc::kill(std::mem::take(&mut pid), libc::SIGKILL) };
        }
    }
    length > 0
}

unsafe fn close_from(first: c_int) {
    // SAFETY: the reaper uses no descriptor but 0 from here on.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) == 0 {
            return;
        }
        for descriptor in first..libc::getdtablesize().min(65_536) {
            libc::close(descriptor);
        }
    }
}
