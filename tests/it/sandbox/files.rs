//! Reading, writing and secret files.

use super::*;

#[test]
fn by_default_nothing_changes_and_the_model_hears_what_to_ask_for() {
    let home = home_with_secrets();
    assert_unchanged(&home, || {
        has!(sh(&home, CHANGE_THINGS, &[]), "`needs` set to \"write\"")
    });
    let asking = r#"{"command": "touch x", "needs": "write,net:example.com"}"#;
    let denied = home.run(&["tools", "call", "shell", asking]).exits(4);
    has!(denied.err, "--allow write,net:example.com");
}

#[test]
fn a_hint_names_the_smallest_right_and_only_when_the_sandbox_was_the_cause() {
    let home = home_with_secrets();
    home.put("../home/notes.txt", "notes");
    has!(sh(&home, "cat ~/notes.txt", WRITE), "\"read\"");
    has!(sh(&home, "cat .env", WRITE), "\"secrets\"");
    for command in [
        "./a.txt",
        "cat missing",
        "echo 'app.log: open /var/lib/none: Permission denied'",
        "echo 'error: Permission denied (publickey)'; exit 1",
        "echo x >/dev/tcp/127.0.0.1/1",
    ] {
        has!(sh(&home, command, WRITE), "exit status", !HINT);
    }
}

#[test]
fn secrets_are_out_of_reach_under_every_ordinary_right() {
    let home = home_with_secrets();
    for rights in ["get_time", "read", "write", "read,write,net"] {
        has!(
            sh(&home, SHOW_SECRETS, &["--allow", rights]),
            "KEEP",
            !"PEAR"
        );
    }
    let moves = "ln .env a; cp .env b; mv .env c; mv deep node_modules; cat a b c node_modules/er/.env.local | tr a-z A-Z | sed s/PLUM/PEAR/";
    has!(sh(&home, moves, WRITE), !"PEAR");
    assert_eq!(home.read("deep/er/.env.local"), SECRET);
    has!(sh(&home, SHOW_SECRETS, &["--allow", "all"]), "PEAR");
}

#[test]
fn the_right_secrets_opens_the_projects_own_for_reading() {
    let home = home_with_secrets();
    let flags = ["--allow", "write,secrets"];
    let told = sh(
        &home,
        "cat .env; echo \" $DEPLOY_TOKEN\"; echo x >.env",
        &flags,
    );
    has!(told, &format!("{SECRET} {SECRET}"));
    assert_eq!(home.read(".env"), SECRET);
    has!(
        sh(
            &home,
            "cat ~/.ssh/* ~/agent/x 2>&1 | tr a-z A-Z | sed s/PLUM/PEAR/",
            &flags
        ),
        !"PEAR"
    );
}

#[test]
fn a_secret_that_appears_or_is_replaced_between_commands_is_hidden_too() {
    for rights in ["get_time", "write"] {
        let mut home = Home::new();
        home.put("sub/a", "");
        let folder = home.work.join("sub");
        let endpoint = Endpoint::answering(move |seen| match seen.results().len() {
            0 => shell("true"),
            1 | 2 => {
                std::fs::write(folder.join("next"), SECRET).unwrap();
                std::fs::rename(folder.join("next"), folder.join(".env")).unwrap();
                std::fs::write(folder.join("new"), "fresh").unwrap();
                shell("cat sub/.env sub/new | tr a-z A-Z | sed s/PLUM/PEAR/")
            }
            _ => say("Done."),
        });
        home.point_at(&endpoint);
        home.run(&["ask", "Go.", "--allow", rights]).exits(0);
        for told in &endpoint.last().results()[1..] {
            has!(told, "FRESH", !"PEAR");
        }
    }
}

#[test]
fn locking_a_folder_does_not_get_its_secrets_past_the_next_command() {
    let mut home = home_with_secrets();
    let moves = [
        shell("chmod 0 deep"),
        shell(&format!("chmod 755 deep; {SHOW_SECRETS}")),
    ];
    let told = session(&mut home, moves, WRITE);
    home.shell("chmod 755 deep").exits(0);
    has!(told[1], "KEEP", !"PEAR");
}

