//! What a tree of processes uses. It is read from `/proc`, so on other systems there is nothing to report.

use std::fs;

/// The processes below `root`.
pub fn descendants(root: u32) -> Vec<u32> {
    let mut found = Vec::new();
    let mut pending = vec![root];
    while let Some(parent) = pending.pop() {
        let threads = fs::read_dir(format!("/proc/{parent}/task"));
        for thread in threads.into_iter().flatten().flatten() {
            let listed = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            for child in listed.split_whitespace().filter_map(|id| id.parse().ok()) {
                found.push(child);
                pending.push(child);
            }
        }
    }
    found
}

/// The bytes of memory that a process holds and that no file backs.
pub fn own_memory_of(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let parts = ["RssAnon:", "RssShmem:", "VmSwap:"];
    parts
        .iter()
        .filter_map(|name| bytes_in(&status, name))
        .sum()
}

/// The machine's memory, in bytes.
#[derive(Clone, Copy)]
pub struct Memory {
    pub total: u64,
    pub available: u64,
}

impl Memory {
    pub fn now() -> Option<Self> {
        let table = fs::read_to_string("/proc/meminfo").ok()?;
        Some(Self {
            total: bytes_in(&table, "MemTotal:")?,
            available: bytes_in(&table, "MemAvailable:")?,
        })
    }
}

/// The value of a line such as `MemTotal:  1024 kB`.
fn bytes_in(table: &str, name: &str) -> Option<u64> {
    let value = table.lines().find_map(|line| line.strip_prefix(name))?;
    let kilobytes: u64 = value.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes * 1024)
}
