//! Answer checks: what stands between a final reply and the user.

use std::collections::HashMap;

use async_trait::async_trait;
use serde_json::Value;

use super::turn::Turn;
use crate::types::outcome::Stop;
use crate::util::text;

/// Judges an answer, and may send it back to the model.
#[async_trait]
pub trait Check: Send + Sync {
    /// `round` is how often this check has sent an answer back already; with it a check bounds itself.
    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop>;

    /// The JSON Schema that it holds answers to, which the model and the endpoint are then told.
    fn schema(&self) -> Option<&Value> {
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

/// How often each check has sent an answer back.
#[derive(Default)]
pub struct Reviews(HashMap<usize, usize>);

impl Reviews {
    pub async fn review(
        &mut self,
        turn: &mut Turn<'_>,
        mut answer: String,
    ) -> Result<Verdict, Stop> {
        for (index, check) in turn.agent.checks.iter().enumerate() {
            let round = self.0.entry(index).or_default();
            match check.review(&answer, *round, turn).await? {
                Verdict::Accept(tidied) => answer = tidied,
                Verdict::Revise(feedback) => {
                    *round += 1;
                    turn.reshaping = check.schema().is_some();
                    let feedback = turn.agent.policy.secrets.redact(&feedback).into_owned();
                    turn.cx.notice(&format!(
                        "the answer was sent back: {}",
                        text::one_line(&feedback, 120)
                    ));
                    return Ok(Verdict::Revise(feedback));
                }
            }
        }
        Ok(Verdict::Accept(answer))
    }
}
