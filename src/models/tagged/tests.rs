use std::sync::Mutex;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::secrets::Scanned;
use crate::types::message::User;
use crate::types::model::{Preamble, ToolSpec};

const CALL: &str = "<tool_call>\n{\"name\": \"note\", \"arguments\": {\"text\": \"42\", \"count\": 7}}\n</tool_call>";

/// `reply` as it is sorted when it comes `size` characters at a time, and the text that a front end would show.
fn sorted(question: &str, reply: &str, size: usize) -> (Split, String) {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}, "count": {"type": "integer"}}});
    let preamble = Preamble {
        tools: vec![ToolSpec::new("note", "", schema).into()],
        ..Preamble::default()
    };
    let request = Request {
        preamble: &preamble,
        messages: &[Message::User(User::agent_note(Scanned::trusted(question)))],
        folds: &[],
    };
    let shown = Mutex::new(String::new());
    let sink = |delta: Delta| match delta {
        Delta::Text(text) => shown.lock().unwrap().push_str(text),
        Delta::Retract => shown.lock().unwrap().clear(),
        _ => {}
    };
    let mut splitter = Splitter::new(&request, Protocol::default());
    for piece in reply.chars().collect::<Vec<_>>().chunks(size) {
        splitter.push(&String::from_iter(piece), &sink);
    }
    (splitter.finish(&sink), shown.into_inner().unwrap())
}

const SIZES: [usize; 5] = [1, 2, 3, 8, 1000];

#[test]
fn a_call_is_read_in_every_dialect() {
    let arguments = r#"{"text": "42", "count": 7}"#;
    let invoke = |space: &str| {
        format!(
            "<{space}invoke name=\"note\">\n<{space}parameter name=\"text\" string=\"true\">42</{space}parameter>\n\
            <{space}parameter name=\"count\" string=\"false\">7</{space}parameter>\n</{space}invoke>"
        )
    };
    let function = "<function=note>\n<parameter=text>\n42\n</parameter>\n<parameter=count>\n7\n</parameter>\n</function>";
    let dialects = [
        CALL.to_owned(),
        format!("<tool_call>{{\"name\": \"note\", \"arguments\": {arguments},}}</tool_call>"),
        format!("<tool_call>\n{function}\n</tool_call>"),
        function.to_owned(),
        format!("<function=note>{arguments}</function>"),
        "<tool_call>note\n<arg_key>text</arg_key><arg_value>42</arg_value>\n<arg_key>count</arg_key><arg_value>7</arg_value></tool_call>".into(),
        format!("<minimax:tool_call>\n{}\n</minimax:tool_call>", invoke("")),
        format!("<｜DSML｜tool_calls>\n{}\n</｜DSML｜tool_calls>", invoke("｜DSML｜")),
        format!("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>note<｜tool▁sep｜>{arguments}<｜tool▁call▁end｜>"),
        format!("<|tool_calls_section_begin|><|tool_call_begin|>functions.note:0<|tool_call_argument_begin|>{arguments}<|tool_call_end|>"),
        format!("[TOOL_CALLS]note[ARGS]{arguments}"),
        format!("[TOOL_CALLS][{{\"name\": \"note\", \"arguments\": {arguments}}}]"),
        format!("{{\"name\": \"note\", \"parameters\": {arguments}}}"),
    ];
    for call in dialects {
        for size in SIZES {
            let (split, _) = sorted("Go.", &format!("Let me see.\n{call}\n{call}\n"), size);
            let found: Vec<_> = split
                .calls
                .iter()
                .map(|call| (&*call.name, &call.arguments))
                .collect();
            assert_eq!(
                found,
                [("note", &json!({"text": "42", "count": 7})); 2],
                "{call}"
            );
            assert_eq!(split.text, "Let me see.", "{call}");
        }
    }
}

#[test]
fn a_call_counts_in_the_middle_of_a_line_and_what_follows_it_is_dropped() {
    let (split, shown) = sorted("Go.", &format!("I will look.{CALL}\nIt says 5."), 3);
    assert_eq!(
        (split.calls.len(), &*split.text, &*shown),
        (1, "I will look.", "I will look.")
    );
}