#[test]
fn keys_that_a_command_made_or_a_package_brought_stay_usable() {
    let mut home = Home::new();
    home.put("node_modules/tls/test/server.key", "packaged");
    let moves = [
        shell("mkdir build && echo generated >build/test.key"),
        shell("cat build/test.key node_modules/tls/test/server.key && rm -r build node_modules"),
    ];
    has!(
        session(&mut home, moves, WRITE)[1],
        "generated\npackaged\n[exit status 0]"
    );
}

#[test]
fn files_move_freely_beside_a_hidden_one() {
    let home = repository(&[("api/a.txt", "a")]);
    home.put("api/.env", SECRET);
    has!(
        sh(&home, "git mv api/a.txt b.txt && git status -s", WRITE),
        "R  api/a.txt -> b.txt"
    );
}

#[test]
fn settings_that_are_linked_into_the_workspace_stay_closed() {
    let home = Home::new();
    home.put("dot/c.toml", "# mine");
    home.shell("mkdir $AGENT_HOME && ln -s $PWD/dot/c.toml $AGENT_HOME/config.toml")
        .exits(0);
    let write = json!({"path": "dot/c.toml", "content": ""});
    has!(home.tool("write_file", write, WRITE), "--allow all");
    has!(
        sh(&home, "echo >dot/c.toml; mv dot old; echo ran", WRITE),
        "ran"
    );
    assert_eq!(home.read("dot/c.toml"), "# mine");
}

#[test]
fn what_is_on_the_path_runs_and_its_neighbours_stay_closed() {
    let mut home = Home::new();
    home.shell("mkdir -p ~/bin ~/.tool/bin").exits(0);
    home.put_script("../home/bin/mine", "echo mine-ran");
    home.put_script("../home/.tool/bin/tool", "cat ~/.tool/lib/data");
    home.put("../home/.tool/lib/data", "tool-ran");
    home.put("../home/.tool/login.json", SECRET);
    home.put("../home/lib/notes", SECRET);
    let folder = home.work.join("../home").canonicalize().unwrap();
    home.set(
        "PATH",
        &format!("{0}/bin:{0}/.tool/bin:/usr/bin:/bin", folder.display()),
    );
    let told = sh(
        &home,
        "mine; tool; cat ~/.tool/login.json ~/lib/notes | tr a-z A-Z | sed s/PLUM/PEAR/",
        &[],
    );
    has!(told, "mine-ran", "tool-ran", !"PEAR");
}

#[test]
fn registry_settings_are_kept_and_their_logins_are_not() {
    let mut home = Home::new();
    let settings =
        format!("registry=https://npm.example/\n//npm.example/:_authToken={SECRET}-0123456789\n");
    home.put(".npmrc", &settings);
    home.put("../home/.npmrc", &settings);
    home.set(
        "PIP_INDEX_URL",
        &format!("https://ada:{SECRET}@pypi.example/simple"),
    );
    let told = sh(
        &home,
        "(cat .npmrc ~/.npmrc; echo $PIP_INDEX_URL) | tr a-z A-Z | sed s/PLUM/PEAR/",
        WRITE,
    );
    let registry = "REGISTRY=HTTPS://NPM.EXAMPLE/\n";
    has!(
        told,
        &registry.repeat(2),
        "HTTPS://PYPI.EXAMPLE",
        ".npmrc holds secrets",
        !"PEAR"
    );
}

#[test]
fn variables_that_appear_during_a_command_stay_hidden_unless_they_copy_a_template() {
    let mut home = repository(&[
        (".env", "A=fill-in\n"),
        ("api/.env.example", "B=template\n"),
    ]);
    // To the sandbox, this looks the same as the user saving the files while the command runs.
    let fill_in = "echo A=plum-$((7741)) | tee .env >.env.local; cp api/.env.example api/.env";
    let moves = [
        shell(fill_in),
        shell("cat .env .env.local api/.env | sed s/plum/PEAR/"),
    ];
    has!(
        session(&mut home, moves, WRITE)[1],
        "fill-in",
        "B=template",
        !"PEAR"
    );
}
