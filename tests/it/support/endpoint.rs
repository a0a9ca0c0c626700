//! An HTTP server that answers from a script, and is as strict about a conversation's history as real ones.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Part {
    Bytes(Vec<u8>),
    Pause(u64),
    /// Goes on once this holds, or after ten seconds.
    Until(Arc<dyn Fn() -> bool + Send + Sync>),
    HangUp,
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub parts: Vec<Part>,
}

impl Reply {
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// The first `parts` of it, and then `ending`.
    pub fn until(mut self, parts: usize, ending: Part) -> Self {
        self.parts.truncate(parts);
        self.parts.push(ending);
        self
    }

    pub fn with(mut self, at: usize, part: Part) -> Self {
        self.parts.insert(at, part);
        self
    }
}

pub fn body(status: u16, content_type: &str, bytes: impl Into<Vec<u8>>) -> Reply {
    Reply {
        status,
        headers: vec![("content-type", content_type.into())],
        parts: vec![Part::Bytes(bytes.into())],
    }
}

pub fn json_reply(value: Value) -> Reply {
    body(200, "application/json", value.to_string())
}

pub fn error(status: u16, message: &str) -> Reply {
    Reply {
        status,
        ..json_reply(json!({"error": {"message": message}}))
    }
}

pub fn events(events: impl IntoIterator<Item = Value>) -> Reply {
    let parts = events
        .into_iter()
        .map(|event| Part::Bytes(format!("data: {event}\n\n").into()))
        .collect();
    Reply {
        parts,
        ..body(200, "text/event-stream", "")
    }
}

pub fn stream_counting(deltas: Vec<Value>, finish: &str, prompt_tokens: usize) -> Reply {
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 10});
    let end = json!({"choices": [{"delta": {}, "finish_reason": finish}], "usage": usage});
    let mut reply = events(
        deltas
            .into_iter()
            .map(|delta| json!({"choices": [{"delta": delta}]}))
            .chain([end]),
    );
    reply.parts.push(Part::Bytes("data: [DONE]\n\n".into()));
    reply
}

pub fn stream(deltas: Vec<Value>, finish: &str) -> Reply {
    stream_counting(deltas, finish, 100)
}

pub fn say(text: &str) -> Reply {
    let chars: Vec<char> = text.chars().collect();
    stream(
        chars
            .chunks(7)
            .map(|piece| json!({"content": String::from_iter(piece)}))
            .collect(),
        "stop",
    )
}

/// A call as a delta. Arguments given as a string are sent as they are.
pub fn call_delta(index: usize, name: &str, arguments: &Value) -> Value {
    let arguments = arguments
        .as_str()
        .map_or_else(|| arguments.to_string(), str::to_owned);
    json!({"tool_calls": [{"index": index, "id": format!("call_{index}"), "function": {"name": name, "arguments": arguments}}]})
}

pub fn calls(calls: &[(&str, Value)]) -> Reply {
    stream(
        calls
            .iter()
            .enumerate()
            .map(|(index, (name, arguments))| call_delta(index, name, arguments))
            .collect(),
        "tool_calls",
    )
}

pub fn call(name: &str, arguments: Value) -> Reply {
    calls(&[(name, arguments)])
}

#[derive(Clone)]
pub struct Seen {
    /// The request line and the headers.
    pub head: String,
    pub path: String,
    pub bytes: Vec<u8>,
    pub text: String,
    pub json: Value,
    pub at: Instant,
}

impl Seen {
    fn asks_for_models(&self) -> bool {
        self.path.split('?').next().unwrap().ends_with("/models")
    }

