//! One tool of an MCP server.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::Server;
use crate::config::sections::mcp::ReadOnly;
use crate::tool::{CallContext, Output, Tool};
use crate::types::effect::Effect;

use crate::types::message::Image;
use crate::types::model::ToolSpec;
use crate::util::json;

/// Long enough for a person to answer the server's questions.
const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;

pub struct RemoteTool {
    pub server: Arc<Server>,
    /// As the model knows it.
    pub name: String,
    /// As the server gave it.
    pub spec: ToolSpec,
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> ToolSpec {
        let mut spec = ToolSpec {
            name: self.name.clone(),
            ..self.spec.clone()
        };
        // Providers take no Chinese in a name, and what is left of one says nothing.
        if !self.spec.name.is_ascii() {
            spec.description = format!("{}: {}", self.spec.name, spec.description);
        }
        spec
    }

    fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64(
            self.server
                .entry
                .timeout_s
                .unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        ))
    }

    /// Only the user's settings can call a tool read-only. The server's own hint counts for nothing.
    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        let read_only = match &self.server.entry.read_only {
            ReadOnly::All(all) => *all,
            ReadOnly::Tools(names) => names.contains(&self.spec.name) || names.contains(&self.name),
        };
        Ok(Effect::Own {
            read_only,
            group: Some(self.server.name.clone()),
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let connection = self
            .server
            .connection()
            .await
            .with_context(|| format!("the MCP server {} is not available", self.server.name));
        let connection = connection.inspect_err(|error| {
            let _ = std::fs::remove_file(&self.server.cache_file);
            cx.warn(&format!("{error:#}"));
        })?;
        let result = connection
            .call(&self.spec.name, arguments, &cx.run)
            .await
            .inspect_err(|error| self.server.note_refusal(error))?;
        if connection.list_is_stale()
            && let Ok(specs) = self.server.refresh().await
        {
            cx.caller
                .replace_tools(&self.server.name, self.server.as_tools(specs));
        }
        let output = output_of(&result);
        if result["isError"] == true {
            bail!(output.text);
        }
        Ok(output)
    }
}

fn output_of(result: &Value) -> Output {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for part in result["content"].as_array().into_iter().flatten() {
        let field = |name: &str| json::plain(&part[name]);
        match part["type"].as_str().unwrap_or_default() {
            "text" => texts.push(field("text")),
            "image"
                if matches!(
                    &*field("mimeType"),
                    "image/png" | "image/jpeg" | "image/gif" | "image/webp"
                ) =>
            {
                texts.push(format!("[an image, {}]", field("mimeType")));
                images.push(Image {
                    media_type: field("mimeType"),
                    data: field("data"),
                });
            }
            "resource" if part["resource"]["text"].is_string() => {
                texts.push(json::plain(&part["resource"]["text"]))
            }
            "resource_link" => texts.push(format!("[{}]({})", field("name"), field("uri"))),
            other => texts.push(format!("[{other} content that cannot be shown]")),
        }
    }
    // Most servers repeat their structured content as text, or wrap their text in it.
    let structured = &result["structuredContent"];
    let wraps = |text: &String| {
        structured
            .as_object()
            .is_some_and(|fields| fields.len() == 1 && fields.values().any(|field| field == text))
    };
    let repeated = texts.iter().any(|text| {
        wraps(text) || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *structured)
    });
    if !structured.is_null() && !repeated {
        texts.push(structured.to_string());
    }
    Output {
        text: texts.join("\n"),
        images,
        keep: false,
    }
}
