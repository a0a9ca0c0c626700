//! `--schema`.

use crate::support::*;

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
    for schema in [
        "missing.json",
        "age nt",
        r#"{"type": 3}"#,
        r#"{"name": "string"}"#,
    ] {
        home.run(&["ask", "--schema", schema, "Go."]).exits(2);
    }
}
