//! The HTTP service. This file has the client that the tests share.

mod connections;
mod jobs;
mod openai;
mod users;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::*;

const TOKEN: &str = "token-1";

pub struct Server {
    child: Child,
    address: String,
    log: Arc<Mutex<String>>,
}

pub struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Server {
    pub fn start(home: &mut Home, flags: &[&str]) -> Self {
        home.set("AGENT_SERVE_TOKEN", TOKEN);
        let mut child = home.start(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut said = String::new();
        let address = loop {
            let Some(Ok(line)) = lines.next() else {
                panic!("the server did not start:\n{said}");
            };
            said += &format!("{line}\n");
            if let Some(address) = line.strip_prefix("listening on http://") {
                break address.to_owned();
            }
        };
        let log = Arc::new(Mutex::new(said));
        let shared = log.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                *shared.lock().unwrap() += &format!("{line}\n");
            }
        });
        Self {
            child,
            address,
            log,
        }
    }

    /// Sends a request, and leaves its response unread. `headers` are whole lines.
    fn send(&self, route: &str, token: &str, headers: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        let request = format!(
            "{route} HTTP/1.0\r\nauthorization: Bearer {token}\r\n{headers}content-length: {length}\r\n\r\n{body}"
        );
        // A server that refuses a request may close before all of it is sent.
        let _ = socket.write_all(request.as_bytes());
        socket
    }

    /// The status and the body.
    pub fn request(&self, route: &str, token: &str, body: &str) -> (u16, String) {
        let response = Response::read(self.send(route, token, "", body));
        (response.status, response.body)
    }

    fn get(&self, path: &str, token: &str) -> Response {
        Response::read(self.send(&format!("GET {path}"), token, "", ""))
    }

    fn post(&self, path: &str, token: &str, body: Value) -> Response {
        Response::read(self.send(&format!("POST {path}"), token, "", &body.to_string()))
    }

    pub fn ask(&self, question: Value) -> (u16, Value) {
        let response = self.post("/v1/ask", TOKEN, question);
        (response.status, response.json())
    }

    fn health(&self) -> Value {
        self.get("/health", "").json()
    }

    fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Response {
    fn read(mut socket: TcpStream) -> Self {
        socket
            .set_read_timeout(Some(Duration::from_secs(90)))
            .unwrap();
        let mut text = String::new();
        let _ = socket.read_to_string(&mut text);
        let (head, body) = text.split_once("\r\n\r\n").expect("no response came");
        Self {
            status: head[9..12].parse().unwrap(),
            head: head.into(),
            body: body.into(),
        }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.body))
    }

    /// The JSON of each server-sent event.
    fn events(&self) -> Vec<Value> {
        let data = self
            .body
            .lines()
            .filter_map(|line| line.strip_prefix("data: "));
        data.filter_map(|data| serde_json::from_str(data).ok())
            .collect()
    }
}

/// Holds a model's replies back until the test lets them go.
#[derive(Clone, Default)]
struct Latch(Arc<AtomicBool>);

impl Latch {
    fn hold(&self, reply: Reply) -> Reply {
        let is_open = self.0.clone();
        reply.with(0, Part::Until(Arc::new(move || is_open.load(SeqCst))))
    }

    fn open(&self) {
        self.0.store(true, SeqCst);
    }
}

/// A model that makes one call, and then answers with its result.
fn calling(tool: &'static str, arguments: Value) -> Endpoint {
    Endpoint::answering(move |seen| match seen.messages().last() {
        Some(last) if last["role"] == "tool" => say(last["content"].as_str().unwrap()),
        _ => call(tool, arguments.clone()),
    })
}

#[test]
fn a_request_needs_the_token_and_reaches_nothing_of_the_owners() {
    let mut home = Home::new();
    home.ask([say("my private answer")], &["--session", "s", "Go."]);
    home.run(&["memory", "add", "private fact"]).exits(0);
    let site = Endpoint::script([say("")]);
    let attempts = calls(&[
        ("recall", json!({"query": "private"})),
        ("write_file", json!({"path": "a", "content": ""})),
        ("fetch_url", json!({"url": site.origin})),
    ]);
    let endpoint = Endpoint::script([attempts, say("{\"n\": 1}")]);
    home.point_at(&endpoint);
    let server = Server::start(&mut home, &[]);
    for path in [
        "/v1/ask",
        "/v1/chat/completions",
        "/v1/responses",
        "/v1/runs/1/cancel",
    ] {
        assert_eq!(server.post(path, "wrong", json!({})).status, 401, "{path}");
    }
    for path in ["/v1/models", "/v1/runs/1", "/metrics"] {
        assert_eq!(server.get(path, "").status, 401, "{path}");
    }

    let prompt = format!("fact {}", site.origin);
    let (status, outcome) =
        server.ask(json!({"prompt": prompt, "session": "s", "schema": "n int"}));
    assert_eq!(status, 200);
    assert_eq!(outcome["answer"], "{\"n\": 1}");
    assert_eq!(outcome["denied"], true);
    assert_eq!(site.connections(), 0);
    assert_eq!(home.read("a"), "(missing)");
    has!(endpoint.last().text, !"private fact", !"private answer");
}

