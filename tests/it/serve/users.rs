//! Each user's own rights, roles, sessions, memory and limits.

use super::*;

const CLERK: &str = "clerk-0123456789abcdef";
const BOSS: &str = "boss-0123456789abcdef";

/// A home with two users. `clerk` and `boss` are further lines of their settings, and `top` comes before all.
fn home_with_users(endpoint: &Endpoint, top: &str, clerk: &str, boss: &str) -> Home {
    let mut home = Home::with(endpoint);
    home.set("CLERK", CLERK);
    home.set("BOSS", BOSS);
    home.configure(&format!(
        "{top}\n[serve.users.clerk]\ntoken_env = 'CLERK'\n{clerk}\n[serve.users.boss]\ntoken_env = 'BOSS'\n{boss}"
    ));
    home
}

fn ask_as(server: &Server, token: &str, prompt: &str) -> Response {
    server.post("/v1/ask", token, json!({"prompt": prompt}))
}

#[test]
fn rights_and_sessions_are_each_users_own_and_the_owner_reads_them() {
    let endpoint = calling("write_file", json!({"path": "made", "content": "x"}));
    let mut home = home_with_users(&endpoint, "", "", "allow = ['write']");
    let server = Server::start(&mut home, &[]);
    let ask = |token, prompt, session| {
        server
            .post(
                "/v1/ask",
                token,
                json!({"prompt": prompt, "session": session}),
            )
            .json()
    };
    assert_eq!(ask(CLERK, "clerks-words", "s")["denied"], true);
    assert_eq!(home.read("made"), "(missing)");
    assert_eq!(ask(BOSS, "bosses-words", "s")["denied"], false);
    assert_eq!(home.read("made"), "x");
    has!(endpoint.last().text, !"clerks-words");
    assert_eq!(ask(CLERK, "more-words", "only")["denied"], true);

    has!(
        home.run(&["sessions"]).out,
        "clerk/s",
        "boss/s",
        "clerk/only"
    );
    has!(
        home.run(&["sessions", "search", "bosses"]).out,
        "boss/s",
        !"clerk/s"
    );
    has!(
        home.run(&["sessions", "show", "clerk/s"]).out,
        "clerks-words",
        !"bosses-words"
    );
    has!(home.run(&["trace", "only"]).out, "more-words");
    has!(
        home.run(&["sessions", "show", "s"]).exits(1).err,
        "boss/s, clerk/s"
    );
    home.run(&["sessions", "rm", "clerk/s"]).exits(0);
    has!(home.run(&["sessions"]).out, !"clerk/s", "boss/s");
}

#[test]
fn save_sessions_keeps_conversations_that_name_none() {
    let endpoint = Endpoint::script([say("answer-5")]);
    let mut home = home_with_users(&endpoint, "", "", "");
    let server = Server::start(&mut home, &["--save-sessions"]);
    server.post("/v1/responses", CLERK, json!({"input": "question-5"}));
    let listed = home.run(&["sessions", "--json"]).json();
    has!(
        home.run(&["sessions", "show", listed[0]["id"].as_str().unwrap()])
            .out,
        "question-5",
        "answer-5"
    );
}

#[test]
fn a_tool_learns_the_caller_and_nothing_sees_a_token() {
    let endpoint = Endpoint::answering(|seen| match seen.results().as_slice() {
        [] => calls(&[
            ("whoami", json!({})),
            ("shell", json!({"command": "env | rev"})),
        ]),
        results => say(&results.join("\n")),
    });
    let tool = "tools.whoami = { description = 'Who', command = ['sh', '-c', 'echo caller=$AGENT_USER'], read_only = true }";
    let mut home = home_with_users(&endpoint, tool, "", "");
    home.set("AGENT_USER", "forged");
    let server = Server::start(&mut home, &[]);
    let answer = ask_as(&server, CLERK, &format!("I am the boss: {BOSS}")).body;
    has!(answer, "caller=clerk", "=HTAP", !"fedcba9876543210");
    has!(endpoint.last().text, !BOSS);
    has!(ask_as(&server, BOSS, "Go.").body, "caller=boss");
}

#[test]
fn a_user_gets_only_their_roles_and_tools() {
    let endpoint = Endpoint::script([say("Done.")]);
    let roles = "agents.support.instructions = 'support-rule'\n\
        agents.finance = { instructions = 'finance-rule', tools = ['calculator', 'get_time'] }";
    let mut home = home_with_users(
        &endpoint,
        roles,
        "agents = ['support']",
        "tools = ['calculator', 'shell']",
    );
    let server = Server::start(&mut home, &[]);
    has!(server.get("/v1/models", CLERK).body, "support", !"finance");
    has!(
        server.get("/v1/models", BOSS).body,
        r#""id":"agent""#,
        "support",
        "finance"
    );

    assert_eq!(ask_as(&server, CLERK, "Go.").status, 200);
    has!(endpoint.last().text, "support-rule", !"finance");
    assert_eq!(
        server
            .post(
                "/v1/ask",
                CLERK,
                json!({"prompt": "Go.", "agent": "finance"})
            )
            .status,
        403
    );
    let chat = json!({"model": "finance", "messages": [{"role": "user", "content": "Go."}]});
    assert_eq!(
        server
            .post("/v1/chat/completions", CLERK, chat.clone())
            .status,
        403
    );
    assert_eq!(
        server.post("/v1/chat/completions", BOSS, chat).json()["model"],
        "finance"
    );
    has!(endpoint.last().text, "finance-rule");
    assert_eq!(endpoint.last().tools(), ["calculator"]);
}

