//! One tool of an MCP server.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::connection::Connection;
use super::content;
use super::errors::NeedsLogin;
use super::login_file::LoginFile;
use super::server::Server;
use crate::config::sections::mcp::ReadOnly;
use crate::tool::{CallContext, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::text;

/// Long enough for a person to answer the server's questions.
const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;
/// The most that providers take.
const LONGEST_NAME: usize = 64;

struct RemoteTool {
    server: Arc<Server>,
    /// As the model knows it.
    name: String,
    /// As the server gave it.
    spec: ToolSpec,
    /// The names that other tools had before this server's were added.
    taken_names: Arc<[String]>,
}

pub fn tools_of(
    server: &Arc<Server>,
    specs: Vec<ToolSpec>,
    taken_names: Arc<[String]>,
) -> Vec<Arc<dyn Tool>> {
    let mut taken = taken_names.to_vec();
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    for spec in specs {
        let name = provider_name(server.name(), &spec.name, &taken);
        taken.push(name.clone());
        tools.push(Arc::new(RemoteTool {
            server: server.clone(),
            name,
            spec,
            taken_names: taken_names.clone(),
        }));
    }
    tools
}

/// `server__tool`, in the characters and the length that providers take, and unlike any name that is `taken`.
fn provider_name(server: &str, tool: &str, taken: &[String]) -> String {
    let whole = format!("{server}__{tool}");
    let plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain.len() <= LONGEST_NAME && whole.is_ascii() && !taken.contains(&plain) {
        return plain;
    }
    let hash = &text::fingerprint(&whole)[..8];
    format!(
        "{}_{hash}",
        text::head(&plain, LONGEST_NAME - 1 - hash.len())
    )
}

impl RemoteTool {
    async fn connect(&self, cx: &CallContext) -> Result<Arc<Connection>> {
        let server = &self.server;
        let error = match server.connection(cx.user(), server.start_limit()).await {
            Ok(connection) => return Ok(connection),
            Err(error) => {
                error.context(format!("the MCP server {} is not available", server.name()))
            }
        };
        // So that the next run does not offer its tools without trying it.
        let _ = std::fs::remove_file(server.launch.catalog_file());
        cx.warn(&format!("{error:#}"));
        Err(error)
    }

    async fn update_tools(&self, connection: &Connection, cx: &CallContext) {
        if !connection.must_list_tools() {
            return;
        }
        let server = &self.server;
        match server.list(connection, server.start_limit()).await {
            Ok(catalog) => {
                let tools = tools_of(server, catalog.tools, self.taken_names.clone());
                cx.caller.replace_tools(server.name(), tools);
            }
            Err(error) => log::debug!("{} keeps its earlier tools: {error:#}", server.name()),
        }
    }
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
        let seconds = self
            .server
            .launch
            .entry
            .timeout_s
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Some(Duration::from_secs_f64(seconds))
    }

    /// Only the user's settings can call a tool read-only. The server's own hint counts for nothing.
    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        let read_only = match &self.server.launch.entry.read_only {
            ReadOnly::All(all) => *all,
            ReadOnly::Tools(names) => names.contains(&self.spec.name) || names.contains(&self.name),
        };
        Ok(Effect::Own {
            read_only,
            group: Some(self.server.name().to_owned()),
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let connection = self.connect(cx).await?;
        // A new connection lists first: rmcp learns from the list which arguments must also go in HTTP headers.
        self.update_tools(&connection, cx).await;
        let called = connection.call(&self.spec.name, arguments, cx).await;
        if let Err(error) = &called
            && let Some(NeedsLogin {
                challenge: Some(challenge),
                ..
            }) = error.downcast_ref()
        {
            LoginFile(self.server.launch.login_file()).note_challenge(challenge);
        }
        let result = called?;
        self.update_tools(&connection, cx).await;
        let output = content::output_of(&result);
        if result["isError"] == true {
            bail!(output.text);
        }
        Ok(output)
    }
}
