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
        "own     ok      ",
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
    // Once when it was added, and once for the listing.
    assert_eq!(home.read("starts"), "C.UTF-8 none\n".repeat(2));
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
                let stray = message(
                    "notifications/progress",
                    json!({"progressToken": "other", "progress": 1, "message": "another's"}),
                );
                events([
                    stray,
                    progress,
                    message("notifications/tools/list_changed", json!({})),
                    text("grown"),
                ])
                .with(3, Part::Pause(100))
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
    has!(run.out, r#""type":"progress""#, !"another's");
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

/// A server on standard streams. `cases` are more arms of a shell `case` on the request, and come first.
fn put_server(home: &Home, path: &str, cases: &str) {
    let script = r#"reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
say() { reply '"result":{"content":[{"type":"text","text":"'"$1"'"}]}'; }
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  case $line in
    CASES
    *'"initialize"'*) reply '"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s","version":"1"},"instructions":"Ids look like DOC-1."}';;
    *tools/list*) reply '"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}';;
    *tools/call*) say "in $PWD";;
  esac
done"#;
    home.put_script(path, &script.replace("CASES", cases));
}

#[test]
fn one_odd_entry_stops_no_other_and_cwd_and_instructions_are_heeded() {
    let mut home = Home::new();
    home.put("tools/notes/README", "");
    put_server(&home, "tools/notes/server", "");
    let servers = json!({
        "odd": {"command": {"path": "x"}},
        "all": {"command": "./server", "cwd": "tools/notes"},
        "lost": {"command": "true", "cwd": "nowhere"},
        "notes": {"command": "./server", "args": [8080], "cwd": "tools/notes"},
    });
    home.put(".mcp.json", json!({"mcpServers": servers}).to_string());
    home.run(&["trust"]).exits(0);
    let (run, told) = home.model_calls("notes__t", json!({}), &["--allow", "notes"]);
    has!(told, "work/tools/notes");
    has!(
        run.exits(0).err,
        "odd: in .mcp.json, `command`",
        "name of a right",
        "nowhere, is not a folder"
    );
    has!(home.ask([say("x")], &["Go."]).1.last().text, "DOC-1");
    has!(
        home.ask([say("x")], &["--no-tools", "Go."]).1.last().text,
        !"DOC-1"
    );
    let rewrite = json!({"path": "tools/notes/server", "content": ""});
    has!(
        home.tool("write_file", rewrite, &["--allow", "write"]),
        "Denied"
    );
}

#[test]
fn a_server_that_dies_or_hangs_says_why() {
    let home = Home::new();
    put_server(
        &home,
        "dies",
        "*tools/call*) seq 9000 >&2; echo no database >&2; exit 1;;",
    );
    home.put_script("hangs", "echo >>starts; echo downloading >&2; sleep 60");
    home.configure(
        "[mcp.dies]\ncommand = ['./dies']\nread_only = true\n[mcp.hangs]\ncommand = ['./hangs']\ntimeout_s = 3",
    );
    for _ in 0..2 {
        let run = home.run(&["tools", "call", "dies__t"]).exits(1);
        has!(
            run.err,
            "no database",
            "within 3 s",
            "downloading",
            !"\n100\n"
        );
    }
    assert_eq!(home.read("starts"), "\n");
}

#[test]
fn a_server_of_the_2026_revision_is_spoken_to_and_its_questions_are_answered() {
    let home = Home::new();
    let question = json!({"method": "elicitation/create", "params": {"mode": "form", "message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}});
    let asking = json!({"resultType": "input_required", "requestState": "state-1", "inputRequests": {"who": question}});
    let discovered = json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {}, "ttlMs": 0, "cacheScope": "private"});
    put_server(
        &home,
        "server",
        &format!(
            r#"*'"initialize"'*) echo >>refused; reply '"error":{{"code":-32022,"message":"Unsupported"}}';;
            *server/discover*) reply '"result":{discovered}';;
            *Ada*state-1*) say 'hello Ada';;
            *decline*state-1*) say 'no one';;
            *tools/call*2026-07-28*) reply '"result":{asking}';;"#
        ),
    );
    has!(
        home.run(&["mcp", "add", "s", "--read-only", "--", "./server"])
            .out,
        "s has 1 tool"
    );
    assert_eq!(home.tool("s__t", json!({}), &[]), "no one");
    let mut pty = Pty::start(home.program(AGENT, &["tools", "call", "s__t"]));
    pty.at("[y/N]", "y\r");
    pty.at("name:", "Ada\r");
    pty.shows("hello Ada");
    assert_eq!(home.read("refused"), "\n");
}

#[test]
fn a_server_that_cannot_be_reached_stays_added_and_says_why() {
    let home = Home::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let run = home.run(&["mcp", "add", "s", "--url", &format!("http://{closed}/mcp")]);
    has!(run.exits(0).err, "does not work yet", "Check the URL");
    let old = Endpoint::script([error(405, "")]);
    let run = home.run(&["mcp", "add", "old", "--url", &format!("{}/sse", old.origin)]);
    has!(run.err, "405", "its /mcp address");
}
