//! `delegate`: the same loop in a fresh conversation. A sub-agent shares its parent's bounds, rights, front end and
//! log, and lacks this tool, so the depth is one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::tool::SubAgent;
use crate::tool::registry::is_among;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;

use crate::types::model::{Model, ToolSpec};

pub const NAME: &str = "delegate";

pub struct Role {
    pub description: String,
    pub instructions: String,
    pub model: Option<Arc<dyn Model>>,
    pub tools: Option<Vec<String>>,
}

pub struct Delegate {
    pub roles: BTreeMap<String, Role>,
}

#[async_trait]
impl Tool for Delegate {
    fn spec(&self) -> ToolSpec {
        let mut description = String::from(
            "Give a large, separate task to a sub-agent that sees only `task`, and get its result. Several run at once.",
        );
        let mut properties = json!({"task": "string"});
        for (name, role) in &self.roles {
            description += &format!("\n{name}: {}", role.description);
        }
        if !self.roles.is_empty() {
            let names: Vec<&String> = self.roles.keys().collect();
            properties["agent"] = json!({"type": "string", "enum": names});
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
        let task = super::text(arguments, "task")?;
        let role = super::optional_text(arguments, "agent").and_then(|name| self.roles.get(name));
        let role_tools = role.and_then(|role| role.tools.as_ref());
        let has_tool = |name: &str| {
            let is_for_parent = name == NAME || name == super::plan::NAME;
            !is_for_parent && role_tools.is_none_or(|tools| is_among(name, tools))
        };
        let sub_agent = SubAgent {
            model: role.and_then(|role| role.model.clone()),
            instructions: role.map_or("", |role| &role.instructions),
            has_tool: &has_tool,
        };
        let _permit = cx.run.sub_agent_permits.acquire().await?;
        let outcome = cx.caller.run_sub_agent(task, sub_agent, cx).await;
        let answer = outcome
            .into_answer()
            .context("the sub-agent did not finish")?;
        Ok(answer.into())
    }
}
