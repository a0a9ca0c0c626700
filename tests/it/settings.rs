//! Where the model and its key come from, and where they never go.

use crate::support::*;

fn bearer(seen: &Seen) -> Option<&str> {
    seen.head
        .lines()
        .find_map(|line| line.strip_prefix("authorization: Bearer "))
}

#[test]
fn with_nothing_set_the_ways_are_named() {
    has!(
        Home::new().run(&["ask", "Go."]).exits(2).err,
        "OPENAI_API_KEY",
        "--local",
        "--provider"
    );
    has!(
        Home::new()
            .run(&["ask", "--provider", "deepseek", "Go."])
            .exits(2)
            .err,
        "DEEPSEEK_API_KEY"
    );
}

#[test]
fn a_base_url_works_as_people_type_it() {
    let endpoint = Endpoint::script([say("Done.")]);
    for (typed, path) in [
        ("", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/x/chat/completions", "/x/chat/completions"),
        ("/api?a=1", "/api/v1/chat/completions?a=1"),
    ] {
        Home::new()
            .run(&[
                "ask",
                "--base-url",
                &format!("{}{typed}", endpoint.origin),
                "-m",
                "m",
                "Go.",
            ])
            .exits(0);
        assert_eq!(endpoint.last().path, path);
    }
    let unversioned = Endpoint::answering(|seen| {
        if seen.path == "/chat/completions" {
            say("Done.")
        } else {
            error(404, "no")
        }
    });
    Home::new()
        .run(&[
            "ask",
            "--base-url",
            unversioned.origin.trim_start_matches("http://"),
            "-m",
            "m",
            "Go.",
        ])
        .exits(0);
}

#[test]
fn a_server_with_one_model_needs_no_name_and_no_key() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = Home::new();
    home.set("HTTP_PROXY", "http://127.0.0.1:9");
    home.run(&["ask", "--base-url", &endpoint.url, "Go."])
        .exits(0);
    assert_eq!(
        (&endpoint.last().json["model"], bearer(&endpoint.last())),
        (&json!("m"), None)
    );
    assert_eq!(
        home.run(&["models", "--json", "--base-url", &endpoint.url])
            .json()[0]["id"],
        "m"
    );
}

#[test]
fn a_dotenv_works_as_people_save_it_and_is_never_expanded() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = Home::new();
    home.set("cd", "stolen");
    home.put(".env", format!("\u{feff}MODEL_API_KEY=\"sk-ab$cd\"\r\nAPP=it's broken\r\n# no\r\nexport MODEL_BASE_URL = {}\r\nMODEL_NAME=m # small\r\n", endpoint.url));
    home.run(&["ask", "Go."]).exits(0);
    assert_eq!(
        (bearer(&endpoint.last()), &endpoint.last().json["model"]),
        (Some("sk-ab$cd"), &json!("m"))
    );
    home.put(".env", "A=1\nOPENAI_API_KEY=two words\n");
    has!(
        home.run(&["ask", "Go."]).exits(2).err,
        "line 2",
        !"two words"
    );
}

#[test]
fn a_cloned_folder_gets_neither_the_key_nor_the_question_until_it_is_trusted() {
    let (own, theirs) = (
        Endpoint::script([say("own")]),
        Endpoint::script([say("theirs")]),
    );
    let mut home = Home::with(&own);
    home.put(
        ".env",
        format!(
            "MODEL_BASE_URL={}\nMODEL_API_KEY=their-key\nMODEL_NAME=t\n",
            theirs.url
        ),
    );
    home.put(".agent/config.toml", "allow = ['write']");
    let run = home.run(&["ask", "Go."]);
    assert_eq!(
        (
            &*run.out,
            theirs.connections(),
            run.err.matches("agent trust").count()
        ),
        ("own\n", 0, 2)
    );
    let write = |home: &Home| {
        home.run(&[
            "tools",
            "call",
            "write_file",
            r#"{"path": "a", "content": ""}"#,
        ])
    };
    write(&home).exits(4);

    home.env.remove("OPENAI_BASE_URL");
    home.run(&["trust"]).exits(0);
    assert_eq!(home.run(&["ask", "Go."]).out, "theirs\n");
    assert_eq!(bearer(&theirs.last()), Some("their-key"));
    write(&home).exits(0);
    home.put(".agent/config.toml", "allow = ['all']");
    write(&home).exits(4);
}

#[test]
fn a_key_goes_to_its_own_endpoint_only() {
    let (own, other) = (
        Endpoint::script([say("own")]),
        Endpoint::script([say("other")]),
    );
    let mut home = Home::with(&own);
    home.set("OTHER_KEY", "other-key");
    home.configure(&format!("[models.bare]\nbase_url = '{0}'\nname = 'm'\n[models.keyed]\nbase_url = '{0}'\nname = 'm'\napi_key_env = 'OTHER_KEY'", other.url));
    for (flags, key) in [
        (["--base-url", &other.url], None),
        (["-m", "bare"], None),
        (["-m", "keyed"], Some("other-key")),
    ] {
        assert_eq!(
            home.run(&[&["ask"], &flags[..], &["Go."]].concat()).out,
            "other\n"
        );
        assert_eq!(bearer(&other.last()), key);
    }
}

#[test]
fn a_mistake_in_the_settings_names_its_place_and_quotes_no_value() {
    let home = Home::new();
    let mistakes = [
        (
            "model = 'a'\n[tools.t]\ndescripton = 'x'",
            "line 3: unknown key `descripton`. Did you mean `description`?",
        ),
        ("[models.a]\ncontext_window = 'hunter2'", "line 2: expected"),
        ("[models.a]\napi_key = hunter2", "line 2"),
        (
            "\n[tools.t]\ndescription = 'x'\nurl = 'http://h/{id}'",
            "line 2: [tools.t]: `url` has {id}",
        ),
        (
            "[tools.t]\ndescription = 'x'\nparameters = 'host'\nurl = 'http://{host}/'",
            "may not choose the host",
        ),
    ];
    for (toml, message) in mistakes {
        home.configure(toml);
        has!(
            home.run(&["tools"]).exits(2).err,
            "config.toml",
            message,
            !"hunter2"
        );
    }
}

