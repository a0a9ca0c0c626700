//! Where a feature can step in around a turn and its calls, without a change to the loop.

use async_trait::async_trait;

use crate::session::Session;
use crate::tool::{CallContext, Output};
use crate::types::context::Context;
use crate::types::effect::Action;
use crate::types::message::CallStatus;
use crate::types::outcome::Outcome;
use crate::types::reply::ToolCall;

/// Code that the gate runs around each call, a sub-agent's too.
#[async_trait]
pub trait Hook: Send + Sync {
    /// Runs before the call is approved. An error refuses the call, and is the reason that the model is given.
    async fn before_tool(
        &self,
        _call: &ToolCall,
        _action: &Action,
        _cx: &CallContext,
    ) -> anyhow::Result<()> {
        Ok(())
    }

    /// Runs after a call that ran or failed, and may add to its result.
    async fn after_tool(
        &self,
        _call: &ToolCall,
        _action: &Action,
        _status: CallStatus,
        _output: &mut Output,
        _cx: &CallContext,
    ) {
    }

    /// Runs when the user's question has ended, in whatever way. Nothing cancels it, so it must bound its own time.
    async fn done(&self, _outcome: &Outcome, _cx: &CallContext) {}
}

/// Finds what is remembered about a question. It is sent after the question.
#[async_trait]
pub trait Recall: Send + Sync {
    async fn recall(&self, question: &str, session: &Session, cx: &Context) -> Option<String>;
}
