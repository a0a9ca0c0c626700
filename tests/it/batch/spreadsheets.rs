//! Workbooks in, and spreadsheets out.

use calamine::{Data, Reader, Xlsx};

use super::{answers, echo};
use crate::documents::samples::workbook_as_people_save_it;
use crate::support::*;

fn cells_of(home: &Home, name: &str) -> Vec<Vec<Data>> {
    let mut book: Xlsx<_> = calamine::open_workbook(home.work.join(name)).unwrap();
    assert!(book.worksheet_formula("Sheet1").unwrap().is_empty());
    book.worksheet_range("Sheet1")
        .unwrap()
        .into_rows()
        .collect()
}

fn text(text: &str) -> Data {
    Data::String(text.into())
}

#[test]
fn the_table_is_found_below_titles_and_among_sheets() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    home.put("in.xlsx", workbook_as_people_save_it());
    let batch = |flags: &[&str]| home.run(&[&["batch", "in.xlsx"], flags].concat());
    let run = batch(&[
        "--template",
        "{编号} {部门} {内容} {日期} {金额 含税} {税率}",
    ])
    .exits(0);
    assert_eq!(
        answers(&run.out),
        [
            "001 华东 退款 2026-01-02 0.3 13%",
            "002 华东 登录 2026-01-03 0.3 13%"
        ]
    );
    has!(run.err, "row 8 of the sheet", "skipped");
    has!(
        batch(&["--template", "{内容}"]).exits(2).err,
        "\"工单\", \"二月\"",
        "--sheet"
    );
    assert_eq!(
        answers(&batch(&["--template", "{内容}", "--sheet", "二月"]).out),
        ["发票"]
    );
    has!(
        batch(&["--template", "{部门} {备注}"]).exits(2).err,
        "no column `备注`",
        "编号"
    );
}

#[test]
fn a_workbooks_cells_come_out_as_they_were() {
    let endpoint = Endpoint::script([say(
        r#"{"内容": "=1+2", "分": 4.5, "号": 202701041234567890123}"#,
    )]);
    let home = Home::with(&endpoint);
    home.put("in.xlsx", workbook_as_people_save_it());
    let schema = "分 number, 内容, 号 int";
    home.run(&[
        "batch",
        "in.xlsx",
        "--template",
        "{部门}",
        "--schema",
        schema,
        "-o",
        "out.xlsx",
    ])
    .exits(0);
    let cells = cells_of(&home, "out.xlsx");
    let header = [
        "编号",
        "部门",
        "内容",
        "日期",
        "金额 含税",
        "金额 税率",
        "分",
        "内容_2",
        "号",
        "error",
    ];
    assert_eq!(cells[0], header.map(text));
    assert!(matches!(cells[2][3], Data::DateTime(day) if day.as_f64() == 46_025.0));
    // The label that was merged over both rows is in both. The amount is in one, so that it is added once.
    assert_eq!((&cells[2][1], &cells[2][4]), (&text("华东"), &Data::Empty));
    assert_eq!(
        cells[1][6..9],
        [
            Data::Float(4.5),
            text("=1+2"),
            text("202701041234567890123")
        ]
    );
    let mut home = home;
    let (_, endpoint) = home.ask([say("ok")], &["-f", "out.xlsx", "Go."]);
    has!(endpoint.last().prompt(), "001,华东,退款,2026-01-02,0.3,13%");
}

#[test]
fn ids_stay_text_and_no_text_becomes_a_formula() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    home.put(
        "in.csv",
        "id;text;price\n001; =A1 ;19.90\n100;bad, too;-2\n",
    );
    for output in ["out.csv", "out.xlsx"] {
        home.run(&["batch", "in.csv", "--template", "{text}", "-o", output])
            .exits(1);
    }
    let csv = home.read("out.csv");
    assert!(
        csv.starts_with(
            "\u{feff}id,text,price,answer,error\r\n001,' =A1 ,19.90,'=A1,\r\n100,\"bad, too\",-2,,"
        ),
        "{csv}"
    );
    has!(csv, "refused");
    let cells = cells_of(&home, "out.xlsx");
    assert_eq!(
        cells[1][..4],
        [text("001"), text(" =A1 "), Data::Float(19.9), text("=A1")]
    );
    assert_eq!(cells[2][0], text("100"));
}

#[test]
fn no_spreadsheet_of_the_users_is_overwritten() {
    let endpoint = echo();
    let home = Home::with(&endpoint);
    home.put("in.csv", "id,text\n1,a\n");
    let batch = |output: &str| home.run(&["batch", "in.csv", "--template", "{text}", "-o", output]);
    has!(batch("in.csv").exits(2).err, "something other");
    has!(batch("out.xls").exits(2).err, ".xlsx");
    batch("out.csv").exits(0);
    let edited = std::fs::File::options()
        .write(true)
        .open(home.put("out.csv", "my notes"));
    edited.unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    has!(batch("out.csv").exits(0).err, "out.old-1.csv");
    assert_eq!(home.read("out.old-1.csv"), "my notes");
    assert_eq!((home.read("in.csv").len(), endpoint.seen().len()), (12, 1));
}
