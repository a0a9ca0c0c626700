//! Child processes, and the facts about files and users that confining them needs.

mod files;
mod reaper;
mod usage;

pub use files::{
    Stamp, create_with_mode, free_space, is_executable, is_locked_by_owner, is_own_private_folder,
    is_world_readable, make_link, make_owner_writable, may_access, mode_of, open_regular,
    space_used, user_id,
};
pub use reaper::{Lifeline, Setup, leave_process_group, spawn};
pub use usage::{Memory, descendants, own_memory_of};

/// Each run holds two sockets, and the usual soft limit is 256 or 1,024 files.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
    limit.current = limit.current.max(Some(wanted));
    let _ = setrlimit(Resource::Nofile, limit);
}
