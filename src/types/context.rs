//! What belongs to one question and is shared with its sub-agents: the front end, cancellation, and the budget.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::event::{Event, Frontend, Silent};
use super::model::Delta;
use super::outcome::{Outcome, Stop};
use super::reply::Usage;
use crate::secrets::Secrets;
use crate::util::sync::Locked;
use crate::util::text;

/// How many sub-agents may run side by side.
const SUB_AGENTS: usize = 4;

/// Bounds on one question, sub-agents included.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Model replies, summaries aside.
    pub steps: usize,
    /// Input and output tokens together.
    pub tokens: Option<u64>,
    /// In US dollars.
    pub cost: Option<f64>,
    /// From start to end.
    pub time: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            steps: 50,
            tokens: None,
            cost: None,
            time: None,
        }
    }
}

/// A bound that several runs share, such as a user's cost for the day.
pub trait Budget: Send + Sync {
    /// Called before each step. The error says which bound was hit, and ends the run.
    fn check(&self) -> Result<(), String>;

    /// Called for each reply that was paid for.
    fn charge(&self, usage: Usage);
}

/// One run's surroundings. Make a new one for each question.
#[derive(Clone)]
pub struct Context {
    pub(crate) frontend: Arc<dyn Frontend>,
    pub(crate) cancel: CancellationToken,
    /// 0 for the agent, and 1 for its sub-agents.
    pub(crate) depth: usize,
    /// While planning, nothing may change, whatever was granted.
    pub(crate) look_only: bool,
    pub(crate) sub_agent_permits: Arc<Semaphore>,
    /// Kept out of notices, warnings and reasons for retries, which quote what servers and programs said.
    secrets: Arc<Secrets>,
    budget: Option<Arc<dyn Budget>>,
    totals: Arc<Mutex<Totals>>,
}

/// What a run and its sub-agents have added up so far.
#[derive(Default)]
pub(crate) struct Totals {
    pub steps: usize,
    /// Steps under way, so that sub-agents side by side cannot overshoot the bound.
    pending_steps: usize,
    /// `None` until a model has replied.
    pub usage: Option<Usage>,
    /// Estimated where the provider reported none.
    tokens: u64,
    /// A call was denied because no one was there to ask.
    pub denied: bool,
    pub warnings: Vec<String>,
}

impl Default for Context {
    fn default() -> Self {
        Self::new(Arc::new(Silent))
    }
}

impl Context {
    /// A run that reports to `frontend`.
    pub fn new(frontend: Arc<dyn Frontend>) -> Self {
        Self {
            frontend,
            cancel: CancellationToken::new(),
            depth: 0,
            look_only: false,
            sub_agent_permits: Arc::new(Semaphore::new(SUB_AGENTS)),
            secrets: Arc::default(),
            budget: None,
            totals: Arc::default(),
        }
    }

    /// Stops the run. Its session stays valid.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// The same run, which also draws on `budget`.
    pub fn with_budget(self, budget: Arc<dyn Budget>) -> Self {
        Self {
            budget: Some(budget),
            ..self
        }
    }

    /// The same run, which also stops when `token` is cancelled.
    pub(crate) fn stopped_by(self, token: &CancellationToken) -> Self {
        Self {
            cancel: token.child_token(),
            ..self
        }
    }

    /// The same run, unable to change anything. Its answer is a plan, so no check judges it.
    pub(crate) fn looking_only(self) -> Self {
        Self {
            look_only: true,
            ..self
        }
    }

    /// The same run, which keeps these secrets out of what it tells the user.
    pub(crate) fn hiding(&self, secrets: &Arc<Secrets>) -> Self {
        Self {
            secrets: secrets.clone(),
            ..self.clone()
        }
    }

