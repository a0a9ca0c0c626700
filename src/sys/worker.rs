//! What a worker process needs: this program's own path, and limits that the system enforces.

use std::io::{self, Write};
use std::path::PathBuf;

/// A path that starts this program again. On Linux it holds even after an upgrade has replaced the file.
pub fn this_program() -> io::Result<PathBuf> {
    let link = PathBuf::from("/proc/self/exe");
    if link.exists() {
        return Ok(link);
    }
    std::env::current_exe()
}

/// A worker's standard output, which no person reads.
pub fn pipe_to_parent() -> impl Write {
    io::stdout().lock()
}

/// Lowers the limits on memory and processor time. Where they are lower already, they stay.
#[cfg(unix)]
pub fn limit_this_process(bytes: u64, seconds: u64) {
    use rustix::process::{Resource, getrlimit, setrlimit};

    let limits = [
        (Resource::Data, bytes),
        (Resource::Cpu, seconds),
        (Resource::Core, 0),
    ];
    for (resource, most) in limits {
        let mut limit = getrlimit(resource);
        limit.current = Some(limit.current.map_or(most, |now| now.min(most)));
        let _ = setrlimit(resource, limit);
    }
}

/// Here only the parent's clock bounds a worker.
#[cfg(not(unix))]
pub fn limit_this_process(_bytes: u64, _seconds: u64) {}
