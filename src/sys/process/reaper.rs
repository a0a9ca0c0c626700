//! Starts a program so that none of its processes can outlive its handle, or `agent` itself.
//!
//! Between us and the program sits a small forked process, the reaper. It waits until the program exits or a socket
//! from us closes, which also happens on `kill -9`. Then it kills all descendants, daemons included, and cleans up.
//!
//! All of this runs after a fork, where a lock that another thread held stays locked for ever. The C library resets
//! its allocator there, so memory can be allocated, but nothing may log, print or read the environment.

use std::io::{self, Read};
use std::mem::zeroed;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};

use libc::{c_int, pid_t};
use tokio::process::{Child, Command};

const LEFT_RUNNING: &str =
    "what it left running was stopped; to keep a program running, start it with `background`";

/// What happens around a program, in the forked processes.
#[derive(Default)]
pub struct Setup {
    /// Sends its standard error to its standard output, so that the two keep their order.
    pub one_stream: bool,
    /// Runs in the program's process, just before exec.
    pub confine: Option<Box<dyn Fn() -> io::Result<()> + Send + Sync>>,
    /// Runs in the reaper once all the program's processes have ended. It returns lines for `Lifeline::notes`.
    pub clean_up: Option<Box<dyn Fn() -> Vec<String> + Send + Sync>>,
}

/// Dropping it ends the program and all that it started.
pub struct Lifeline(UnixStream);

impl Lifeline {
    pub fn cut(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }

    /// What the reaper had to say. It is complete once the child has been waited for.
    pub fn notes(&self) -> Vec<String> {
        let mut said = Vec::new();
        if self.0.set_nonblocking(true).is_ok() {
            let _ = (&self.0).read_to_end(&mut said);
        }
        let said = String::from_utf8_lossy(&said);
        said.lines().map(str::to_owned).collect()
    }
}

/// Spawns `command` with no terminal. The child is the reaper, which exits with the program's status.
pub fn spawn(mut command: Command, setup: Setup) -> io::Result<(Child, Lifeline)> {
    let (watched, lifeline) = UnixStream::pair()?;
    // SAFETY: the closure takes no lock but the allocator's, and those in `setup` are held to the same.
    unsafe {
        command.pre_exec(move || {
            libc::setsid();
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => become_program(&setup),
                program => become_reaper(program, watched.as_raw_fd(), &setup),
            }
        });
    }
    Ok((command.spawn()?, Lifeline(lifeline)))
}

fn become_program(setup: &Setup) -> io::Result<()> {
    // SAFETY: these calls take plain numbers.
    unsafe {
        libc::setpgid(0, 0);
        libc::signal(libc::SIGXFSZ, libc::SIG_DFL);
        if setup.one_stream {
            libc::dup2(1, 2);
        }
    }
    match &setup.confine {
        Some(confine) => confine(),
        None => Ok(()),
    }
}

fn become_reaper(program: pid_t, lifeline: c_int, setup: &Setup) -> ! {
    // SAFETY: plain system calls on values of this frame, in a process that has one thread and never returns.
    unsafe {
        libc::setpgid(program, program);
        libc::dup2(lifeline, 0);
        close_from(1);
        // Another name, so that `killall -9 agent` leaves it to do its job.
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_NAME, c"reaper".as_ptr());

        let status = wait_for(program);
        let mut notes = Vec::new();
        if status.is_some() && has_lasting_children() {
            notes.push(LEFT_RUNNING.to_owned());
        }
        // Asked first, so that git can remove its lock files.
        libc::kill(-program, libc::SIGTERM);
        if status.is_none() {
            has_lasting_children();
        }
        libc::kill(-program, libc::SIGKILL);
        // Each death hands us the next generation of orphans.
        while has_living_children() && kill_children() {
            libc::waitpid(-1, null_mut(), 0);
        }
        if let Some(clean_up) = &setup.clean_up {
            notes.extend(clean_up());
        }
        if !notes.is_empty() {
            let text = notes.join("\n");
            libc::send(0, text.as_ptr().cast(), text.len(), libc::MSG_DONTWAIT);
        }
        let status = status.unwrap_or(libc::SIGKILL);
        libc::_exit(if libc::WIFEXITED(status) {
            libc::WEXITSTATUS(status)
        } else {
            128 + libc::WTERMSIG(status)
        })
    }
}

extern "C" fn wake(_: c_int) {}

/// The program's wait status, or `None` if the lifeline closed first. All other signals stay blocked from here on.
fn wait_for(program: pid_t) -> Option<c_int> {
    // SAFETY: plain system calls on values of this frame.
    unsafe {
        let mut all: libc::sigset_t = zeroed();
        libc::sigfillset(&mut all);
        let mut all_but_child = all;
        libc::sigdelset(&mut all_but_child, libc::SIGCHLD);
        libc::sigprocmask(libc::SIG_SETMASK, &all, null_mut());
        libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t);
        loop {
            let mut status = 0;
            let ended = libc::waitpid(-1, &mut status, libc::WNOHANG);
            if ended == program {
                return Some(status);
            }
            if ended > 0 {
                continue;
            }
            let mut readable: libc::fd_set = zeroed();
            libc::FD_SET(0, &mut readable);
            let none = null_mut();
            if libc::pselect(1, &mut readable, none, none, null(), &all_but_child) > 0 {
                return None;
            }
        }
    }
}

/// Some programs leave a helper to finish a small job, as `git commit` does. It gets a moment to do so.
fn has_lasting_children() -> bool {
    for _ in 0..100 {
        if !has_living_children() {
            return false;
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    true
}

fn has_living_children() -> bool {
    loop {
        // SAFETY: the status may be null.
        let ended = unsafe { libc::waitpid(-1, null_mut(), libc::WNOHANG) };
        if ended <= 0 {
            return ended == 0;
        }
    }
}

/// Kills the processes that left the group and were handed to us. False if there are none, or no way to tell.
fn kill_children() -> bool {
    let listed = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    for child in listed.split_whitespace().filter_map(|id| id.parse().ok()) {
        // SAFETY: it is a child that we have not waited for, so its id cannot have been reused.
        unsafe { libc::kill(child, libc::SIGKILL) };
    }
    !listed.is_empty()
}

/// # Safety
/// Nothing may use the descriptors afterwards.
unsafe fn close_from(first: c_int) {
    // SAFETY: as the caller promises.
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

/// Keeps `command` out of reach of signals to our process group, such as Ctrl-C.
pub fn leave_process_group(command: &mut std::process::Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}
