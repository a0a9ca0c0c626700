//! A server's questions to the user. With no one there they are declined, never answered by default.

use serde_json::{Map, Value};

use crate::types::event::Frontend;
use crate::util::schema::{self, Validator};
use crate::util::{json, text};

pub async fn fill_form(
    server: &str,
    request: &Value,
    frontend: &dyn Frontend,
) -> Option<Map<String, Value>> {
    let form = request.get("requestedSchema")?;
    let willing = frontend
        .ask(&format!(
            "The MCP server {server} asks: {}\nAnswer it? [y/N] ",
            json::plain(&request["message"])
        ))
        .await?;
    if !text::is_yes(&willing) {
        return None;
    }
    let mut answers = Map::new();
    for (name, field) in form["properties"].as_object().into_iter().flatten() {
        let required = form["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|required| required == name));
        let mut complaint = String::new();
        let answer = loop {
            let typed = frontend
                .ask(&format!("{complaint}{}: ", question(name, field)))
                .await?;
            let value = if typed.is_empty() {
                field.get("default").cloned()
            } else {
                Some(read_value(typed, field))
            };
            complaint = match value.as_ref().map(|value| {
                Validator::new(field)
                    .ok()
                    .and_then(|rules| rules.faults(value))
            }) {
                Some(Some(fault)) => format!("{fault}\n"),
                None if required => "This one is needed.\n".into(),
                _ => break value,
            };
        };
        answers.extend(answer.map(|value| (name.clone(), value)));
    }
    Some(answers)
}

fn question(name: &str, field: &Value) -> String {
    let label = field["description"]
        .as_str()
        .or(field["title"].as_str())
        .unwrap_or(name);
    let listed = [field, &field["items"]]
        .into_iter()
        .flat_map(|place| ["enum", "oneOf", "anyOf"].map(|key| &place[key]))
        .find_map(Value::as_array);
    let choices = listed.map(|all| {
        all.iter()
            .map(|choice| json::plain(choice.get("const").unwrap_or(choice)))
            .collect::<Vec<_>>()
            .join("/")
    });
    let choices = choices
        .or((field["type"] == "boolean").then(|| "y/n".into()))
        .map_or_else(String::new, |choices| format!(" ({choices})"));
    let default = field.get("default").map_or_else(String::new, |default| {
        format!(" [{}]", json::plain(default))
    });
    format!("  {label}{choices}{default}")
}

fn read_value(typed: String, field: &Value) -> Value {
    let mut value = match field["type"].as_str() {
        Some("boolean") if text::is_yes(&typed) || text::is_no(&typed) => {
            text::is_yes(&typed).into()
        }
        Some("array") => typed.split(',').map(str::trim).collect(),
        _ => typed.into(),
    };
    schema::coerce(&mut value, field);
    value
}
