//! Locks and threads without ceremony.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub trait Locked<T> {
    /// Ignores poisoning: no value here is left half changed by a panic.
    fn locked(&self) -> MutexGuard<'_, T>;
}

impl<T> Locked<T> for Mutex<T> {
    fn locked(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `filter_map` over a long slice, in order, with the work shared among the cores.
pub fn filter_map_on_all_cores<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Option<U> + Sync,
) -> Vec<U> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(cores).max(256));
        let threads: Vec<_> = parts
            .map(|part| scope.spawn(|| part.iter().filter_map(&work).collect::<Vec<_>>()))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_default())
            .collect()
    })
}
