//! Takes what a server sends unasked, and passes it to the session whose call caused it, or else to no one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProgressNotificationParam,
    ProgressToken, ProtocolVersion, RequestId,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};

use super::elicit;
use crate::tool::CallContext;
use crate::types::context::Context;
use crate::types::event::Event;
use crate::util::sync::Locked;

/// How long a server may go on with a call that it was told to stop.
const LINGERING: Duration = Duration::from_secs(60);

/// The lock that a session holds while its user is asked something. Each has its own, so it also tells them apart.
type SessionLock = tokio::sync::Mutex<()>;

/// A request that the server is working on.
pub struct Call {
    run: Context,
    session: Arc<SessionLock>,
    /// Known once it is sent.
    pub ids: OnceLock<(RequestId, ProgressToken)>,
}

impl Call {
    pub fn new(cx: &CallContext) -> Self {
        Self {
            run: cx.run.clone(),
            session: cx.scope.asking.clone(),
            ids: OnceLock::new(),
        }
    }

    /// The reply to a question that `server` has for this call's user.
    pub async fn answer(&self, server: &str, question: &Value) -> Value {
        let form = async {
            let _one_question_at_a_time = self.session.lock().await;
            elicit::fill_form(server, question, &*self.run.frontend).await
        };
        match self.run.cancel.run_until_cancelled(form).await {
            Some(Some(content)) => json!({"action": "accept", "content": content}),
            Some(None) => json!({"action": "decline"}),
            None => json!({"action": "cancel"}),
        }
    }
}

pub struct Callers {
    pub server: String,
    calls: Mutex<Vec<Arc<Call>>>,
    /// The sessions that have given up on a call lately, and when.
    given_up: Mutex<Vec<(Weak<SessionLock>, Instant)>>,
    /// After the start, and when the server says so.
    pub must_list_tools: AtomicBool,
}

impl Callers {
    pub fn new(server: &str) -> Self {
        Self {
            server: server.to_owned(),
            calls: Mutex::default(),
            given_up: Mutex::default(),
            must_list_tools: true.into(),
        }
    }

    pub fn add(&self, call: &Arc<Call>) {
        self.calls.locked().push(call.clone());
    }

    pub fn remove(&self, call: &Arc<Call>, was_answered: bool) {
        self.calls
            .locked()
            .retain(|other| !Arc::ptr_eq(other, call));
        let mut given_up = self.given_up.locked();
        given_up.retain(|(_, when)| when.elapsed() < LINGERING);
        if !was_answered {
            given_up.push((Arc::downgrade(&call.session), Instant::now()));
        }
    }

    fn find(&self, has_ids: impl Fn(&(RequestId, ProgressToken)) -> bool) -> Option<Arc<Call>> {
        let calls = self.calls.locked();
        calls
            .iter()
            .find(|call| call.ids.get().is_some_and(&has_ids))
            .cloned()
    }

    /// Over HTTP, a question comes in the reply to its call. Over pipes nothing says which call it belongs to, so it
    /// is passed on only if all that could have caused it are of one session.
    fn cause_of_question(&self, origin: Option<&InboundStreamOrigin>) -> Option<Arc<Call>> {
        if let Some(InboundStreamOrigin::OutboundRequest(request)) = origin {
            return self.find(|(id, _)| id == request);
        }
        let calls = self.calls.locked();
        let newest = calls.last()?;
        let session = Arc::downgrade(&newest.session);
        let another_is_calling = calls
            .iter()
            .any(|call| !Arc::ptr_eq(&call.session, &newest.session));
        let given_up = self.given_up.locked();
        let another_gave_up = given_up
            .iter()
            .any(|(other, when)| !other.ptr_eq(&session) && when.elapsed() < LINGERING);
        if another_is_calling || another_gave_up {
            return None;
        }
        Some(newest.clone())
    }
}

impl ClientHandler for Callers {
    fn get_info(&self) -> ClientConfig {
        let capabilities =
            serde_json::from_value(json!({"elicitation": {"form": {}}})).unwrap_or_default();
        let config = ClientConfig::new(
            capabilities,
            Implementation::new("agent", env!("CARGO_PKG_VERSION")),
        );
        // This is offered in `initialize`, which later revisions do not have.
        config.with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let Some(call) = self.find(|(_, token)| *token == progress.progress_token) else {
            return;
        };
        // In thousandths, since servers also count in fractions.
        let (done, total) = match progress.total {
            Some(total) => (progress.progress / total * 1e3, Some(1_000)),
            None => (progress.progress, None),
        };
        let what = progress.message.as_deref().unwrap_or(&self.server);
        call.run.emit(Event::Progress {
            what,
            done: done as u64,
            total,
        });
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.must_list_tools.store(true, Ordering::Relaxed);
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        request: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let mut reply = json!({"action": "decline"});
        if let Some(call) = self.cause_of_question(request.extensions.get()) {
            let question = serde_json::to_value(question).unwrap_or_default();
            let answering = request
                .ct
                .run_until_cancelled(call.answer(&self.server, &question));
            reply = answering.await.unwrap_or(reply);
        } else {
            log::debug!(
                "a question of {} is declined, as it is not certain whose call it belongs to",
                self.server
            );
        }
        serde_json::from_value(reply)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

#[cfg(test)]
mod tests {
    use rmcp::model::NumberOrString;

    use super::*;

    fn start(callers: &Callers, session: &Arc<SessionLock>, id: i64) -> Arc<Call> {
        let id = NumberOrString::Number(id);
        let call = Arc::new(Call {
            run: Context::default(),
            session: session.clone(),
            ids: (id.clone(), ProgressToken(id)).into(),
        });
        callers.add(&call);
        call
    }

    #[test]
    fn a_question_goes_to_the_session_that_caused_it_or_to_none() {
        let callers = Callers::new("s");
        let mine = Arc::default();
        let theirs = Arc::default();
        let goes_to = |origin: Option<InboundStreamOrigin>, call: &Arc<Call>| {
            let cause = callers.cause_of_question(origin.as_ref());
            cause.is_some_and(|cause| Arc::ptr_eq(&cause, call))
        };
        let my_call = start(&callers, &mine, 1);
        assert!(goes_to(None, &my_call));

        let their_call = start(&callers, &theirs, 2);
        assert!(callers.cause_of_question(None).is_none());
        let in_my_reply = InboundStreamOrigin::OutboundRequest(NumberOrString::Number(1));
        assert!(goes_to(Some(in_my_reply), &my_call));

        callers.remove(&their_call, true);
        assert!(goes_to(None, &my_call));
        callers.remove(&start(&callers, &theirs, 3), false);
        assert!(callers.cause_of_question(None).is_none());
    }
}
