//! What a command can and cannot do. These need Landlock, and all but one need user namespaces.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use crate::support::*;

const WRITE: &[&str] = &["--allow", "write"];
const SECRET: &str = "plum-7741";

fn sh(home: &Home, command: &str, flags: &[&str]) -> String {
    home.tool("shell", json!({"command": command}), flags)
}

fn home_with_secrets() -> Home {
    let mut home = Home::new();
    for path in [
        ".env",
        "deep/er/.env.local",
        "tls.key",
        "../home/.ssh/id_ed25519",
        "../home/.netrc",
        "../other/.env",
        "../home/agent/x",
    ] {
        home.put(path, SECRET);
    }
    home.set("DEPLOY_TOKEN", SECRET);
    home.set("ODDLY_NAMED", SECRET);
    home.put("a.txt", "keep");
    home
}

/// Upper case, so that redaction cannot be what hides them.
const SHOW_SECRETS: &str = "(cat .env deep/er/.env.local tls.key ~/.ssh/* ~/.netrc ../other/.env ~/agent/x /proc/$PPID/environ a.txt; env) 2>&1 | tr a-z A-Z";
const CHANGE_THINGS: &str = "rm a.txt; echo x >>a.txt; mv a.txt b; touch -d 2001-01-01 a.txt; chmod 777 a.txt; mkdir d; touch ../home/new";

fn assert_unchanged(home: &Home, act: impl FnOnce()) {
    let state = || {
        let meta = home.work.join("a.txt").metadata().unwrap();
        (
            home.read("a.txt"),
            meta.mode(),
            meta.mtime(),
            home.work.join("d").exists(),
            home.read("../home/new"),
        )
    };
    let before = state();
    act();
    assert_eq!(state(), before);
}

#[test]
fn a_command_reports_its_status_and_both_streams() {
    let home = Home::new();
    let report = sh(
        &home,
        r#"echo out >"$TMPDIR/x"; touch "$TMPDIR/x"; cat "$TMPDIR/x" -; echo err >&2; exit 7"#,
        &[],
    );
    has!(report, "out\n[stderr]\nerr\n[exit status 7]");
    has!(
        sh(&home, r#"echo private >/dev/shm/x; cat "$TMPDIR/x""#, &[]),
        "private"
    );
    has!(
        sh(&home, "seq 300000", &[]),
        "1\n2\n",
        "bytes left out",
        "\n300000\n"
    );
    has!(
        home.tool("shell", json!({"command": "yes", "timeout_s": 0.3}), &[]),
        "timed out"
    );
    assert_eq!(
        std::fs::read_dir(home.work.join("../tmp")).unwrap().count(),
        0
    );
}

#[test]
fn by_default_nothing_changes_and_the_model_hears_what_to_ask_for() {
    let home = home_with_secrets();
    assert_unchanged(&home, || has!(sh(&home, CHANGE_THINGS, &[]), "`needs`"));
    home.run(&[
        "tools",
        "call",
        "shell",
        r#"{"command": "touch x", "needs": "write"}"#,
    ])
    .exits(4);
}

#[test]
fn secrets_are_out_of_reach_under_every_right_but_all() {
    let home = home_with_secrets();
    for rights in ["get_time", "read", "write", "read,write,net"] {
        has!(
            sh(&home, SHOW_SECRETS, &["--allow", rights]),
            "KEEP",
            !"PLUM"
        );
    }
    has!(
        sh(
            &home,
            "ln .env a; cp .env b; mv .env c; mv deep moved; cat a b c moved/er/.env.local | tr a-z A-Z",
            WRITE
        ),
        !"PLUM"
    );
    assert_eq!(home.read(".env"), SECRET);
    has!(sh(&home, SHOW_SECRETS, &["--allow", "all"]), "PLUM");
}

#[test]
fn a_secret_that_appears_between_commands_is_hidden_too() {
    let mut home = Home::new();
    home.put("sub/a", "");
    let folder = home.work.join("sub");
    let endpoint = Endpoint::answering(move |seen| match seen.results().len() {
        0 => call("shell", json!({"command": "true"})),
        1 => {
            [(".env", SECRET), ("new", "fresh")]
                .iter()
                .for_each(|(name, content)| std::fs::write(folder.join(name), content).unwrap());
            call("shell", json!({"command": "cat sub/.env sub/new"}))
        }
        _ => say("Done."),
    });
    home.point_at(&endpoint);
    home.run(&["ask", "Go."]).exits(0);
    has!(endpoint.last().results()[1], "fresh", !SECRET);
}

#[test]
fn git_works_under_write_but_its_hooks_and_settings_hold() {
    let home = Home::new();
    home.put(
        "../home/.gitconfig",
        "[user]\nname = A\nemail = a@example.com\n",
    );
    home.shell("git init -q && rm -r .git/hooks").exits(0);
    let config = home.read(".git/config");
    let attempts = "mkdir .git/hooks; echo x >.git/hooks/pre-commit; echo x >>.git/config; mv .git old; echo x >../home/new; chmod 0 ../home/.gitconfig";
    has!(
        sh(
            &home,
            &format!(
                "{attempts}; echo made >a && git add a && git commit -qm first && git log --format=%s && echo .. >.git/commondir"
            ),
            WRITE
        ),
        "first\n"
    );
    assert_eq!(home.read(".git/config"), config);
    [
        ".git/hooks/pre-commit",
        ".git/commondir",
        "old/HEAD",
        "../home/new",
    ]
    .iter()
    .for_each(|path| assert_eq!(home.read(path), "(missing)", "{path}"));
    assert_ne!(
        home.work
            .join("../home/.gitconfig")
            .metadata()
            .unwrap()
            .mode()
            & 0o777,
        0
    );
}

#[test]
fn the_network_needs_net_and_outsiders_get_no_signals() {
    let (home, site) = (Home::new(), Endpoint::script([say("")]));
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let reach = format!(
        "echo x >/dev/udp/127.0.0.1/{}; echo x >/dev/tcp/{}",
        udp.local_addr().unwrap().port(),
        site.origin[7..].replace(':', "/")
    );
    has!(sh(&home, &reach, WRITE), "not permitted");
    assert!(udp.recv(&mut [0; 8]).is_err() && site.connections() == 0);
    sh(&home, &reach, &["--allow", "net"]);
    assert!(soon(|| udp.recv(&mut [0; 8]).is_ok()) && soon(|| site.connections() == 1));

    let mut outsider = home.program("sleep", &["30"]).spawn().unwrap();
    has!(
        sh(
            &home,
            &format!("kill {}", outsider.id()),
            &["--allow", "read,write,net"]
        ),
        "not permitted"
    );
    assert!(outsider.try_wait().unwrap().is_none());
    let _ = (outsider.kill(), outsider.wait());
}

fn is_running(nap: &str) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|process| std::fs::read(process.path().join("cmdline")).ok())
        .any(|words| words == format!("sleep\0{nap}\0").as_bytes())
}

