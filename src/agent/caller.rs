//! The agent as its tools see it, and calls that no model made.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Agent, checkpoint, gate};
use crate::session::Session;
use crate::session::record::Record;
use crate::session::scope::Scope;
use crate::tool::{CallContext, Caller, Exposure, SubAgent, Tool};
use crate::types::context::Context;
use crate::types::effect::Effect;
use crate::types::input::Input;
use crate::types::message::ToolResult;
use crate::types::message::User;
use crate::types::model::ToolSpec;
use crate::types::outcome::Outcome;
use crate::types::reply::Reply;
use crate::types::reply::ToolCall;

impl Agent {
    /// The scope of `session`, which is made at the first need.
    pub(crate) fn scope(&self, session: &mut Session) -> Scope {
        session.scope(&self.scope_config).clone()
    }

    /// The surroundings for work in `scope` that is not part of a call yet.
    pub(crate) fn call_context(&self, scope: &Scope, cx: &Context) -> CallContext {
        CallContext {
            run: cx.hiding(&scope.secrets),
            result_limit: self.result_limit(),
            effect: Arc::new(Effect::Harmless),
            call: Arc::new(ToolCall::parse("", "", "{}")),
            scope: scope.clone(),
            caller: Arc::new(self.clone()),
        }
    }

    /// A tool result may fill about a quarter of the window (a token is about four bytes).
    pub(super) fn result_limit(&self) -> usize {
        self.window().clamp(2_000, 40_000)
    }

    /// Runs one call with no model, through the same gate. It is a turn of its own, which can be undone.
    pub(crate) async fn call_tool(
        &self,
        call: ToolCall,
        scope: &Scope,
        cx: &Context,
    ) -> ToolResult {
        let result = self
            .call_other_tool(call, &self.call_context(scope, cx))
            .await;
        checkpoint::end_turn(scope);
        result
    }

    /// Adds an earlier message, for a client that keeps the conversation itself.
    pub(crate) fn add_history(&self, session: &mut Session, input: Input, from_model: bool) {
        let (text, images) = input.into_parts();
        let text = self.scope(session).scan(text);
        if from_model {
            session.record(Record::Assistant(Reply {
                text: text.into_string(),
                ..Reply::default()
            }));
        } else {
            session.record(Record::User(User {
                text,
                images,
                ..User::default()
            }));
        }
    }
}

#[async_trait]
impl Caller for Agent {
    fn own_tools(&self) -> Vec<Arc<ToolSpec>> {
        let entries = self.tools.all();
        let own = entries
            .iter()
            .filter(|entry| entry.tool.exposure() == Exposure::Own);
        own.map(|entry| entry.spec.clone()).collect()
    }

    fn offered_tools(&self, scope: &Scope) -> Vec<Arc<ToolSpec>> {
        let found = scope.journal.model_state().found_tools.clone();
        self.tools.offer(&self.model.info().profile, &found)
    }

    fn replace_tools(&self, source: &str, tools: Vec<Arc<dyn Tool>>) {
        self.tools.replace_from(source, tools);
    }

    async fn call_other_tool(&self, call: ToolCall, cx: &CallContext) -> ToolResult {
        gate::prepare(self, &call, cx.clone()).run().await
    }

    async fn run_sub_agent(
        &self,
        task: &str,
        sub_agent: SubAgent<'_>,
        cx: &CallContext,
    ) -> Outcome {
        let model = sub_agent
            .model
            .or(self.small_model.clone())
            .unwrap_or(self.model.clone());
        let agent = Agent {
            model,
            role_instructions: sub_agent.instructions.into(),
            tools: self.tools.subset(sub_agent.has_tool),
            checks: Vec::new(),
            recall: Vec::new(),
            ..self.clone()
        };
        let mut session = Session::within(cx.scope.for_sub_agent(&cx.call.id));
        agent
            .run(
                &mut session,
                Input::untrusted(task),
                &cx.run.for_sub_agent(),
            )
            .await
    }
}
