//! `agent mcp serve`: `ask` and the tools over standard streams, through the same gate.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use super::run::with_schema;
use crate::session::scope::Scope;
use crate::session::{Journal, Session};
use crate::setup::App;
use crate::tool::{Exposure, Output};
use crate::tools;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::message::CallStatus;
use crate::types::reply::ToolCall;
use crate::ui::background::Background;

struct Server {
    app: App,
    /// Shared by all direct calls, so that a file which changed since the client read it is not overwritten.
    scope: Scope,
}

pub async fn run(app: App) -> Result<()> {
    let scope = Scope::new(app.agent.scope_config(), Journal::without_records());
    let server = Arc::new(Server { app, scope });
    let running = server.clone().serve(rmcp::transport::stdio()).await?;
    running.waiting().await?;
    server.app.close().await;
    Ok(())
}

/// JSON as one of the MCP library's types.
fn typed<T: serde::de::DeserializeOwned>(values: Vec<Value>) -> Result<T, ErrorData> {
    serde_json::from_value(values.into())
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

impl Server {
    async fn ask(&self, arguments: &Value, cx: &Context) -> Result<String> {
        let prompt = tools::text(arguments, "prompt")?;
        ensure!(!prompt.trim().is_empty(), "`prompt` is empty");
        let agent = with_schema(&self.app.agent, &arguments["schema"])?;
        let mut session = Session::default();
        let outcome = self
            .app
            .run(&agent, &mut session, Input::untrusted(prompt), cx)
            .await;
        outcome.into_answer()
    }

    async fn call(&self, name: &str, arguments: &Value, cx: &Context) -> (CallStatus, Output) {
        if name == "ask" {
            return match self.ask(arguments, cx).await {
                Ok(answer) => (CallStatus::Ok, answer.into()),
                Err(error) => (CallStatus::Error, format!("{error:#}").into()),
            };
        }
        let call = ToolCall::parse("", name, &arguments.to_string());
        let result = self.app.agent.call_tool(call, &self.scope, cx).await;
        let mut output = Output::from(result.text.into_string());
        output.images = result.images;
        (result.status, output)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("agent", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema =
            json!({"type": "object", "description": "a JSON Schema that the answer must fit"});
        let mut listed = vec![json!({
            "name": "ask",
            "description": "Have the agent work out the answer to a question, with its tools.",
            "inputSchema": tools::parameters(json!({"prompt": "string", "schema": schema}), &["prompt"]),
        })];
        for entry in self.app.agent.tools().all() {
            // The client is given all tools, so it has none to find.
            if entry.tool.exposure() != Exposure::Finder {
                let spec = &entry.spec;
                listed.push(json!({"name": spec.name, "description": spec.description, "inputSchema": spec.parameters}));
            }
        }
        Ok(ListToolsResult::with_all_items(typed(listed)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let log = Background {
            label: request.name.to_string(),
            bar: indicatif::ProgressBar::hidden(),
            quiet: false,
        };
        let cx = Context::new(Arc::new(log));
        let arguments = request.arguments.unwrap_or_default().into();
        let calling = self.call(&request.name, &arguments, &cx);
        let (status, output) = match context.ct.run_until_cancelled(calling).await {
            Some(ended) => ended,
            None => (CallStatus::Error, "cancelled".to_owned().into()),
        };
        let mut content = vec![json!({"type": "text", "text": output.text})];
        for image in output.images {
            content
                .push(json!({"type": "image", "mimeType": image.media_type, "data": image.data}));
        }
        if status == CallStatus::Ok {
            Ok(CallToolResult::success(typed(content)?).into())
        } else {
            Ok(CallToolResult::error(typed(content)?).into())
        }
    }
}