#[test]
fn a_call_that_cannot_be_read_is_no_answer() {
    let broken = [
        &CALL[..40],
        "<tool_call>\n<function=note>\n<parameter=text>\nrm -r /tmp/",
        "<tool_call>note<arg_key>text</arg_key><arg_value>a</arg_value>",
        "<|channel|>commentary to=functions.note <|message|>{}",
        "<tool_call>",
    ];
    for call in broken {
        let (split, _) = sorted("Go.", &format!("One moment.\n{call}"), 5);
        assert!(
            split.has_unreadable_call && split.calls.is_empty(),
            "{call}"
        );
    }
}

#[test]
fn thinking_is_taken_out_with_or_without_its_opening_tag() {
    let cases = [
        ("<think>想 a < b</think>\n\n答案", "答案"),
        ("\n<think></think><think>again</think>\nYes", "Yes"),
        ("It renames a flag.\n</think>\n\nRename it", "Rename it"),
        ("So `a` it is.</think>Use a", "Use a"),
        ("◁think▷hm◁/think▷Yes", "Yes"),
        ("<think>never ends", ""),
    ];
    for (reply, answer) in cases {
        for size in SIZES {
            let (split, shown) = sorted("Go.", reply, size);
            assert_eq!((&*split.text, &*shown), (answer, answer), "{reply}");
        }
    }
}

#[test]
fn an_answer_about_tags_stands() {
    let cases = [
        ("Go.", format!("Like this:\n```xml\n{CALL}\n```")),
        ("Go.", format!("Like this:\n~~~\n{CALL}\n</think>\n~~~")),
        ("Go.", format!("````\n```\n{CALL}\n```\n````")),
        (
            "Go.",
            "It ends with `</think>`, or with ``a `</think>` b``.".into(),
        ),
        (
            "Go.",
            "It thinks between <think> and </think>\nand answers.".into(),
        ),
        ("Go.", "It ends with </think> and answers.".into()),
        ("Go.", "Qwen wraps them in <tool_call> tags.".into()),
        ("Go.", "{\"name\": \"Ada\", \"arguments\": {}}".into()),
        (
            "Go.",
            "{\"name\": \"note\", \"description\": \"Notes\", \"parameters\": {}}".into(),
        ),
        ("Go.", "<thin".into()),
        (
            "As XML.",
            "<diary>\n<thought>Rain.</thought>\n</diary>".into(),
        ),
        (
            "What does <think> mean?",
            "<think> opens a model's reasoning.".into(),
        ),
        (
            "Who writes </think>?",
            "A model:\n</think>\nlike so.".into(),
        ),
        ("Show me a <tool_call>", format!("The form is:\n{CALL}")),
        (
            "Give JSON with \"arguments\"",
            "{\"name\": \"note\", \"arguments\": {}}".into(),
        ),
    ];
    for (question, reply) in cases {
        for size in SIZES {
            let (split, shown) = sorted(question, &reply, size);
            assert_eq!((&split.text, &shown), (&reply, &reply));
            assert!(split.calls.is_empty() && !split.has_unreadable_call);
        }
    }
}

proptest! {
    #![proptest_config(crate::util::testing::config())]

    #[test]
    fn ordinary_text_passes_unchanged(reply in "[a-z]([a-z 杭\n`~<>\\[\\]{}/\"]|<div>|```|\\[1\\]){0,60}", size in 1..9_usize) {
        let (split, shown) = sorted("Go.", &reply, size);
        prop_assert_eq!(&split.text, &reply);
        prop_assert_eq!(&shown, &reply);
    }

    #[test]
    fn how_a_reply_is_cut_makes_no_difference(
        parts in prop::collection::vec(prop::sample::select(&[
            "<think>", "</think>", CALL, "<tool_call>", "```", "`", "\n", " ", "word", "杭", "{}", "<function=",
        ][..]), 0..12),
        size in 1..9_usize,
    ) {
        let reply = parts.concat();
        let summary = |split: Split| (split.text, split.thinking, split.calls.len(), split.has_unreadable_call);
        let whole = summary(sorted("Go.", &reply, 10_000).0);
        prop_assert_eq!(summary(sorted("Go.", &reply, size).0), whole);
    }
}
