//! `delegate`: the same loop in a fresh conversation. A sub-agent shares its parent's bounds, rights, front end and
//! log, and lacks this tool, so the depth is one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::agent::turn::Input;
use crate::policy::Effect;
use crate::session::Session;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::model::{Model, ToolSpec};

pub const NAME: &str = "delegate";

pub struct Role {
    pub description: String,
    pub instructions: String,
    pub model: Option<Arc<dyn Model>>,
    pub tools: Option<Vec<String>>,
}

pub struct Delegate {
    /// The agent to start from. Its model, tools and policy are replaced by the caller's.
    pub helper: Agent,
    pub roles: BTreeMap<String, Role>,
}

#[async_trait]
impl Tool for Delegate {
    fn spec(&self) -> ToolSpec {
        let mut description = "Give a large, separate task to a sub-agent that sees only `task`, and get its result. Several run at once.".to_owned();
        let mut properties = json!({"task": "string"});
        if !self.roles.is_empty() {
            description.extend(
                self.roles
                    .iter()
                    .map(|(name, role)| format!("\n{name}: {}", role.description)),
            );
            properties["agent"] =
                json!({"type": "string", "enum": self.roles.keys().collect::<Vec<_>>()});
        }
        ToolSpec::new(NAME, &description, super::parameters(properties, &["task"]))
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Delegate)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let role = super::optional_text(arguments, "agent").and_then(|name| self.roles.get(name));
        let in_role = |name: &str| {
            role.and_then(|role| role.tools.as_ref())
                .is_none_or(|tools| crate::tool::registry::is_among(name, tools))
        };
        let mut agent = self.helper.clone();
        agent.model = agent
            .small_model
            .clone()
            .unwrap_or_else(|| cx.model.clone());
        agent.policy = cx.policy.clone();
        agent.tools = cx
            .tools
            .subset(|name| name != NAME && name != super::plan::NAME && in_role(name));
        if let Some(role) = role {
            agent.instructions = format!("{}\n\n{}", agent.instructions, role.instructions)
                .trim()
                .to_owned();
            agent.model = role.model.clone().unwrap_or(agent.model);
        }
        let _place = cx.run.sub_agents.acquire().await?;
        let mut session = Session::nested(cx.journal.under(&cx.call_id));
        let outcome = agent
            .run(
                &mut session,
                Input::untrusted(super::text(arguments, "task")?),
                &cx.run.child(),
            )
            .await;
        Ok(outcome
            .into_answer()
            .context("the sub-agent did not finish")?
            .into())
    }
}