    pub fn messages(&self) -> &[Value] {
        self.json["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn results(&self) -> Vec<String> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == "tool")
            .map(|message| message["content"].as_str().unwrap().into())
            .collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.json["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect()
    }

    pub fn prompt(&self) -> &str {
        self.messages()
            .iter()
            .rfind(|message| message["role"] == "user")
            .and_then(|message| message["content"].as_str())
            .unwrap_or_default()
    }

    fn history_fault(&self) -> Option<&'static str> {
        let mut waiting: Vec<&Value> = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                let Some(at) = waiting
                    .iter()
                    .position(|id| **id == message["tool_call_id"])
                else {
                    return Some("a result answers no call");
                };
                waiting.remove(at);
                continue;
            }
            if !waiting.is_empty() {
                return Some("a call has no result");
            }
            for call in message["tool_calls"].as_array().into_iter().flatten() {
                if waiting.contains(&&call["id"])
                    || serde_json::from_str::<Value>(call["function"]["arguments"].as_str()?)
                        .is_err()
                {
                    return Some("a call has a repeated id, or arguments that are not JSON");
                }
                waiting.push(&call["id"]);
            }
        }
        (!waiting.is_empty()).then_some("a call has no result")
    }
}

#[derive(Default)]
struct Log {
    seen: Mutex<Vec<Seen>>,
    faults: Mutex<Vec<&'static str>>,
    connections: AtomicUsize,
}

pub struct Endpoint {
    pub origin: String,
    pub url: String,
    log: Arc<Log>,
}

impl Endpoint {
    /// Gives these replies in turn; the last one repeats.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Vec::from_iter(replies);
        let served = AtomicUsize::new(0);
        Self::answering(move |seen| {
            if seen.asks_for_models() {
                return json_reply(json!({"data": [{"id": "m"}]}));
            }
            let number = served.fetch_add(1, Ordering::SeqCst);
            replies[number.min(replies.len() - 1)].clone()
        })
    }

    pub fn answering(answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let log = Arc::new(Log::default());
        let answer = Arc::new(answer);
        let shared = log.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                shared.connections.fetch_add(1, Ordering::SeqCst);
                let log = shared.clone();
                let answer = answer.clone();
                std::thread::spawn(move || serve(socket, &log, &*answer));
            }
        });
        Self {
            url: format!("{origin}/v1"),
            origin,
            log,
        }
    }

    /// All requests but those for the list of models.
    pub fn seen(&self) -> Vec<Seen> {
        self.log
            .seen
            .lock()
            .unwrap()
            .iter()
            .filter(|seen| !seen.asks_for_models())
            .cloned()
            .collect()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().expect("no request came")
    }

    pub fn connections(&self) -> usize {
        self.log.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let faults = self.log.faults.lock().unwrap().clone();
        assert!(
            faults.is_empty() || std::thread::panicking(),
            "a request had an invalid history: {faults:?}"
        );
    }
}

fn serve(mut socket: TcpStream, log: &Log, answer: &dyn Fn(&Seen) -> Reply) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(socket.try_clone().ok()?);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|read| *read > 0)?;
        }
        let length = head.lines().find_map(|line| {
            line.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        });
        let mut bytes = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut bytes).ok()?;
        let (path, text) = (
            head.split(' ').nth(1)?.to_owned(),
            String::from_utf8_lossy(&bytes).into_owned(),
        );
        let seen = Seen {
            head,
            path,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
            bytes,
            at: Instant::now(),
        };
        log.faults.lock().unwrap().extend(seen.history_fault());
        log.seen.lock().unwrap().push(seen.clone());
        let reply = answer(&seen);
        let headers: String = reply
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        socket
            .write_all(
                format!(
                    "HTTP/1.1 {} X\r\n{headers}transfer-encoding: chunked\r\n\r\n",
                    reply.status
                )
                .as_bytes(),
            )
            .ok()?;
        for part in reply.parts {
            match part {
                Part::Bytes(bytes) if bytes.is_empty() => {}
                Part::Bytes(bytes) => socket
                    .write_all(
                        &[format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat(),
                    )
                    .ok()?,
                Part::Pause(ms) => std::thread::sleep(Duration::from_millis(ms)),
                Part::Until(condition) => drop(super::soon(|| condition())),
                Part::HangUp => return None,
            }
        }
        socket.write_all(b"0\r\n\r\n").ok()?;
    }
}
