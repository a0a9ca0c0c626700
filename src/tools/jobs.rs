//! `job`: reads, waits for and stops what `shell` started in the background.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

pub const NAME: &str = "job";
/// A model that polls with no wait would otherwise spend its steps in moments.
const DEFAULT_SECONDS: f64 = 1.0;
const MOST_SECONDS: f64 = 3_600.0;

pub struct Job;

#[async_trait]
impl Tool for Job {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"id": "integer", "wait_s": "number", "stop": "boolean"});
        let description =
            "New output of a background job. Waits up to wait_s for it to end, or stops it.";
        ToolSpec::new(NAME, description, super::parameters(properties, &["id"]))
    }

    fn exposure(&self) -> Exposure {
        Exposure::OnRequest
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Bookkeeping)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let id = super::number(arguments, "id").context("`id` must be the number of a job")?;
        let sandbox = &cx.scope.sandbox;
        if arguments["stop"] == true {
            sandbox.stop_job(id).await?;
        }
        let seconds = arguments["wait_s"].as_f64().unwrap_or(DEFAULT_SECONDS);
        let patience = Duration::from_secs_f64(seconds.clamp(0.0, MOST_SECONDS));
        let (_, report) = sandbox.read_job(id, patience).await?;
        Ok(report.into())
    }
}
