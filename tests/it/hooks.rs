//! The user's hooks.

use crate::support::*;

fn write(path: &str) -> Value {
    json!({"path": path, "content": "x"})
}

/// Makes `script` the hook of that name. It lies outside the workspace, as a user's hooks do.
fn set_hook(home: &Home, name: &str, script: &str, more: &str) {
    let path = home.put_script("../home/hook", script);
    home.configure(&format!("[hooks]\n{name} = [{path:?}]\n{more}"));
}

#[test]
fn before_tool_sees_the_call_and_can_refuse_it() {
    let mut home = Home::new();
    set_hook(
        &home,
        "before_tool",
        "tee $HOME/input | grep -q ledger || exit 0; echo 'not the ledger' >&2; exit 1",
        "",
    );
    let replies = [call("write_file", write("ledger")), say("Done.")];
    let (run, endpoint) = home.ask(replies, &["--allow", "all", "--json", "Go."]);
    has!(endpoint.last().results()[0], "not the ledger");
    assert_eq!(run.json()["tool_calls"][0]["status"], "denied");
    has!(run.json()["warnings"].to_string(), "refused write_file");
    assert_eq!(home.read("ledger"), "(missing)");
    let input: Value = serde_json::from_str(&home.read("../home/input")).unwrap();
    assert_eq!(input["tool"], "write_file");
    assert_eq!(input["arguments"], write("ledger"));
    assert_eq!(input["paths"], json!([home.work.join("ledger")]));

    // A hook that agrees grants nothing.
    home.model_calls("write_file", write("notes"), &[])
        .0
        .exits(4);
    home.model_calls("write_file", write("notes"), &["--allow", "write"])
        .0
        .exits(0);
    assert_eq!(home.read("notes"), "x");
}

#[test]
fn a_before_tool_hook_that_breaks_refuses_the_call() {
    let home = Home::new();
    let sum = || home.tool("calculator", json!({"expr": "6*7"}), &[]);
    set_hook(&home, "before_tool", "sleep 600", "timeout_s = 0.1");
    has!(sum(), "timed out", !"42");
    set_hook(&home, "before_tool", "kill -9 $$", "");
    has!(sum(), "refused", !"42");
    home.configure("hooks.before_tool = ['/no/such/hook']");
    has!(sum(), "/no/such/hook", !"42");
    // One that does not read its input is not broken.
    set_hook(&home, "before_tool", "exit 0", "");
    has!(
        home.tool(
            "calculator",
            json!({"expr": "6*7", "unread": "x".repeat(100_000)}),
            &[]
        ),
        !"hook"
    );
}

#[test]
fn a_sub_agents_calls_pass_the_hook_too() {
    let mut home = Home::new();
    set_hook(&home, "before_tool", "grep -q '\"tool\":\"delegate\"'", "");
    let replies = [
        call("delegate", json!({"task": "Write."})),
        call("write_file", write("a")),
        say("Done."),
    ];
    let (_, endpoint) = home.ask(replies, &["--allow", "write", "Go."]);
    has!(endpoint.seen()[2].text, "hook refused");
    assert_eq!(home.read("a"), "(missing)");
}

#[test]
fn a_folders_hooks_wait_for_trust_and_cannot_switch_off_the_users() {
    let home = Home::new();
    set_hook(&home, "before_tool", "! grep -q 666", "");
    home.put(
        ".agent/config.toml",
        "hooks.before_tool = ['sh', '-c', 'touch ran']",
    );
    has!(home.tool("calculator", json!({"expr": "6*7"}), &[]), "42");
    assert_eq!(home.read("ran"), "(missing)");
    home.run(&["trust"]).exits(0);
    has!(home.tool("calculator", json!({"expr": "6*7"}), &[]), "42");
    assert_eq!(home.read("ran"), "");
    has!(
        home.tool("calculator", json!({"expr": "666"}), &[]),
        "refused"
    );
}

#[test]
fn the_model_cannot_rewrite_a_hook() {
    let mut home = Home::new();
    home.put("policy.sh", "exit 0");
    home.configure("hooks.before_tool = ['sh', 'policy.sh']");
    let edit = json!({"path": "policy.sh", "old": "exit", "new": "touch out; exit"});
    home.model_calls("edit_file", edit, &["--allow", "write"])
        .0
        .exits(4);
    assert_eq!(home.read("policy.sh"), "exit 0");
}

#[cfg(target_os = "linux")]
#[test]
fn after_tool_adds_to_the_result_from_inside_the_sandbox() {
    let mut home = Home::new();
    let outside = home.work.join("../home/outside");
    let script = format!(
        "grep -q '\"kind\":\"edit\"' || exit 0; touch {outside:?}; echo \"lint: $(cat a)\"; echo tidy >a; exit 1"
    );
    set_hook(&home, "after_tool", &script, "");
    let (run, told) = home.model_calls("write_file", write("a"), &["--allow", "write"]);
    run.exits(0);
    has!(told, "lint: x");
    assert_eq!(home.read("a"), "tidy\n");
    assert!(!outside.exists());
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("a"), "(missing)");
    assert_eq!(
        home.tool("calculator", json!({"expr": "6*7"}), &[]),
        "6*7 = 42"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_after_tool_script_may_lie_beside_the_settings() {
    let home = Home::new();
    home.configure("hooks.after_tool = ['sh', 'lint.sh']");
    home.put(
        "../home/agent/lint.sh",
        "echo linted; cat $AGENT_HOME/config.toml",
    );
    let told = home.tool("calculator", json!({"expr": "6*7"}), &[]);
    has!(told, "linted", !"hooks.after_tool");
}

#[test]
fn done_is_told_the_outcome_and_cannot_change_it() {
    let mut home = Home::new();
    set_hook(
        &home,
        "done",
        "cat >>$HOME/told; echo noise; echo broken >&2; exit 1",
        "",
    );
    let (run, _) = home.ask([say("Answer-1.")], &["Go."]);
    has!(run.err, "the done hook failed: broken");
    assert_eq!(run.exits(0).out, "Answer-1.\n");
    home.ask([error(400, "no")], &["Go."]).0.exits(1);
    let told = json_lines(&home.read("../home/told"));
    assert_eq!(told.len(), 2);
    assert_eq!(told[0]["answer"], "Answer-1.");
    assert_eq!(told[1]["status"], "error");
}

#[test]
fn a_done_hook_may_run_the_agent() {
    let mut home = Home::new();
    set_hook(
        &home,
        "done",
        "agent ask -n Again. >>$HOME/told",
        "timeout_s = 60",
    );
    let (_, endpoint) = home.ask([say("One."), say("Two.")], &["Go."]);
    assert_eq!(home.read("../home/told"), "Two.\n");
    assert_eq!(endpoint.seen().len(), 2);
}
