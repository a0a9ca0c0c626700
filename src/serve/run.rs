//! One run for one user: what it needs, and the front end that it runs under.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use async_trait::async_trait;
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::conversation::Said;
use super::jobs::Jobs;
use super::refusal::Refusal;
use super::run_log::RunLog;
use super::users::User;
use crate::agent::Agent;
use crate::agent::hook::Hook;
use crate::checks::shape::Shape;
use crate::session::Session;
use crate::setup::App;
use crate::tool::CallContext;
use crate::types::context::Context;
use crate::types::effect::Action;
use crate::types::event::{Event, Frontend};
use crate::types::input::Input;
use crate::types::message::CallStatus;
use crate::types::outcome::{Outcome, Status};
use crate::types::reply::ToolCall;
use crate::ui;
use crate::util::schema;

pub struct Run {
    pub user: Arc<User>,
    /// The name of the agent.
    pub role: String,
    pub agent: Agent,
    /// The earlier messages, from a client that keeps the conversation itself.
    pub history: Vec<Arc<Said>>,
    /// The user's session that it is saved in, if any.
    pub session: Option<String>,
    /// Gets the model's text as it arrives.
    pub live_text: Option<UnboundedSender<String>>,
    input: Input,
}

impl Run {
    pub fn new(user: &Arc<User>, role: Option<&str>, input: Input) -> Result<Self, Refusal> {
        let (role, agent) = user.agent(role)?;
        Ok(Self {
            user: user.clone(),
            role: role.clone(),
            agent: agent.clone(),
            history: Vec::new(),
            session: None,
            live_text: None,
            input,
        })
    }

    pub fn require_schema(&mut self, schema: &Value) -> Result<(), Refusal> {
        self.agent = with_schema(&self.agent, schema).map_err(Refusal::bad_request)?;
        Ok(())
    }

    pub fn continue_session(&mut self, name: &str) -> Result<(), Refusal> {
        self.user
            .sessions
            .path(name)
            .map_err(Refusal::bad_request)?;
        self.session = Some(name.to_owned());
        Ok(())
    }

    /// Runs it to its end. The session is dropped by then, and with it the scratch files and background jobs.
    pub async fn go(
        self,
        app: &App,
        id: &str,
        log: &RunLog,
        cancel: &CancellationToken,
    ) -> Result<Outcome, Refusal> {
        let mut session = Session::default();
        if let Some(name) = &self.session {
            let opening = cancel.run_until_cancelled(self.user.sessions.open(name, || ()));
            // Cancelled while it waits for the session, the run goes on to end as interrupted, with nothing saved.
            if let Some(opened) = opening.await {
                session = opened
                    .map_err(|error| Refusal::new(StatusCode::CONFLICT, format!("{error:#}")))?;
            }
        }
        for said in self.history {
            self.agent
                .add_history(&mut session, said.to_input(), !said.by_user);
        }
        let frontend = Arc::new(Unattended {
            id: id.to_owned(),
            log: log.clone(),
            live_text: self.live_text,
            is_in_paragraph: AtomicBool::new(false),
            needs_break: AtomicBool::new(false),
            has_denied: AtomicBool::new(false),
            open_calls: AtomicUsize::new(0),
        });
        let mut cx = Context::new(frontend.clone()).stopped_by(cancel);
        if let Some(budget) = &self.user.budget {
            cx = cx.with_budget(Arc::new(budget.clone()));
        }
        let mut outcome = app.run(&self.agent, &mut session, self.input, &cx).await;
        // To a caller, a call that a hook refused is as undone as one that lacked a right.
        outcome.denied |= frontend.has_denied.load(Relaxed);
        if outcome.status != Status::Ok && frontend.open_calls.load(Relaxed) > 0 {
            let warning = "a call was stopped under way, and may have taken effect although its status is `error`";
            outcome.warnings.push(warning.into());
        }
        Ok(outcome)
    }
}

/// `agent`, held to a schema that is given as JSON or in the short form, or null for none. It is never a path.
pub fn with_schema(agent: &Agent, schema: &Value) -> Result<Agent> {
    let schema = match schema {
        Value::Null => return Ok(agent.clone()),
        Value::String(short) => schema::parse(short)?,
        other => other.clone(),
    };
    Ok(agent.with_check(Shape::new(schema)?))
}

/// Logs trouble, passes text on if the client wants it live, and approves nothing.
struct Unattended {
    id: String,
    log: RunLog,
    live_text: Option<UnboundedSender<String>>,
    is_in_paragraph: AtomicBool,
    /// Text was sent, and the next belongs to another reply.
    needs_break: AtomicBool,
    /// Sub-agents' calls count too, although `tool_calls` does not list them.
    has_denied: AtomicBool,
    /// Calls that have started and not ended.
    open_calls: AtomicUsize,
}

impl Unattended {
    fn send(&self, text: &str) {
        let Some(live_text) = &self.live_text else {
            return;
        };
        if self.needs_break.swap(false, Relaxed) {
            let _ = live_text.send("\n\n".into());
        }
        self.is_in_paragraph.store(true, Relaxed);
        let _ = live_text.send(text.to_owned());
    }

    fn end_paragraph(&self) {
        if self.is_in_paragraph.swap(false, Relaxed) {
            self.needs_break.store(true, Relaxed);
        }
    }
}

impl Frontend for Unattended {
    fn event(&self, event: &Event) {
        match *event {
            Event::Text { text } => self.send(text),
            Event::Step { .. } => self.end_paragraph(),
            Event::Retry { reason, wait_s } => {
                self.end_paragraph();
                self.log.note(&self.id, &ui::retry(reason, wait_s));
            }
            Event::ToolCall { .. } => {
                self.open_calls.fetch_add(1, Relaxed);
            }
            Event::ToolResult { result, .. } => {
                self.open_calls.fetch_sub(1, Relaxed);
                self.has_denied
                    .fetch_or(result.status == CallStatus::Denied, Relaxed);
            }
            Event::Notice { text } => self.log.note(&self.id, text),
            Event::Warning { text } => self.log.warn(&self.id, text),
            _ => {}
        }
    }
}

/// Stores each of a job's calls before it runs, so that after a kill its client learns what may have been done.
pub struct NoteCalls {
    jobs: Jobs,
    id: String,
}

impl NoteCalls {
    pub fn new(jobs: Jobs, id: String) -> Self {
        Self { jobs, id }
    }
}

#[async_trait]
impl Hook for NoteCalls {
    async fn before_tool(&self, call: &ToolCall, _: &Action, _: &CallContext) -> Result<()> {
        let call = json!({"name": call.name, "arguments": call.arguments, "status": "started"});
        self.jobs.note_call(&self.id, call).await
    }
}
