//! `--schema`, `batch` and `eval`.

use crate::support::*;

fn echo() -> Endpoint {
    Endpoint::answering(|seen| match seen.prompt() {
        prompt if prompt.contains("bad") => error(400, "refused"),
        prompt => say(prompt).with(
            0,
            Part::Pause(if prompt.contains("slow") { 300 } else { 0 }),
        ),
    })
}

fn answers(lines: &str) -> Vec<String> {
    json_lines(lines)
        .iter()
        .map(|row| row["answer"].as_str().unwrap_or("-").to_owned())
        .collect()
}

#[test]
fn an_answer_fits_the_schema_or_there_is_none() {
    let mut home = Home::new();
    let replies = [
        say(r#"{"name": "A", "age": "old"}"#),
        say("Here:\n```json\n{\"name\": \"A\", \"age\": 12345678901234567890123}\n```"),
    ];
    let (run, endpoint) = home.ask(replies, &["--schema", "name, age int, tags? list", "Go."]);
    assert_eq!(
        run.out,
        "{\"name\": \"A\", \"age\": 12345678901234567890123}\n"
    );
    has!(endpoint.last().prompt(), "/age");
    assert!(endpoint.last().json["response_format"].is_null());
    let (_, endpoint) = home.ask(
        [say(r#"{"姓名": "A"}"#)],
        &["--no-tools", "--schema", "姓名、备注？", "Go."],
    );
    assert_eq!(
        endpoint.last().json["response_format"]["json_schema"]["schema"]["required"],
        json!(["姓名"])
    );
    home.put("s.json", "\u{feff}{\"type\": \"array\"}");
    let (run, endpoint) = home.ask([say("No.")], &["--no-tools", "--schema", "s.json", "Go."]);
    assert_eq!((run.code, &*run.out, endpoint.seen().len()), (1, "", 4));
    assert_eq!(
        endpoint.last().json["response_format"]["json_schema"]["schema"]["type"],
        "array"
    );
    [
        "missing.json",
        "age nt",
        r#"{"type": 3}"#,
        r#"{"name": "string"}"#,
    ]
    .iter()
    .for_each(|schema| drop(home.run(&["ask", "--schema", schema, "Go."]).exits(2)));
}

#[test]
fn rows_come_out_in_order_past_a_failure() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let run = home.pipe("slow\r\n\r\nbad\r\n三\r\n", &["batch"]).exits(1);
    assert_eq!(answers(&run.out), ["slow", "-", "三"]);
    assert_eq!(json_lines(&run.out)[1]["input"], "bad");
    assert!(home.stored_files().is_empty());
    assert_eq!(
        answers(
            &home
                .pipe(
                    "1\n2\n3\n4\n5\n",
                    &["batch", "--shard", "2/3", "--template", "<{line}>"]
                )
                .out
        ),
        ["<2>", "<5>"]
    );
    assert_eq!(
        answers(
            &home
                .pipe(
                    "{\"Text\": \"{n}\", \"n\": 1}\nnot json\n{}\n",
                    &["batch", "--template", "{text} {n}"]
                )
                .out
        ),
        ["{n} 1", "-", "-"]
    );
}

#[test]
fn csv_is_read_as_spreadsheets_save_it() {
    let endpoint = echo();
    let (home, mut random) = (Home::with(&endpoint), fastrand::Rng::with_seed(7));
    for _ in 0..25 {
        let (separator, ending) = (
            random.choice([",", ";", "\t"]).unwrap(),
            random.choice(["\n", "\r\n", "\r"]).unwrap(),
        );
        let above = random
            .choice(["", "\u{feff}", "Report, 2027\n\n", "sep=;\n"])
            .unwrap();
        let header = random
            .choice(["id|my note", "ID|My_Note", " id | \"MY NOTE\" "])
            .unwrap();
        let notes: Vec<String> = (0..3)
            .map(|_| {
                format!(
                    "<{}>",
                    String::from_iter(
                        (0..5).map(|_| random.choice([',', ';', '"', '\n', '杭']).unwrap())
                    )
                )
            })
            .collect();
        let rows: String = notes
            .iter()
            .map(|note| format!("1|\"{}\"\n|\n", note.replace('"', "\"\"")))
            .collect();
        let file = format!("{above}{header}\n{rows}")
            .replace('|', separator)
            .replace('\n', ending);
        home.put("in.csv", &file);
        assert_eq!(
            answers(
                &home
                    .run(&["batch", "in.csv", "--template", "{my note}"])
                    .exits(0)
                    .out
            ),
            notes,
            "{file:?}"
        );
    }
}

#[test]
fn an_unclear_file_is_refused_before_anything_is_paid_for() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let batch = |content: &[u8], flags: &[&str]| {
        home.run(
            &[
                &[
                    "batch",
                    home.put("in.csv", content).to_str().unwrap(),
                    "--template",
                    "{note}",
                ],
                flags,
            ]
            .concat(),
        )
    };
    has!(
        batch(b"note\nfine\n\xba\xbc\xd6\xdd\n", &[]).exits(2).err,
        "line 3",
        "--encoding gbk"
    );
    has!(
        batch(b"id,notes\n1,x\n", &[]).exits(2).err,
        "Did you mean `notes`"
    );
    has!(
        batch(b"id,note\n1,\"open\n2,x\n", &[]).exits(2).err,
        "never closed"
    );
    has!(batch(b"id,note\n1,a,b\n", &[]).exits(1).err, "more fields");
    has!(batch(b"\n", &[]).exits(2).err, "empty");
    assert!(endpoint.seen().is_empty());
    assert_eq!(
        answers(&batch(b"note\n\xba\xbc\xd6\xdd, a\n", &["--encoding", "gbk"]).out),
        ["杭州, a"]
    );
}

#[test]
fn a_resumed_batch_pays_for_no_finished_row_even_one_ahead_of_its_turn() {
    let stuck = Endpoint::answering(|seen| match seen.prompt() {
        "2" => error(400, "refused"),
        "4" => say("").until(0, Part::Pause(30_000)),
        prompt => say(prompt),
    });
    let mut home = Home::with(&stuck);
    home.put("in", "1\n2\n3\n4\n5\n6\n");
    let words = ["batch", "in", "-o", "out"];
    let mut first = home.start(&words);
    assert!(soon(
        || home.read("out").lines().count() == 3 && home.read("out.partial").lines().count() == 4
    ));
    let _ = (first.kill(), first.wait());
    let endpoint = echo();
    home.point_at(&endpoint);
    home.run(&words).exits(0);
    home.run(&words).exits(0);
    assert_eq!(
        (answers(&home.read("out")), endpoint.seen().len()),
        (
            Vec::from(["1", "2", "3", "4", "5", "6"].map(String::from)),
            2
        )
    );
    assert_eq!(home.read("out.partial"), "(missing)");

    let done = home.read("out");
    has!(
        home.run(&["batch", "in", "-o", "out", "--template", "x {line}"])
            .exits(2)
            .err,
        "other input"
    );
    has!(
        home.run(&["batch", "in", "-o", "in"]).exits(2).err,
        "something other"
    );
    assert_eq!((home.read("out"), home.read("in").len()), (done, 12));
}

#[test]
fn a_bad_key_stops_all_rows_and_a_rate_limit_slows_all() {
    let refusing = Endpoint::script([error(401, "no")]);
    has!(
        Home::with(&refusing)
            .pipe("x\n".repeat(500), &["batch"])
            .exits(1)
            .err,
        "OPENAI_API_KEY"
    );
    assert!(refusing.seen().len() <= 8);
    let limited = Endpoint::script([
        error(429, "wait").header("retry-after", "1"),
        say("x").with(0, Part::Pause(400)),
    ]);
    Home::with(&limited)
        .pipe("x\n".repeat(4), &["batch", "-j", "2"])
        .exits(0);
    assert!((limited.seen()[2].at - limited.seen()[0].at).as_secs_f64() >= 1.0);
}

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
fn no_row_is_lost_merged_or_made_up() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let batch = |name: &str, content: &str, template: &str| {
        home.run(&[
            "batch",
            home.put(name, content).to_str().unwrap(),
            "--template",
            template,
        ])
    };
    has!(
        batch("a.csv", "id,t\n1,\"Great\n2,meh\n3,the 5\" screen\n", "{t}")
            .exits(2)
            .err,
        "never closed",
        "1,\"Great"
    );
    has!(
        batch("a.csv", "hello\nworld\n", "{line}").exits(2).err,
        "a header?",
        "{hello}"
    );
    assert!(endpoint.seen().is_empty());
    let cases = [
        (
            "a.csv",
            "t,\"Notes\n(optional)\"\nthe 5\" screen,x\n",
            "{t}",
            vec!["the 5\" screen"],
        ),
        ("a.csv", "id,t\n1\n2,x\n", "C: {t}", vec!["-", "C: x"]),
        (
            "a.jsonl",
            "42\nnull\n{\"a\": 1, \"b\": \"\"}\n",
            "{a}+{b}",
            vec!["-", "-", "1+"],
        ),
        (
            "a.txt",
            "apple\n",
            "{line}: keep main() {}",
            vec!["apple: keep main() {}"],
        ),
        ("a.txt", "apple\n", "<{}>", vec!["<apple>"]),
        ("a.csv", "Input\nx\n", "<{input}>", vec!["<x>"]),
        (
            "a.csv",
            "id,Q1: 为什么？\n1,x\n",
            "{Q1: 为什么？} {a: b}",
            vec!["x {a: b}"],
        ),
    ];
    for (name, content, template, expected) in cases {
        assert_eq!(
            answers(&batch(name, content, template).out),
            expected,
            "{content:?}"
        );
    }
}

#[test]
fn a_row_is_finished_only_with_its_rights_and_under_its_checks() {
    let write = call("write_file", json!({"path": "made", "content": "x"}));
    let endpoint = Endpoint::answering(move |seen| {
        if seen.results().is_empty() {
            write.clone()
        } else {
            say("Done.")
        }
    });
    let home = Home::with(&endpoint);
    let batch = |flags: &[&str]| home.pipe("Go.\n", &[&["batch", "-o", "out"], flags].concat());
    batch(&[]).exits(4);
    batch(&[]).exits(4);
    batch(&["--allow", "write"]).exits(0);
    assert_eq!(home.read("made"), "x");
    has!(
        batch(&["-m", "other"]).exits(0).err,
        "1 from an earlier run with m,"
    );
    has!(batch(&["--check", "false"]).exits(2).err, "--check");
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
