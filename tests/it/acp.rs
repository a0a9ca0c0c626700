//! `agent acp`, driven as an editor drives it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::support::*;

struct Editor {
    child: Child,
    messages: Receiver<Value>,
    folder: String,
    /// The `session/update`s so far.
    updates: Vec<Value>,
    /// The requests for permission so far, and the option that each is answered with.
    asked: Vec<Value>,
    choice: &'static str,
}

impl Editor {
    fn start(home: &Home, flags: &[&str]) -> Self {
        let mut command = home.program("agent", &[&["acp"], flags].concat());
        // An editor's own folder need not be the project's.
        command
            .current_dir(home.work.join("../tmp"))
            .stdin(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).unwrap());
            }
        });
        let mut editor = Self {
            child,
            messages,
            folder: home.work.display().to_string(),
            updates: Vec::new(),
            asked: Vec::new(),
            choice: "reject_once",
        };
        let hello = editor.request("initialize", json!({"protocolVersion": 1}));
        assert_eq!(hello["result"]["protocolVersion"], 1);
        editor
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// Reads up to the next response.
    fn response(&mut self) -> Value {
        loop {
            let message = self.messages.recv_timeout(Duration::from_secs(60)).unwrap();
            match message["method"].as_str() {
                None => return message,
                Some("session/update") => self.updates.push(message["params"]["update"].clone()),
                Some(_) => {
                    self.asked.push(message["params"].clone());
                    if self.choice == "cancel" {
                        self.cancel(&message["params"]["sessionId"]);
                        continue;
                    }
                    let outcome = json!({"outcome": "selected", "optionId": self.choice});
                    self.send(json!({"id": message["id"], "result": {"outcome": outcome}}));
                }
            }
        }
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": "r", "method": method, "params": params}));
        self.response()
    }

    fn new_session(&mut self, servers: Value) -> Value {
        let made = self.request(
            "session/new",
            json!({"cwd": self.folder, "mcpServers": servers}),
        );
        assert!(made["error"].is_null(), "{made}");
        made["result"]["sessionId"].clone()
    }

    fn send_prompt(&mut self, session: &Value, text: &str) {
        let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
        self.send(json!({"id": 7, "method": "session/prompt", "params": params}));
    }

    /// The reason that the prompt stopped for.
    fn prompt(&mut self, session: &Value, text: &str) -> Value {
        self.send_prompt(session, text);
        self.response()["result"]["stopReason"].clone()
    }

    fn cancel(&mut self, session: &Value) {
        self.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    }

    fn updates(&self, kind: &str) -> Vec<&Value> {
        self.updates
            .iter()
            .filter(|update| update["sessionUpdate"] == kind)
            .collect()
    }

    fn text(&self, kind: &str) -> String {
        self.updates(kind)
            .iter()
            .map(|update| update["content"]["text"].as_str().unwrap())
            .collect()
    }

    fn quit(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A model that writes the file that the prompt names.
fn writer() -> Endpoint {
    Endpoint::answering(|seen| match seen.messages().last() {
        Some(last) if last["role"] == "tool" => say("Done."),
        _ => call(
            "write_file",
            json!({"path": seen.prompt().lines().next(), "content": "new\n"}),
        ),
    })
}

#[test]
fn a_turn_shows_its_text_plan_and_diff_and_can_be_loaded_and_undone() {
    let endpoint = Endpoint::script([
        call(
            "update_plan",
            json!({"steps": ["[x] look", "[>] edit", "test"]}),
        )
        .with(0, say("First.").parts.remove(0)),
        call(
            "edit_file",
            json!({"path": "a.txt", "old": "two", "new": "2"}),
        ),
        say("Edited."),
    ]);
    let home = Home::with(&endpoint);
    let path = home.put("a.txt", "one\ntwo\n");
    let mut editor = Editor::start(&home, &["--allow", "write"]);
    let session = editor.new_session(json!([]));
    assert_eq!(editor.prompt(&session, "Edit it."), "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "First.\n\nEdited.");
    let plan = &editor.updates("plan")[0]["entries"];
    assert_eq!(
        plan[1],
        json!({"content": "edit", "priority": "medium", "status": "in_progress"})
    );
    let calls = editor.updates("tool_call");
    assert_ne!(calls[0]["toolCallId"], calls[1]["toolCallId"]);
    let diff =
        json!({"type": "diff", "path": path, "oldText": "one\ntwo\n", "newText": "one\n2\n"});
    assert_eq!(calls[1]["content"][0], diff);
    let ended = editor.updates("tool_call_update")[1];
    assert_eq!(ended["toolCallId"], calls[1]["toolCallId"]);
    assert_eq!(ended["status"], "completed");
    editor.quit();

    let mut editor = Editor::start(&home, &[]);
    let listed = editor.request("session/list", json!({"cwd": editor.folder}));
    assert_eq!(listed["result"]["sessions"][0]["sessionId"], session);
    editor.request(
        "session/load",
        json!({"sessionId": session, "cwd": editor.folder, "mcpServers": []}),
    );
    assert_eq!(editor.text("user_message_chunk"), "Edit it.");
    has!(editor.text("agent_message_chunk"), "Edited.");
    assert_eq!(editor.updates("tool_call").len(), 2);
    assert_eq!(editor.updates("plan").len(), 1);
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("a.txt"), "one\ntwo\n");
    assert_eq!(editor.prompt(&session, "And now?"), "end_turn");
    has!(endpoint.last().text, "Edit it.", "And now?");
}

#[test]
fn an_approval_holds_for_its_call_or_its_session_alone() {
    let endpoint = writer();
    let home = Home::with(&endpoint);
    let mut editor = Editor::start(&home, &[]);
    let first = editor.new_session(json!([]));
    let second = editor.new_session(json!([]));
    let steps = [
        (&first, "refused", "reject_once", 1, "(missing)"),
        (&first, "unknown", "maybe", 2, "(missing)"),
        (&first, "once", "allow_once", 3, "new\n"),
        (&first, "always", "allow_always", 4, "new\n"),
        (&first, "unasked", "reject_once", 4, "new\n"),
        (&second, "elsewhere", "reject_once", 5, "(missing)"),
    ];
    for (session, file, choice, times_asked, content) in steps {
        editor.choice = choice;
        assert_eq!(editor.prompt(session, file), "end_turn");
        assert_eq!(editor.asked.len(), times_asked, "{file}");
        assert_eq!(home.read(file), content, "{file}");
    }
    let asked = &editor.asked[0]["toolCall"];
    assert_eq!(
        asked["toolCallId"],
        editor.updates("tool_call")[0]["toolCallId"]
    );
    assert_eq!(asked["content"][0]["newText"], "new\n");
}

#[test]
fn a_prompt_can_be_cancelled_at_any_point_and_the_session_goes_on() {
    let endpoint = Endpoint::answering(|seen| match seen.prompt().lines().next() {
        Some("hang") => say("Late.").with(0, Part::Until(Arc::new(|| false))),
        Some("write") => call("write_file", json!({"path": "a", "content": ""})),
        _ => say("Fine."),
    });
    let home = Home::with(&endpoint);
    let mut editor = Editor::start(&home, &[]);
    let session = editor.new_session(json!([]));
    editor.send_prompt(&session, "hang");
    editor.cancel(&session);
    assert_eq!(editor.response()["result"]["stopReason"], "cancelled");

    editor.choice = "cancel";
    assert_eq!(editor.prompt(&session, "write"), "cancelled");
    assert_eq!(editor.updates("tool_call_update")[0]["status"], "failed");
    assert_eq!(home.read("a"), "(missing)");
    assert_eq!(editor.prompt(&session, "next"), "end_turn");

    editor.send_prompt(&session, "hang");
    assert!(soon(|| endpoint.last().prompt().starts_with("hang")));
    editor.quit();
}

#[test]
fn only_a_whole_answer_ends_the_turn_and_a_wrong_message_ends_nothing() {
    let endpoint = Endpoint::script([error(400, "refused-4"), call("get_time", json!({}))]);
    let home = Home::with(&endpoint);
    let mut editor = Editor::start(&home, &["--max-steps", "1"]);
    let session = editor.new_session(json!([]));
    editor.send_prompt(&session, "Go.");
    has!(editor.response()["error"].to_string(), "refused-4");
    assert_eq!(editor.prompt(&session, "Go."), "max_turn_requests");

    editor
        .child
        .stdin
        .as_ref()
        .unwrap()
        .write_all(b"\xff{\n")
        .unwrap();
    assert_eq!(editor.response()["error"]["code"], -32700);
    let wrong = [
        ("no/such", json!({}), -32601),
        ("session/new", json!({"cwd": "relative"}), -32602),
        ("session/new", json!([]), -32602),
        (
            "session/prompt",
            json!({"sessionId": session, "prompt": []}),
            -32602,
        ),
        (
            "session/prompt",
            json!({"sessionId": "none", "prompt": []}),
            -32002,
        ),
        (
            "session/load",
            json!({"sessionId": "../none", "cwd": editor.folder}),
            -32002,
        ),
    ];
    for (method, params, code) in wrong {
        assert_eq!(
            editor.request(method, params)["error"]["code"],
            code,
            "{method}"
        );
    }
}

#[test]
fn mentioned_files_reach_the_model_without_their_secrets() {
    let endpoint = Endpoint::script([say("Seen.")]);
    let home = Home::with(&endpoint);
    let mut editor = Editor::start(&home, &[]);
    let session = editor.new_session(json!([]));
    let uri = |name: &str| format!("file://{}/{name}", editor.folder);
    let prompt = json!([
        {"type": "text", "text": "Compare "},
        {"type": "resource_link", "name": "a", "uri": uri("my%20notes.md")},
        {"type": "text", "text": " with "},
        {"type": "resource", "resource": {"uri": uri("app.yml"), "text": "db: postgres://app:Zq81-hunter-7@db/app"}},
    ]);
    editor.request(
        "session/prompt",
        json!({"sessionId": session, "prompt": prompt}),
    );
    has!(
        endpoint.last().prompt(),
        "Compare my notes.md with app.yml",
        "db: postgres",
        !"Zq81-hunter-7"
    );
}

#[test]
fn the_editors_mcp_servers_pass_the_gate() {
    let endpoint = Endpoint::script([
        call("my_tools__calculator", json!({"expr": "6*7"})),
        say("Done."),
    ]);
    let home = Home::with(&endpoint);
    let mut editor = Editor::start(&home, &[]);
    let env = json!([{"name": "MODEL_BASE_URL", "value": endpoint.url}, {"name": "MODEL_NAME", "value": "${m}"}]);
    let working =
        json!({"name": "my tools", "command": "agent", "args": ["mcp", "serve"], "env": env});
    let old = json!({"name": "old", "type": "sse", "url": endpoint.origin, "headers": []});
    let session = editor.new_session(json!([working, old]));
    editor.choice = "allow_once";
    assert_eq!(editor.prompt(&session, "Go."), "end_turn");
    assert_eq!(editor.asked.len(), 1);
    has!(endpoint.last().results()[0], "42");
    has!(editor.text("agent_thought_chunk"), "\"old\" is left out");
}
