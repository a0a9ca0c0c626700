//! `-o` goes on where an earlier run stopped.

use super::{answers, echo};
use crate::support::*;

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
fn only_a_corrected_or_added_row_is_paid_for() {
    for output in ["out.jsonl", "out.csv", "out.xlsx"] {
        let endpoint = echo();
        let home = Home::with(&endpoint);
        let batch = |rows: &str, flags: &[&str]| {
            home.put("in.csv", format!("id,text\n{rows}"));
            let words = ["batch", "in.csv", "--template", "<{text}>", "-o", output];
            home.run(&[&words, flags].concat()).exits(0);
            endpoint.seen().len()
        };
        assert_eq!(batch("1,a\n2,b\n3,b\n", &["--limit", "1"]), 1);
        assert_eq!(batch("1,a\n2,b\n3,b\n", &[]), 3);
        assert_eq!(batch("0,new\n1,A\n22,b\n3,b\n", &[]), 5);
        assert_eq!(batch("0,new\n1,A\n22,b\n3,b\n", &["--limit", "1"]), 5);
        let log = home.read(&format!("{}.jsonl", output.trim_end_matches(".jsonl")));
        assert_eq!(answers(&log), ["<new>", "<A>", "<b>", "<b>"]);
        has!(log, r#"{"row":3,"input":{"id":"22","text":"b"}"#);
        let files = std::fs::read_dir(&home.work).unwrap().count();
        assert_eq!(files, if output == "out.jsonl" { 2 } else { 3 });
    }
}

#[test]
fn a_failed_resume_keeps_every_answer() {
    let endpoint = echo();
    let mut home = Home::with(&endpoint);
    home.put("in", "bad\na\nb\n");
    home.run(&["batch", "in", "-o", "out"]).exits(1);
    let stuck = Endpoint::script([say("").until(0, Part::Pause(30_000))]);
    home.point_at(&stuck);
    let mut killed = home.start(&["batch", "in", "-o", "out"]);
    assert!(soon(|| stuck.seen().len() == 1));
    has!(
        home.run(&["batch", "in", "-o", "out"]).exits(2).err,
        "another batch"
    );
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(answers(&home.read("out")), ["-", "a", "b"]);
    let refusing = Endpoint::script([error(401, "expired")]);
    home.point_at(&refusing);
    home.run(&["batch", "in", "-o", "out"]).exits(1);
    assert_eq!(answers(&home.read("out")), ["a", "b"]);
}

#[test]
fn answers_are_not_lost_to_other_or_shorter_input() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let batch = |rows: &str| home.pipe(rows, &["batch", "-o", "out.jsonl"]);
    batch("a\nb\nc\nd\n").exits(0);
    has!(batch("x\ny\n").exits(2).err, "other input");
    has!(
        batch("a\n").exits(0).err,
        "3 earlier answers",
        "out.old-1.jsonl"
    );
    assert_eq!(answers(&home.read("out.old-1.jsonl")).len(), 3);
}

/// Version 0.2.0 wrote these two files and was killed: row 2 had failed, row 3 was under way and row 4 was ahead of
/// its turn. It wrote JSON Lines whatever the name.
#[test]
fn a_batch_that_the_first_format_left_unfinished_goes_on() {
    for (input, rows) in [
        (
            "in.csv",
            "id,text,price\n1,一,19.90\n2,two,1\n3,three,1\n4,four,2.50\n",
        ),
        (
            "in.jsonl",
            include_str!("../../formats/batch-1-input.jsonl"),
        ),
    ] {
        let (ordered, partial) = match input {
            "in.csv" => (
                include_str!("../../formats/batch-1-csv.jsonl"),
                include_str!("../../formats/batch-1-csv.jsonl.partial"),
            ),
            _ => (
                include_str!("../../formats/batch-1-json.jsonl"),
                include_str!("../../formats/batch-1-json.jsonl.partial"),
            ),
        };
        for output in ["out.jsonl", "out.csv"] {
            let endpoint = echo();
            let home = Home::with(&endpoint);
            home.put(input, rows);
            home.put(output, ordered);
            home.put(&format!("{output}.partial"), partial);
            let words = ["batch", input, "--template", "{text} {price}", "-o", output];
            home.run(&words).exits(0);
            home.run(&words).exits(0);
            assert_eq!(endpoint.seen().len(), 2, "{input} to {output}");
            has!(home.read(output), "old 一", "two 1", "three 1", "old four");
            assert_eq!(home.read(output).starts_with('{'), output == "out.jsonl");
        }
    }
}

#[test]
fn answers_that_a_smaller_run_leaves_out_are_saved() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    home.put("in", "1\n2\n3\n4\n5\n");
    home.run(&["batch", "in", "-o", "out.jsonl"]).exits(0);
    home.run(&["batch", "in", "-o", "out.jsonl", "--shard", "1/2"])
        .exits(0);
    let saved = answers(&home.shell("cat out.old*").out);
    assert!(
        saved.contains(&"2".into()) && saved.contains(&"4".into()),
        "{saved:?}"
    );
}
