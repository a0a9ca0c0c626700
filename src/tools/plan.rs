//! `update_plan`: the model's checklist. It is part of the session's state, so it outlasts compaction and restarts.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::session::state::Update;
use crate::types::effect::Effect;

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::event::Event;
use crate::types::model::ToolSpec;

pub const NAME: &str = "update_plan";

pub struct UpdatePlan;

#[async_trait]
impl Tool for UpdatePlan {
    fn spec(&self) -> ToolSpec {
        let description = "Show a checklist for a long task; resend it as you go. Prefix steps with [x] done or [>] doing.";
        let steps = json!({"steps": {"type": "array", "items": {"type": "string"}}});
        ToolSpec::new(NAME, description, super::parameters(steps, &["steps"]))
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Bookkeeping)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let mut lines = Vec::new();
        for step in arguments["steps"].as_array().into_iter().flatten() {
            let step = step.as_str().unwrap_or_default().trim();
            let mark = if step.starts_with('[') { "" } else { "[ ] " };
            lines.push(format!("{mark}{step}"));
        }
        let plan = lines.join("\n");
        cx.run.emit(Event::Plan { text: &plan });
        cx.scope.journal.update(Update::Plan(plan.clone()));
        Ok(format!("The plan is shown:\n{plan}").into())
    }
}