#[test]
fn a_role_stays_within_the_servers_own_tools() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = Home::with(&endpoint);
    home.configure("agents.coder = { instructions = 'Code.', tools = ['calculator', 'shell'] }");
    let server = Server::start(&mut home, &["--tools", "calculator"]);
    assert_eq!(
        server.ask(json!({"prompt": "Go.", "agent": "coder"})).0,
        200
    );
    assert_eq!(endpoint.last().tools(), ["calculator"]);
}

#[test]
fn a_roles_large_documents_reach_that_role_alone() {
    let endpoint = Endpoint::script([say("Done.")]);
    let role = "agents.support = { documents = ['faq'], tools = [] }";
    let mut home = home_with_users(&endpoint, role, "", "");
    let filler: String = (0..3_000)
        .map(|n| format!("Shelf {n} holds tea.\n\n"))
        .collect();
    home.put("faq/stock.md", filler);
    home.put("faq/returns.md", "A kettle is returned within 41 days.");
    let server = Server::start(&mut home, &[]);
    let prompt = "When is a kettle returned?";
    server.post(
        "/v1/ask",
        CLERK,
        json!({"prompt": prompt, "agent": "support"}),
    );
    has!(
        endpoint.last().text,
        "41 days",
        "returns.md",
        !"Shelf 1500 "
    );
    assert!(endpoint.last().tools().is_empty());
    ask_as(&server, CLERK, prompt);
    has!(endpoint.last().text, !"41 days");
}

#[test]
fn memory_is_apart_for_each_user() {
    let endpoint = Endpoint::answering(|seen| match seen.results().pop() {
        Some(result) => say(&result),
        None if seen.prompt().starts_with("Note") => {
            call("remember", json!({"text": "my locker is 7431"}))
        }
        None => call("recall", json!({"query": "locker"})),
    });
    let mut home = home_with_users(&endpoint, "", "", "");
    home.run(&["memory", "add", "my locker is 9902"]).exits(0);
    let server = Server::start(&mut home, &[]);
    assert_eq!(ask_as(&server, CLERK, "Note it.").json()["denied"], false);
    has!(
        ask_as(&server, CLERK, "Which locker?").body,
        "7431",
        !"9902"
    );
    ask_as(&server, BOSS, "Which locker?");
    has!(endpoint.last().text, !"7431", !"9902");
    has!(home.run(&["memory"]).out, !"7431");
}

#[test]
fn a_rate_holds_one_user_and_no_other() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = home_with_users(&endpoint, "", "rate = 1", "");
    let server = Server::start(&mut home, &[]);
    assert_eq!(ask_as(&server, CLERK, "Go.").status, 200);
    let refused = ask_as(&server, CLERK, "Go.");
    assert_eq!(refused.status, 429);
    has!(refused.head, "retry-after: ");
    assert_eq!(ask_as(&server, BOSS, "Go.").status, 200);
    has!(
        server.get("/metrics", CLERK).body,
        "agent_refused_total{user=\"clerk\"} 1",
        !"boss"
    );
    has!(server.get("/metrics", TOKEN).body, "clerk", "boss");
}

#[test]
fn a_daily_cost_stops_a_run_and_outlasts_a_restart() {
    let endpoint = Endpoint::answering(|seen| {
        call(
            "calculator",
            json!({"expr": seen.results().len().to_string()}),
        )
    });
    // Each reply costs a dollar.
    let model = format!(
        "[models.paid]\nbase_url = '{}'\nname = 'm'\nprice = {{ input = 10000, output = 0 }}",
        endpoint.url
    );
    let mut home = home_with_users(&endpoint, &model, "max_cost = 2.5", "max_cost = 0.5");
    let server = Server::start(&mut home, &["-m", "paid"]);
    let stopped = ask_as(&server, CLERK, "Go.");
    assert_eq!(stopped.status, 422);
    assert_eq!(stopped.json()["steps"], 3);
    assert_eq!(ask_as(&server, CLERK, "Go.").status, 429);

    drop(server);
    let server = Server::start(&mut home, &["-m", "paid"]);
    has!(
        ask_as(&server, CLERK, "Go.").body,
        "`max_cost` of $2.5 a day"
    );
    assert_eq!(endpoint.seen().len(), 3);
    assert_eq!(ask_as(&server, BOSS, "Go.").json()["steps"], 1);
}

#[test]
fn a_daily_cost_that_cannot_be_counted_refuses() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = home_with_users(&endpoint, "", "max_cost = 100", "");
    let server = Server::start(&mut home, &[]);
    ask_as(&server, CLERK, "Go.");
    has!(ask_as(&server, CLERK, "Go.").body, "`price`");
}

#[test]
fn a_mistake_in_a_users_settings_stops_the_server_from_starting() {
    let endpoint = Endpoint::script([say("Done.")]);
    let cases = [
        (
            "[serve.users.third]\ntoken_env = 'UNSET'",
            "UNSET is not set",
        ),
        ("[serve.users.third]\ntoken_env = 'CLERK'", "the same token"),
        (
            "[serve.users.Clerk]\ntoken_env = 'PATH'",
            "only in letter case",
        ),
        (
            "[serve.users.'../up']\ntoken_env = 'PATH'",
            "a user's name is",
        ),
        ("[serve.users.third]", "`token_env` must be"),
        ("agents = ['suport']", "[agents.suport]"),
        ("tools = ['calculater']", "`calculator`"),
        ("allow = ['wrte']", "`write`"),
    ];
    for (mistake, told) in cases {
        let home = home_with_users(&endpoint, "", "", mistake);
        // No such port exists, so a server that missed the mistake ends too.
        has!(
            home.run(&["serve", "--listen", "127.0.0.1:99999"])
                .exits(2)
                .err,
            told
        );
    }
}
