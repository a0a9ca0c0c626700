//! Documents, folders, URLs and large tables as attachments, and pages through `fetch_url`.

pub mod samples;

use samples::{pdf, word, workbook_as_people_save_it, zip_of};

use crate::support::*;

const HELLO: &str = "BT /L 12 Tf 72 700 Td (Total due 4217) Tj ET";
const SCAN: &str = "600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI";

/// The run, and what the model was asked, if it was.
fn ask(home: &mut Home, flags: &[&str]) -> (Run, String) {
    let (run, endpoint) = home.ask([say("Done.")], &[flags, &["Go."]].concat());
    let prompt = endpoint.seen().first().map(|seen| seen.prompt().to_owned());
    (run, prompt.unwrap_or_default())
}

fn attach(name: &str, content: impl AsRef<[u8]>) -> (Run, String) {
    let mut home = Home::new();
    home.put(name, content);
    ask(&mut home, &["-q", "-f", name])
}

#[test]
fn a_pdf_is_read_by_page_and_a_scanned_page_is_told_of() {
    // A form's labels are drawn first, and its values after them. The last is drawn twice, to look bold.
    let form = "BT /C 12 Tf 72 700 Td <b7a2c6b1> Tj 0 -30 Td <bdf0b6ee> Tj \
        /L 12 Tf 90 30 Td (001) Tj 0 -30 Td (98) Tj 0.3 0 Td (98) Tj ET";
    let (run, prompt) = attach("a.bin", pdf(&[HELLO, SCAN, form], ""));
    has!(run.exits(0).err, "a.bin: page 2 is scanned");
    has!(
        prompt,
        "[Page 1]\nTotal due 4217\n\n[Page 2]\n[This page is scanned",
        "[Page 3]\n发票\t001\n金额\t98\n"
    );
}

