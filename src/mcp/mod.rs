//! MCP servers as tools. A server's tool list is cached, so the server starts only when one of its tools is called.

mod connection;
mod elicit;
mod oauth;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use connection::Connection;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tool::RemoteTool;

use crate::config::sections::mcp::ServerEntry;
use crate::config::{Environment, Settings};
use crate::sandbox::Sandbox;
use crate::session::scope::ScopeConfig;
use crate::tool::registry::Registry;
use crate::types::model::ToolSpec;
use crate::util::net::Http;
use crate::util::{disk, text};

const START_LIMIT: Duration = Duration::from_secs(10);
/// How long a tool list is believed, if its server is not used meanwhile.
const LIST_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How long a server that hung is left alone, so that it does not cost every run ten seconds.
const HANG_LIFE: SignedDuration = SignedDuration::from_mins(5);

pub struct Server {
    pub name: String,
    entry: ServerEntry,
    environment: Environment,
    http: Http,
    sandbox: Arc<Sandbox>,
    cache_file: PathBuf,
    login_file: PathBuf,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// The names that other tools had when it was registered.
    taken_names: std::sync::OnceLock<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Cached {
    version: u32,
    until: Timestamp,
    tools: Result<Vec<ToolSpec>, String>,
}

impl Server {
    pub fn new(
        name: &str,
        entry: ServerEntry,
        settings: &Settings,
        http: &Http,
        scope_config: &ScopeConfig,
    ) -> Self {
        let folder = settings.paths.data.join("mcp");
        // Relative words in a command can mean another server in another folder.
        let place = entry.url.is_none().then_some(&settings.folder);
        let expanded = |text: &str| settings.environment.expand(text).unwrap_or_default();
        let identity = expanded(&format!(
            "{:?}",
            (
                &entry.command,
                &entry.url,
                &entry.env,
                &entry.headers,
                place
            )
        ));
        Self {
            name: name.to_owned(),
            cache_file: folder.join(format!("{}.tools.json", text::fingerprint(identity + name))),
            // By URL: a token must not follow its name to another server.
            login_file: folder.join(format!(
                "{}.login.json",
                text::fingerprint(expanded(entry.url.as_deref().unwrap_or_default()))
            )),
            entry,
            environment: settings.environment.clone(),
            http: http.clone(),
            sandbox: Arc::new(Sandbox::new(scope_config.sandbox.clone(), None)),
            connection: Default::default(),
            taken_names: Default::default(),
        }
    }

    /// The running server, started again if it has died.
    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut slot = self.connection.lock().await;
        if let Some(open) = slot.as_ref().filter(|open| open.is_open()) {
            return Ok(open.clone());
        }
        let started = tokio::time::timeout(START_LIMIT, Connection::open(self)).await;
        Ok(slot
            .insert(Arc::new(started.with_context(|| {
                format!("it did not start within {} s", START_LIMIT.as_secs())
            })??))
            .clone())
    }

    /// Asks the server itself for its tools, and caches them.
    pub async fn refresh(&self) -> Result<Vec<ToolSpec>> {
        let listed = async {
            tokio::time::timeout(START_LIMIT, self.connection().await?.list_tools())
                .await
                .context("it did not list its tools")?
        }
        .await;
        let (life, tools) = match &listed {
            Ok(tools) => (LIST_LIFE, Ok(tools.clone())),
            Err(error) if error.is::<tokio::time::error::Elapsed>() => (
                HANG_LIFE,
                Err(format!("{error}; `agent mcp` tries it again now")),
            ),
            Err(_) => return listed,
        };
        // Without the cache, the next run is only slower.
        let _ = disk::save_private(
            &self.cache_file,
            &serde_json::to_vec(&Cached {
                version: 1,
                until: Timestamp::now() + life,
                tools,
            })?,
        );
        listed
    }

    async fn tools(&self) -> Result<Vec<ToolSpec>> {
        let cached = std::fs::read(&self.cache_file)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Cached>(&bytes).ok());
        match cached.filter(|cached| cached.until > Timestamp::now()) {
            Some(cached) => cached.tools.map_err(|why| anyhow!(why)),
            None => Box::pin(self.refresh()).await,
        }
    }

    /// `specs` as tools, under names that providers take.
    fn as_tools(self: &Arc<Self>, specs: Vec<ToolSpec>) -> Vec<Arc<dyn crate::tool::Tool>> {
        let mut taken = self.taken_names.get().cloned().unwrap_or_default();
        let mut tools: Vec<Arc<dyn crate::tool::Tool>> = Vec::new();
        for spec in specs {
            let name = provider_name(&self.name, &spec.name, |name| {
                taken.iter().any(|other| other == name)
            });
            taken.push(name.clone());
            tools.push(Arc::new(RemoteTool {
                server: self.clone(),
                name,
                spec,
            }));
        }
        tools
    }

    pub async fn close(&self) {
        if let Some(connection) = self
            .connection
            .lock()
            .await
            .take()
            .and_then(Arc::into_inner)
        {
            Box::pin(connection.close()).await;
        }
    }

    /// Removes what is stored about it.
    pub fn forget(&self) {
        let _ = (
            std::fs::remove_file(&self.cache_file),
            std::fs::remove_file(&self.login_file),
        );
    }
}

/// Registers the servers' tools, and returns a message for each server that has none to give.
pub async fn register(servers: &[Arc<Server>], registry: &Registry) -> Vec<String> {
    let lists = futures_util::future::join_all(servers.iter().map(|server| server.tools())).await;
    let mut failures = Vec::new();
    for (server, tools) in servers.iter().zip(lists) {
        match tools {
            Ok(specs) => {
                server.taken_names.get_or_init(|| {
                    registry
                        .all()
                        .iter()
                        .map(|entry| entry.spec.name.clone())
                        .collect()
                });
                registry.replace_from(&server.name, server.as_tools(specs));
            }
            Err(error) => failures.push(format!(
                "going on without the MCP server {}: {error:#}",
                server.name
            )),
        }
    }
    failures
}

/// `server__tool`, in the characters and the length that providers take, and unlike any name that is `taken`.
fn provider_name(server: &str, tool: &str, taken: impl Fn(&str) -> bool) -> String {
    let whole = format!("{server}__{tool}");
    let plain: String = whole
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect();
    if plain.len() <= 64 && whole.is_ascii() && !taken(&plain) {
        plain
    } else {
        format!(
            "{}_{}",
            text::head(&plain, 55),
            &text::fingerprint(&whole)[..8]
        )
    }
}