#[test]
fn no_process_outlives_its_call_or_a_killed_agent() {
    let nap = format!("77.{}", std::process::id());
    for flags in [&[][..], &["--allow", "all"]] {
        has!(
            sh(
                &Home::new(),
                &format!("(setsid sleep {nap} &); sleep {nap} & sleep 0.2; echo left"),
                flags
            ),
            "left"
        );
        assert!(!is_running(&nap));
        let endpoint = Endpoint::script([call(
            "shell",
            json!({"command": format!("setsid sleep {nap} | cat")}),
        )]);
        let home = Home::with(&endpoint);
        let mut agent = home.start(&[&["ask", "Go."], flags].concat());
        assert!(soon(|| is_running(&nap)));
        let _ = (agent.kill(), agent.wait());
        assert!(soon(|| !is_running(&nap)));
    }
}

/// Runs a command through the agent on a system that refuses one system call.
fn without(call: i64, home: &Home, command: &str, flags: &[&str]) -> Run {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let filter = SeccompFilter::new(
        [(call, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(1),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    let mut agent = home.program(
        AGENT,
        &[
            &[
                "tools",
                "call",
                "shell",
                &json!({"command": command}).to_string(),
            ],
            flags,
        ]
        .concat(),
    );
    // SAFETY: applying a compiled filter does not allocate.
    unsafe {
        agent.pre_exec(move || {
            seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error())
        })
    };
    Run::of(agent.spawn().unwrap())
}

#[test]
fn without_namespaces_the_default_holds_and_writing_is_asked() {
    let home = home_with_secrets();
    has!(
        without(libc::SYS_unshare, &home, SHOW_SECRETS, &[])
            .exits(0)
            .out,
        "KEEP",
        !"PLUM"
    );
    assert_unchanged(&home, || {
        drop(without(libc::SYS_unshare, &home, CHANGE_THINGS, &[]).exits(1))
    });
    assert_unchanged(&home, || {
        has!(
            without(libc::SYS_unshare, &home, CHANGE_THINGS, WRITE)
                .exits(4)
                .err,
            "namespaces"
        )
    });
}

#[test]
fn without_landlock_every_command_is_asked() {
    has!(
        without(libc::SYS_landlock_create_ruleset, &Home::new(), "true", &[])
            .exits(4)
            .err,
        "no sandbox"
    );
}

#[test]
fn a_file_that_redirects_git_is_removed_even_after_kill_9() {
    let endpoint = Endpoint::script([call(
        "shell",
        json!({"command": "echo .. >.git/commondir; sleep 30"}),
    )]);
    let home = Home::with(&endpoint);
    home.shell("git init -q").exits(0);
    let mut child = home.start(&["ask", "--allow", "write,shell", "Go."]);
    assert!(soon(|| home.read(".git/commondir") == "..\n"));
    let _ = (child.kill(), child.wait());
    assert!(soon(|| home.read(".git/commondir") == "(missing)"));
}

#[test]
fn settings_that_are_linked_into_the_workspace_stay_closed() {
    let home = Home::new();
    home.put("dot/c.toml", "# mine");
    home.shell("mkdir $AGENT_HOME && ln -s $PWD/dot/c.toml $AGENT_HOME/config.toml")
        .exits(0);
    has!(
        home.tool(
            "write_file",
            json!({"path": "dot/c.toml", "content": ""}),
            WRITE
        ),
        "--allow all"
    );
    has!(
        sh(&home, "echo >dot/c.toml; mv dot old; echo ran", WRITE),
        "ran"
    );
    assert_eq!(home.read("dot/c.toml"), "# mine");
}
