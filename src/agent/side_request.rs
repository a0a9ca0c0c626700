//! A question to a model beside the conversation, such as for a summary. It costs tokens, but is no step.

use crate::secrets::Scanned;
use crate::session::record::Record;
use crate::session::scope::Scope;
use crate::tool::CallContext;
use crate::types::context::Context;
use crate::types::message::{Message, User};
use crate::types::model::{Delta, Model, ModelError, Preamble, Request};
use crate::types::reply::{Reply, Timing};

pub struct SideRequest {
    /// A word for the trace.
    pub purpose: &'static str,
    pub system: &'static str,
}

impl SideRequest {
    /// Asks `model`, with no tools.
    pub async fn ask(
        &self,
        model: &dyn Model,
        question: String,
        cx: &CallContext,
    ) -> Result<String, ModelError> {
        let preamble = Preamble {
            system: Scanned::trusted(self.system),
            ..Preamble::default()
        };
        let messages = [Message::User(User::agent_note(cx.scope.scan(question)))];
        let request = Request {
            preamble: &preamble,
            messages: &messages,
            folds: &[],
        };
        let timing = Timing::start();
        let mut reply = model
            .reply(&request, &|news| relay(news, &cx.scope, &cx.run))
            .await?;
        reply.timing = timing.stopped();
        let text = reply.text.clone();
        record(self.purpose, reply, request.tokens(), &cx.scope, &cx.run);
        Ok(text)
    }
}

/// Passes on a model's news, and charges for a reply that it threw away.
pub(super) fn relay(news: Delta, scope: &Scope, cx: &Context) {
    match news {
        Delta::Discarded(reply) => record("discarded", reply.clone(), 0, scope, cx),
        other => cx.relay(other),
    }
}

fn record(purpose: &str, reply: Reply, estimated_tokens: usize, scope: &Scope, cx: &Context) {
    charge(&reply, estimated_tokens, scope, cx);
    scope.journal.write(Record::Aside {
        purpose: purpose.into(),
        reply,
    });
}

/// Counts a reply against the run's bounds, and in the log that `agent usage` reads.
pub(super) fn charge(reply: &Reply, estimated_tokens: usize, scope: &Scope, cx: &Context) {
    cx.charge(reply.usage, estimated_tokens);
    if let Some(usage_log) = &scope.usage_log
        && let Err(error) = usage_log.add(reply)
    {
        log::debug!("cannot add to the log of usage: {error}");
    }
}
