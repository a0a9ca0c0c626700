//! Scripts and HTTP APIs as tools, many tools, and instructions from files.

use crate::support::*;

#[test]
fn one_command_declares_a_tool_and_keeps_the_files_comments() {
    let (home, api) = (
        Home::new(),
        Endpoint::script([json_reply(json!({"balance": 199.5}))]),
    );
    home.configure("# my notes\nmodel = 'x' # keep\n");
    let url = format!("{}/users/{{user_id}}", api.origin);
    let add = || {
        home.run(&[
            "tools",
            "add",
            "balance",
            "-d",
            "A balance",
            "--read-only",
            "--url",
            &url,
        ])
    };
    add().exits(0);
    has!(add().exits(2).err, "there already");
    has!(
        home.run(&["tools", "add", "shell", "-d", "x", "--", "echo"])
            .exits(2)
            .err,
        "built-in"
    );
    assert_eq!(
        home.run(&["tools", "call", "balance", r#"{"user_id": 123}"#])
            .exits(0)
            .out,
        "{\"balance\":199.5}\n"
    );
    assert_eq!(api.last().path, "/users/123");
    has!(
        home.run(&["tools", "call", "balance"]).exits(1).err,
        "user_id"
    );
    home.run(&["tools", "rm", "balance"]).exits(0);
    assert_eq!(
        home.read("../home/agent/config.toml"),
        "# my notes\nmodel = 'x' # keep\n"
    );
}

#[test]
fn arguments_stay_data_in_a_request_and_its_secret_stays_hidden() {
    let api = Endpoint::answering(|seen| body(200, "text/plain", seen.head.clone()));
    let mut home = Home::new();
    home.set("BILLING", "billing-secret-1");
    let headers = "headers = { Authorization = 'Bearer ${BILLING}', X-Note = '{note}' }";
    let tool = |name, method| {
        format!(
            "[tools.{name}]\ndescription = 'x'\nparameters = 'id, note?, q?'\nurl = '{}/u/{{id}}/b'\nmethod = '{method}'\n{headers}\nread_only = true\n",
            api.origin
        )
    };
    home.configure(&(tool("get", "get") + &tool("post", "POST")));
    has!(
        home.tool(
            "get",
            json!({"id": "a/../b?c#", "q": "x&y=1", "note": "${BILLING}", "admin": true}),
            &[]
        ),
        "Bearer [secret-",
        !"billing-secret-1"
    );
    has!(
        api.last().head,
        "GET /u/a%2F..%2Fb%3Fc%23/b?q=x%26y%3D1 ",
        "Bearer billing-secret-1",
        "x-note: ${BILLING}"
    );
    home.tool("post", json!({"id": "1", "q": "\"}"}), &[]);
    assert_eq!(api.last().json, json!({"q": "\"}"}));
    has!(home.tool("get", json!({"id": ".."}), &[]), "may not be");
    has!(
        home.tool("get", json!({"id": "1", "note": "a\r\nEvil: 1"}), &[]),
        "line break"
    );
    assert_eq!(api.seen().len(), 2);
}

#[test]
fn a_script_gets_words_and_json_but_no_shell_and_no_other_secrets() {
    let mut home = Home::new();
    home.set("MY_TOKEN", "token-123456");
    home.put_script(
        "t.sh",
        r#"[ "$1" = fail ] && { echo why >&2; exit 3; }; echo "$# $1 ${#MY_TOKEN} ${#OPENAI_API_KEY}"; cat"#,
    );
    home.configure("[tools.t]\ndescription = 'x'\nparameters = 'a, b?'\ncommand = ['./t.sh', '{a}', '--b={b}']\nenv = ['MY_TOKEN']");
    has!(
        home.model_calls("t", json!({"a": "x"}), &[]).0.exits(4).err,
        "--allow t"
    );
    let mut run = |a| home.model_calls("t", json!({"a": a}), &["--allow", "t"]).1;
    assert_eq!(
        run("$(touch x); {b}"),
        "1 $(touch x); {b} 12 0\n{\"a\":\"$(touch x); {b}\"}"
    );
    has!(run("fail"), "why", "exit status 3");
    has!(run("--delete"), "may not begin with");
}

#[test]
fn a_dead_service_is_retried_then_skipped_and_its_fallback_answers() {
    let api = Endpoint::script([error(503, "down")]);
    let mut home = Home::new();
    home.configure(&format!(
        "[tools.get]\ndescription = 'x'\nurl = '{0}'\nread_only = true\nretries = 1\nfallback = 'spare'\n\
         [tools.spare]\ndescription = 'x'\ncommand = ['cat']\nread_only = true\n\
         [tools.pay]\ndescription = 'x'\nurl = '{0}'\nfallback = 'spare'\n\
         [tools.slow]\ndescription = 'x'\ncommand = ['sleep', '30']\ntimeout_s = 0.2\nread_only = true",
        api.origin
    ));
    let (_, endpoint) = home.ask(
        (0..5)
            .map(|n| call("get", json!({"n": n})))
            .chain([say("Done.")]),
        &["Go."],
    );
    assert_eq!(
        endpoint.last().results()[4],
        "[from spare, as get failed]\n{\"n\":4}"
    );
    assert_eq!(api.seen().len(), 6);
    has!(
        home.tool("pay", json!({}), &["--allow", "pay"]),
        "503",
        !"spare"
    );
    assert_eq!(api.seen().len(), 7);
    has!(home.tool("slow", json!({}), &[]), "timed out");
}

#[test]
fn a_long_result_is_cut_and_the_rest_can_be_read() {
    let endpoint = Endpoint::answering(|seen| match &seen.results()[..] {
        [] => call("long", json!({})),
        [cut] => call(
            "read_file",
            json!({"path": cut.split(" is in ").last().unwrap().split(',').next(), "offset": 50_000, "limit": 1}),
        ),
        [_, page, ..] => say(page.lines().next().unwrap()),
    });
    let home = Home::with(&endpoint);
    home.configure(
        "[tools.long]\ndescription = 'x'\ncommand = ['seq', '100000']\nread_only = true",
    );
    assert_eq!(home.run(&["ask", "Go."]).out, "50000\n");
    assert!(endpoint.last().results()[0].len() < 41_000);
}

#[test]
fn three_hundred_tools_stay_behind_the_finder() {
    let mut home = Home::new();
    let tool = |name: String, description: &str| {
        format!(
            "[tools.{name}]\ndescription = '{description}'\ncommand = ['echo', '{name}']\nread_only = true\n"
        )
    };
    let reports: String = (0..298)
        .map(|n| tool(format!("report_{n}"), "A sales report on orders"))
        .collect();
    home.configure(
        &(reports
            + &tool("refund".into(), "Give the money for an order back")
            + &tool("ship".into(), "查询订单的物流状态")),
    );
    let find = |query| call("find_tools", json!({"query": query}));
    let (_, endpoint) = home.ask(
        [
            find("refunding orders"),
            find("我的物流到哪了"),
            call("report_7", json!({})),
            say("Done."),
        ],
        &["Go."],
    );
    assert!(endpoint.seen()[0].text.len() < 5_000);
    let last = endpoint.last();
    assert!(
        last.results()[0].starts_with("You can now call:\nrefund:")
            && last.tools().ends_with(&["refund", "ship"])
    );
    assert_eq!(last.results()[2], "report_7");
}

#[test]
fn instructions_come_from_the_user_and_from_the_root_down() {
    let mut home = Home::new();
    for (path, text) in [
        ("../home/agent/AGENTS.md", "mine"),
        ("../AGENTS.md", "above-the-root"),
        ("AGENTS.md", "\u{feff}root\r\n"),
        ("sub/AGENTS.md", "nearest"),
        (".git/HEAD", ""),
    ] {
        home.put(path, text);
    }
    home.put(
        "../home/.agents/skills/cut/SKILL.md",
        "---\r\nname: cut\r\ndescription: >\r\n  How to cut\r\n  a release\r\n---\r\nlong-body",
    );
    let sent = home
        .ask([say("x")], &["-C", "sub", "--system", "flag", "Go."])
        .1
        .last();
    has!(
        sent.messages()[0]["content"].as_str().unwrap(),
        "mine\n\nroot\n\nnearest\n\n",
        "- cut: How to cut a release (",
        "flag",
        !"long-body",
        !"above-the-root"
    );
    has!(
        home.tool(
            "read_file",
            json!({"path": "~/.agents/skills/cut/SKILL.md"}),
            &[]
        ),
        "long-body"
    );

    home.shell("rm AGENTS.md; echo private >../home/diary; ln -s ../home/diary AGENTS.md")
        .exits(0);
    has!(home.ask([say("x")], &["Go."]).1.last().text, !"private");
}

#[test]
fn an_argument_becomes_neither_code_nor_an_option() {
    let home = Home::new();
    let add = |name, command: &[&str]| {
        home.run(
            &[
                &["tools", "add", name, "-d", "x", "--read-only", "--"],
                command,
            ]
            .concat(),
        )
    };
    has!(
        add("a", &["bash", "-lc", "echo {x}"]).exits(2).err,
        "inside code",
        "\"$1\""
    );
    has!(
        add("a", &["env", "python3", "-I", "-c", "print('{x}')"])
            .exits(2)
            .err,
        "inside code"
    );
    for code in [
        &["bash", "-euo", "pipefail", "-c"][..],
        &["sh", "-ce"],
        &["node", "--eval"],
    ] {
        has!(
            add("a", &[code, &["f({x})"]].concat()).exits(2).err,
            "inside code"
        );
    }
    add(
        "safe",
        &["sh", "-c", "echo \"$1\" | awk '{print $1}'", "_", "{x}"],
    )
    .exits(0);
    assert_eq!(home.tool("safe", json!({"x": "a; touch made"}), &[]), "a;");
    has!(
        home.tool("safe", json!({"x": "-1"}), &[]),
        "may not begin with `-`"
    );
    home.configure(
        "[tools.old]\ndescription = 'x'\nparameters = 'x'\nread_only = true\ncommand = ['sh', '-c', 'echo {x}']
        [tools.n]\ndescription = 'x'\nparameters = 'x int'\nread_only = true\ncommand = ['echo', '{x}']",
    );
    has!(
        home.tool("old", json!({"x": "a; touch made"}), &[]),
        "inside code"
    );
    assert_eq!(
        (home.tool("n", json!({"x": -1}), &[]), home.read("made")),
        ("-1".into(), "(missing)".into())
    );
}

#[test]
fn a_reply_is_read_in_its_own_character_set() {
    let (home, service) = (
        Home::new(),
        Endpoint::script([body(200, "text/plain; charset=GBK", *b"\xba\xbc\xd6\xdd")]),
    );
    home.run(&[
        "tools",
        "add",
        "city",
        "-d",
        "x",
        "--read-only",
        "--url",
        &service.url,
    ])
    .exits(0);
    assert_eq!(home.tool("city", json!({}), &[]), "杭州");
}

#[test]
fn only_a_variable_in_a_tools_query_counts_as_a_secret() {
    let mut home = Home::new();
    home.set("SERVICE", "plain-998877");
    home.configure("[tools.t]\ndescription = 'x'\nurl = 'http://127.0.0.1:9/?sort_key=created_at&key=${SERVICE}'");
    let (_, endpoint) = home.ask([say("Done.")], &["created_at plain-998877"]);
    has!(endpoint.last().prompt(), "created_at [secret-", !"998877");
}

#[test]
fn a_long_integer_reaches_a_tool_whole() {
    let api = Endpoint::script([json_reply(json!({}))]);
    let home = Home::new();
    let common = "description = 'x'\nparameters = 'n int, s'\nread_only = true";
    home.configure(&format!(
        "[tools.script]\n{common}\ncommand = ['sh', '-c', 'echo $1; cat', '_', '{{n}}']\n\
         [tools.post]\n{common}\nurl = '{}'\nmethod = 'POST'",
        api.origin
    ));
    let long = "202701041234567890123";
    let sent = format!(r#"{{"n": -{long}, "s": {long}}}"#);
    let received = format!(r#"{{"n":-{long},"s":"{long}"}}"#);
    assert_eq!(
        home.run(&["tools", "call", "script", &sent]).exits(0).out,
        format!("-{long}\n{received}\n")
    );
    home.run(&["tools", "call", "post", &sent]).exits(0);
    assert_eq!(api.last().text, received);
    has!(api.last().head, "content-type: application/json");
}

#[test]
fn neither_the_model_nor_the_environment_can_name_a_caller() {
    let mut home = Home::new();
    home.set("AGENT_USER", "admin");
    home.configure("[tools.who]\ndescription = 'x'\nread_only = true\ncommand = ['sh', '-c', 'echo user=$AGENT_USER']");
    assert_eq!(
        home.tool("who", json!({"AGENT_USER": "admin"}), &[]),
        "user="
    );
    let add = [
        "tools",
        "add",
        "t",
        "-d",
        "x",
        "--url",
        "http://127.0.0.1:9/",
        "-H",
        "X-Agent-User: {name}",
    ];
    has!(home.run(&add).exits(2).err, "pass for any user");
}
