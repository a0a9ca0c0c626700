//! Whether the words of an answer are those that a case expects. Letter case never counts.

use anyhow::Result;
use serde_json::Value;

use super::case::Expect;
use crate::batch::fields::{self, Fields};
use crate::util::text;

pub fn faults(expect: &Expect, answer: &str) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    let lower = answer.to_lowercase();
    let without_commas = text::without_idle_commas(&lower);
    let holds = |words: &str| {
        let words = words.to_lowercase();
        lower.contains(&words) || without_commas.contains(&words)
    };
    for wanted in &expect.contains {
        if !holds(wanted) {
            faults.push(format!("the answer lacks `{wanted}`"));
        }
    }
    for unwanted in &expect.not_contains {
        if holds(unwanted) {
            faults.push(format!("the answer holds `{unwanted}`"));
        }
    }
    let fields = Fields::parse(answer)
        .map(|fields| fields.0)
        .unwrap_or_default();
    // Under a schema of one field, that field is the answer.
    let is_right = |wanted: &String| match &fields[..] {
        [(_, only)] if same(&fields::plain(only), wanted) => true,
        _ => same(answer, wanted),
    };
    if !expect.equals.is_empty() && !expect.equals.iter().any(is_right) {
        let given = text::one_line(answer, 100);
        let wanted = expect.equals.join("` or `");
        faults.push(format!("the answer is `{given}`, not `{wanted}`"));
    }
    for (name, wanted) in &expect.fields {
        let field = fields.iter().find(|(field, _)| field == name);
        let given = field
            .map(|(_, value)| fields::plain(value))
            .unwrap_or_default();
        if !same(&given, wanted) {
            faults.push(format!(
                "{name} is `{}`, not `{wanted}`",
                text::one_line(&given, 100)
            ));
        }
    }
    if let Some(pattern) = &expect.pattern
        && !regex::Regex::new(pattern)?.is_match(answer)
    {
        faults.push(format!("the answer does not match /{pattern}/"));
    }
    Ok(faults)
}

/// Space around a text does not count, nor the layout of JSON, nor the zeros that end a fraction.
fn same(given: &str, wanted: &str) -> bool {
    let (given, wanted) = (comparable(given), comparable(wanted));
    if !given.starts_with(['{', '[']) {
        return given == wanted;
    }
    match (given.parse::<Value>(), wanted.parse::<Value>()) {
        (Ok(given), Ok(wanted)) => given == wanted,
        _ => given == wanted,
    }
}

fn comparable(text: &str) -> String {
    let mut text = text.trim();
    if text.contains('.') && !text.contains(['e', 'E']) && text.parse::<f64>().is_ok() {
        text = text.trim_end_matches('0').trim_end_matches('.');
    }
    text.to_lowercase()
}
