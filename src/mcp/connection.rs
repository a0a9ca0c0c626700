//! One running MCP server: listing its tools, and calling them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use rmcp::ServiceError;
use rmcp::model::{ClientRequest, Tool};
use rmcp::service::PeerRequestOptions;
use serde_json::{Map, Value, json};

use super::callers::{Call, Callers};
use super::catalog::Catalog;
use super::errors::{NeedsLogin, cause_of};
use super::handshake::{self, Greeted, Opening};
use super::launch::Launch;
use crate::tool::CallContext;
use crate::types::model::ToolSpec;
use crate::util::text;

/// These go with every request, however much a server has to say.
const LONGEST_DESCRIPTION: usize = 2_000;
const LONGEST_INSTRUCTIONS: usize = 4_000;
/// How often a server may ask for a call to be made again.
const MOST_ROUNDS: usize = 10;
const ROUND_PAUSE: Duration = Duration::from_millis(250);
const CLOSING: Duration = Duration::from_millis(300);

pub struct Connection(Greeted);

impl Connection {
    pub async fn open(launch: &Launch, opening: Opening) -> Result<Self> {
        Ok(Self(Box::pin(handshake::greet(launch, opening)).await?))
    }

    fn callers(&self) -> &Callers {
        self.0.service.service()
    }

    pub fn is_open(&self) -> bool {
        !self.0.service.peer().is_transport_closed()
    }

    pub fn must_list_tools(&self) -> bool {
        self.callers().must_list_tools.load(Ordering::Relaxed)
    }

    pub async fn catalog(&self) -> Result<Catalog> {
        self.callers()
            .must_list_tools
            .store(false, Ordering::Relaxed);
        let tools = match self.0.service.list_all_tools().await {
            Ok(tools) => tools.into_iter().map(spec_of).collect(),
            Err(error) => return Err(self.explain(error).await),
        };
        let info = self.0.service.peer_info();
        let instructions = info
            .as_ref()
            .and_then(|info| info.instructions.as_deref())
            .unwrap_or_default();
        Ok(Catalog {
            tools,
            instructions: text::head(instructions.trim(), LONGEST_INSTRUCTIONS).to_owned(),
            revision: self.0.revision,
        })
    }

    /// The result as JSON. Dropping the future tells the server to stop.
    pub async fn call(&self, tool: &str, arguments: &Value, cx: &CallContext) -> Result<Value> {
        let mut params = json!({"name": tool, "arguments": arguments});
        // From 2026-07-28, a server's questions come as a result, and the call is made again with the answers.
        for _ in 0..MOST_ROUNDS {
            let result = self.request(&params, cx).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            params = json!({"name": tool, "arguments": arguments});
            if let Some(state) = result.get("requestState") {
                params["requestState"] = state.clone();
            }
            match result["inputRequests"].as_object() {
                Some(questions) if !questions.is_empty() => {
                    params["inputResponses"] = self.answers(questions, cx).await?
                }
                _ => tokio::time::sleep(ROUND_PAUSE).await,
            }
        }
        bail!("the server still wanted more input after {MOST_ROUNDS} rounds")
    }

    async fn answers(&self, questions: &Map<String, Value>, cx: &CallContext) -> Result<Value> {
        let mut answers = json!({});
        for (key, question) in questions {
            let method = &question["method"];
            ensure!(
                method == "elicitation/create",
                "the server asks for {method}, which agent does not offer"
            );
            answers[key] = Call::new(cx)
                .answer(&self.callers().server, &question["params"])
                .await;
        }
        Ok(answers)
    }

    async fn request(&self, params: &Value, cx: &CallContext) -> Result<Value> {
        let request = serde_json::from_value(json!({"method": "tools/call", "params": params}))?;
        let mut pending = Pending {
            connection: self,
            call: Arc::new(Call::new(cx)),
            was_answered: false,
        };
        self.callers().add(&pending.call);
        let options = PeerRequestOptions::no_options();
        let sent = self
            .0
            .service
            .send_cancellable_request(ClientRequest::CallToolRequest(request), options)
            .await;
        let response = match sent {
            Ok(handle) => {
                pending
                    .call
                    .ids
                    .get_or_init(|| (handle.id.clone(), handle.progress_token.clone()));
                handle.await_response().await
            }
            Err(error) => Err(error),
        };
        pending.was_answered = true;
        // Notices that came before the result are handled by tasks of their own, which may not have run yet.
        tokio::task::yield_now().await;
        match response {
            Ok(result) => Ok(serde_json::to_value(result)?),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn explain(&self, error: ServiceError) -> anyhow::Error {
        let server = self.callers().server.clone();
        if error.auth_challenge().is_some() || error.is_authorization_required() {
            let challenge = error.auth_challenge().map(str::to_owned);
            return NeedsLogin { server, challenge }.into();
        }
        let is_cut_off = matches!(
            error,
            ServiceError::TransportClosed | ServiceError::TransportSend(_)
        );
        match &self.0.child {
            Some(child) if is_cut_off => match child.last_words.text().await {
                Some(said) => anyhow!("the MCP server {server} has ended, and said: {said}"),
                None => anyhow!("the MCP server {server} has ended without a word"),
            },
            None if is_cut_off => anyhow!(cause_of(error)),
            _ => error.into(),
        }
    }

    /// Gives the server a moment to end by itself.
    pub async fn close(mut self) {
        let ending = async {
            // A cancellation may still be on its way out.
            tokio::time::sleep(Duration::from_millis(1)).await;
            let _ = self.0.service.close().await;
            if let Some(server) = &mut self.0.child {
                let _ = server.process.child.wait().await;
            }
        };
        let _ = tokio::time::timeout(CLOSING, ending).await;
    }
}

fn spec_of(tool: Tool) -> ToolSpec {
    let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
    parameters.shift_remove("$schema");
    parameters.entry("type").or_insert("object".into());
    parameters.entry("properties").or_insert(json!({}));
    let description = text::head(
        tool.description.as_deref().unwrap_or_default(),
        LONGEST_DESCRIPTION,
    );
    ToolSpec::new(&tool.name, description, parameters.into())
}

/// A request under way. Its run is held no longer than this, since a served stream ends only when its run is dropped.
struct Pending<'a> {
    connection: &'a Connection,
    call: Arc<Call>,
    was_answered: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.connection
            .callers()
            .remove(&self.call, self.was_answered);
        if !self.was_answered
            && let Some((id, _)) = self.call.ids.get()
            && let Ok(notice) =
                serde_json::from_value(json!({"requestId": id, "reason": "no longer needed"}))
        {
            let peer = self.connection.0.service.peer().clone();
            tokio::spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}
