//! The loop. It knows no tool by name, prints nothing, and is the same for every front end.

pub mod check;
pub mod compact;
mod dispatch;
pub mod gate;
pub mod prompt;
mod repeats;
mod step;
pub mod turn;

use std::sync::Arc;

use check::{Check, Reviews, Verdict};
use repeats::Repeats;
use turn::{Briefing, Input, Turn};

use crate::policy::Policy;
use crate::session::Session;
use crate::session::record::Record;
use crate::tool::Tool;
use crate::tool::registry::Registry;
use crate::types::context::{Context, Limits};
use crate::types::message::User;
use crate::types::model::Model;
use crate::types::outcome::{Outcome, Stop};

/// A model, its tools and the rules that they work under. Clones are cheap and share the tools.
#[derive(Clone)]
pub struct Agent {
    /// The model that does the work.
    pub model: Arc<dyn Model>,
    /// The model for summaries, if another.
    pub small_model: Option<Arc<dyn Model>>,
    /// Added to the built-in system prompt.
    pub instructions: String,
    /// What an answer must pass, in order.
    pub checks: Vec<Arc<dyn Check>>,
    /// Bounds on each question.
    pub limits: Limits,
    pub(crate) tools: Registry,
    pub(crate) policy: Arc<Policy>,
    pub(crate) briefing: Option<Arc<dyn Briefing>>,
}

impl Agent {
    /// An agent with no tools yet. [`Agent::from_environment`] makes the one that the command line runs.
    pub fn new(model: Arc<dyn Model>, policy: Policy) -> Self {
        Self {
            model,
            small_model: None,
            instructions: String::new(),
            checks: Vec::new(),
            limits: Limits::default(),
            tools: Registry::default(),
            policy: Arc::new(policy),
            briefing: None,
        }
    }

    /// Adds a tool, or replaces the one of that name. It can be called from the next step on.
    pub fn register(&self, tool: impl Tool + 'static) {
        self.tools.insert(Arc::new(tool));
    }

    /// The same agent, unable to change anything whatever was granted.
    pub(crate) fn for_looking_only(&self) -> Self {
        Self {
            policy: Arc::new(self.policy.for_looking_only()),
            checks: Vec::new(),
            ..self.clone()
        }
    }

    /// Answers one question with nothing saved, shown or approved.
    pub async fn ask(&self, question: &str) -> anyhow::Result<String> {
        self.run(
            &mut Session::default(),
            Input::typed(question),
            &Context::default(),
        )
        .await
        .into_answer()
    }

    /// Takes `session` one question further. However it ends, the session can go on.
    pub async fn run(&self, session: &mut Session, input: Input, cx: &Context) -> Outcome {
        let mut turn = Turn::new(self, session, cx);
        // Stopping drops the running future, so tools clean up in their destructors.
        let ending = tokio::select! {
            biased;
            () = cx.cancel.cancelled() => Err(Stop::Interrupted),
            stop = turn::time_limit(self.limits.time) => Err(stop),
            ending = converse(&mut turn, input) => ending,
        };
        turn.finish(ending)
    }
}

async fn converse(turn: &mut Turn<'_>, input: Input) -> Result<String, Stop> {
    turn.begin(input).await;
    let (mut repeats, mut reviews) = (Repeats::default(), Reviews::default());
    loop {
        let step = turn.ask_model().await?;
        if step.calls.is_empty() {
            match reviews.review(turn, step.text).await? {
                Verdict::Accept(answer) => return Ok(answer),
                Verdict::Revise(feedback) => turn
                    .session
                    .record(Record::User(User::agent_note(feedback))),
            }
        } else {
            turn.run_calls(&step.calls, step.started).await;
            repeats.observe(&step.calls, turn.session.messages())?;
        }
    }
}
