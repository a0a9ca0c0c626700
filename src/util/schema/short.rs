//! The short form of a schema: `name, age int, tags list, note?: what to write here`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

const BARS: [char; 2] = ['|', '｜'];
const COLONS: [char; 2] = [':', '：'];
const QUESTION_MARKS: [char; 2] = ['?', '？'];

/// A schema given as JSON or in the short form.
pub fn parse(text: &str) -> Result<Value> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).context("the schema is not valid JSON");
    }
    let mut properties = Map::new();
    let mut required = Vec::new();
    for field in fields_in(text) {
        let (declaration, description) = field.split_once(COLONS).unwrap_or((field, ""));
        let description = description.trim();
        let words = declaration.replace(QUESTION_MARKS, "");
        // `age: int` can only mean a type.
        let type_after_colon = short_type(description).ok();
        let is_described = !description.is_empty() && type_after_colon.is_none();
        let (name, mut property) = match words.split_whitespace().collect::<Vec<_>>()[..] {
            [name] => (name, type_after_colon.unwrap_or(json!({"type": "string"}))),
            [name, kind] => (name, short_type(kind)?),
            _ => bail!(
                "cannot read the field `{field}`; write NAME, NAME TYPE or NAME TYPE: DESCRIPTION"
            ),
        };
        if is_described {
            property["description"] = description.into();
        }
        ensure!(
            !properties.contains_key(name),
            "the field `{name}` is named twice"
        );
        properties.insert(name.to_owned(), property);
        if !declaration.contains(QUESTION_MARKS) {
            required.push(name.to_owned());
        }
    }
    ensure!(!properties.is_empty(), "the schema names no fields");
    Ok(json!({"type": "object", "properties": properties, "required": required}))
}

fn fields_in(text: &str) -> Vec<&str> {
    let mut fields = Vec::new();
    for part in text.split([',', '，', '\n']) {
        // After a colon, `、` is part of a description.
        if part.contains(COLONS) {
            fields.push(part.trim());
        } else {
            fields.extend(part.split('、').map(str::trim));
        }
    }
    fields.retain(|field| !field.is_empty());
    fields
}

fn short_type(kind: &str) -> Result<Value> {
    Ok(match kind.to_lowercase().as_str() {
        "str" | "string" | "text" => json!({"type": "string"}),
        "int" | "integer" => json!({"type": "integer"}),
        "float" | "number" => json!({"type": "number"}),
        "bool" | "boolean" => json!({"type": "boolean"}),
        "list" | "array" => json!({"type": "array", "items": {"type": "string"}}),
        _ if kind.contains(BARS) => {
            let choices: Vec<&str> = kind.split(BARS).map(str::trim).collect();
            json!({"type": "string", "enum": choices})
        }
        _ => bail!(
            "unknown type `{kind}`; use str, int, float, bool, list or choices such as low|high"
        ),
    })
}
