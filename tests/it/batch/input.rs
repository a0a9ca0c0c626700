//! Rows as people save them.

use super::{answers, echo};
use crate::support::*;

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
fn numbers_and_quotes_reach_the_model_and_the_results_as_written() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let row = r#"{"order": 202701041234567890123, "price": 19.90}"#;
    let run = home.pipe(row, &["batch", "--template", "{order} {price}"]);
    has!(run.out, row, "\"202701041234567890123 19.90\"");
    home.put(
        "in.tsv",
        "id\ttext\n1\t\"Best\" phone, they said\nid\ttext\n",
    );
    let run = home.run(&["batch", "in.tsv", "--template", "{text}"]);
    assert_eq!(answers(&run.out), ["\"Best\" phone, they said"]);
    has!(run.err, "repeats the header");
}

#[test]
fn a_stray_byte_is_told_of_even_under_quiet() {
    let endpoint = echo();
    let run = Home::with(&endpoint).pipe(*b"fine\ncaf\xe9 au lait\n", &["batch", "-q"]);
    assert_eq!(answers(&run.out), ["fine", "caf\u{fffd} au lait"]);
    has!(run.err, "line 2", "--encoding");
}

#[test]
fn a_row_of_units_or_totals_is_run_and_told_of_and_an_ordinary_one_is_only_run() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    let batch = |rows: &str| home.pipe(rows, &["batch", "-q", "--template", "{item}{cost}"]);
    let run = batch("item,cost\n,元\ntea,2\n合计,2\n");
    assert_eq!(answers(&run.out), ["元", "tea2", "合计2"]);
    has!(run.err, "looks like units", "`合计` looks like totals");
    assert_eq!(batch("item,cost\n,2\nTotal eclipse,3\n").exits(0).err, "");
}

#[test]
fn a_note_above_the_table_is_not_taken_for_its_header() {
    let endpoint = super::echo();
    let home = Home::with(&endpoint);
    home.put(
        "in.csv",
        "客户,张三\n日期,2026-01-01\n\nid,客户,text\n1,李四,x\n",
    );
    let run = home.run(&["batch", "in.csv", "--template", "{客户}"]);
    has!(run.exits(2).err, "two rows could be the header");
    assert!(endpoint.seen().is_empty());
}
