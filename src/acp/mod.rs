//! `agent acp`: version 1 of the Agent Client Protocol (agentclientprotocol.com), by which editors drive an agent.
//!
//! It is one more front end. The editor's own file and terminal methods are never used, so each edit and command
//! passes the gate and the sandbox, and can be undone.

mod calls;
mod editor;
mod prompt;
mod rpc;
mod thread;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use rpc::{Call, Peer, RpcError};
use serde_json::{Value, json};
use thread::{Opening, Thread};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::task::TaskTracker;

use crate::config::{Options, Settings};
use crate::setup;
use crate::sys::signals;
use crate::util::panics;
use crate::util::sync::Locked;

const PROTOCOL_VERSION: u32 = 1;
/// How many sessions one `session/list` gives.
const PAGE: usize = 100;
/// How long the requests under way may take to end, once the editor has left.
const LAST_WAIT: Duration = Duration::from_secs(5);

struct Server {
    options: Options,
    peer: Peer,
    threads: Mutex<HashMap<String, Arc<Thread>>>,
}

/// Serves the editor on standard input and output until it leaves. Returns the exit status of a signal.
pub async fn run(options: Options) -> Result<Option<u8>> {
    let (peer, writing) = Peer::new(tokio::io::stdout());
    let writing = tokio::spawn(writing);
    let server = Arc::new(Server {
        options,
        peer,
        threads: Mutex::default(),
    });
    let requests = TaskTracker::new();
    let ended = signals::unless_stopped(server.read(&requests)).await;

    for thread in server.all_threads() {
        thread.cancel();
    }
    requests.close();
    let _ = tokio::time::timeout(LAST_WAIT, requests.wait()).await;
    for thread in server.all_threads() {
        thread.close().await;
    }
    server.peer.close();
    let _ = tokio::time::timeout(LAST_WAIT, writing).await;
    match ended {
        Ok(read) => read.map(|()| None),
        Err(status) => Ok(Some(status)),
    }
}

impl Server {
    async fn read(self: &Arc<Self>, requests: &TaskTracker) -> Result<()> {
        let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            if let Some(call) = self.peer.receive(&line) {
                self.start(call, requests);
            }
        }
        Ok(())
    }

    /// Answers a request in a task of its own, so that a cancellation or an approval can be read meanwhile.
    fn start(self: &Arc<Self>, call: Call, requests: &TaskTracker) {
        let Call { id, method, params } = call;
        if method == "session/cancel" {
            if let Ok(thread) = self.thread(&params) {
                thread.cancel();
            }
            if let Some(id) = id {
                self.peer.respond(id, Ok(json!({})));
            }
            return;
        }
        let Some(id) = id else {
            log::debug!("the notification {method} is ignored");
            return;
        };
        let server = self.clone();
        let answering = if method == "session/prompt" {
            // The prompt takes its cancellation token now, as the very next line may cancel it.
            match self.thread(&params) {
                Ok(thread) => thread.prompt(params).boxed(),
                Err(error) => return self.peer.respond(id, Err(error)),
            }
        } else {
            async move { server.answer(&method, &params).await }.boxed()
        };
        let peer = self.peer.clone();
        requests.spawn(async move {
            let result = panics::catch_async(answering).await;
            peer.respond(id, result.map_err(RpcError::internal).flatten());
        });
    }

    async fn answer(&self, method: &str, params: &Value) -> Result<Value, RpcError> {
        match method {
            "initialize" => Ok(capabilities()),
            "session/new" => {
                let thread = self.open(params, Opening::New).await?;
                Ok(json!({"sessionId": thread.id}))
            }
            "session/load" => {
                self.reopen(params).await?.replay().await?;
                Ok(json!({}))
            }
            "session/resume" => {
                self.reopen(params).await?;
                Ok(json!({}))
            }
            "session/close" => {
                let thread = self.thread(params)?;
                self.threads.locked().remove(&thread.id);
                thread.close().await;
                Ok(json!({}))
            }
            "session/list" => self.list(params).map_err(RpcError::invalid_params),
            _ => Err(RpcError::new(
                rpc::METHOD_NOT_FOUND,
                format!("there is no method `{method}`"),
            )),
        }
    }

    async fn open(&self, params: &Value, opening: Opening<'_>) -> Result<Arc<Thread>, RpcError> {
        let thread = Thread::open(self.options.clone(), params, opening, self.peer.clone()).await?;
        let thread = Arc::new(thread);
        self.threads
            .locked()
            .insert(thread.id.clone(), thread.clone());
        Ok(thread)
    }

    async fn reopen(&self, params: &Value) -> Result<Arc<Thread>, RpcError> {
        match self.thread(params) {
            Ok(open) => Ok(open),
            Err(_) => self.open(params, Opening::Saved(session_id(params)?)).await,
        }
    }

    fn thread(&self, params: &Value) -> Result<Arc<Thread>, RpcError> {
        let id = session_id(params)?;
        let found = self.threads.locked().get(id).cloned();
        found
            .ok_or_else(|| RpcError::new(rpc::NOT_FOUND, format!("the session `{id}` is not open")))
    }

    fn all_threads(&self) -> Vec<Arc<Thread>> {
        self.threads.locked().values().cloned().collect()
    }

    /// The saved sessions, the newest first. A cursor is the number of files that were looked at before.
    fn list(&self, params: &Value) -> Result<Value> {
        let store = setup::session_store(&Settings::load(self.options.clone())?, false);
        let folder = params["cwd"]
            .as_str()
            .map(|cwd| crate::workspace::real_path(Path::new(cwd)));
        let start = match params["cursor"].as_str() {
            Some(cursor) => cursor.parse()?,
            None => 0,
        };
        let mut sessions = Vec::new();
        for (position, (changed, id)) in store.newest_first().into_iter().enumerate().skip(start) {
            if sessions.len() == PAGE {
                return Ok(json!({"sessions": sessions, "nextCursor": position.to_string()}));
            }
            let Some(saved) = store.listing(changed, id) else {
                continue;
            };
            if folder.as_ref().is_none_or(|folder| *folder == saved.folder) {
                let cwd = saved.folder.to_string_lossy();
                sessions.push(json!({"sessionId": saved.id, "cwd": cwd, "title": saved.title, "updatedAt": saved.updated}));
            }
        }
        Ok(json!({"sessions": sessions}))
    }
}

fn session_id(params: &Value) -> Result<&str, RpcError> {
    let id = params["sessionId"].as_str();
    id.ok_or_else(|| RpcError::new(rpc::INVALID_PARAMS, "`sessionId` is missing"))
}

/// An editor that asked for another version learns ours from this, and decides.
fn capabilities() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": {"name": "agent", "version": env!("CARGO_PKG_VERSION")},
        "authMethods": [],
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": false, "embeddedContext": true},
            "mcpCapabilities": {"http": true, "sse": false},
            "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
        },
    })
}
