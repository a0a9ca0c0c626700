//! One question from its input to its outcome: the state that the loop carries.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;

use super::Agent;
use crate::session::Session;
use crate::session::record::Record;
use crate::tool::CallContext;
use crate::types::context::Context;
use crate::types::event::Event;
use crate::types::message::{CallStatus, Ending, Image, Reply, Timing, ToolCall, User};
use crate::types::model::ASSUMED_WINDOW;
use crate::types::outcome::{CallSummary, Outcome, Status, Stop};
use crate::util::sync::Locked;

/// A question. An empty one lets the model go on from where it stopped.
#[derive(Default)]
pub struct Input {
    /// What the user typed. Only URLs in here may be fetched unasked.
    pub typed: String,
    /// Piped input, attachments, or a prompt that came from elsewhere.
    pub material: String,
    /// Attached images.
    pub images: Vec<Image>,
}

impl Input {
    /// A question that the user typed.
    pub fn typed(text: &str) -> Self {
        Self {
            typed: text.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn append(&mut self, more: Self) {
        self.material = paragraphs(std::mem::take(&mut self.material), more.material);
        self.images.extend(more.images);
    }

    /// A question from a file, a request or another model.
    pub fn untrusted(text: &str) -> Self {
        Self {
            material: text.to_owned(),
            ..Self::default()
        }
    }
}

/// Joins two texts. The second may be large piped input, which is not copied.
fn paragraphs(mut first: String, mut second: String) -> String {
    if second.is_empty() {
        return first;
    }
    if !first.is_empty() {
        first.push_str("\n\n");
        second.insert_str(0, &first);
    }
    second
}

/// A source of background for a question, such as memory.
#[async_trait]
pub trait Briefing: Send + Sync {
    async fn background(&self, question: &str, session: &Session, cx: &Context) -> Option<String>;
}

/// A question being worked on.
pub struct Turn<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) session: &'a mut Session,
    pub(crate) cx: &'a Context,
    /// The text of the reply that is streaming, to be kept if the run stops.
    pub(super) streamed: Mutex<String>,
    pub(super) model: Option<String>,
    /// The last answer was sent back for its shape.
    pub(super) reshaping: bool,
    calls: Vec<CallSummary>,
}

pub async fn time_limit(limit: Option<Duration>) -> Stop {
    let Some(limit) = limit else {
        return std::future::pending().await;
    };
    tokio::time::sleep(limit).await;
    Stop::Timeout(limit)
}

impl<'a> Turn<'a> {
    pub(crate) fn new(agent: &'a Agent, session: &'a mut Session, cx: &'a Context) -> Self {
        session.journal.redact_with(&agent.policy.secrets);
        Self {
            agent,
            session,
            cx,
            streamed: Mutex::default(),
            model: None,
            reshaping: false,
            calls: Vec::new(),
        }
    }

    pub(super) async fn begin(
        &mut self,
        Input {
            typed,
            material,
            images,
        }: Input,
    ) {
        self.session.close_open_calls();
        let from_outside = !material.is_empty() || !images.is_empty();
        let mut text = paragraphs(typed.clone(), material);
        if text.is_empty() && images.is_empty() {
            return;
        }
        if let std::borrow::Cow::Owned(clean) = self.agent.policy.secrets.without_known(&text) {
            self.cx
                .notice("a secret of yours was taken out of the input");
            self.session
                .journal
                .set_note(crate::session::SAW_REDACTION, true.into());
            text = clean;
        }
        self.drop_refused_question();
        self.session.journal.note_typed(&typed);
        if from_outside {
            self.session.journal.note_outside_content();
        }
        let mut background = None;
        if let Some(briefing) = &self.agent.briefing {
            background = briefing.background(&text, self.session, self.cx).await;
        }
        self.session.record(Record::User(User {
            text,
            images,
            background,
            from_agent: false,
        }));
    }

    pub(crate) fn window(&self) -> usize {
        self.agent.model.info().window.unwrap_or(ASSUMED_WINDOW)
    }

    pub(crate) fn call_context(&self) -> CallContext {
        CallContext {
            run: self.cx.clone(),
            // A byte for each token of the window is about a quarter of it.
            result_limit: self.window().clamp(2_000, 40_000),
            model: self.agent.model.clone(),
            policy: self.agent.policy.clone(),
            journal: self.session.journal.clone(),
            tools: self.agent.tools.clone(),
            call_id: String::new(),
        }
    }

    pub(super) fn note_call(&mut self, call: &ToolCall, status: CallStatus) {
        let mut arguments = call.arguments.clone();
        self.agent.policy.secrets.redact_json(&mut arguments);
        self.calls.push(CallSummary {
            name: call.name.clone(),
            arguments,
            status,
        });
    }

    pub(super) fn finish(mut self, ending: Result<String, Stop>) -> Outcome {
        let model = self
            .model
            .take()
            .unwrap_or_else(|| self.agent.model.info().name);
        let text = std::mem::take(&mut *self.streamed.locked());
        if !text.is_empty() {
            let (model, timing) = (model.clone(), Timing::start());
            self.session.record(Record::Assistant(Reply {
                text,
                ending: Ending::Interrupted,
                model,
                timing,
                ..Reply::default()
            }));
        }
        for call in self.session.close_open_calls() {
            self.note_call(&call, CallStatus::Error);
        }
        let secrets = &self.agent.policy.secrets;
        let (account_refused, timed_out) = (
            matches!(ending, Err(Stop::Account(_))),
            matches!(ending, Err(Stop::Timeout(_))),
        );
        let (status, answer, error) = match ending {
            Ok(answer) => {
                let clean = secrets.without_known(&answer).into_owned();
                if clean != answer {
                    self.cx
                        .notice("a secret of yours was taken out of the answer");
                }
                (Status::Ok, Some(clean), None)
            }
            Err(Stop::Timeout(limit)) => (
                Status::Limit,
                None,
                Some(format!(
                    "timed out after {} s; raise --timeout to go further",
                    limit.as_secs_f64()
                )),
            ),
            Err(Stop::Limit(why)) => (Status::Limit, None, Some(why)),
            Err(Stop::Error(why) | Stop::Account(why)) => (Status::Error, None, Some(why)),
            Err(Stop::Interrupted) => (Status::Interrupted, None, Some("interrupted".into())),
        };
        let error = error.map(|why| secrets.redact(&why).into_owned());
        self.session.record(Record::Done {
            status,
            error: error.clone(),
        });
        if let Some(failure) = self.session.journal.take_failure() {
            self.cx.emit(Event::Warning { text: &failure });
        }
        let spent = self.cx.spent();
        let outcome = Outcome {
            status,
            answer,
            error,
            model,
            session: self.session.id(),
            steps: spent.steps,
            usage: spent.usage.unwrap_or_default(),
            tool_calls: self.calls,
            unattended_denial: spent.unattended_denial,
            account_refused,
            timed_out,
        };
        drop(spent);
        self.cx.emit(Event::Done(&outcome));
        outcome
    }
}
