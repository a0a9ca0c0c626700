//! Ctrl-C and termination, as the exit statuses that shells give them.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering::Relaxed};

use tokio::signal::unix::{SignalKind, signal};

pub const INTERRUPTED: u8 = 130;
pub const TERMINATED: u8 = 143;
const HUNG_UP: u8 = 129;

/// The status of a signal that came since the last wait for one began, or 0.
static RECEIVED: AtomicU8 = AtomicU8::new(0);

static FROM_KEYBOARD: AtomicBool = AtomicBool::new(false);

/// For code that keeps the runtime from running, and so has to ask.
pub fn received() -> Option<u8> {
    match RECEIVED.load(Relaxed) {
        0 => None,
        status => Some(status),
    }
}

fn note_signals() {
    static REGISTERED: Once = Once::new();
    RECEIVED.store(0, Relaxed);
    REGISTERED.call_once(|| {
        for (number, status) in [(libc::SIGINT, INTERRUPTED), (libc::SIGTERM, TERMINATED)] {
            // SAFETY: the handler only reads the sender, which both signals have, and stores two numbers.
            let _ = unsafe {
                signal_hook_registry::register_sigaction(number, move |info| {
                    RECEIVED.store(status, Relaxed);
                    FROM_KEYBOARD.store(info.si_pid() == 0, Relaxed);
                })
            };
        }
    });
}

async fn next(kind: SignalKind) {
    match signal(kind) {
        Ok(mut signals) => drop(signals.recv().await),
        Err(_) => std::future::pending().await,
    }
}

/// Under `nohup`, a hang-up stays ignored.
fn is_ignored(number: libc::c_int) -> bool {
    // SAFETY: this only reads the present action into a value of the right type.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Waits for a signal that asks us to stop.
pub async fn stop() -> u8 {
    note_signals();
    tokio::select! {
        () = next(SignalKind::interrupt()) => INTERRUPTED,
        () = next(SignalKind::terminate()) => TERMINATED,
        () = next(SignalKind::hangup()), if !is_ignored(libc::SIGHUP) => HUNG_UP,
    }
}

/// The result of `work`, or the exit status of the signal that dropped it.
pub async fn unless_stopped<T>(work: impl Future<Output = T>) -> Result<T, u8> {
    tokio::select! {
        biased;
        status = stop() => Err(status),
        result = work => Ok(result),
    }
}

/// Lets `work` end in good order: a signal calls `cancel`, and its exit status comes back beside the result.
pub async fn cancelling<T>(
    work: impl Future<Output = T>,
    cancel: impl FnOnce(),
) -> (T, Option<u8>) {
    let mut work = std::pin::pin!(work);
    match unless_stopped(&mut work).await {
        Ok(result) => (result, None),
        Err(status) => {
            cancel();
            (work.await, Some(status))
        }
    }
}

/// A shell goes on with its loop or script after Ctrl-C, unless the command dies of it. It shows that as 130 too.
pub fn die_of_ctrl_c() {
    let has_shell = rustix::process::getsid(None) != Ok(rustix::process::getpid());
    if FROM_KEYBOARD.load(Relaxed) && has_shell {
        // SAFETY: no handler is involved.
        unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::raise(libc::SIGINT);
        }
    }
}

/// Does what Ctrl-Z does. On the main thread, it returns only when the job is continued.
pub fn suspend_job() {
    let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
}

/// Makes a write past the limit on file size an error to handle, not the end of the process.
pub fn ignore_file_size_limit() {
    // SAFETY: ignoring a signal involves no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// The number of a signal that is being held back, or 0.
static HELD_BACK: AtomicI32 = AtomicI32::new(0);

extern "C" fn hold_back(number: libc::c_int) {
    HELD_BACK.store(number, Relaxed);
}

/// While this lives, Ctrl-Z and Ctrl-\ wait for [`Deferred::deliver`], so that the terminal can be put right first.
pub struct Deferred(Vec<libc::c_int>);

impl Deferred {
    pub fn start() -> Self {
        let mut numbers = vec![libc::SIGTSTP, libc::SIGQUIT];
        numbers.retain(|number| !is_ignored(*number));
        let deferred = Self(numbers);
        deferred.set_action(hold_back as *const () as libc::sighandler_t);
        deferred
    }

    pub fn is_waiting(&self) -> bool {
        HELD_BACK.load(Relaxed) != 0
    }

    /// Lets the signal have its usual effect. After Ctrl-Z, this returns when the job is continued.
    pub fn deliver(&self) {
        self.set_action(libc::SIG_DFL);
        raise_held_back();
        self.set_action(hold_back as *const () as libc::sighandler_t);
    }

    fn set_action(&self, action: libc::sighandler_t) {
        for number in &self.0 {
            // SAFETY: the action is the default one, or a handler that only stores a number.
            unsafe { libc::signal(*number, action) };
        }
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        self.set_action(libc::SIG_DFL);
        raise_held_back();
    }
}

fn raise_held_back() {
    let number = HELD_BACK.swap(0, Relaxed);
    if number != 0 {
        // SAFETY: no handler is involved.
        unsafe { libc::raise(number) };
    }
}
