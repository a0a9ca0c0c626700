//! `update_plan`: the model's checklist. It is a note of the session, so it outlasts compaction and restarts.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::policy::Effect;
use crate::session::PLAN;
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
        let steps = arguments["steps"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(str::trim);
        let marked = |step: &str| {
            if step.starts_with('[') {
                step.to_owned()
            } else {
                format!("[ ] {step}")
            }
        };
        let plan = cx
            .policy
            .secrets
            .redact(&steps.map(marked).collect::<Vec<_>>().join("\n"))
            .into_owned();
        cx.run.emit(Event::Plan { text: &plan });
        cx.journal.set_note(PLAN, plan.as_str().into());
        Ok(format!("The plan is shown:\n{plan}").into())
    }
}
