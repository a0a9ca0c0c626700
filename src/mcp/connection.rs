//! One running MCP server, over standard streams or streamable HTTP.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use reqwest::Url;
use rmcp::model::*;
use rmcp::service::{
    ClientInitializeError, NotificationContext, PeerRequestOptions, RequestContext, RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, ServiceExt};
use serde_json::{Value, json};

use super::{Server, elicit};
use crate::sandbox::output::Ends;
use crate::sandbox::{self, Process};
use crate::types::context::Context;
use crate::types::event::Event;
use crate::types::model::ToolSpec;
use crate::util::sync::Locked;
use crate::util::text;

const LARGEST_MESSAGE: usize = 32 << 20;
const CLOSING: Duration = Duration::from_millis(300);

pub struct Connection {
    service: RunningService<RoleClient, Arc<Listener>>,
    /// Dropping it ends the server.
    process: Option<Process>,
}

/// Takes what the server sends unasked.
pub struct Listener {
    server: String,
    /// The runs that have a call under way. The latest hears of progress and questions.
    callers: Mutex<Vec<Arc<Context>>>,
    list_is_stale: AtomicBool,
}

/// The server wants a login, with this `WWW-Authenticate` challenge.
#[derive(Debug)]
pub struct NeedsLogin {
    server: String,
    pub challenge: Option<String>,
}

impl std::fmt::Display for NeedsLogin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "it wants a login; run `agent mcp login {}`", self.server)
    }
}

impl std::error::Error for NeedsLogin {}

impl Server {
    fn listener(&self) -> Arc<Listener> {
        Arc::new(Listener {
            server: self.name.clone(),
            callers: Mutex::default(),
            list_is_stale: true.into(),
        })
    }

    pub(super) fn url(&self) -> Result<Url> {
        let url = self
            .entry
            .url
            .as_ref()
            .context("only a server with a URL has a login")?;
        self.environment
            .expand(url)?
            .parse()
            .context("its url is not valid")
    }
}

impl Connection {
    pub async fn open(server: &Server) -> Result<Self> {
        if server.entry.url.is_some() {
            Self::over_http(server, true).await
        } else {
            Self::over_pipes(server).await
        }
    }

    /// Connects with no token, to hear how the server wants to be logged in to.
    pub async fn open_anonymously(server: &Server) -> Result<Self> {
        Self::over_http(server, false).await
    }

    async fn over_pipes(server: &Server) -> Result<Self> {
        let argv = server
            .entry
            .command
            .iter()
            .map(|word| server.environment.expand(word))
            .collect::<Result<Vec<_>>>()?;
        let mut command = server.sandbox.command(&argv, false);
        for (name, value) in &server.entry.env {
            command.env(name, server.environment.expand(value)?);
        }
        command.stdin(Stdio::piped());
        let mut process = sandbox::spawn_unconfined(command)?;
        let pipes = process
            .child
            .stdout
            .take()
            .zip(process.child.stdin.take())
            .context("it has no pipes")?;
        let (stderr, mut said) = (process.child.stderr.take(), Ends::new(1_000));
        let complaints = tokio::spawn(async move {
            said.read(stderr).await;
            said.into_text()
        });
        match server
            .listener()
            .serve(
                AsyncRwTransport::new_client(pipes.0, pipes.1)
                    .with_max_line_length(LARGEST_MESSAGE),
            )
            .await
        {
            Ok(service) => Ok(Self {
                service,
                process: Some(process),
            }),
            Err(error) => {
                process.kill();
                let said = complaints.await.unwrap_or_default();
                bail!(
                    "it did not start: {}",
                    if said.trim().is_empty() {
                        error.to_string()
                    } else {
                        text::one_line(&said, 600)
                    }
                )
            }
        }
    }

    async fn over_http(server: &Server, with_login: bool) -> Result<Self> {
        let url = server.url()?;
        let header = |(name, value): (&String, &String)| {
            anyhow::Ok((name.parse()?, server.environment.expand(value)?.parse()?))
        };
        let headers = server
            .entry
            .headers
            .iter()
            .map(header)
            .collect::<Result<_>>()?;
        let config =
            StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
        let client = server.http.client(&url)?;
        let started = match if with_login {
            server.saved_login().await?
        } else {
            None
        } {
            Some(login) => {
                server
                    .listener()
                    .serve(StreamableHttpClientTransport::with_client(
                        AuthClient::new(client, login),
                        config,
                    ))
                    .await
            }
            None => {
                server
                    .listener()
                    .serve(StreamableHttpClientTransport::with_client(client, config))
                    .await
            }
        };
        let explain = |error: ClientInitializeError| match error.auth_challenge() {
            challenge if challenge.is_some() || error.is_authorization_required() => NeedsLogin {
                server: server.name.clone(),
                challenge: challenge.map(str::to_owned),
            }
            .into(),
            _ => anyhow!(
                "cannot connect to {}: {}",
                url.origin().ascii_serialization(),
                cause_of(error)
            ),
        };
        Ok(Self {
            service: started.map_err(explain)?,
            process: None,
        })
    }

    pub fn is_open(&self) -> bool {
        !self.service.peer().is_transport_closed()
    }

    /// Whether the tools have to be listed again: after the start, and when the server says so.
    pub fn list_is_stale(&self) -> bool {
        self.service.service().list_is_stale.load(Ordering::Relaxed)
    }

