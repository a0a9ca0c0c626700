//! Shares the work of a scan among the cores.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

/// Maps `work` over `items`, in order. Each core takes the next few that are free, as they differ much in cost.
pub fn on_all_cores<T: Sync, U: Send>(
    cancel: &CancellationToken,
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    const FEW: usize = 8;
    let parts: Vec<&[T]> = items.chunks(FEW).collect();
    let next = AtomicUsize::new(0);
    let worker = || -> Result<Vec<(usize, Vec<U>)>> {
        let mut done = Vec::new();
        loop {
            ensure!(!cancel.is_cancelled(), "the checkpoint was interrupted");
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(part) = parts.get(position) else {
                return Ok(done);
            };
            done.push((position, part.iter().map(&work).collect::<Result<_>>()?));
        }
    };
    let mut done = std::thread::scope(|scope| {
        let mut helpers = Vec::new();
        if parts.len() > 2 {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            helpers.extend((1..cores.min(8)).map(|_| scope.spawn(worker)));
        }
        let mut done = worker()?;
        for helper in helpers {
            done.extend(helper.join().ok().context("the checkpoint crashed")??);
        }
        anyhow::Ok(done)
    })?;
    done.sort_unstable_by_key(|(position, _)| *position);
    Ok(done.into_iter().flat_map(|(_, results)| results).collect())
}
