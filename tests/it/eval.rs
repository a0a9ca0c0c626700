//! `agent eval`.

use crate::batch::echo;
use crate::support::*;

#[test]
fn eval_judges_each_kind_of_expectation_and_reports_the_causes() {
    let endpoint = Endpoint::answering(|seen| match (seen.prompt(), seen.results().pop()) {
        (prompt, _) if prompt.starts_with("Criterion") => say(if prompt.contains("polite") {
            "PASS"
        } else {
            "FAIL: <rude>"
        }),
        (_, Some(result)) => say(&result),
        ("balance", _) if seen.json["model"] == "good" => {
            call("balance", json!({"user": "User_123"}))
        }
        ("file", _) => call("read_file", json!({"path": "d/a"})),
        _ => say("Hello"),
    });
    let home = Home::with(&endpoint);
    let cases = [
        json!({"prompt": "balance", "tools": [{"name": "balance", "parameters": "user", "result": "199.5"}], "expect": {"contains": 199.5, "tools": [{"name": "balance", "arguments": {"user": ["user_123"], "unit": [null]}}]}}),
        json!({"prompt": "file", "files": {"d/a": "alpha"}, "expect": {"pattern": "^al", "check": "grep alpha d/a", "max_steps": 2}}),
        json!({"prompt": "hi", "expect": {"tools": [], "judge": "It is polite"}}),
        json!({"name": "rude", "prompt": "hi", "expect": {"judge": "It is long"}}),
    ];
    home.put(
        "set.jsonl",
        format!(
            "\u{feff}{}",
            cases.map(|case| format!("{case}\r\n\r\n")).concat()
        ),
    );
    let before = home
        .run(&[
            "eval",
            "set.jsonl",
            "-m",
            "good",
            "--json",
            "--repeat",
            "2",
            "--min-pass",
            "0.75",
        ])
        .exits(0);
    assert_eq!(
        (&before.json()["passed"], &before.json()["total"]),
        (&json!(6), &json!(8))
    );
    assert!((before.json()["models"][0]["interval"][0].as_f64().unwrap() - 0.409).abs() < 0.001);
    home.put("before.json", before.out);
    let report = home
        .run(&[
            "eval",
            "set.jsonl",
            "-m",
            "good,poor",
            "--baseline",
            "before.json",
            "--junit",
            "j.xml",
        ])
        .exits(1)
        .out;
    has!(
        report,
        "FAILED balance (poor): no call of balance",
        "decides to answer",
        "worse [balance]",
        "3/4 75%",
        "2/4 50%"
    );
    has!(
        home.read("j.xml"),
        r#"name="poor" tests="4" failures="2""#,
        "FAIL: &lt;rude&gt;"
    );
    home.put(
        "set.jsonl",
        "\n{\"prompt\": \"x\", \"expect\": {\"contain\": \"y\"}}",
    );
    has!(
        home.run(&["eval", "set.jsonl"]).exits(2).err,
        "`contain`",
        "line 2"
    );
}

#[test]
fn a_case_passes_only_on_its_own_terms() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    home.put("AGENTS.md", "rules-of-here");
    let eval = |case: Value, flags: &[&str]| {
        home.run(
            &[
                &["eval", home.put("set", case.to_string()).to_str().unwrap()],
                flags,
            ]
            .concat(),
        )
    };
    has!(
        eval(
            json!({"prompt": "x", "use_tools": ["calculater"], "expect": {}}),
            &[]
        )
        .exits(2)
        .err,
        "`calculator`"
    );
    has!(
        eval(
            json!({"prompt": "x", "files": {"a": "", "a/b": ""}, "expect": {}}),
            &[]
        )
        .exits(2)
        .err,
        "case 1",
        "a/b"
    );
    eval(
        json!({"prompt": "x", "expect": {}}),
        &["--junit", "no/report.xml"],
    )
    .exits(2);
    assert!(endpoint.seen().is_empty());
    eval(json!({"prompt": "1,5", "expect": {"contains": "15"}}), &[]).exits(1);
    eval(
        json!({"prompt": "Paris, 1,500", "expect": {"contains": "paris 1500"}}),
        &[],
    )
    .exits(0);
    has!(
        eval(
            json!({"prompt": "x", "expect": {"check": "sleep 30"}}),
            &["--timeout", "1"]
        )
        .exits(1)
        .out,
        "timed out"
    );
    eval(
        json!({"prompt": "x", "files": {"AGENTS.md": "rules-of-the-case"}, "expect": {}}),
        &[],
    )
    .exits(0);
    has!(endpoint.last().text, "rules-of-the-case", !"rules-of-here");
}

#[test]
fn a_sheet_is_scored_with_the_template_that_batch_takes() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    home.put(
        "set.csv",
        "text,Kind,not_contains\nbug,BUG,\nbug!,bug,\nsorry,,sorry\nunlabelled,,\n",
    );
    let eval = |flags: &[&str]| home.run(&[&["eval", "set.csv"], flags].concat());
    let run = eval(&["--template", "{text}", "--equals", "{kind}"]).exits(1);
    has!(
        run.out,
        "1/3",
        "row 2 (m): the answer is `bug!`, not `bug`",
        "the answer holds `sorry`"
    );
    has!(run.err, "left out 1 row");
    let by_schema = eval(&["--template", r#"{"kind": "{text}"}"#, "--schema", "kind"]).exits(1);
    has!(by_schema.out, "1/3", "kind is `bug!`, not `bug`");
    has!(
        eval(&["--template", "Sort this"]).exits(2).err,
        "must name a column"
    );
    has!(
        eval(&["--template", "{text}", "--equals", "{sort}"])
            .exits(2)
            .err,
        "no column `sort`"
    );
}

#[test]
fn equals_and_not_contains_judge_cases_in_json() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let eval = |case: &str| home.run(&["eval", home.put("set", case).to_str().unwrap()]);
    eval(r#"{"prompt": "Yes", "expect": {"equals": ["no", "yes"], "not_contains": "maybe"}}"#)
        .exits(0);
    eval(r#"{"prompt": "202701041234567890124", "expect": {"equals": 202701041234567890123}}"#)
        .exits(1);
    has!(
        eval(r#"{"prompt": "Hi", "expect": "Hello"}"#).exits(2).err,
        "an object, such as"
    );
    has!(
        eval(r#"{"prompt": "Hi", "expect": {"max_steps": "2"}}"#)
            .exits(2)
            .err,
        "a whole number"
    );
}
