//! MCP: our client against our own server and a scripted one.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn a_server_starts_only_when_called_and_its_tools_pass_its_own_gate() {
    let mut home = Home::new();
    home.set("MY_TOKEN", "token-123456");
    let inner = Endpoint::script([say("inner answer")]);
    home.put_script("server.sh", &format!("echo \"$GIVEN ${{MY_TOKEN:-none}}\" >>starts; AGENT_HOME=$HOME/inner exec agent mcp serve -m m --base-url {}", inner.url));
    home.run(&[
        "mcp",
        "add",
        "own",
        "--env",
        "GIVEN=${LANG}",
        "--",
        "./server.sh",
    ])
    .exits(0);
    home.run(&[
        "mcp",
        "add",
        "broken",
        "--",
        "sh",
        "-c",
        "echo no module >&2",
    ])
    .exits(0);
    has!(
        home.run(&["mcp"]).out,
        "own     ok      13 tools",
        "broken  failed  it did not start: no module"
    );
    let (run, endpoint) = home.ask([say("Done.")], &["Go."]);
    assert!(endpoint.last().tools().contains(&"own__ask"));
    has!(run.exits(0).err, "broken");
    has!(
        home.model_calls("own__calculator", json!({"expr": "6*7"}), &[])
            .0
            .exits(4)
            .err,
        "--allow own__calculator"
    );
    assert_eq!(home.read("starts"), "C.UTF-8 none\n");
    assert_eq!(
        home.tool("own__ask", json!({"prompt": "Hi"}), &["--allow", "own"]),
        "inner answer"
    );
    has!(
        home.tool(
            "own__write_file",
            json!({"path": "a", "content": ""}),
            &["--allow", "own"]
        ),
        "Error: Denied"
    );
}

#[test]
fn a_folders_servers_wait_for_trust() {
    let home = Home::new();
    home.put(
        ".mcp.json",
        json!({"mcpServers": {"x": {"type": "stdio", "command": "touch", "args": ["${NAME:-started}"]}}}).to_string(),
    );
    has!(home.run(&["tools"]).err, "agent trust");
    assert_eq!(home.read("started"), "(missing)");
    home.run(&["trust"]).exits(0);
    home.run(&["tools"]).exits(0);
    assert_eq!(home.read("started"), "");
}

/// A server over HTTP with two pages of tools, which gains one when `grow` is called.
fn scripted_server() -> Endpoint {
    let grown = AtomicBool::new(false);
    Endpoint::answering(move |seen| {
        let (request, tool) = (
            &seen.json,
            |name| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}),
        );
        let result = |result| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        let message =
            |method, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
        let text = |text| result(json!({"content": [{"type": "text", "text": text}]}));
        match (
            request["method"].as_str().unwrap_or_default(),
            request["params"]["name"].as_str().unwrap_or_default(),
        ) {
            _ if !seen.head.starts_with("POST") => error(405, ""),
            ("initialize", _) => json_reply(result(
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}),
            )),
            ("tools/list", _) if request["params"]["cursor"].is_null() => json_reply(result(
                json!({"tools": [tool("a.b"), tool("a_b"), tool("查询")], "nextCursor": "2"}),
            )),
            ("tools/list", _) => json_reply(result(
                json!({"tools": [tool("grow"), tool("hang"), tool("form"), tool(if grown.load(Ordering::SeqCst) { "new" } else { "old" })]}),
            )),
            (_, "a.b") => json_reply(result(
                json!({"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}], "structuredContent": {"n": 1}}),
            )),
            (_, "grow") => {
                grown.store(true, Ordering::SeqCst);
                let progress = message(
                    "notifications/progress",
                    json!({"progressToken": request["params"]["_meta"]["progressToken"], "progress": 1, "total": 2}),
                );
                events([
                    progress,
                    message("notifications/tools/list_changed", json!({})),
                    text("grown"),
                ])
                .with(2, Part::Pause(100))
            }
            (_, "hang") => events([]).until(0, Part::Pause(30_000)),
            (_, "form") => {
                let fields = json!({"age": {"type": "integer"}, "city": {"type": "string", "default": "Hangzhou"}});
                let mut question = message(
                    "elicitation/create",
                    json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}}),
                );
                question["id"] = "q".into();
                events([question]).until(1, Part::Pause(30_000))
            }
            _ => body(202, "text/plain", ""),
        }
    })
}

