//! Cases from the rows that `batch` would read, so that a template can be scored before it is run.

use std::io::Cursor;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::case::{self, Case, Expect};
use crate::batch::input::Layout;
use crate::batch::record::{Row, fields_of, find, key};
use crate::util::template;

/// `equals` is a template for the right answer.
pub fn cases(
    layout: &Layout,
    bytes: Vec<u8>,
    equals: Option<&str>,
    schema: Option<&Value>,
) -> Result<Vec<Case>> {
    let prompt = layout.template.as_deref().unwrap_or("{prompt}");
    let properties = schema.and_then(|schema| schema["properties"].as_object());
    let mut answer_fields: Vec<&String> =
        properties.into_iter().flat_map(|all| all.keys()).collect();
    // A column that goes into the prompt is a question, whatever its name.
    answer_fields.retain(|name| !fields_of(prompt).contains(&key(name)));
    let mut cases = Vec::new();
    let mut unscored = 0;
    for row in layout.rows(Cursor::new(bytes))? {
        let row = row?;
        let case = case_of(&row, prompt, equals, &answer_fields);
        match case.with_context(|| format!("row {}", row.number))? {
            Some(case) => cases.push(case),
            None => unscored += 1,
        }
    }
    ensure!(
        !cases.is_empty(),
        "no row says what its answer should be; add a column `equals`, `contains` or `not_contains`, or name one as in --equals \"{{kind}}\""
    );
    if unscored > 0 {
        let rows = crate::util::text::count(unscored, "row");
        layout
            .cx
            .warn(&format!("left out {rows} with no expected answer"));
    }
    case::checked(cases)
}

/// `None` for a row that expects nothing, as when only some rows of a sheet have been labelled.
fn case_of(
    row: &Row,
    prompt: &str,
    equals: Option<&str>,
    answer_fields: &[&String],
) -> Result<Option<Case>> {
    let fields = row.record.fields();
    if let (None, Err(fault)) = (&fields, &row.prompt) {
        return Err(anyhow!(fault.clone()));
    }
    let fields = fields.unwrap_or_default();
    let filled = |name: &str| {
        find(&fields, name)
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
    };
    let in_prompt: Vec<String> = template::names(prompt);
    let names_a_field = fields
        .iter()
        .any(|(name, _)| prompt.contains(&format!("{{{name}}}")))
        || in_prompt.iter().any(|name| find(&fields, name).is_some());
    ensure!(
        names_a_field || row.prompt.is_err(),
        "--template must name a column, or the model would be sent the right answer with the rest of the row"
    );
    let json_expect = filled("expect").filter(|text| text.starts_with('{'));
    let mut expect = match &json_expect {
        Some(json) => serde_json::from_str(json).context("in `expect`")?,
        None => Expect::default(),
    };
    match equals {
        Some(equals) => expect.equals.extend(right_answer(equals, &fields)?),
        None => expect.equals.extend(filled("equals")),
    }
    expect.contains.extend(filled("contains"));
    expect.not_contains.extend(filled("not_contains"));
    if equals.is_none() {
        for name in answer_fields {
            expect
                .fields
                .extend(filled(name).map(|text| (name.to_string(), text)));
        }
    }
    let texts = expect.equals.len() + expect.contains.len() + expect.not_contains.len();
    if texts + expect.fields.len() == 0 && json_expect.is_none() {
        return Ok(None);
    }
    Ok(Some(Case {
        name: format!("row {}", row.number),
        prompt: row.prompt.clone().map_err(|fault| anyhow!(fault))?,
        expect,
        ..Case::default()
    }))
}

/// `equals` filled in from a row. A column's name alone is taken for that column.
fn right_answer(equals: &str, fields: &[(String, String)]) -> Result<Option<String>> {
    let answer = match find(fields, equals) {
        Some(text) => text.to_owned(),
        None => template::fill(equals, |name| {
            let text = find(fields, name)
                .with_context(|| format!("there is no column `{name}` for --equals"))?;
            Ok(Some(text.to_owned()))
        })?,
    };
    Ok(if answer.is_empty() {
        None
    } else {
        Some(answer)
    })
}