#[test]
fn a_wrong_request_is_told_what_is_wrong() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &[]);
    let questions = [
        json!(["Go."]),
        json!({}),
        json!({"prompt": " "}),
        json!({"prompt": 7}),
        json!({"prompt": "Go.", "shema": "age int"}),
        json!({"prompt": "Go.", "allow": ["all"]}),
        json!({"prompt": "Go.", "async": "true"}),
        json!({"prompt": "Go.", "agent": "nobody"}),
        json!({"prompt": "Go.", "session": "../sessions/s"}),
        json!({"prompt": "Go.", "callback_url": "here"}),
        json!({"prompt": "Go.", "callback_url": "https://flows.example/"}),
    ];
    let mut told = String::new();
    for question in questions {
        let (status, body) = server.ask(question.clone());
        told += &format!("{question}\n  {status} {}\n", body["error"]["message"]);
    }
    insta::assert_snapshot!(told);
    assert_eq!(server.ask(json!({"prompt": "x".repeat(8 << 20)})).0, 413);
    assert!(endpoint.seen().is_empty());
}

#[test]
fn a_request_cannot_read_anothers_input_and_leaves_no_files() {
    let latch = Latch::default();
    let holding = latch.clone();
    let endpoint = Endpoint::answering(move |seen| {
        if seen.prompt() != "Look." {
            return holding.hold(say("Summed up."));
        }
        match seen.results().pop() {
            Some(result) => say(&result),
            None => call(
                "shell",
                json!({"command": "grep -rh salary $TMPDIR $TMPDIR/.. . | head -1; echo searched"}),
            ),
        }
    });
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &[]);
    let long = json!({"prompt": "the salary is 91,300\n".repeat(40_000)}).to_string();
    let first = server.send("POST /v1/ask", TOKEN, "", &long);
    assert!(soon(|| endpoint.seen().len() == 1));
    has!(
        server.ask(json!({"prompt": "Look."})).1.to_string(),
        "searched",
        !"91,300"
    );
    latch.open();
    has!(Response::read(first).body, "Summed up.");
    assert!(soon(|| home.shell("find $TMPDIR -type f").out.is_empty()));
    has!(home.stored(), !"91,300", !"Look.");
}

#[test]
fn metrics_and_the_log_count_each_run() {
    let endpoint = Endpoint::answering(|seen| match seen.prompt() {
        "fail" => error(400, "no\nforged line"),
        "slow" => Latch::default().hold(say("Late.")),
        _ => say("Done."),
    });
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &[]);
    assert_eq!(server.ask(json!({"prompt": "private words"})).0, 200);
    assert_eq!(server.ask(json!({"prompt": "fail"})).0, 502);
    has!(
        server.get("/metrics", TOKEN).body,
        "# TYPE agent_runs_total counter\nagent_runs_total{user=\"serve\"} 2\n",
        "agent_errors_total{user=\"serve\"} 1\n",
        "agent_input_tokens_total{user=\"serve\"} 100\n",
        "agent_run_duration_seconds_bucket{user=\"serve\",le=\"+Inf\"} 2\n"
    );
    assert!(soon(|| server.log().matches(" user=serve ").count() == 2));
    has!(
        server.log(),
        "status=ok steps=1",
        "status=error",
        !"private words",
        !"\nforged"
    );

    let server = Server::start(&mut home, &["--timeout", "0.2"]);
    assert_eq!(server.ask(json!({"prompt": "slow"})).0, 422);
    has!(
        server.get("/metrics", TOKEN).body,
        "agent_timeouts_total{user=\"serve\"} 1\n",
        "agent_unfinished_total{user=\"serve\"} 1\n"
    );
}

#[test]
fn the_support_desk_runs() {
    let endpoint = Endpoint::answering(|seen| match seen.results().pop() {
        Some(result) => say(&result.replace('\n', " ")),
        None if seen.prompt().contains("my balance") => {
            call("get_user_balance", json!({"user_id": "me"}))
        }
        None if seen.prompt().contains("balance of") => {
            call("get_user_balance", json!({"user_id": "user_123"}))
        }
        None if seen.text.contains("Teaware can be returned within 30 days") => say("30 days."),
        None => say("I was given no policy."),
    });
    let home = Home::with(&endpoint);
    let copy = format!("cp '{}'/examples/support/*.* .", env!("CARGO_MANIFEST_DIR"));
    let set_up = "mkdir -p .agent && cp config.toml .agent/ && agent trust";
    home.shell(&format!("{copy} && {set_up}")).exits(0);
    let out = home.shell("python3 demo.py").exits(0).out;
    let lines: Vec<&str> = out.lines().collect();
    has!(lines[1], "199.5");
    has!(lines[3], "their own balance only", !"199.5");
    has!(lines[4], "sent twice, 1 run");
    assert_eq!(lines[5], "desk, to /tickets/7: 30 days.");
    assert_eq!(endpoint.last().tools(), ["get_user_balance"]);
}