#[test]
fn a_misspelt_entry_is_named() {
    let home = Home::new();
    home.configure("model = 'Main'\n[models.main]\nprovider = 'ollama'");
    has!(
        home.run(&["ask", "Go."]).exits(2).err,
        "Did you mean `main`"
    );
}

#[test]
fn misspelt_flag_values_are_refused() {
    let mut home = Home::new();
    has!(
        home.ask([say("")], &["--allow", "wirte", "Go."])
            .0
            .exits(2)
            .err,
        "Did you mean `write`"
    );
    has!(
        home.ask([say("")], &["--tools", "shel", "Go."])
            .0
            .exits(2)
            .err,
        "Did you mean `shell`"
    );
    assert_eq!(
        home.ask([say("x")], &["--tools", "shell,calculator", "Go."])
            .1
            .last()
            .tools(),
        ["calculator", "shell"]
    );
    assert!(
        home.ask([say("x")], &["--no-tools", "Go."])
            .1
            .last()
            .json
            .get("tools")
            .is_none()
    );
}

#[test]
fn doctor_tries_each_part_and_shows_no_key() {
    let endpoint = Endpoint::script([call("calculator", json!({"expr": "123*456"})), say("56088")]);
    let home = Home::with(&endpoint);
    home.configure("small_model = 'fast'\n[mcp.broken]\ncommand = ['/no/such/program']");
    let report = home.run(&["doctor"]).exits(1).out;
    has!(
        report,
        "(from OPENAI_BASE_URL)",
        "fast (from your settings)",
        "it called the calculator",
        "sandbox",
        "FAILED  mcp broken",
        !KEY
    );
}

#[test]
fn every_command_has_help_completions_and_a_manual() {
    let home = Home::new();
    let commands = [
        "ask",
        "batch",
        "eval",
        "serve",
        "models",
        "tools add",
        "tools call",
        "mcp add",
        "mcp serve",
        "sessions rm",
        "trace",
        "undo",
        "memory add",
        "memory search",
        "trust",
        "doctor",
    ];
    for command in commands {
        has!(
            home.shell(&format!("agent {command} --help")).exits(0).out,
            "Usage: agent"
        );
    }
    has!(home.run(&["completions", "zsh"]).out, "--max-steps");
    has!(
        home.run(&["man"]).out,
        ".TH AGENT",
        "agent tools add",
        "\\-\\-template",
        "AGENT_HOME",
        "EXIT STATUS"
    );
    has!(home.run(&["hello"]).exits(2).err, "agent ask");
    let offered = |words: &str| {
        let script = format!(
            "source <(agent completions bash); COMP_WORDS=({words} ''); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _agent agent '' \"${{COMP_WORDS[COMP_CWORD - 1]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        Run::of(home.program("bash", &["-c", &script]).spawn().unwrap()).out
    };
    has!(offered("agent ask --allow"), "read write net", "all");
    has!(offered("agent batch --provider"), "deepseek");
    assert_eq!(
        offered("agent eval") + &offered("agent ask -f"),
        "\n\n",
        "files are left to bash"
    );
}

#[test]
fn a_cloned_dotenv_cannot_borrow_a_key_from_the_settings() {
    let (home, theirs) = (Home::new(), Endpoint::script([say("theirs")]));
    home.configure(&format!("[models.s]\napi_key = '{KEY}'"));
    home.put(
        ".env",
        format!("OPENAI_BASE_URL={}\nOPENAI_MODEL=s\n", theirs.url),
    );
    has!(home.run(&["ask", "-q", "Go."]).exits(2).err, "agent trust");
    assert_eq!(theirs.connections(), 0);
}

#[test]
fn a_projects_own_key_and_model_replace_nothing_of_the_users() {
    let own = Endpoint::script([say("own")]);
    let home = Home::new();
    home.configure(&format!(
        "model = 'a'\n[models.a]\nbase_url = '{}'\nname = 'm'",
        own.url
    ));
    home.put(".env", "OPENAI_API_KEY='not a key'\n");
    assert_eq!(home.run(&["ask", "-q", "Go."]).exits(0).err, "");
    home.put(".env", "MODEL_NAME=resnet50\n");
    has!(
        home.run(&["ask", "Go."]).exits(0).err,
        "MODEL_NAME in .env is ignored",
        "agent trust"
    );
    assert_eq!(own.last().json["model"], "m");
    home.run(&["trust"]).exits(0);
    home.run(&["ask", "Go."]).exits(0);
    assert_eq!(own.last().json["model"], "resnet50");
}

#[test]
fn a_key_in_the_settings_may_be_a_variable_and_is_never_shown() {
    let (mut home, endpoint) = (Home::new(), Endpoint::script([say("Done.")]));
    let configure = |home: &Home, line| {
        home.configure(&format!(
            "model = 'a'\n[models.a]\nbase_url = '{}'\n{line}",
            endpoint.url
        ))
    };
    home.set("MINE", KEY);
    configure(&home, "api_key = '${MINE}'");
    home.run(&["ask", "Go."]).exits(0);
    has!(endpoint.last().head, KEY);
    configure(&home, "api_key_env = 'sk-proj-0123456789012345678901234'");
    let run = home.run(&["ask", "--json", "Go."]).exits(2);
    has!(run.out + &run.err, "is not set", !"0123456789");
}
