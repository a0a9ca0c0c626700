//! The recipes and the example tools work as they are written.

use std::io::{BufRead, BufReader};

use crate::support::*;

#[test]
fn each_recipe_runs() {
    let endpoint = Endpoint::answering(|seen| match seen.prompt() {
        prompt if prompt.contains("+new line") => say("Add a line"),
        prompt if prompt.contains("Classify this ticket: it crashes") => say(r#"{"class": "bug"}"#),
        prompt if prompt.contains("fails") && seen.results().is_empty() => {
            call("write_file", json!({"path": "fixed", "content": ""}))
        }
        _ => say("All quiet."),
    });
    let home = Home::with(&endpoint);
    home.put(
        "../home/.gitconfig",
        "[user]\nname = A\nemail = a@example.com\n",
    );
    home.put("tickets.csv", "id,text\n1,it crashes\n");
    home.put("test.sh", "test -f fixed");
    home.shell("git init -q && echo new line >a && git add a")
        .exits(0);
    for block in include_str!("../../docs/recipes.md")
        .split("```sh\n")
        .skip(1)
    {
        home.shell(block.split("```").next().unwrap()).exits(0);
    }
    assert_eq!(
        home.shell("git log --format=%s; cat summary.txt; ls fixed")
            .out,
        "Add a line\nAll quiet.\nfixed\n"
    );
    assert_eq!(
        json_lines(&home.read("classes.jsonl"))[0]["answer"],
        r#"{"class": "bug"}"#
    );
}

#[test]
fn the_example_tools_run() {
    let mut home = Home::new();
    let set_up = "mkdir .agent && cp config.toml .agent/ && agent trust && \
        python3 -c \"import sqlite3; sqlite3.connect('shop.db').executescript(open('shop.sql').read())\"";
    home.shell(&format!(
        "cp '{}'/examples/tools/*.* . && {set_up}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .exits(0);
    let mut service = home
        .program("python3", &["balance_service.py", "0"])
        .spawn()
        .unwrap();
    let url = BufReader::new(service.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    home.set("BILLING_URL", &url);
    let balance = home.tool("get_user_balance", json!({"user_id": "user_123"}), &[]);
    let _ = (service.kill(), service.wait());
    has!(balance, "199.5", "CNY");
    has!(
        home.tool(
            "query_orders",
            json!({"sql": "SELECT sum(price) FROM orders WHERE user_id = 'user_123'"}),
            &[]
        ),
        "208.5"
    );
    has!(
        home.tool("query_orders", json!({"sql": "DELETE FROM orders"}), &[]),
        "not authorized"
    );
    assert_eq!(
        home.tool("run_python", json!({"code": "print(6 * 7)"}), &[]),
        "42"
    );
    has!(
        home.tool(
            "run_python",
            json!({"code": "open('made', 'w')"}),
            &["--allow", "write"]
        ),
        "Error"
    );
    assert_eq!(home.read("made"), "(missing)");
}
