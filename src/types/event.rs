//! What a run tells its front end, and what it may ask. The core never prints.

use async_trait::async_trait;
use serde::Serialize;

use super::effect::Action;
use super::message::ToolResult;
use super::outcome::Outcome;
use super::reply::ToolCall;
use super::rights::{Right, Rights};
use crate::workspace::checkpoints::Changed;

/// Something that just happened. `--events` prints these.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields say what they are")]
#[non_exhaustive]
pub enum Event<'a> {
    /// A model is being asked. Text that came before was not the answer.
    Step { number: usize },
    /// A piece of the reply.
    Text { text: &'a str },
    /// A piece of the model's reasoning.
    Reasoning { text: &'a str },
    /// The model is writing a call, and has come this far.
    CallProgress { name: &'a str, bytes: usize },
    /// The reply so far is void, and the model is asked again.
    Retry { reason: &'a str, wait_s: f64 },
    /// A call starts. `depth` is 0 for the agent and 1 for its sub-agents.
    ToolCall {
        #[serde(flatten)]
        call: &'a ToolCall,
        #[serde(flatten)]
        action: &'a Action,
        depth: usize,
    },
    /// What the running call with this id has just printed.
    ToolOutput { id: &'a str, text: &'a str },
    /// A call has ended.
    ToolResult {
        #[serde(skip)]
        call: &'a ToolCall,
        #[serde(skip)]
        action: &'a Action,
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
    /// Something that the user may like to know.
    Notice { text: &'a str },
    /// Something that the user must know, such as a denied call or a failed save. The run goes on.
    Warning { text: &'a str },
    /// What the turn changed in the workspace, if anything. It comes just before `Done`.
    Changed(&'a Changed),
    /// The last event of a run.
    Done(&'a Outcome),
}

/// A request for rights that were not granted.
pub struct Approval {
    /// The call, with its id and arguments.
    pub call: ToolCall,
    /// What it would do.
    pub action: Action,
    /// The rights that it lacks.
    pub rights: Rights,
    /// Why it is asked, where the action does not say.
    pub reason: Option<Reason>,
}

/// Why a call needs approval.
#[derive(Clone)]
pub enum Reason {
    /// The file steers git, a tool or the agent itself.
    ProtectedFile,
    /// The sandbox cannot hold this command here, for this cause.
    WeakSandbox(String),
    /// The address is on this machine or its network.
    PrivateAddress,
    /// The model has read text that the user did not write.
    OutsideContent,
    /// The change could not be undone, for this cause.
    NoUndo(String),
}

impl Approval {
    /// Whether "always" may be offered. `all` and `secrets` are too much to hand over at a prompt.
    pub fn can_last(&self) -> bool {
        !self.rights.is_empty() && !self.rights.has(&Right::Secrets)
    }
}

/// The answer to an [`Approval`].
pub enum Decision {
    /// This call may run.
    Once,
    /// The rights are granted for the rest of the session.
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

    /// Asks for rights.
    async fn approve(&self, _approval: &Approval) -> Decision {
        Decision::Unattended
    }

    /// Puts a tool's question to the user.
    async fn ask(&self, _question: &str) -> Option<String> {
        None
    }

    /// Whether someone is there to approve a call.
    fn is_attended(&self) -> bool {
        false
    }

    /// What the user has typed since the last step. It is called before each step, and the model gets it.
    fn take_messages(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The front end that shows nothing and approves nothing.
pub struct Silent;

impl Frontend for Silent {}
