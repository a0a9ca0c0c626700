//! Notices a model that goes round in circles: the same calls with the same results, again and again.

use std::hash::{BuildHasher, RandomState};

use crate::types::message::{CallStatus, ToolResult};
use crate::types::outcome::Stop;
use crate::types::reply::ToolCall;

/// The lengths of cycles, each with how often it must come round to stop the run.
const CYCLES: [(usize, usize); 6] = [(1, 5), (2, 4), (3, 3), (4, 3), (5, 3), (6, 3)];
/// A call that took this long was waiting for something, which is no repeat.
const WAIT_MS: f64 = 1_000.0;

#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    /// A hash of each call and its result, since the last wait.
    seen: Vec<u64>,
    last_tool: String,
}

impl Repeats {
    pub fn observe(&mut self, call: &ToolCall, result: &ToolResult) {
        // The time of a denied call is the user's.
        if result.timing.ms >= WAIT_MS && result.status != CallStatus::Denied {
            self.seen.clear();
            return;
        }
        self.seen.push(
            self.hasher
                .hash_one((&call.name, &call.arguments, &*result.text)),
        );
        self.last_tool.clone_from(&call.name);
    }

    pub fn check(&self) -> Result<(), Stop> {
        for (length, rounds) in CYCLES {
            let Some(start) = self.seen.len().checked_sub(length * rounds) else {
                continue;
            };
            let recent = &self.seen[start..];
            if recent
                .chunks(length)
                .all(|round| round == &recent[..length])
            {
                let tool = &self.last_tool;
                return Err(Stop::Limit(format!(
                    "stopped: the model keeps repeating its calls to {tool} with no new result"
                )));
            }
        }
        Ok(())
    }
}