#[test]
fn pages_names_images_progress_changed_lists_and_cancellation() {
    let (mut home, server) = (Home::new(), scripted_server());
    home.configure(&format!(
        "[mcp.s]\nurl = '{}/mcp'\ntimeout_s = 2\nread_only = ['a.b']",
        server.origin
    ));
    let replies = [
        call("s__a_b", json!({})),
        call("s__grow", json!({})),
        call("s__hang", json!({})),
        say("Done."),
    ];
    let (run, endpoint) = home.ask(replies, &["--events", "--allow", "s", "Go."]);
    let (first, last) = (endpoint.seen().remove(0), endpoint.last());
    assert_eq!(
        first
            .tools()
            .iter()
            .filter(|name| name.starts_with("s__"))
            .count(),
        7
    );
    assert!(
        first.tools().contains(&"s__old")
            && last.tools().contains(&"s__new")
            && !last.tools().contains(&"s__old")
    );
    has!(
        last.text,
        "data:image/png;base64,AAAA",
        r#"{\"n\":1}"#,
        "timed out"
    );
    has!(run.out, r#""type":"progress""#);
    assert!(soon(|| server
        .seen()
        .iter()
        .any(|seen| seen.json["method"] == "notifications/cancelled")));
    home.model_calls("s__a_b", json!({}), &[]).0.exits(0);
    home.model_calls("s__grow", json!({}), &[]).0.exits(4);
}

#[test]
fn a_servers_question_is_put_to_the_user_or_declined() {
    let (home, server) = (Home::new(), scripted_server());
    home.configure(&format!(
        "[mcp.s]\nurl = '{}/mcp'\nread_only = true",
        server.origin
    ));
    let answers = || {
        server
            .seen()
            .into_iter()
            .filter(|seen| seen.json["id"] == "q")
            .map(|seen| seen.json["result"].clone())
            .collect::<Vec<_>>()
    };
    let mut pty = Pty::start(home.program(AGENT, &["tools", "call", "s__form"]));
    pty.at("[y/N]", "y\r");
    pty.at("age:", "old\r");
    pty.shows("not of type");
    pty.at("age:", "36\r");
    pty.at("[Hangzhou]:", "\r");
    assert!(soon(|| answers().len() == 1));
    let mut unattended = home.start(&["tools", "call", "s__form"]);
    assert!(soon(|| answers().len() == 2));
    let _ = (unattended.kill(), unattended.wait());
    assert_eq!(
        answers(),
        [
            json!({"action": "accept", "content": {"age": 36, "city": "Hangzhou"}}),
            json!({"action": "decline"})
        ]
    );
}

#[test]
fn a_stand_in_stays_when_the_server_lists_its_tools_again() {
    let server = scripted_server();
    let endpoint = Endpoint::script([
        call("s__grow", json!({})),
        call("s__hang", json!({})),
        say("Done."),
    ]);
    let home = Home::with(&endpoint);
    home.configure(&format!("[mcp.s]\nurl = '{}'\ntimeout_s = 5", server.url));
    home.put(
        "set",
        json!({"prompt": "Go.", "tools": [{"name": "s__hang", "result": "fake"}], "expect": {}})
            .to_string(),
    );
    home.run(&["eval", "set", "--allow", "s"]).exits(0);
    assert_eq!(endpoint.last().results(), ["grown", "fake"]);
}

#[test]
fn a_served_stream_ends_after_a_call_to_a_server() {
    let (server, endpoint) = (
        scripted_server(),
        Endpoint::script([call("s__grow", json!({})), say("Done.")]),
    );
    let mut home = Home::with(&endpoint);
    home.configure(&format!("[mcp.s]\nurl = '{}'", server.url));
    let service = crate::serve::Server::start(&mut home, &["--stream", "--allow", "s"]);
    let request = json!({"stream": true, "messages": [{"role": "user", "content": "Go."}]});
    has!(
        service
            .request("POST /v1/chat/completions", "token-1", &request.to_string())
            .1,
        "Done.",
        "[DONE]"
    );
}

#[test]
fn an_approval_shows_the_name_that_a_provider_would_not_take() {
    let (server, home) = (scripted_server(), Home::new());
    home.configure(&format!("[mcp.s]\nurl = '{}'", server.url));
    let tools = home.run(&["tools", "--json"]).json();
    let renamed = tools
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["description"] == "查询: ")
        .unwrap();
    Pty::start(home.program(AGENT, &["tools", "call", renamed["name"].as_str().unwrap()]))
        .shows("查询:");
}
