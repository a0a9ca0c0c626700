//! A tool made of a typed Rust function.

use std::marker::PhantomData;

use anyhow::Result;
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{CallContext, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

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
