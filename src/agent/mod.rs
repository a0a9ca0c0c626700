//! The loop. It knows no tool by name, prints nothing, and is the same for every front end.

mod build;
mod caller;
pub mod check;
pub mod checkpoint;
mod compact;
mod dispatch;
mod fold;
mod gate;
pub mod hook;
mod long_input;
mod prompt;
mod repeats;
pub mod side_request;
mod situation;
mod step;
mod stream;
pub mod transcript;
pub mod turn;

use std::sync::Arc;

use check::{Check, Reviews, Verdict};
use hook::{Hook, Recall};
use turn::Turn;

use crate::session::Session;
use crate::session::scope::ScopeConfig;
use crate::tool::registry::Registry;
use crate::types::context::{Context, Limits};
use crate::types::input::Input;
use crate::types::model::Model;
use crate::types::outcome::{Outcome, Stop};
use crate::util::panics;

/// A model, its tools and the rules that they work under. It never changes: the `with_` methods make another, and
/// what a conversation gathers is in its [`Session`]. Clones are cheap and share the tools.
#[derive(Clone)]
pub struct Agent {
    model: Arc<dyn Model>,
    /// The model for summaries and sub-agents, if another.
    small_model: Option<Arc<dyn Model>>,
    /// Added to the built-in system prompt.
    instructions: Arc<str>,
    /// Added after those. Sub-agents do not get them.
    role_instructions: Arc<str>,
    tools: Registry,
    /// What an answer must pass, in order.
    checks: Vec<Arc<dyn Check>>,
    hooks: Vec<Arc<dyn Hook>>,
    recall: Vec<Arc<dyn Recall>>,
    /// The tool that gives back a folded call. With none, nothing is folded.
    fold_reader: Option<String>,
    limits: Limits,
    scope_config: ScopeConfig,
}

impl Agent {
    /// Answers one question with nothing saved, shown or approved.
    pub async fn ask(&self, question: &str) -> anyhow::Result<String> {
        let outcome = self
            .run(
                &mut Session::default(),
                Input::typed(question),
                &Context::default(),
            )
            .await;
        outcome.into_answer()
    }

    /// Takes `session` one question further. However it ends, the session can go on.
    pub async fn run(&self, session: &mut Session, input: Input, cx: &Context) -> Outcome {
        let mut turn = Turn::new(self, session, cx);
        // Stopping drops the running future, so tools clean up in their destructors.
        let ending = tokio::select! {
            biased;
            () = cx.cancel.cancelled() => Err(Stop::Interrupted),
            stop = turn::time_limit(self.limits.time) => Err(stop),
            ending = panics::catch_async(converse(&mut turn, input)) => ending.unwrap_or_else(|panic| Err(panic.into())),
        };
        turn.finish(ending).await
    }
}

async fn converse(turn: &mut Turn<'_>, input: Input) -> Result<String, Stop> {
    turn.begin(input).await?;
    let mut reviews = Reviews::default();
    loop {
        let step = turn.ask_model().await?;
        if !step.calls.is_empty() {
            turn.run_calls(&step.calls, step.started).await?;
            continue;
        }
        match reviews.review(turn, step.text).await? {
            Verdict::Accept(answer) => return Ok(answer),
            Verdict::Revise(feedback) => turn.send_back(feedback),
        }
    }
}
