//! JSON-RPC 2.0 over standard streams, one message to a line. Both sides make requests.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};

use crate::util::sync::Locked;

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
/// The Agent Client Protocol's own code for a session that does not exist.
pub const NOT_FOUND: i64 = -32002;

pub struct RpcError {
    code: i64,
    message: String,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    pub fn invalid_params(error: anyhow::Error) -> Self {
        Self::new(INVALID_PARAMS, format!("{error:#}"))
    }

    pub fn internal(error: anyhow::Error) -> Self {
        Self::new(INTERNAL_ERROR, format!("{error:#}"))
    }
}

/// A request, or without an `id` a notification.
pub struct Call {
    pub id: Option<Value>,
    pub method: String,
    pub params: Value,
}

/// The editor, as something to send messages to.
#[derive(Clone)]
pub struct Peer {
    /// `None` ends the writing.
    outgoing: mpsc::UnboundedSender<Option<Value>>,
    next_id: Arc<AtomicU64>,
    /// Our requests that it has not answered yet.
    waiting: Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>,
}

impl Peer {
    /// The peer, and the work of writing to it, which ends at `close` or when the peer is gone.
    pub fn new(mut output: impl AsyncWrite + Unpin) -> (Self, impl Future<Output = ()>) {
        let (outgoing, mut queue) = mpsc::unbounded_channel();
        let writing = async move {
            while let Some(Some(message)) = queue.recv().await {
                let line = format!("{message}\n");
                if output.write_all(line.as_bytes()).await.is_err() || output.flush().await.is_err()
                {
                    return;
                }
            }
        };
        let peer = Self {
            outgoing,
            next_id: Arc::default(),
            waiting: Arc::default(),
        };
        (peer, writing)
    }

    pub fn close(&self) {
        let _ = self.outgoing.send(None);
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.outgoing.send(Some(message));
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn respond(&self, id: Value, result: Result<Value, RpcError>) {
        self.send(match result {
            Ok(result) => json!({"id": id, "result": result}),
            Err(error) => {
                json!({"id": id, "error": {"code": error.code, "message": error.message}})
            }
        });
    }

    /// The result of a request, or null if the peer answers with an error.
    pub async fn request(&self, method: &str, params: Value) -> Value {
        let id = self.next_id.fetch_add(1, Relaxed);
        let (sender, result) = oneshot::channel();
        self.waiting.locked().insert(id, sender);
        self.send(json!({"id": id, "method": method, "params": params}));
        result.await.unwrap_or_default()
    }

    /// Takes in one line. A response goes to the request that waits for it, and a call is returned.
    pub fn receive(&self, line: &[u8]) -> Option<Call> {
        if line.trim_ascii().is_empty() {
            return None;
        }
        let mut message = match serde_json::from_slice(line) {
            Ok(Value::Object(message)) => message,
            Ok(_) => {
                let error = RpcError::new(INVALID_REQUEST, "a message must be a JSON object");
                self.respond(Value::Null, Err(error));
                return None;
            }
            Err(error) => {
                let error = RpcError::new(PARSE_ERROR, format!("the line is not JSON: {error}"));
                self.respond(Value::Null, Err(error));
                return None;
            }
        };
        let id = message.remove("id");
        if let Some(Value::String(method)) = message.remove("method") {
            let params = message.remove("params").unwrap_or_default();
            return Some(Call { id, method, params });
        }
        let id = id.unwrap_or_default();
        if !message.contains_key("result") && !message.contains_key("error") {
            self.respond(
                id,
                Err(RpcError::new(INVALID_REQUEST, "a request needs a `method`")),
            );
        } else if let Some(sender) = self.waiting.locked().remove(&id.as_u64()?) {
            let _ = sender.send(message.remove("result").unwrap_or_default());
        }
        None
    }
}
