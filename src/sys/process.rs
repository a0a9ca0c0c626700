//! This process and its limits.

/// Each run holds two sockets, and the usual soft limit is 256 or 1,024 files.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit
                .current
                .max(Some(limit.maximum.unwrap_or(u64::MAX).min(10_240))),
            ..limit
        },
    );
}