    pub async fn list_tools(&self) -> Result<Vec<ToolSpec>> {
        self.service
            .service()
            .list_is_stale
            .store(false, Ordering::Relaxed);
        let spec = |tool: Tool| {
            let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
            parameters.shift_remove("$schema");
            parameters.entry("type").or_insert("object".into());
            parameters.entry("properties").or_insert(json!({}));
            ToolSpec::new(
                &tool.name,
                text::head(tool.description.as_deref().unwrap_or_default(), 2_000),
                parameters.into(),
            )
        };
        Ok(self
            .service
            .list_all_tools()
            .await
            .map_err(|error| self.explain(error))?
            .into_iter()
            .map(spec)
            .collect())
    }

    /// The result as JSON. Dropping the future tells the server to stop.
    pub async fn call(&self, tool: &str, arguments: &Value, run: &Context) -> Result<Value> {
        let _calling = Calling::new(self.service.service(), run);
        let request = serde_json::from_value(
            json!({"method": "tools/call", "params": {"name": tool, "arguments": arguments}}),
        )?;
        let sent = self
            .service
            .send_cancellable_request(
                ClientRequest::CallToolRequest(request),
                PeerRequestOptions::no_options(),
            )
            .await;
        let handle = sent.map_err(|error| self.explain(error))?;
        let mut unanswered = CancelOnDrop(Some((self.service.peer().clone(), handle.id.clone())));
        let response = handle.await_response().await;
        unanswered.0 = None;
        // Notices that came before the result are handled by tasks of their own, which may not have run yet.
        tokio::task::yield_now().await;
        Ok(serde_json::to_value(
            response.map_err(|error| self.explain(error))?,
        )?)
    }

    fn explain(&self, error: rmcp::ServiceError) -> anyhow::Error {
        use rmcp::transport::streamable_http_client::StreamableHttpError;
        let rmcp::ServiceError::TransportSend(sending) = &error else {
            return error.into();
        };
        match sending
            .error
            .downcast_ref::<StreamableHttpError<reqwest::Error>>()
        {
            Some(refusal)
                if refusal.auth_challenge().is_some()
                    || matches!(refusal, StreamableHttpError::Auth(_)) =>
            {
                NeedsLogin {
                    server: self.service.service().server.clone(),
                    challenge: refusal.auth_challenge().map(str::to_owned),
                }
                .into()
            }
            _ => anyhow!(cause_of(error)),
        }
    }

    /// Gives the server a moment to end by itself.
    pub async fn close(mut self) {
        let ending = async {
            // A cancellation may still be on its way out.
            tokio::time::sleep(Duration::from_millis(1)).await;
            let _ = self.service.close().await;
            if let Some(process) = &mut self.process {
                let _ = process.child.wait().await;
            }
        };
        let _ = tokio::time::timeout(CLOSING, ending).await;
    }
}

/// The root cause, without the names of Rust types that rmcp puts before it.
fn cause_of(error: impl Into<anyhow::Error>) -> String {
    let cause = error.into().root_cause().to_string();
    text::one_line(
        cause
            .split_once(">] error: ")
            .map_or(&cause, |(_, rest)| rest),
        300,
    )
}

/// Holds a run no longer than its call: a served stream ends only when its run is dropped.
struct Calling<'a>(&'a Listener, Arc<Context>);

impl<'a> Calling<'a> {
    fn new(listener: &'a Listener, run: &Context) -> Self {
        let run = Arc::new(run.clone());
        listener.callers.locked().push(run.clone());
        Self(listener, run)
    }
}

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        self.0
            .callers
            .locked()
            .retain(|run| !Arc::ptr_eq(run, &self.1));
    }
}

struct CancelOnDrop(Option<(Peer<RoleClient>, RequestId)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some((peer, id)) = self.0.take()
            && let Ok(notice) =
                serde_json::from_value(json!({"requestId": id, "reason": "no longer needed"}))
        {
            tokio::spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let capabilities =
            serde_json::from_value(json!({"elicitation": {"form": {}}})).unwrap_or_default();
        let config = ClientConfig::new(
            capabilities,
            Implementation::new("agent", env!("CARGO_PKG_VERSION")),
        );
        // The last version that begins with the `initialize` handshake.
        config.with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        if let Some(run) = self.callers.locked().last() {
            // In thousandths, since servers also count in fractions.
            let (done, total) = progress.total.map_or((progress.progress, None), |total| {
                (progress.progress / total * 1e3, Some(1_000))
            });
            run.emit(Event::Progress {
                what: progress.message.as_deref().unwrap_or(&self.server),
                done: done as u64,
                total,
            });
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_is_stale.store(true, Ordering::Relaxed);
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        asking: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (caller, request) = (
            self.callers.locked().last().cloned().unwrap_or_default(),
            serde_json::to_value(request).unwrap_or_default(),
        );
        let form = caller.cancel.run_until_cancelled(elicit::fill_form(
            &self.server,
            &request,
            &*caller.frontend,
        ));
        let reply = match asking
            .ct
            .run_until_cancelled(form)
            .await
            .flatten()
            .flatten()
        {
            Some(content) => json!({"action": "accept", "content": content}),
            None => json!({"action": "decline"}),
        };
        serde_json::from_value(reply)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}
