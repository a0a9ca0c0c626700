//! `--max-cost` for all rows together.
//!
//! A row's cost is known only when it has been paid, so rows that run side by side could overshoot together. The first
//! row therefore runs alone, and after it only as many at a time as could all be as dear as the dearest so far.

use std::sync::Mutex;

use tokio::sync::Notify;

use crate::types::context::Budget;
use crate::types::reply::Usage;
use crate::util::sync::Locked;

/// Sums of prices are not exact, and five rows of 0.1 must fit into 0.5.
const ROUNDING: f64 = 1e-9;

pub struct JobBudget {
    most: f64,
    state: Mutex<State>,
    row_ended: Notify,
    /// Rows wait here, so that they start in order.
    queue: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    spent: f64,
    is_unknown: bool,
    running: usize,
    /// How many rows have ended with a reply, and the cost of the dearest.
    paid_rows: usize,
    dearest: f64,
}

impl JobBudget {
    pub fn new(most: f64) -> Self {
        Self {
            most,
            state: Mutex::default(),
            row_ended: Notify::new(),
            queue: tokio::sync::Mutex::default(),
        }
    }

    /// Waits until another row may start. The error says why none will. After `Ok`, call `end_row`.
    pub async fn start_row(&self) -> Result<(), String> {
        let _turn = self.queue.lock().await;
        while !self.try_to_start()? {
            self.row_ended.notified().await;
        }
        Ok(())
    }

    fn try_to_start(&self) -> Result<bool, String> {
        self.check()?;
        let mut state = self.state.locked();
        let left = self.most - state.spent + ROUNDING;
        if state.running > 0 {
            let at_worst = state.dearest * (state.running + 1) as f64;
            if state.paid_rows == 0 || at_worst > left {
                return Ok(false);
            }
        } else if state.paid_rows > 0 && state.spent / state.paid_rows as f64 > left {
            return Err(stopped_at(state.spent));
        }
        state.running += 1;
        Ok(true)
    }

    /// `cost` is `None` for a row that got no reply.
    pub fn end_row(&self, cost: Option<f64>) {
        let mut state = self.state.locked();
        state.running -= 1;
        if let Some(cost) = cost {
            state.paid_rows += 1;
            state.dearest = state.dearest.max(cost);
        }
        self.row_ended.notify_one();
    }
}

impl Budget for JobBudget {
    fn check(&self) -> Result<(), String> {
        let state = self.state.locked();
        if state.is_unknown {
            return Err("stopped: the cost is unknown, so --max-cost cannot be kept".into());
        }
        if state.spent >= self.most {
            return Err(stopped_at(state.spent));
        }
        Ok(())
    }

    fn charge(&self, usage: Usage) {
        let mut state = self.state.locked();
        match usage.cost_usd {
            Some(cost) => state.spent += cost,
            None => state.is_unknown = true,
        }
    }
}

fn stopped_at(spent: f64) -> String {
    format!("stopped at ${spent:.4}, as more would pass --max-cost")
}
