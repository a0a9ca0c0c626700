//! A server's questions to the user. With no one there they are declined, never answered by default.

use serde_json::{Map, Value};

use crate::types::event::Frontend;
use crate::util::schema::{self, Validator};
use crate::util::{json, text};

/// `None` if the user declines or leaves.
pub async fn fill_form(
    server: &str,
    request: &Value,
    frontend: &dyn Frontend,
) -> Option<Map<String, Value>> {
    let form = request.get("requestedSchema")?;
    let message = json::plain(&request["message"]);
    let willing = frontend
        .ask(&format!(
            "The MCP server {server} asks: {message}\nAnswer it? [y/N] "
        ))
        .await?;
    if !text::is_yes(&willing) {
        return None;
    }
    let required = form["required"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    let mut answers = Map::new();
    for (name, field) in form["properties"].as_object().into_iter().flatten() {
        let is_required = required.iter().any(|required| required == name);
        let answer = ask_field(name, field, is_required, frontend).await?;
        if !answer.is_null() {
            answers.insert(name.clone(), answer);
        }
    }
    Some(answers)
}

/// Asks until the answer fits. It is null for an optional field that was left empty.
async fn ask_field(
    name: &str,
    field: &Value,
    is_required: bool,
    frontend: &dyn Frontend,
) -> Option<Value> {
    let question = question(name, field);
    let mut prompt = question.clone();
    loop {
        let typed = frontend.ask(&prompt).await?;
        let value = if typed.is_empty() {
            field["default"].clone()
        } else {
            read_value(typed, field)
        };
        let fault = if value.is_null() {
            is_required.then(|| "This one is needed.".to_owned())
        } else {
            Validator::new(field)
                .ok()
                .and_then(|validator| validator.faults(&value))
        };
        match fault {
            Some(fault) => prompt = format!("{fault}\n{question}"),
            None => return Some(value),
        }
    }
}

fn question(name: &str, field: &Value) -> String {
    let label = field["description"]
        .as_str()
        .or(field["title"].as_str())
        .unwrap_or(name);
    let mut question = format!("  {label}");
    if let Some(choices) = choices(field).or_else(|| choices(&field["items"])) {
        question += &format!(" ({choices})");
    }
    if let Some(default) = field.get("default") {
        question += &format!(" [{}]", json::plain(default));
    }
    question + ": "
}

fn choices(field: &Value) -> Option<String> {
    if field["type"] == "boolean" {
        return Some("y/n".into());
    }
    let listed = ["enum", "oneOf", "anyOf"]
        .iter()
        .find_map(|key| field[key].as_array())?;
    let names: Vec<String> = listed
        .iter()
        .map(|choice| json::plain(choice.get("const").unwrap_or(choice)))
        .collect();
    Some(names.join("/"))
}

fn read_value(typed: String, field: &Value) -> Value {
    let mut value = match field["type"].as_str() {
        Some("boolean") if text::is_yes(&typed) => true.into(),
        Some("boolean") if text::is_no(&typed) => false.into(),
        Some("array") => typed.split([',', '，']).map(str::trim).collect(),
        _ => typed.into(),
    };
    schema::coerce(&mut value, field);
    value
}
