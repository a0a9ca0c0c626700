//! `read_folded`: gives back a call that was folded into a line, with its result.

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

pub struct ReadFolded;

#[async_trait]
impl Tool for ReadFolded {
    fn spec(&self) -> ToolSpec {
        let description =
            "Get a folded call and its result as they were. Files may have changed since.";
        ToolSpec::new(
            "read_folded",
            description,
            super::parameters(json!({"number": "integer"}), &["number"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::OnRequest
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Harmless)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let state = cx.scope.journal.model_state();
        let index = super::number(arguments, "number").and_then(|number| number.checked_sub(1));
        let found = index.and_then(|index| state.folded.get(index));
        let (call, result) = found.with_context(|| {
            format!(
                "the folded calls have the numbers 1 to {}",
                state.folded.len()
            )
        })?;
        Ok(Output {
            text: format!("{} {}\n{}", call.name, call.arguments, result.text),
            images: result.images.clone(),
            keep: false,
        })
    }
}
