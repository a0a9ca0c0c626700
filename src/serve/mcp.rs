//! `agent mcp serve`: `ask` and the tools over standard streams, through the same gate.

use std::sync::Arc;

use anyhow::Result;
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::session::scope::Scope;
use crate::session::{Journal, Session};
use crate::setup::App;
use crate::tool::{Exposure, Output};
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::message::CallStatus;
use crate::types::reply::ToolCall;
use crate::ui::background::Background;

struct Offer {
    app: App,
    /// Shared by all direct calls, so that a file which changed since the client read it is not overwritten.
    scope: Scope,
}

pub async fn run(app: App) -> Result<()> {
    let scope = Scope::new(app.agent.scope_config(), Journal::without_records());
    let offer = Arc::new(Offer { app, scope });
    offer
        .clone()
        .serve(rmcp::transport::stdio())
        .await?
        .waiting()
        .await?;
    offer.app.close().await;
    Ok(())
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

impl Offer {
    async fn ask(&self, arguments: &Value, cx: &Context) -> Result<String> {
        let prompt = crate::tools::text(arguments, "prompt")?;
        anyhow::ensure!(!prompt.trim().is_empty(), "`prompt` is empty");
        let agent = super::with_schema(
            &self.app.agent,
            arguments
                .get("schema")
                .filter(|schema| !schema.is_null())
                .cloned(),
        )?;
        self.app
            .run(
                &agent,
                &mut Session::default(),
                Input::untrusted(prompt),
                cx,
            )
            .await
            .into_answer()
    }

    /// The output, and whether it is an error.
    async fn call(&self, name: &str, arguments: &Value, cx: &Context) -> (Output, bool) {
        if name == "ask" {
            let answer = self.ask(arguments, cx).await;
            let failed = answer.is_err();
            return (
                answer.unwrap_or_else(|error| format!("{error:#}")).into(),
                failed,
            );
        }

        let result = self
            .app
            .agent
            .call_tool(
                ToolCall::parse("", name, &arguments.to_string()),
                &self.scope,
                cx,
            )
            .await;
        (
            Output {
                text: result.text.into_string(),
                images: result.images,
                keep: false,
            },
            result.status != CallStatus::Ok,
        )
    }
}

impl ServerHandler for Offer {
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
        let parameters =
            crate::tools::parameters(json!({"prompt": "string", "schema": schema}), &["prompt"]);
        let ask = json!({"name": "ask", "description": "Have the agent work out the answer to a question, with its tools.", "inputSchema": parameters});
        let entries = self.app.agent.tools().all();
        let tools = entries
            .iter()
            .filter(|entry| entry.tool.exposure() != Exposure::Finder)
            .map(|entry| &entry.spec);
        let tools = tools
            .map(|spec| json!({"name": spec.name, "description": spec.description, "inputSchema": spec.parameters}));
        Ok(ListToolsResult::with_all_items(typed(
            [ask].into_iter().chain(tools).collect(),
        )?))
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
        let (cx, arguments) = (
            Context::new(Arc::new(log)),
            request.arguments.unwrap_or_default().into(),
        );
        let called = context
            .ct
            .run_until_cancelled(self.call(&request.name, &arguments, &cx))
            .await;
        let (output, failed) = called.unwrap_or_else(|| ("cancelled".to_owned().into(), true));
        let images = output.images.iter().map(
            |image| json!({"type": "image", "mimeType": image.media_type, "data": image.data}),
        );
        let content = typed(
            [json!({"type": "text", "text": output.text})]
                .into_iter()
                .chain(images)
                .collect(),
        )?;
        Ok(if failed {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }
        .into())
    }
}
