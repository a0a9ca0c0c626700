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
    /// Fewer items are not worth a thread.
    const SMALLEST_SHARE: usize = 256;
    let do_share = |share: &[T]| -> Vec<U> { share.iter().filter_map(&work).collect() };
    if items.len() <= SMALLEST_SHARE {
        return do_share(items);
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cores).max(SMALLEST_SHARE));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| do_share(share)))
            .collect();
        let mut results = Vec::new();
        for thread in threads {
            // A result with a share missing would pass for a whole one.
            results.extend(
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    })
}
