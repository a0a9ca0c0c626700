//! The HTTP service.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use crate::support::*;

pub struct Server {
    child: Child,
    address: String,
}

impl Server {
    pub fn start(home: &mut Home, flags: &[&str]) -> Self {
        home.set("AGENT_SERVE_TOKEN", "token-1");
        let mut child = home.start(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
        let mut line = String::new();
        BufReader::new(child.stderr.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        Self {
            child,
            address: line.trim().rsplit('/').next().unwrap().into(),
        }
    }

    fn send(&self, route: &str, token: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let _ = socket.write_all(
            format!(
                "{route} HTTP/1.0\r\nauthorization: Bearer {token}\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .as_bytes(),
        );
        socket
    }

    pub fn request(&self, route: &str, token: &str, body: &str) -> (u16, String) {
        response(self.send(route, token, body))
    }

    pub fn ask(&self, question: Value) -> (u16, Value) {
        let (status, body) = self.request("POST /v1/ask", "token-1", &question.to_string());
        (status, serde_json::from_str(&body).unwrap())
    }

    fn health(&self) -> Value {
        serde_json::from_str(&self.request("GET /health", "", "").1).unwrap()
    }
}

fn response(mut socket: TcpStream) -> (u16, String) {
    let mut response = String::new();
    socket
        .set_read_timeout(Some(std::time::Duration::from_secs(10)))
        .unwrap();
    let _ = socket.read_to_string(&mut response);
    (
        response[9..12].parse().unwrap(),
        response.split_once("\r\n\r\n").unwrap().1.into(),
    )
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn chat_completions_give_the_final_answer_streamed_or_not() {
    let endpoint = Endpoint::answering(|seen| match seen.results().pop() {
        Some(result) => say(&result),
        None => call("calculator", json!({"expr": "6*7"})).with(0, say("Let me.").parts.remove(0)),
    });
    let mut home = Home::with(&endpoint);
    let messages = json!([{"role": "system", "content": "rule-1"}, {"role": "user", "content": "a"}, {"role": "assistant", "content": "earlier"}, {"role": "user", "content": [{"type": "text", "text": "b"}]}]);
    let chat = |server: &Server, stream: bool| {
        server
            .request(
                "POST /v1/chat/completions",
                "token-1",
                &json!({"messages": messages, "stream": stream}).to_string(),
            )
            .1
    };
    let text = |events: String| {
        assert!(events.ends_with("data: [DONE]\n\n"));
        let chunks = events
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        chunks
            .filter_map(|chunk| {
                chunk["choices"][0]["delta"]["content"]
                    .as_str()
                    .map(str::to_owned)
            })
            .collect::<String>()
    };
    let server = Server::start(&mut home, &[]);
    has!(
        chat(&server, false),
        r#""content":"6*7 = 42""#,
        r#""total_tokens":220"#
    );
    has!(endpoint.last().text, "rule-1", "earlier");
    assert_eq!(text(chat(&server, true)), "6*7 = 42");
    assert_eq!(
        text(chat(&Server::start(&mut home, &["--stream"]), true)),
        "Let me.\n\n6*7 = 42"
    );
    assert!(home.stored_files().is_empty());
}

#[test]
fn a_request_needs_the_token_and_reaches_nothing_of_the_users() {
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
    assert_eq!(
        [
            "POST /v1/ask",
            "POST /v1/chat/completions",
            "GET /v1/models"
        ]
        .map(|route| server.request(route, "wrong", "{}").0),
        [401; 3]
    );
    let (status, outcome) = server
        .ask(json!({"prompt": format!("fact {}", site.origin), "session": "s", "schema": "n int", "allow": ["all"]}));
    assert_eq!(
        (
            status,
            &outcome["answer"],
            site.connections(),
            home.read("a")
        ),
        (200, &json!("{\"n\": 1}"), 0, "(missing)".into())
    );
    has!(endpoint.last().text, !"private fact", !"private answer");
    assert_eq!(
        [
            json!({"prompt": ""}),
            json!({"prompt": "x", "session": "../sessions/s"})
        ]
        .map(|question| server.ask(question).0),
        [400; 2]
    );
    assert_eq!(server.ask(json!({"prompt": "x".repeat(8 << 20)})).0, 413);
}

#[test]
fn a_full_server_says_429_a_client_that_leaves_cancels_and_sigterm_drains() {
    let endpoint = Endpoint::answering(|seen| match seen.prompt() {
        "fail" => error(400, "no"),
        pause => say("Done.").with(0, Part::Pause(pause.parse().unwrap())),
    });
    let mut home = Home::with(&endpoint);
    let mut server = Server::start(&mut home, &["--max-runs", "1"]);
    let leaving = server.send("POST /v1/ask", "token-1", r#"{"prompt": "30000"}"#);
    assert!(soon(|| endpoint.seen().len() == 1));
    assert_eq!(server.ask(json!({"prompt": "0"})).0, 429);
    drop(leaving);
    assert!(soon(
        || server.health()["cancelled"] == 1 && server.health()["running"] == 0
    ));
    assert_eq!(
        (
            server.ask(json!({"prompt": "fail"})).0,
            &server.health()["errors"]
        ),
        (502, &json!(1))
    );
    let staying = server.send("POST /v1/ask", "token-1", r#"{"prompt": "500"}"#);
    assert!(soon(|| endpoint.seen().len() == 3));
    signal(&server.child, libc::SIGTERM);
    has!(response(staying).1, "Done.");
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn a_misspelt_field_is_refused_and_a_foreign_one_is_not() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = Home::with(&endpoint);
    let server = Server::start(&mut home, &[]);
    assert_eq!(
        server.ask(json!({"prompt": "Go.", "shema": "age int"})).0,
        400
    );
    assert_eq!(
        server.ask(json!({"prompt": "Go.", "sender": "a hook"})).0,
        200
    );
}