#[test]
fn columns_of_prose_are_read_one_after_the_other() {
    let page = "BT /L 12 Tf 72 700 Td (one) Tj 0 -14 Td (two) Tj 250 14 Td (three) Tj 0 -14 Td (four) Tj ET";
    let (run, prompt) = attach("a.pdf", pdf(&[page], ""));
    assert_eq!(run.err, "");
    has!(prompt, "one\ntwo\nthree\nfour");
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_the_reason() {
    let key = "61".repeat(32);
    let lock = format!("/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{key}>/U<{key}>>>");
    let mut bomb = zip_of(&[("xl/workbook.xml", "x")]);
    let entry = memchr::memmem::find(&bomb, b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    let deep = "<w:sdt>".repeat(200_000) + &"</w:sdt>".repeat(200_000);
    let files = [
        (pdf(&[SCAN], ""), "OCR"),
        (pdf(&[HELLO], &lock), "password"),
        (pdf(&[HELLO], "")[..500].to_vec(), "cut short"),
        (workbook_as_people_save_it()[..900].to_vec(), "cut short"),
        (zip_of(&[("a.txt", "x")]), "unpack it"),
        (bomb, "unpacks to 3072 MB"),
        (word(&deep), "broken"),
        (vec![0; 100], "binary"),
        (
            b"\xb6\xa9\xb5\xa5\xd2\xd1\xc8\xa1\xcf\xfb".to_vec(),
            "--encoding gbk",
        ),
    ];
    for (content, reason) in files {
        let (run, prompt) = attach("the-file", content);
        has!(run.exits(2).err, "the-file", reason);
        assert_eq!(prompt, "");
    }
    for (name, content) in [("a.PDF", "<html>Not found"), ("a.xlsx", "")] {
        has!(attach(name, content).0.exits(2).err, "despite its name");
    }
}

#[test]
fn a_contract_keeps_its_clause_numbers_and_not_its_deleted_words() {
    let clause = |runs: &str| {
        format!(r#"<w:p><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>{runs}</w:p>"#)
    };
    let run = |text: &str| format!("<w:r><w:t>{text}</w:t></w:r>");
    let changed = format!(
        "{}<w:del>{}</w:del><w:ins>{}</w:ins>",
        run("金额"),
        run("1"),
        run("2 &amp; 3")
    );
    let cell = |format: &str, text: &str| {
        format!(
            "<w:tc><w:tcPr>{format}</w:tcPr><w:p>{}</w:p></w:tc>",
            run(text)
        )
    };
    let table = format!(
        "<w:tbl><w:tr>{}{}</w:tr></w:tbl>",
        cell(r#"<w:gridSpan w:val="2"/>"#, "甲"),
        cell("", "乙")
    );
    let (_, prompt) = attach(
        "a.docx",
        word(&(clause(&run("付款")) + &clause(&changed) + &table)),
    );
    has!(
        prompt,
        "第十条 付款\n第十一条 金额2 & 3\n\n| 甲 | (merged ←) | 乙 |"
    );
}

#[test]
fn a_workbook_is_read_as_a_person_sees_it() {
    let (run, prompt) = attach("a.xlsx", workbook_as_people_save_it());
    assert_eq!(run.err, "");
    insta::assert_snapshot!(prompt, @r#"
    Go.

    <file path="a.xlsx">
    [Sheet "说明", 1 row]
    每月更新

    [Sheet "工单", 6 rows]
    部门

    编号,部门,内容,日期,金额,(merged ←)
    编号,部门,内容,日期,含税,税率
    001,华东,退款,2026-01-02,0.3,13%
    002,华东,登录,2026-01-03,(merged ↑),13%

    注：截至三月

    [Sheet "二月", 2 rows]
    ,内容
    ,发票

    [Sheet "旧", 2 rows, hidden]
    内容
    旧的
    </file>
    "#);
}

#[test]
fn a_notebook_comes_without_its_pictures() {
    let plot = json!({"data": {"image/png": "QUJD".repeat(999), "text/plain": ["<Figure>"]}});
    let cell = json!({"cell_type": "code", "source": ["a = 1\n", "draw(a)"], "outputs": [plot, {"text": ["42\n"]}]});
    let (_, prompt) = attach("a.ipynb", json!({"cells": [cell]}).to_string());
    has!(
        prompt,
        "[Cell 1, code]\na = 1\ndraw(a)\n[Output]\n(a picture, left out)\n[Output]\n42"
    );
}

#[test]
fn a_folder_is_attached_less_what_is_ignored_secret_or_binary() {
    let mut home = Home::new();
    home.put(".gitignore", "*.log\n");
    home.put("docs/a.md", "alpha");
    home.put("docs/deep/b.pdf", pdf(&[HELLO], ""));
    home.put("docs/c.log", "ignored-text");
    home.put("docs/.env", "PLAIN=hidden-text");
    home.put("docs/d.bin", [0; 100]);
    let (run, prompt) = ask(&mut home, &["-q", "-f", "docs"]);
    has!(run.exits(0).err, "left out 2 files", ".env", "d.bin");
    has!(
        prompt,
        "alpha",
        "b.pdf",
        "4217",
        "Left out 2 files",
        !"ignored-text",
        !"hidden-text"
    );
}

#[test]
fn a_url_is_attached_but_may_not_point_further_inward() {
    let inner = Endpoint::script([body(200, "text/plain", "inner")]);
    let inner_url = inner.origin.clone();
    let site = Endpoint::answering(move |seen| match seen.path.as_str() {
        "/a.pdf" => body(200, "application/octet-stream", pdf(&[HELLO], "")),
        "/near" => body(302, "text/plain", "").header("location", "/a.pdf"),
        "/far" => body(302, "text/plain", "").header("location", &inner_url),
        _ => body(404, "text/html", "<p>No such page"),
    });
    let mut home = Home::new();
    let mut attach = |path: &str| ask(&mut home, &["-f", &format!("{}{path}", site.origin)]);
    has!(attach("/near").1, "Total due 4217");
    has!(attach("/gone").0.exits(2).err, "404", "No such page");
    has!(attach("/far").0.exits(2).err, "private address");
    let right = site.origin.replace("http://", "net:");
    let mut fetch = |path: &str| {
        home.model_calls(
            "fetch_url",
            json!({"url": format!("{}{path}", site.origin)}),
            &["--allow", &right],
        )
    };
    has!(fetch("/near").1, "Total due 4217");
    fetch("/far").0.exits(4);
    assert_eq!(inner.connections(), 0);
}

#[test]
fn a_large_table_is_sampled_only_if_the_model_can_reach_the_rest() {
    let mut home = Home::new();
    let rows = (0..5_000).map(|n| format!("{n},{},note-{n}\n", ["杭州", "北京"][n % 2]));
    home.put(
        "big.csv",
        format!("Report\n\nid,city,note\n{}", String::from_iter(rows)),
    );
    let (run, prompt) = ask(&mut home, &["-q", "-f", "big.csv"]);
    has!(run.err, "large table");
    has!(
        prompt,
        "All of it is in big.csv",
        "5000 rows below",
        "from 0 to 4999",
        "\"北京\" ×2500",
        "note-4999",
        !"note-2500"
    );
    has!(
        ask(&mut home, &["--no-tools", "-f", "big.csv"]).1,
        "note-2500",
        !"sample"
    );

    let mut book = rust_xlsxwriter::Workbook::new();
    let notes = (0..9_000).map(|n| format!("note-{n}"));
    book.add_worksheet().write_column(0, 0, notes).unwrap();
    home.put("big.xlsx", book.save_to_buffer().unwrap());
    let reader = Endpoint::answering(|seen| {
        let (_, after) = seen.prompt().split_once("\"Sheet1\" is in ").unwrap();
        let copy = after.split(" as CSV").next();
        match seen.results().pop() {
            None => call(
                "read_file",
                json!({"path": copy, "offset": 4_501, "limit": 1}),
            ),
            Some(result) => say(&result),
        }
    });
    home.point_at(&reader);
    has!(
        home.run(&["ask", "-f", "big.xlsx", "Go."]).exits(0).out,
        "note-4500"
    );
}

#[test]
fn a_deep_page_with_unclosed_tags_is_read_whole() {
    let page = "<blockquote><div>".repeat(20_000)
        + &String::from_iter((0..400).map(|n| format!("<div>lot-{n}-end")));
    let site = Endpoint::script([body(200, "text/html", page)]);
    let (_, told) =
        Home::new().model_calls("fetch_url", json!({"url": site.origin}), &[&site.origin]);
    assert_eq!(told.matches("-end").count(), 400);
}
