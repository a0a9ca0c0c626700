//! Watches a command's memory, processes and scratch space, so that a runaway dies before the user's programs do.
//!
//! A limit on address space would break the runtimes that reserve far more than they use, and few users may make
//! a control group. So the command is measured while it runs.

use std::path::PathBuf;
use std::time::Duration;

use super::caches;
use super::session::Session;
use crate::sys::process::{Memory, descendants, free_space, own_memory_of, space_used};

pub const MOST_PROCESSES: usize = 4_096;
const FIRST_LOOK: Duration = Duration::from_millis(5);
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
const FASTEST_BYTES_A_MS: u64 = 8 << 20;
/// Of a disk, a command leaves this much free, or half of what it found.
const RESERVE: u64 = 1 << 30;

/// The size of a session's temporary folder. In a namespace it is held in memory.
pub fn largest_tmp() -> u64 {
    let quarter = Memory::now().map_or(u64::MAX, |memory| memory.total / 4);
    quarter.min(8 << 30)
}

/// Returns, with the reason, only if the processes below `reaper` must be stopped. With no session, never.
pub async fn exceeded(session: Option<&Session>, reaper: u32) -> String {
    let Some(session) = session else {
        return std::future::pending().await;
    };
    let mut folders = Vec::new();
    if let Some(scratch) = session.scratch.get() {
        folders.extend(Folder::new(scratch.path().to_owned(), largest_tmp));
    }
    if let Some(caches) = session.caches.get() {
        folders.extend(Folder::new(caches.folder.clone(), || caches::LARGEST));
    }
    let mut pause = FIRST_LOOK;
    loop {
        tokio::time::sleep(pause).await;
        if let Some(reason) = too_much(&descendants(reaper), Memory::now()) {
            return format!("it was stopped: {reason}");
        }
        for folder in &mut folders {
            if folder.is_too_large().await {
                if session
                    .caches
                    .get()
                    .is_some_and(|caches| caches.folder == folder.path)
                {
                    caches::discard_later(&folder.path);
                }
                return "it was stopped: its temporary files and caches were filling the disk"
                    .into();
            }
        }
        // A disk that is nearly full can fill between two looks.
        let least_free = folders
            .iter()
            .map(|folder| folder.free)
            .min()
            .unwrap_or(u64::MAX);
        pause =
            Duration::from_millis(least_free / FASTEST_BYTES_A_MS).clamp(FIRST_LOOK, BETWEEN_LOOKS);
    }
}

fn too_much(processes: &[u32], memory: Option<Memory>) -> Option<String> {
    if processes.len() > MOST_PROCESSES {
        return Some(format!("it had more than {MOST_PROCESSES} processes"));
    }
    let memory = memory?;
    if memory.available > memory.total / 20 {
        return None;
    }
    let held: u64 = processes
        .iter()
        .map(|process| own_memory_of(*process))
        .sum();
    let reason = format!(
        "it held {} MB, and the machine was running out of memory",
        held >> 20
    );
    (held > memory.total / 4).then_some(reason)
}

/// A folder on the disk that commands can write in with no right.
struct Folder {
    path: PathBuf,
    largest: fn() -> u64,
    reserve: u64,
    free: u64,
    /// Adding up a folder is slow, so it is done only once the disk has lost some more.
    measure_below: u64,
    last_size: u64,
}

impl Folder {
    fn new(path: PathBuf, largest: fn() -> u64) -> Option<Self> {
        let free = free_space(&path)?;
        let reserve = RESERVE.min(free / 2);
        Some(Self {
            path,
            largest,
            reserve,
            free,
            measure_below: free.saturating_sub(RESERVE).max(reserve),
            last_size: 0,
        })
    }

    async fn is_too_large(&mut self) -> bool {
        self.free = free_space(&self.path).unwrap_or(self.free);
        if self.free >= self.measure_below {
            return false;
        }
        let path = self.path.clone();
        let measured = tokio::task::spawn_blocking(move || space_used(&path));
        let size = measured.await.unwrap_or_default();
        // The disk may be filling for a reason that is not ours.
        let has_grown = size > self.last_size + self.reserve / 4;
        let is_low = self.free < self.reserve;
        self.last_size = size;
        self.measure_below = if is_low {
            self.free / 2
        } else {
            self.free.saturating_sub(RESERVE).max(self.reserve)
        };
        size > (self.largest)() || (is_low && has_grown)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_stopped_only_when_it_is_the_one_that_uses_too_much() {
        let this = [std::process::id()];
        let memory = |total, available| Some(Memory { total, available });
        assert_eq!(too_much(&this, memory(100_000, 50_000)), None);
        assert_eq!(too_much(&this, memory(1 << 50, 0)), None);
        assert!(
            too_much(&this, memory(100_000, 0))
                .unwrap()
                .contains("memory")
        );
        assert!(
            too_much(&[0; MOST_PROCESSES + 1], None)
                .unwrap()
                .contains("processes")
        );
    }
}
