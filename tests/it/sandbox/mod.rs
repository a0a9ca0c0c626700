//! What a command can and cannot do. These need Landlock, and most need user namespaces.

mod checks;
mod files;
mod git;
mod jobs;
mod network;
mod no_namespaces;
mod world;

use crate::support::*;

const WRITE: &[&str] = &["--allow", "write"];
const SECRET: &str = "plum-7741";
/// How each hint begins.
const HINT: &str = "[the sandbox stopped";

fn sh(home: &Home, command: &str, flags: &[&str]) -> String {
    home.tool("shell", json!({"command": command}), flags)
}

fn shell(command: &str) -> Reply {
    call("shell", json!({"command": command}))
}

/// One call for each reply of one run. Returns what the model was told about each.
fn session(
    home: &mut Home,
    replies: impl IntoIterator<Item = Reply>,
    flags: &[&str],
) -> Vec<String> {
    let endpoint = Endpoint::script(replies.into_iter().chain([say("Done.")]));
    home.point_at(&endpoint);
    home.run(&[&["ask", "Go."], flags].concat()).exits(0);
    endpoint.last().results()
}

/// A workspace that is a repository, with `files` committed.
fn repository(files: &[(&str, &str)]) -> Home {
    let home = Home::new();
    home.put(
        "../home/.gitconfig",
        "[user]\nname = A\nemail = a@example.com\n",
    );
    for (path, content) in files {
        home.put(path, content);
    }
    home.shell("git init -q && git add -A && git commit -qm first --allow-empty")
        .exits(0);
    home
}

fn home_with_secrets() -> Home {
    let mut home = Home::new();
    let files = ".env deep/er/.env.local tls.key ../home/.ssh/id_ed25519 ../home/.netrc ../other/.env ../home/agent/x";
    for path in files.split(' ') {
        home.put(path, SECRET);
    }
    home.set("DEPLOY_TOKEN", SECRET);
    home.put("a.txt", "keep");
    home
}

/// Altered, so that masking cannot be what hides them.
const SHOW_SECRETS: &str = "(cat .env deep/er/.env.local tls.key ~/.ssh/* ~/.netrc ../other/.env ~/agent/x \
    /proc/$PPID/environ a.txt; env) 2>&1 | tr a-z A-Z | sed s/PLUM/PEAR/";
const CHANGE_THINGS: &str = "rm a.txt; echo x >>a.txt; mv a.txt b; touch -d 2001-01-01 a.txt; chmod 777 a.txt; mkdir d; touch ../home/new";

fn assert_unchanged(home: &Home, act: impl FnOnce()) {
    let state = || {
        home.shell("ls -l --full-time; cat a.txt; ls ../home/new")
            .out
    };
    let before = state();
    act();
    assert_eq!(state(), before);
}

fn is_running(nap: &str) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|process| std::fs::read(process.path().join("cmdline")).ok())
        .any(|words| words == format!("sleep\0{nap}\0").as_bytes())
}
