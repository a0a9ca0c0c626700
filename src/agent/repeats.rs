//! Notices a model that goes round in circles: the same calls with the same results, again and again.

use std::hash::{BuildHasher, RandomState};

use crate::types::message::{Message, ToolCall};
use crate::types::outcome::Stop;

/// How often a cycle of one call, two calls and so on must come round to stop the run.
const ROUNDS: [usize; 6] = [5, 4, 3, 3, 3, 3];

#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    seen: Vec<u64>,
}

impl Repeats {
    /// `messages` ends with the results of `calls`.
    pub fn observe(&mut self, calls: &[ToolCall], messages: &[Message]) -> Result<(), Stop> {
        for (call, message) in calls.iter().zip(&messages[messages.len() - calls.len()..]) {
            if let Message::Tool(result) = message {
                self.seen.push(
                    self.hasher
                        .hash_one((&call.name, &call.arguments, &result.text)),
                );
            }
        }
        let cycles = |(length, rounds): (usize, usize)| {
            let recent = self
                .seen
                .len()
                .checked_sub(length * rounds)
                .map(|from| &self.seen[from..]);
            recent.is_some_and(|recent| recent[length..] == recent[..recent.len() - length])
        };
        if (1..).zip(ROUNDS).any(cycles) {
            let tool = calls.last().map_or("", |call| &call.name);
            return Err(Stop::Limit(format!(
                "stopped: the model keeps repeating its calls to {tool} with no new result"
            )));
        }
        Ok(())
    }
}
