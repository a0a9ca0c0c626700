//! A tool's arguments in the light of its schema: slips that it leaves no doubt about, and long integers.

use serde_json::Value;

use crate::util::json;

/// A `$ref` may lead to itself.
const MOST_HOPS: usize = 16;

/// The part of a schema that describes one value.
#[derive(Clone, Copy)]
struct Part<'a> {
    root: &'a Value,
    schema: &'a Value,
    /// The value's one type, null aside, or "" if the schema leaves a choice.
    kind: &'a str,
    takes_null: bool,
}

impl<'a> Part<'a> {
    /// Looks through references, and through the ways in which generators write an optional field.
    fn new(root: &'a Value, mut schema: &'a Value) -> Self {
        let mut takes_null = false;
        for _ in 0..MOST_HOPS {
            let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
            let choices = schema["anyOf"].as_array().map(Vec::as_slice);
            schema = match (pointer, choices) {
                (Some(pointer), _) => root.pointer(pointer).unwrap_or(&Value::Null),
                (None, Some([inner, null] | [null, inner])) if null["type"] == "null" => {
                    takes_null = true;
                    inner
                }
                _ => break,
            };
        }
        let kind = match schema["type"].as_array().map(Vec::as_slice) {
            Some([kind, null] | [null, kind]) if null == "null" => {
                takes_null = true;
                kind
            }
            _ => &schema["type"],
        };
        Self {
            root,
            schema,
            kind: kind.as_str().unwrap_or_default(),
            takes_null,
        }
    }

    fn field(self, name: &str) -> Self {
        Self::new(self.root, &self.schema["properties"][name])
    }

    fn item(self) -> Self {
        Self::new(self.root, &self.schema["items"])
    }

    fn requires(self, name: &str) -> bool {
        let required = self.schema["required"].as_array();
        required.is_some_and(|names| names.iter().any(|required| required == name))
    }

    /// What a model meant by `text`, if this part asks for no string and `text` spells what it asks for.
    fn unquote(self, text: &str) -> Option<Value> {
        if matches!(self.kind, "" | "string") {
            return None;
        }
        let parsed: Value = serde_json::from_str(&json::quote_long_integers(text)).ok()?;
        let fits = match self.kind {
            "integer" | "number" => parsed.is_number(),
            "boolean" => parsed.is_boolean(),
            "array" => parsed.is_array(),
            _ => parsed.is_object(),
        };
        fits.then_some(parsed)
    }

    fn coerce(self, value: &mut Value) {
        if let Some(meant) = value.as_str().and_then(|text| self.unquote(text)) {
            *value = meant;
        }
        match value {
            // A fraction stays, to be refused: as text, version 3.10 would have become 3.1.
            Value::Number(number) if self.kind == "string" && !number.is_f64() => {
                *value = number.to_string().into()
            }
            Value::Number(number) if self.kind == "integer" && number.is_f64() => {
                let float = number.as_f64().unwrap_or(f64::NAN);
                if float.fract() == 0.0 && float.abs() < 1e15 {
                    *value = (float as i64).into();
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.item().coerce(item);
                }
            }
            Value::Object(fields) => {
                fields.retain(|name, field| {
                    let part = self.field(name);
                    let refuses_null = !matches!(part.kind, "" | "null") && !part.takes_null;
                    !(field.is_null() && refuses_null && !self.requires(name))
                });
                for (name, field) in fields {
                    self.field(name).coerce(field);
                }
            }
            _ => {}
        }
    }

    fn to_json(self, value: &Value) -> String {
        match value {
            Value::String(digits)
                if matches!(self.kind, "integer" | "number") && json::is_long_integer(digits) =>
            {
                digits.clone()
            }
            Value::Array(items) => {
                let items: Vec<String> =
                    items.iter().map(|item| self.item().to_json(item)).collect();
                format!("[{}]", items.join(","))
            }
            Value::Object(fields) => {
                let mut pairs = Vec::new();
                for (name, field) in fields {
                    pairs.push(format!(
                        "{}:{}",
                        Value::from(name.as_str()),
                        self.field(name).to_json(field)
                    ));
                }
                format!("{{{}}}", pairs.join(","))
            }
            other => other.to_string(),
        }
    }
}

/// Drops `null` for optional fields, and converts between quoted and bare values where `schema` leaves no doubt.
pub fn coerce(value: &mut Value, schema: &Value) {
    Part::new(schema, schema).coerce(value);
}

/// Arguments as JSON text. A long integer, which is held as a string, is bare again where `schema` asks for a number.
pub fn to_json(value: &Value, schema: &Value) -> String {
    Part::new(schema, schema).to_json(value)
}