    pub(crate) fn for_sub_agent(&self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self.clone()
        }
    }

    pub(crate) fn emit(&self, event: Event) {
        if self.depth == 0 {
            return self.frontend.event(&event);
        }
        match event {
            // A sub-agent's words are not the answer.
            Event::Step { .. }
            | Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::CallProgress { .. }
            | Event::Done(_) => {}
            Event::Retry { reason, .. } => {
                self.notice(&format!("a sub-agent tries again: {reason}"))
            }
            _ => self.frontend.event(&event),
        }
    }

    /// Tells the user something, unless they asked for quiet.
    pub fn notice(&self, text: &str) {
        let text = self.secrets.scrub(text);
        self.emit(Event::Notice { text: &text });
    }

    /// Tells the user something that they must know. It is said once, and is kept in the outcome.
    pub fn warn(&self, text: &str) {
        let text = self.secrets.scrub(text).into_owned();
        if self.totals().warnings.contains(&text) {
            return;
        }
        self.emit(Event::Warning { text: &text });
        self.totals().warnings.push(text);
    }

    /// Passes on what a model has to tell the user beside its reply.
    pub(crate) fn relay(&self, news: Delta) {
        match news {
            Delta::Retry(reason, wait) => {
                let reason = self.secrets.scrub(reason);
                self.emit(Event::Retry {
                    reason: &reason,
                    wait_s: wait.as_secs_f64(),
                });
            }
            Delta::Notice(text) => self.notice(text),
            Delta::Warning(text) => self.warn(text),
            Delta::Progress(what, done, total) => self.emit(Event::Progress { what, done, total }),
            _ => {}
        }
    }

    pub(crate) fn totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.locked()
    }

    pub(crate) fn add_totals_to(&self, outcome: &mut Outcome) {
        let totals = self.totals();
        outcome.steps = totals.steps;
        outcome.usage = totals.usage.unwrap_or_default();
        outcome.denied = totals.denied;
        outcome.warnings.clone_from(&totals.warnings);
    }

    pub(crate) fn steps_left(&self, limits: &Limits) -> usize {
        let totals = self.totals();
        limits
            .steps
            .saturating_sub(totals.steps + totals.pending_steps)
    }

    /// Claims the next step, unless a bound was reached.
    pub(crate) fn claim_step(&self, limits: &Limits) -> Result<StepClaim, Stop> {
        if let Some(budget) = &self.budget {
            budget.check().map_err(Stop::Limit)?;
        }
        let mut totals = self.totals();
        let number = totals.steps + totals.pending_steps + 1;
        if number > limits.steps {
            let steps = text::count(limits.steps, "step");
            return Err(bound_hit(&format!("after {steps}"), "--max-steps"));
        }
        if limits.tokens.is_some_and(|most| totals.tokens >= most) {
            return Err(bound_hit(
                &format!("after {} tokens", totals.tokens),
                "--max-tokens",
            ));
        }
        if let (Some(most), Some(usage)) = (limits.cost, totals.usage) {
            let Some(cost) = usage.cost_usd else {
                return Err(Stop::Limit(
                    "stopped: the cost is unknown, so --max-cost cannot be kept".into(),
                ));
            };
            if cost >= most {
                return Err(bound_hit(&format!("at ${cost:.4}"), "--max-cost"));
            }
        }
        totals.pending_steps += 1;
        Ok(StepClaim {
            totals: self.totals.clone(),
            number,
        })
    }

    /// Adds a reply's usage. `estimated_tokens` counts if the provider reported none.
    pub(crate) fn charge(&self, usage: Usage, estimated_tokens: usize) {
        if let Some(budget) = &self.budget {
            budget.charge(usage);
        }
        let mut totals = self.totals();
        let tokens = match usage.input_tokens.saturating_add(usage.output_tokens) {
            0 => estimated_tokens as u64,
            reported => reported,
        };
        totals.tokens = totals.tokens.saturating_add(tokens);
        *totals.usage.get_or_insert(Usage::NOTHING) += usage;
    }
}

fn bound_hit(when: &str, flag: &str) -> Stop {
    Stop::Limit(format!("stopped {when}; raise {flag} to go further"))
}

/// A step under way. It counts only if the model replies.
pub(crate) struct StepClaim {
    totals: Arc<Mutex<Totals>>,
    pub number: usize,
}

impl StepClaim {
    pub fn replied(self) {
        self.totals.locked().steps += 1;
    }
}

impl Drop for StepClaim {
    fn drop(&mut self) {
        self.totals.locked().pending_steps -= 1;
    }
}
