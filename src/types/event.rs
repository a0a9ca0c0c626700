//! What a run tells its front end, and what it may ask. The core never prints.

use async_trait::async_trait;
use serde::Serialize;

use crate::types::message::{ToolCall, ToolResult};
use crate::types::outcome::Outcome;

/// Something that just happened. `--events` prints these.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Event<'a> {
    /// A model is being asked. Text that came before was not the answer.
    Step { number: usize },
    /// A piece of the reply.
    Text { text: &'a str },
    /// A piece of the model's reasoning.
    Reasoning { text: &'a str },
    /// The reply so far is void, and the model is asked again.
    Retry { reason: &'a str, wait_s: f64 },
    /// A call starts. `depth` is 0 for the agent and 1 for its sub-agents.
    ToolCall {
        #[serde(flatten)]
        call: &'a ToolCall,
        depth: usize,
    },
    /// A call has ended.
    ToolResult {
        #[serde(skip)]
        call: &'a ToolCall,
        #[serde(flatten)]
        result: &'a ToolResult,
        depth: usize,
    },
    /// How far a slow tool or download has come.
    Progress {
        what: &'a str,
        done: u64,
        total: Option<u64>,
    },
    /// The model's checklist.
    Plan { text: &'a str },
    /// A memory was saved.
    Remembered { id: i64, text: &'a str },
    /// Something that the user should know.
    Notice { text: &'a str },
    /// Something that went wrong without ending the run, such as a denied call or a failed save.
    Warning { text: &'a str },
    /// The last event of a run.
    Done(&'a Outcome),
}

/// A request for a right that was not granted.
pub struct Approval {
    /// Such as `write notes.txt`.
    pub action: String,
    /// The diff, the whole command, the URL or the arguments.
    pub detail: String,
    /// The right that it needs, as `--allow` spells it.
    pub right: String,
}

impl Approval {
    /// Whether "always" may be offered: `all` is too much to hand over at a prompt.
    pub fn can_last(&self) -> bool {
        self.right != "all"
    }
}

/// The answer to an [`Approval`].
pub enum Decision {
    /// This call may run.
    Once,
    /// The right is granted from now on.
    Always,
    /// No, with a reason for the model, which may be empty.
    No(String),
    /// No one is there to ask.
    Unattended,
}

/// Where a run's events go. By default they are dropped and nothing is approved.
#[async_trait]
pub trait Frontend: Send + Sync {
    /// Called as things happen. It should return quickly.
    fn event(&self, _event: &Event) {}

    /// Asks for a right.
    async fn approve(&self, _approval: &Approval) -> Decision {
        Decision::Unattended
    }

    /// Puts a tool's question to the user.
    async fn ask(&self, _question: &str) -> Option<String> {
        None
    }
}

/// The front end that shows nothing and approves nothing.
pub struct Silent;

impl Frontend for Silent {}
