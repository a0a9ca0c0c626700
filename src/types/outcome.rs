//! How a run ends. `Outcome` is the object that `--json` prints.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::message::CallStatus;
use crate::types::reply::Usage;

/// The end of one question.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// `Ok` only with a complete answer.
    pub status: Status,
    /// The final answer as the model wrote it.
    pub answer: Option<String>,
    /// Why there is none, and what to do.
    pub error: Option<String>,
    /// The model that replied last.
    pub model: String,
    /// The id it was saved under.
    pub session: Option<String>,
    /// Model replies, those of sub-agents included.
    pub steps: usize,
    /// The whole run's.
    pub usage: Usage,
    /// In the model's order.
    pub tool_calls: Vec<CallSummary>,
    /// A call was denied because no one was there to ask.
    pub denied: bool,
    /// What the user must know about this run.
    pub warnings: Vec<String>,
    /// The paths in the workspace that it changed.
    pub changed: Vec<String>,
    /// The key or the account was refused, so other questions would fail too.
    #[serde(skip)]
    pub account_refused: bool,
    /// The bound that was hit is the one on time.
    #[serde(skip)]
    pub timed_out: bool,
}

impl Outcome {
    /// A run that could not start.
    pub(crate) fn failure(error: String) -> Self {
        Self {
            status: Status::Error,
            answer: None,
            error: Some(error),
            model: String::new(),
            session: None,
            steps: 0,
            usage: Usage::default(),
            tool_calls: Vec::new(),
            denied: false,
            warnings: Vec::new(),
            changed: Vec::new(),
            account_refused: false,
            timed_out: false,
        }
    }

    /// How a run ended, with nothing filled in yet of what it did.
    pub(crate) fn of(ending: Result<String, Stop>) -> Self {
        match ending {
            Ok(answer) => Self {
                status: Status::Ok,
                answer: Some(answer),
                error: None,
                ..Self::failure(String::new())
            },
            Err(Stop::Limit(why)) => Self {
                status: Status::Limit,
                ..Self::failure(why)
            },
            Err(Stop::Timeout(limit)) => {
                let why = format!(
                    "timed out after {} s; raise --timeout to go further",
                    limit.as_secs_f64()
                );
                Self {
                    status: Status::Limit,
                    timed_out: true,
                    ..Self::failure(why)
                }
            }
            Err(Stop::Error(why)) => Self::failure(why),
            Err(Stop::Account(why)) => Self {
                account_refused: true,
                ..Self::failure(why)
            },
            Err(Stop::Interrupted) => Self {
                status: Status::Interrupted,
                ..Self::failure("interrupted".into())
            },
        }
    }

    /// The answer, or the reason why there is none.
    pub fn into_answer(self) -> anyhow::Result<String> {
        self.answer
            .ok_or_else(|| anyhow::anyhow!(self.error.unwrap_or_default()))
    }
}

/// Why a run ended.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// With a complete answer.
    Ok,
    /// At a bound.
    Limit,
    /// With a failure.
    Error,
    /// It was cancelled.
    Interrupted,
}

/// One call of a run.
#[derive(Clone, Debug, Serialize)]
pub struct CallSummary {
    /// The tool.
    pub name: String,
    /// As the model sent them, mended JSON aside.
    pub arguments: Value,
    /// How it went.
    pub status: CallStatus,
}

/// Why a run ends with no answer.
#[derive(Debug)]
pub enum Stop {
    /// A bound was hit.
    Limit(String),
    /// This much time has passed.
    Timeout(std::time::Duration),
    /// Something failed.
    Error(String),
    /// The key or the account was refused.
    Account(String),
    /// The user cancelled.
    Interrupted,
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(format!("{error:#}"))
    }
}
