//! Runs ordinary code in a short-lived process that shares our memory and open files.
//!
//! A process with threads cannot enter a user namespace, and no process can leave one. The helper can enter, build
//! what is wanted there, and end. The calling thread sleeps meanwhile, so the helper stands in for it, and the values
//! and descriptors that it makes are simply ours.

use std::io;
use std::mem::zeroed;
use std::ptr::null_mut;

use anyhow::{Context, Result};
use libc::{c_int, c_void};

const STACK: usize = 2 << 20;

pub fn run<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut work = Some(work);
    let mut result = None;
    let mut once = || {
        if let Some(work) = work.take() {
            // Unwinding out of the helper would end the whole program.
            result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok();
        }
    };
    clone_and_wait(&mut once).context("cannot start a helper process")?;
    result.context("a helper process ended early")?
}

extern "C" fn start(work: *mut c_void) -> c_int {
    // SAFETY: it is the reference that `clone_and_wait` passed, and that frame waits for us.
    let work = unsafe { &mut *work.cast::<&mut dyn FnMut()>() };
    work();
    0
}

fn clone_and_wait(mut work: &mut dyn FnMut()) -> io::Result<()> {
    let mut stack: Vec<u128> = Vec::with_capacity(STACK / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK holds this thread until the helper has ended, so the stack and `work` outlive it and the
    // thread's local storage has one user at a time. Signals are blocked, so no handler of ours runs in the helper.
    unsafe {
        let mut all: libc::sigset_t = zeroed();
        let mut before: libc::sigset_t = zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let helper = libc::clone(start, top.cast(), flags, (&raw mut work).cast());
        let error = io::Error::last_os_error();
        if helper > 0 {
            libc::waitpid(helper, null_mut(), 0);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        if helper > 0 { Ok(()) } else { Err(error) }
    }
}
