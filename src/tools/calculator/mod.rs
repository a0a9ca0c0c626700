//! Exact arithmetic, units and dates. It accepts the small language of `grammar.rs` and refuses the rest, since a
//! refusal costs the model one step and a misreading costs the user a wrong answer.

mod dates;
mod evaluate;
mod functions;
mod grammar;
mod number;
#[cfg(test)]
mod tests;
mod tokens;
mod units;
mod value;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

pub const NAME: &str = "calculator";

pub struct Calculator;

#[async_trait]
impl Tool for Calculator {
    fn spec(&self) -> ToolSpec {
        let examples = "e.g. 2*(3+4), 5 km to miles, 2027-03-01 - today";
        let expr = json!({"expr": {"type": "string", "description": examples}});
        ToolSpec::new(
            NAME,
            "Evaluate an expression exactly. Use for any arithmetic, units or dates.",
            super::parameters(expr, &["expr"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Harmless)
    }

    async fn call(&self, arguments: &Value, _: &CallContext) -> Result<Output> {
        let written = super::text(arguments, "expr")?.to_owned();
        // Huge numbers can take a second or two, and other runs must go on meanwhile.
        let line = tokio::task::spawn_blocking(move || evaluate::calculate(&written)).await??;
        Ok(line.into())
    }
}
