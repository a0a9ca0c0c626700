//! `agent batch`.

mod input;
mod resuming;
mod spreadsheets;

use crate::support::*;

pub fn echo() -> Endpoint {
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
fn rows_come_out_in_order_past_a_failure() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let run = home.pipe("slow\r\n\r\nbad\r\n三\r\n", &["batch"]).exits(1);
    assert_eq!(answers(&run.out), ["slow", "-", "三"]);
    assert_eq!(json_lines(&run.out)[1]["input"], "bad");
    has!(home.stored(), !"slow");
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
fn max_cost_holds_for_all_rows_together() {
    let endpoint = Endpoint::script([stream_counting(vec![json!({"content": "ok"})], "stop", 100)]);
    let home = Home::with(&endpoint);
    let url = format!("{}/v1", endpoint.origin);
    home.configure(&format!(
        "[models.dear]\nbase_url = \"{url}\"\nname = \"m\"\nprice = {{ input = 1000, output = 0 }}\n"
    ));
    home.put(
        "in.txt",
        String::from_iter((0..8).map(|n| format!("row {n}\n"))),
    );
    let words = [
        "batch",
        "in.txt",
        "-m",
        "dear",
        "-j",
        "16",
        "--max-cost",
        "0.55",
        "-o",
        "out.csv",
    ];
    has!(home.run(&words).exits(3).err, "--max-cost", "3 not run");
    assert_eq!(endpoint.seen().len(), 5);
    has!(
        home.read("out.csv"),
        "row 4,ok,\r\nrow 5,,\"not run: stopped at $0.5000"
    );
    home.run(&words).exits(0);
    assert_eq!(endpoint.seen().len(), 8);
}

#[test]
fn a_row_gets_the_attachment_but_no_memory_and_no_secret() {
    let endpoint = Endpoint::script([say("ok")]);
    let home = Home::with(&endpoint);
    home.run(&["memory", "add", "My manager is paid 91000"])
        .exits(0);
    home.put("rules.md", "rule-seven");
    let token = format!("ghp_{}", "x7Kq2mZ9pL4v".repeat(3));
    let row = format!("the manager refuses {token}");
    let run = home.pipe(format!("{row}\nmanager\n"), &["batch", "-f", "rules.md"]);
    assert_eq!(json_lines(&run.exits(0).out)[0]["input"], row);
    assert_eq!(endpoint.seen().len(), 2);
    for seen in endpoint.seen() {
        has!(seen.text, "rule-seven", !"91000", !&token);
    }
    let login = ["batch", "--template", "Log in as {user}, {password}"];
    home.pipe("user,password\nada,Zq8vK2pLm4Xw\n", &login)
        .exits(0);
    has!(endpoint.last().text, "as ada", !"Zq8vK2pLm4Xw");
    home.pipe("manager\n", &["batch", "--memory"]).exits(0);
    has!(endpoint.last().text, "91000");
}

#[test]
fn undo_takes_back_all_rows_and_leaves_the_results() {
    let endpoint = Endpoint::answering(|seen| match seen.results().len() {
        0 => call("write_file", json!({"path": seen.prompt(), "content": "x"})),
        _ => say("Done."),
    });
    let home = Home::with(&endpoint);
    let run = home.pipe("a\nb\n", &["batch", "--allow", "write", "-o", "out.csv"]);
    has!(run.exits(0).err, "changed 2 files");
    assert_eq!(home.read("a") + &home.read("b"), "xx");
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("a") + &home.read("b"), "(missing)(missing)");
    has!(home.read("out.csv"), "b,Done.");
}
