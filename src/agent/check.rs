//! Answer checks: what stands between a final reply and the user. Only what the user asked for judges its content.

use std::collections::HashMap;

use async_trait::async_trait;
use serde_json::Value;

use super::turn::Turn;
use crate::tool::CallContext;
use crate::types::outcome::Stop;

/// Judges an answer, and may send it back to the model.
#[async_trait]
pub trait Check: Send + Sync {
    /// `round` is how often this check has sent an answer back already; with it a check bounds itself.
    /// `turn` has the question and the results of the calls.
    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop>;

    /// Fails the run before its first request, if this check could never be made.
    fn can_run(&self, _cx: &CallContext) -> Result<(), Stop> {
        Ok(())
    }

    /// The JSON Schema that it holds answers to, which the model and the endpoint are then told.
    fn schema(&self) -> Option<&Value> {
        None
    }

    /// One line for the system prompt, which tells the model what it must pass.
    fn describe(&self) -> Option<String> {
        None
    }
}

/// What a check makes of an answer.
pub enum Verdict {
    /// The answer, perhaps tidied.
    Accept(String),
    /// What the model must put right.
    Revise(String),
}

/// How often each check has sent an answer back, by its position.
#[derive(Default)]
pub struct Reviews(HashMap<usize, usize>);

impl Reviews {
    pub async fn review(
        &mut self,
        turn: &mut Turn<'_>,
        mut answer: String,
    ) -> Result<Verdict, Stop> {
        if let Some(feedback) = turn.long_input.review(&turn.cx) {
            return Ok(Verdict::Revise(feedback));
        }
        for (position, check) in turn.checks().iter().enumerate() {
            let round = self.0.entry(position).or_default();
            match check.review(&answer, *round, turn).await? {
                Verdict::Accept(tidied) => answer = tidied,
                Verdict::Revise(feedback) => {
                    *round += 1;
                    turn.reshaping = check.schema().is_some();
                    return Ok(Verdict::Revise(feedback));
                }
            }
        }
        Ok(Verdict::Accept(answer))
    }
}
