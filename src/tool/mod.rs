//! What a tool is, and what it is handed when it runs.

pub mod function;
pub mod registry;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use crate::policy::{self, Denied};
use crate::sandbox::Access;
use crate::session::scope::Scope;
use crate::session::state::Update;
use crate::types::context::Context;
use crate::types::effect::{Action, Effect};
use crate::types::message::{Image, ToolResult};
use crate::types::model::{Model, ToolSpec};
use crate::types::outcome::Outcome;
use crate::types::reply::ToolCall;
use crate::types::rights::Right;
use crate::workspace::Workspace;

/// Something that a model can call. The gate validates the arguments and checks the effect before `call` runs.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and parameters.
    fn spec(&self) -> ToolSpec;

    /// What this call would do. It must not do it yet. `call` finds the result in [`CallContext::effect`].
    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect>;

    /// Does it. An error goes to the model, so it should say how to do better. Dropping the future must stop the work.
    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output>;

    /// When the gate gives up on a call. `None` for a tool that bounds itself.
    fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(60))
    }

    /// When it is offered.
    fn exposure(&self) -> Exposure {
        Exposure::Own
    }
}

/// When a tool is offered to the model. One that is not can still be called by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// To every model.
    Basic,
    /// To all but small models.
    Advanced,
    /// While the user's tools are few; otherwise once it was found.
    Own,
    /// When some tools have to be found.
    Finder,
    /// Once another tool has asked for it, as `shell` does when it starts a job.
    OnRequest,
}

/// A tool's result.
#[derive(Default)]
pub struct Output {
    /// For the model to read.
    pub text: String,
    /// For the model to see.
    pub images: Vec<Image>,
    /// It holds instructions, such as a skill, so it stays whole when old results are cut.
    pub keep: bool,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

/// One call's surroundings.
#[derive(Clone)]
pub struct CallContext {
    /// The run that it is part of.
    pub run: Context,
    /// About how many bytes of a result the model gets to see.
    pub result_limit: usize,
    /// What [`Tool::effect`] declared, and what was approved. A tool that writes makes exactly this change.
    pub effect: Arc<Effect>,
    pub(crate) call: Arc<ToolCall>,
    pub(crate) scope: Scope,
    pub(crate) caller: Arc<dyn Caller>,
}

impl CallContext {
    /// The folder that the agent works in.
    pub fn workspace(&self) -> &Workspace {
        &self.scope.workspace
    }

    /// Who is asking, where a server has several users.
    pub fn user(&self) -> Option<&str> {
        self.scope.user.as_deref()
    }

    /// Tells the user something that they must know.
    pub fn warn(&self, text: &str) {
        self.run.warn(text);
    }

    /// Adds a tool to later requests. One that is offered already keeps its place, and so the provider's cache.
    pub(crate) fn offer_tool(&self, name: &str) {
        if self
            .caller
            .offered_tools(&self.scope)
            .iter()
            .any(|spec| spec.name == name)
        {
            return;
        }
        let mut found = self.scope.journal.model_state().found_tools.clone();
        found.retain(|earlier| earlier != name);
        found.push(name.to_owned());
        self.scope.journal.update(Update::FoundTools(found));
    }

    /// The same surroundings, for a command that no model called, such as that of `--check`.
    pub(crate) fn for_command(&self, command: &str) -> Self {
        let arguments = serde_json::json!({"command": command}).to_string();
        Self {
            call: Arc::new(ToolCall::parse("", "shell", &arguments)),
            effect: Arc::new(Effect::command(command)),
            ..self.clone()
        }
    }

    /// What a command may do, with the rights that this call was `approved` beside the session's.
    pub(crate) fn access(&self, approved: &[Right]) -> Access {
        policy::access(approved, &self.scope, &self.run)
    }

    /// Has an effect judged that only shows while the call runs, such as where a redirect leads.
    pub(crate) async fn permit(&self, effect: &Effect) -> Result<(), Denied> {
        let action = Action::of(effect, &self.scope.secrets);
        policy::permit(&self.call, effect, &action, &self.scope, &self.run).await?;
        Ok(())
    }
}

/// What a tool may ask of the agent that calls it.
#[async_trait]
pub(crate) trait Caller: Send + Sync {
    /// The user's own tools, which may be too many to offer at once.
    fn own_tools(&self) -> Vec<Arc<ToolSpec>>;

    /// The tools that the next request offers.
    fn offered_tools(&self, scope: &Scope) -> Vec<Arc<ToolSpec>>;

    /// Puts `tools` in the place of those that `source` supplied before.
    fn replace_tools(&self, source: &str, tools: Vec<Arc<dyn Tool>>);

    /// Calls another tool, through the gate.
    async fn call_other_tool(&self, call: ToolCall, cx: &CallContext) -> ToolResult;

    /// Runs the loop in a fresh conversation, within the bounds and the scope of `cx`.
    async fn run_sub_agent(&self, task: &str, sub_agent: SubAgent<'_>, cx: &CallContext)
    -> Outcome;
}

/// How a sub-agent differs from its parent.
pub(crate) struct SubAgent<'a> {
    /// `None` for the parent's small model, or else its main one.
    pub model: Option<Arc<dyn Model>>,
    pub instructions: &'a str,
    pub has_tool: &'a (dyn Fn(&str) -> bool + Sync),
}
