//! Docker, GitHub Actions and Ubuntu 24.04, imitated by a filter that refuses some system calls.

use std::os::unix::process::CommandExt;
use std::process::Child;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

const NO_NAMESPACES: &[i64] = &[libc::SYS_unshare];

fn start_without(calls: &[i64], home: &Home, arguments: &[&str]) -> Child {
    let calls = calls.iter().map(|call| (*call, Vec::new())).collect();
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(
        calls,
        SeccompAction::Allow,
        SeccompAction::Errno(1),
        architecture,
    );
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    let mut agent = home.program(AGENT, arguments);
    let apply =
        move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error());
    // SAFETY: applying a compiled filter does not allocate.
    unsafe { agent.pre_exec(apply) };
    agent.spawn().unwrap()
}

fn run_without(calls: &[i64], home: &Home, arguments: Value, flags: &[&str]) -> Run {
    let arguments = arguments.to_string();
    let words = [&["tools", "call", "shell", &arguments], flags].concat();
    Run::of(start_without(calls, home, &words))
}

fn run(home: &Home, command: &str, flags: &[&str]) -> Run {
    run_without(NO_NAMESPACES, home, json!({"command": command}), flags)
}

#[test]
fn the_default_holds_and_writing_beside_a_secret_is_asked() {
    let home = home_with_secrets();
    has!(run(&home, SHOW_SECRETS, &[]).exits(0).out, "KEEP", !"PEAR");
    assert_unchanged(&home, || {
        has!(run(&home, CHANGE_THINGS, &[]).exits(1).err, "\"write\"")
    });
    assert_unchanged(&home, || {
        has!(
            run(&home, CHANGE_THINGS, WRITE).exits(4).err,
            "namespaces",
            ".env"
        )
    });
}

#[test]
fn a_check_that_would_be_asked_fails_before_the_first_request() {
    let endpoint = Endpoint::script([say("Done.")]);
    let mut home = home_with_secrets();
    home.point_at(&endpoint);
    let arguments = ["ask", "Go.", "--allow", "write", "--check", "true"];
    has!(
        Run::of(start_without(NO_NAMESPACES, &home, &arguments)).err,
        ".env",
        "agent doctor"
    );
    assert_eq!(endpoint.connections(), 0);
    has!(
        Run::of(start_without(NO_NAMESPACES, &home, &["doctor"])).out,
        "To allow them"
    );
}

#[test]
fn writing_works_and_what_steers_git_or_the_agent_is_put_back() {
    let home = repository(&[("a.txt", "one"), (".mcp.json", "{}")]);
    let outside = home.put("../home/notes.txt", "");
    let mode = || outside.metadata().unwrap().permissions();
    let mode_before = mode();
    let command = "echo two >a.txt; chmod +x a.txt && touch a.txt && git commit -qam second; git config user.name B; \
        git config core.pager planted; echo x >.git/hooks/pre-push; echo x >.mcp.json; chmod 0 ~/notes.txt; true";
    has!(
        run(&home, command, WRITE).exits(0).out,
        "core.pager",
        "hooks was not kept"
    );
    has!(
        home.shell("git log --format=%s --summary").out,
        "second",
        "100755"
    );
    has!(home.read(".git/config"), "name = B", !"planted");
    assert_eq!(home.read(".git/hooks/pre-push"), "(missing)");
    assert_eq!(home.read(".mcp.json"), "{}");
    assert_eq!(mode(), mode_before);
}

#[test]
fn a_link_in_place_of_the_git_folder_is_removed_and_not_followed() {
    let home = repository(&[]);
    home.put("../other/config", "theirs");
    run(&home, "mv .git old && ln -s ../other .git", WRITE).exits(0);
    assert!(!home.work.join(".git").exists());
    assert_eq!(home.read("../other/config"), "theirs");
}

#[test]
fn hooks_are_put_back_even_after_kill_9() {
    let endpoint = Endpoint::script([shell("echo x >.git/hooks/pre-push; sleep 60")]);
    let mut home = repository(&[]);
    home.point_at(&endpoint);
    let mut agent = start_without(NO_NAMESPACES, &home, &["ask", "--allow", "write", "Go."]);
    assert!(soon(|| home.read(".git/hooks/pre-push") == "x\n"));
    agent.kill().unwrap();
    agent.wait().unwrap();
    assert!(soon(|| home.read(".git/hooks/pre-push") == "(missing)"));
}

#[test]
fn a_job_that_may_write_is_asked() {
    let home = Home::new();
    let job = json!({"command": "true", "background": true});
    has!(
        run_without(NO_NAMESPACES, &home, job.clone(), WRITE)
            .exits(4)
            .err,
        "job"
    );
    run_without(NO_NAMESPACES, &home, job, &[]).exits(0);
}

#[test]
fn a_command_reaches_its_own_server_and_not_the_machines() {
    let home = Home::new();
    let site = Endpoint::script([say("")]);
    let script = format!(
        r#"use IO::Socket::INET; $s = IO::Socket::INET->new(Listen => 1, LocalAddr => "0.0.0.0") or die;
        IO::Socket::INET->new("127.0.0.1:" . $s->sockport) and print "own ", $s->sockhost;
        IO::Socket::INET->new("{}") and print " outsider";"#,
        site.origin.trim_start_matches("http://")
    );
    home.put("try.pl", script);
    let docker = [libc::SYS_unshare, libc::SYS_pidfd_getfd];
    for refused in [NO_NAMESPACES, &docker] {
        let told = run_without(refused, &home, json!({"command": "perl try.pl"}), &[])
            .exits(0)
            .out;
        has!(told, "own 127.0.0.1", !"outsider");
    }
    assert_eq!(site.connections(), 0);
}

#[test]
fn without_landlock_every_command_is_asked() {
    let refused = [libc::SYS_landlock_create_ruleset];
    let denied = run_without(&refused, &Home::new(), json!({"command": "true"}), &[]);
    has!(denied.exits(4).err, "no sandbox");
}
