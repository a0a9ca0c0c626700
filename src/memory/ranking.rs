//! Puts the results of searches in order.

use std::collections::HashMap;

/// An entry's id, and how well it fits.
pub type Scored = (i64, f32);

/// The `limit` highest scores, and of equal ones the newest.
pub fn best(mut scored: Vec<Scored>, limit: usize) -> Vec<Scored> {
    let order = |a: &Scored, b: &Scored| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
    if scored.len() > limit {
        scored.select_nth_unstable_by(limit, order);
        scored.truncate(limit);
    }
    scored.sort_unstable_by(order);
    scored
}

/// One order from two sorted lists, which count alike. BM25 has no fixed scale, so each is measured against its best.
pub fn fuse(lists: [Vec<Scored>; 2], limit: usize) -> Vec<Scored> {
    let mut totals = HashMap::<i64, f32>::new();
    for list in &lists {
        for (id, score) in list {
            *totals.entry(*id).or_default() += score / list[0].1;
        }
    }
    best(totals.into_iter().collect(), limit)
}
