//! What belongs to one run and is shared with its sub-agents: the front end, cancellation, and what was spent.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::secrets::Secrets;
use crate::types::event::{Event, Frontend, Silent};
use crate::types::message::Usage;
use crate::types::model::Delta;
use crate::types::outcome::Stop;
use crate::util::sync::Locked;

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

/// One run's surroundings. Make a new one for each question.
#[derive(Clone)]
pub struct Context {
    pub(crate) frontend: Arc<dyn Frontend>,
    pub(crate) cancel: CancellationToken,
    pub(crate) depth: usize,
    /// Places for the sub-agents that may run side by side.
    pub(crate) sub_agents: Arc<Semaphore>,
    spent: Arc<Mutex<Spent>>,
}

#[derive(Default)]
pub(crate) struct Spent {
    pub steps: usize,
    /// Steps under way, so that sub-agents side by side cannot overshoot the bound.
    pub pending_steps: usize,
    /// `None` until a model has replied.
    pub usage: Option<Usage>,
    /// Estimated where the provider reported none.
    pub tokens: u64,
    pub unattended_denial: bool,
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
            sub_agents: Semaphore::new(SUB_AGENTS).into(),
            spent: Arc::default(),
        }
    }

    /// Stops the run. Its session stays valid.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// The same run, which also stops when `token` is cancelled.
    pub(crate) fn stopped_by(self, token: &CancellationToken) -> Self {
        Self {
            cancel: token.child_token(),
            ..self
        }
    }

    pub(crate) fn child(&self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self.clone()
        }
    }

    pub(crate) fn emit(&self, event: Event) {
        // A sub-agent's words are not the answer.
        let is_speech = matches!(
            event,
            Event::Step { .. } | Event::Text { .. } | Event::Reasoning { .. } | Event::Done(_)
        );
        match event {
            Event::Retry { reason, .. } if self.depth > 0 => {
                self.notice(&format!("a sub-agent tries again: {reason}"))
            }
            _ if self.depth > 0 && is_speech => {}
            _ => self.frontend.event(&event),
        }
    }

    /// Tells the user something.
    pub fn notice(&self, text: &str) {
        self.emit(Event::Notice { text });
    }

    /// Passes on what a model has to tell the user beside its reply.
    pub(crate) fn relay(&self, news: Delta, secrets: &Secrets) {
        match news {
            Delta::Retry(reason, wait) => self.emit(Event::Retry {
                reason: &secrets.redact(reason),
                wait_s: wait.as_secs_f64(),
            }),
            Delta::Notice(text) => self.notice(&secrets.redact(text)),
            Delta::Progress(what, done, total) => self.emit(Event::Progress { what, done, total }),
            _ => {}
        }
    }

    pub(crate) fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.locked()
    }

    /// Claims the next step, unless a bound was reached.
    pub(crate) fn claim_step(&self, limits: &Limits) -> Result<StepClaim<'_>, Stop> {
        let mut spent = self.spent();
        let number = spent.steps + spent.pending_steps + 1;
        let stop = |reached: String, flag: &str| {
            Err(Stop::Limit(format!(
                "stopped {reached}; raise {flag} to go further"
            )))
        };
        if number > limits.steps {
            return stop(
                format!("after {}", crate::util::text::count(limits.steps, "step")),
                "--max-steps",
            );
        }
        if limits.tokens.is_some_and(|most| spent.tokens >= most) {
            return stop(format!("after {} tokens", spent.tokens), "--max-tokens");
        }
        match limits.cost.zip(spent.usage.map(|usage| usage.cost_usd)) {
            Some((most, Some(cost))) if cost >= most => {
                return stop(format!("at ${cost:.4}"), "--max-cost");
            }
            Some((_, None)) => {
                return Err(Stop::Limit(
                    "stopped: the cost is unknown, so --max-cost cannot be kept".into(),
                ));
            }
            _ => spent.pending_steps += 1,
        }
        Ok(StepClaim { run: self, number })
    }

    pub(crate) fn charge(&self, usage: Usage, estimated_tokens: usize) {
        let mut spent = self.spent();
        let reported = usage.input_tokens.saturating_add(usage.output_tokens);
        spent.tokens = spent.tokens.saturating_add(if reported > 0 {
            reported
        } else {
            estimated_tokens as u64
        });
        *spent.usage.get_or_insert(Usage::NOTHING) += usage;
    }
}

/// A step under way. It counts only if the model replies.
pub(crate) struct StepClaim<'a> {
    run: &'a Context,
    pub number: usize,
}

impl StepClaim<'_> {
    pub fn replied(self) {
        self.run.spent().steps += 1;
    }
}

impl Drop for StepClaim<'_> {
    fn drop(&mut self) {
        self.run.spent().pending_steps -= 1;
    }
}
