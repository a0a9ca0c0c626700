//! What a tool is, and what it is handed when it runs.

pub mod registry;

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::policy::{Effect, Policy, Verdict};
use crate::session::Journal;
use crate::tool::registry::Registry;
use crate::types::context::Context;
use crate::types::event::{Decision, Event};
use crate::types::message::Image;
use crate::types::model::{Model, ToolSpec};
use crate::util::sync::Locked;

/// Something that a model can call. The gate validates the arguments and checks the effect before `call` runs.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and parameters.
    fn spec(&self) -> ToolSpec;

    /// What this call would do. It must not do it yet.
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
}

/// A tool's result.
#[derive(Default)]
pub struct Output {
    /// For the model to read.
    pub text: String,
    /// For the model to see.
    pub images: Vec<Image>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self {
            text,
            images: Vec::new(),
        }
    }
}

/// The error of a call that lacks a right.
#[derive(Debug)]
pub struct Denied(pub String);

impl std::fmt::Display for Denied {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Denied {}

/// One call's surroundings.
#[derive(Clone)]
pub struct CallContext {
    /// The run that it is part of.
    pub run: Context,
    /// About how many bytes of a result the model gets to see.
    pub result_limit: usize,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) journal: Journal,
    pub(crate) tools: Registry,
    pub(crate) call_id: String,
}

impl CallContext {
    /// The folder that the agent works in.
    pub fn workspace(&self) -> &crate::workspace::Workspace {
        &self.policy.workspace
    }

    /// Checks `effect` against the policy, asking the user if need be. Returns who allowed it.
    pub(crate) async fn permit(
        &self,
        tool: &str,
        arguments: &Value,
        effect: &Effect,
    ) -> Result<String, Denied> {
        let judge = || self.policy.judge(tool, arguments, effect, &self.journal);
        if let Verdict::Allow(by) = judge() {
            return Ok(by);
        }
        let _alone = self.policy.asking.lock().await;
        let mut approval = match judge() {
            Verdict::Allow(by) => return Ok(by),
            Verdict::Refuse(why) => return Err(Denied(why.into())),
            Verdict::Ask(approval) => approval,
        };
        if let (Effect::Own { .. }, Some(entry)) = (effect, self.tools.get(tool)) {
            approval.detail = format!(
                "{}\n{}",
                crate::util::text::one_line(&entry.spec.description, 100),
                approval.detail
            );
        }
        match self.run.frontend.approve(&approval).await {
            Decision::Always if approval.can_last() => {
                self.policy.rights.locked().insert(approval.right);
                Ok("user".into())
            }
            Decision::Once | Decision::Always => Ok("user".into()),
            Decision::No(reason) if reason.is_empty() => Err(Denied(
                "the user said no. Do not try another way round".into(),
            )),
            Decision::No(reason) => Err(Denied(format!("the user said no: {reason}"))),
            Decision::Unattended => {
                self.run.spent().unattended_denial = true;
                let text = format!(
                    "not allowed to {}; `--allow {}` grants it",
                    approval.action, approval.right
                );
                self.run.emit(Event::Warning {
                    text: &self.policy.secrets.redact(&text),
                });
                Err(Denied(format!(
                    "{text}, but no one is there to ask. Go on without it, and say what was left undone"
                )))
            }
        }
    }
}

/// A tool made of an async function of one typed argument, from which its schema is derived.
pub struct FnTool<A, F> {
    spec: ToolSpec,
    function: F,
    read_only: bool,
    argument: PhantomData<fn(A)>,
}

impl<A: schemars::JsonSchema, F: Fn(A) -> R, R> FnTool<A, F> {
    /// Unless it is marked [`read_only`](Self::read_only), it runs only when its name is granted or a user approves.
    pub fn new(name: &str, description: &str, function: F) -> Self {
        Self {
            spec: ToolSpec::new(name, description, crate::util::schema::of::<A>()),
            function,
            read_only: false,
            argument: PhantomData,
        }
    }

    /// Lets it run unasked and beside other calls.
    pub fn read_only(self) -> Self {
        Self {
            read_only: true,
            ..self
        }
    }
}

#[async_trait]
impl<A, F, R> Tool for FnTool<A, F>
where
    A: DeserializeOwned,
    F: Fn(A) -> R + Send + Sync,
    R: Future<Output = Result<String>> + Send,
{
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Own {
            read_only: self.read_only,
            group: None,
        })
    }

    async fn call(&self, arguments: &Value, _: &CallContext) -> Result<Output> {
        let running = (self.function)(A::deserialize(arguments)?);
        Ok(running.await?.into())
    }
}
