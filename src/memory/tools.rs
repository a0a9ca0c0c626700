//! `remember` and `recall`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Memory, Method, Query, recall};
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{parameters, text};
use crate::types::effect::Effect;
use crate::types::event::Event;
use crate::types::model::ToolSpec;

/// The first call may have to download the embedding model.
const TIME_LIMIT: Duration = Duration::from_secs(900);

pub struct Remember(pub Arc<Memory>);

#[async_trait]
impl Tool for Remember {
    fn spec(&self) -> ToolSpec {
        let description =
            "Save a lasting fact or preference of the user's. `here`: for this folder only.";
        ToolSpec::new(
            "remember",
            description,
            parameters(json!({"text": "string", "here": "boolean"}), &["text"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn timeout(&self) -> Option<Duration> {
        Some(TIME_LIMIT)
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        // No one is there to approve for a server's user, whose memory only their own questions ever see.
        if cx.user().is_some() {
            return Ok(Effect::Bookkeeping);
        }
        Ok(Effect::Remember(text(arguments, "text")?.to_owned()))
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let fact = text(arguments, "text")?;
        let source = match cx.scope.journal.session_id() {
            Some(id) => format!("session {id}"),
            None => "a conversation".to_owned(),
        };
        let here_only = arguments["here"] == true;
        let (id, is_new) = self
            .0
            .add(fact, &source, here_only, &|news| cx.run.relay(news))
            .await?;
        cx.run.emit(Event::Remembered { id, text: fact });
        let reply = if is_new {
            "Remembered."
        } else {
            "This was known already."
        };
        Ok(reply.to_owned().into())
    }
}

pub struct Recall(pub Arc<Memory>);

#[async_trait]
impl Tool for Recall {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "recall",
            "Search saved facts and documents.",
            parameters(json!({"query": "string"}), &["query"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn timeout(&self) -> Option<Duration> {
        Some(TIME_LIMIT)
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Harmless)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let query = Query {
            text: text(arguments, "query")?,
            limit: 8,
            method: Method::Both,
            strict: false,
        };
        let found = self.0.search(query, &|news| cx.run.relay(news)).await?;
        if found.is_empty() {
            return Ok("Nothing is remembered about this.".to_owned().into());
        }
        let lines: Vec<String> = found.iter().map(recall::line).collect();
        Ok(lines.join("\n").into())
    }
}
