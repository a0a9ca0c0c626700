//! JSON Schemas: the short form, validation with errors that a model can act on, and harmless coercions.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use crate::util::text;

pub struct Validator(jsonschema::Validator);

impl Validator {
    pub fn new(schema: &Value) -> Result<Self> {
        jsonschema::validator_for(schema)
            .map(Self)
            .map_err(|error| anyhow!("not a valid JSON Schema: {error}"))
    }

    /// What is wrong with `value`, if anything.
    pub fn faults(&self, value: &Value) -> Option<String> {
        let describe = |error: jsonschema::ValidationError| {
            let (place, fault) = (error.instance_path().to_string(), error.to_string());
            let fault = text::without_middle(&fault, 300, "shortened").replace('\n', " ");
            if place.is_empty() {
                fault
            } else {
                format!("{place}: {fault}")
            }
        };
        let faults: Vec<String> = self.0.iter_errors(value).take(8).map(describe).collect();
        (!faults.is_empty()).then(|| faults.join("; "))
    }
}

/// A schema given as JSON or in the short form: `name, age int, tags list, note?: what to write here`.
pub fn parse(text: &str) -> Result<Value> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).context("the schema is not valid JSON");
    }
    let (mut properties, mut required) = (Map::new(), Vec::new());
    // After a colon, `、` is part of a description.
    let fields = text
        .split([',', '，', '\n'])
        .flat_map(|part| part.split(move |c| c == '、' && !part.contains([':', '：'])));
    for field in fields.map(str::trim).filter(|field| !field.is_empty()) {
        let (declaration, description) = field.split_once([':', '：']).unwrap_or((field, ""));
        let optional = declaration.contains(['?', '？']);
        let declaration = declaration.replace(['?', '？'], "");
        let (name, mut property) = match declaration.split_whitespace().collect::<Vec<_>>()[..] {
            [name] => match short_type(description.trim()) {
                // `age: int` can only mean a type.
                Ok(property) => (name, property),
                Err(_) => (name, json!({"type": "string"})),
            },
            [name, kind] => (name, short_type(kind)?),
            _ => bail!(
                "cannot read the field `{field}`; write NAME, NAME TYPE or NAME TYPE: DESCRIPTION"
            ),
        };
        if !description.trim().is_empty() && short_type(description.trim()).is_err() {
            property["description"] = description.trim().into();
        }
        ensure!(
            properties.insert(name.to_owned(), property).is_none(),
            "the field `{name}` is named twice"
        );
        required.extend((!optional).then(|| name.to_owned()));
    }
    ensure!(!properties.is_empty(), "the schema names no fields");
    Ok(json!({"type": "object", "properties": properties, "required": required}))
}

fn short_type(kind: &str) -> Result<Value> {
    Ok(match kind.to_lowercase().as_str() {
        "str" | "string" | "text" => json!({"type": "string"}),
        "int" | "integer" => json!({"type": "integer"}),
        "float" | "number" => json!({"type": "number"}),
        "bool" | "boolean" => json!({"type": "boolean"}),
        "list" | "array" => json!({"type": "array", "items": {"type": "string"}}),
        _ if kind.contains('|') => {
            json!({"type": "string", "enum": kind.split('|').collect::<Vec<_>>()})
        }
        _ => bail!(
            "unknown type `{kind}`; use str, int, float, bool, list or choices such as low|high"
        ),
    })
}

/// The schema of a Rust type, in the plain form that every provider accepts.
pub fn of<T: schemars::JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let plain = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("title");
        schema.remove("format");
        if let Some([kind, null]) = schema
            .get("type")
            .and_then(Value::as_array)
            .map(Vec::as_slice)
            && null == "null"
        {
            schema.insert("type".into(), kind.clone());
        }
    });
    settings
        .with_transform(plain)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Drops `null` for optional fields and converts between quoted and bare values where `schema` leaves no doubt.
pub fn coerce(value: &mut Value, schema: &Value) {
    let wanted = schema["type"].as_str().unwrap_or_default();
    match value {
        Value::String(text) if !matches!(wanted, "" | "string") => {
            let parsed = serde_json::from_str(text.trim()).unwrap_or(Value::Null);
            let fits = match wanted {
                "integer" | "number" => parsed.is_number(),
                "boolean" => parsed.is_boolean(),
                "array" => parsed.is_array(),
                _ => parsed.is_object(),
            };
            if fits {
                *value = parsed;
                coerce(value, schema);
            }
        }
        Value::Number(number) if wanted == "string" => *value = number.to_string().into(),
        Value::Number(number) if wanted == "integer" && number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .filter(|n| n.fract() == 0.0 && n.abs() < 1e15)
            {
                *value = (whole as i64).into();
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| coerce(item, &schema["items"])),
        Value::Object(fields) => fields.retain(|name, field| {
            let property = &schema["properties"][name];
            coerce(field, property);
            let required = schema["required"]
                .as_array()
                .is_some_and(|names| names.iter().any(|n| n == name));
            let refuses_null = property["type"].as_str().is_some_and(|kind| kind != "null");
            !(field.is_null() && refuses_null && !required)
        }),
        _ => {}
    }
}
