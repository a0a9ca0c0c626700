//! A tool's schema as providers take it. One schema that a provider dislikes fails every request, so it is loosened
//! here. Nothing is lost by that: the gate checks each call against the original.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

/// OpenAI and Anthropic refuse these at a schema's root.
const REFUSED_AT_ROOT: [&str; 7] = ["anyOf", "oneOf", "allOf", "$ref", "not", "enum", "const"];
/// The keywords that even Gemini knows.
const PLAIN: &[&str] = &[
    "type",
    "description",
    "properties",
    "required",
    "items",
    "enum",
    "anyOf",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
];
/// References may form cycles, or double the size at each level.
const MOST_REFERENCES: usize = 64;

/// With `plain`, only the keywords that every provider knows are kept.
pub fn for_provider(schema: &Value, plain: bool) -> Cow<'_, Value> {
    let is_simple_object = schema["type"] == "object"
        && schema["properties"].is_object()
        && REFUSED_AT_ROOT
            .iter()
            .all(|name| schema.get(name).is_none());
    let mut adapted = Cow::Borrowed(schema);
    if !is_simple_object {
        adapted = Cow::Owned(as_one_object(schema));
    }
    if plain {
        adapted = Cow::Owned(References::of(schema).simplified(&adapted));
    }
    adapted
}

fn as_one_object(schema: &Value) -> Value {
    let fields = References::of(schema).fields(schema);
    let mut root = schema.as_object().cloned().unwrap_or_default();
    root.retain(|name, _| !REFUSED_AT_ROOT.contains(&name.as_str()) && name != "required");
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), fields.properties.into());
    if !fields.required.is_empty() {
        root.insert("required".into(), fields.required.into());
    }
    if !fields.choices.is_empty() {
        let description = schema["description"].as_str().unwrap_or_default();
        let hint = format!("{description} Give {}.", fields.choices.join(", or "));
        root.insert("description".into(), hint.trim_start().into());
    }
    root.into()
}

/// What an object's schema says about its fields, over all its branches.
#[derive(Default)]
struct Fields {
    properties: Map<String, Value>,
    required: Vec<String>,
    /// For each alternative, the further fields that it requires, in words.
    choices: Vec<String>,
}

impl Fields {
    /// Adds what must hold as well.
    fn add(&mut self, more: Self) {
        for (name, property) in more.properties {
            self.properties.entry(name).or_insert(property);
        }
        for name in more.required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
        self.choices.extend(more.choices);
    }

    /// The fields of any of `branches`. Only what all of them require is required.
    fn any_of(branches: Vec<Self>) -> Self {
        let mut merged = Self::default();
        if let Some(first) = branches.first() {
            merged.required = first.required.clone();
        }
        for branch in &branches {
            merged
                .required
                .retain(|name| branch.required.contains(name));
        }
        for mut branch in branches {
            branch
                .required
                .retain(|name| !merged.required.contains(name));
            if !branch.required.is_empty() {
                merged.choices.push(branch.required.join(" and "));
            }
            for (name, property) in branch.properties {
                let known = merged.properties.entry(name).or_insert(property.clone());
                if *known != property {
                    allow_also(known, property);
                }
            }
        }
        merged
    }
}

fn allow_also(schema: &mut Value, other: Value) {
    match schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(options) if options.contains(&other) => {}
        Some(options) => options.push(other),
        None => *schema = json!({"anyOf": [schema.take(), other]}),
    }
}

fn list<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

/// Follows `$ref` within one schema, a bounded number of times.
struct References<'a> {
    root: &'a Value,
    followed: usize,
}

impl<'a> References<'a> {
    fn of(root: &'a Value) -> Self {
        Self { root, followed: 0 }
    }

    fn follow(&mut self, schema: &Value) -> Option<&'a Value> {
        let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
        self.followed += 1;
        if self.followed > MOST_REFERENCES {
            return None;
        }
        self.root.pointer(pointer)
    }

    fn fields(&mut self, schema: &Value) -> Fields {
        let required = list(schema, "required").iter().filter_map(Value::as_str);
        let mut fields = Fields {
            properties: schema["properties"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
            required: required.map(str::to_owned).collect(),
            choices: Vec::new(),
        };
        if let Some(target) = self.follow(schema) {
            fields.add(self.fields(target));
        }
        for part in list(schema, "allOf") {
            fields.add(self.fields(part));
        }
        for keyword in ["anyOf", "oneOf"] {
            let branches = list(schema, keyword).iter();
            fields.add(Fields::any_of(
                branches.map(|branch| self.fields(branch)).collect(),
            ));
        }
        fields
    }

    fn simplified(&mut self, schema: &Value) -> Value {
        if let Some(target) = self.follow(schema) {
            return self.simplified(target);
        }
        let mut plain = Map::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("const", _) => ("enum", json!([value])),
                ("items", _) => ("items", self.simplified(value)),
                ("anyOf" | "oneOf", Value::Array(options)) => {
                    let options = options.iter().map(|option| self.simplified(option));
                    ("anyOf", options.collect())
                }
                ("properties", Value::Object(properties)) => {
                    let properties = properties
                        .iter()
                        .map(|(name, property)| (name.clone(), self.simplified(property)));
                    ("properties", properties.collect())
                }
                (keyword, _) if PLAIN.contains(&keyword) => (keyword, value.clone()),
                _ => continue,
            };
            plain.insert(keyword.to_owned(), value);
        }
        // Kimi refuses `type` beside `anyOf`, so it moves into the options.
        if plain.contains_key("anyOf")
            && let Some(kind) = plain.shift_remove("type")
        {
            for option in plain["anyOf"].as_array_mut().into_iter().flatten() {
                if let Value::Object(option) = option {
                    option.entry("type").or_insert(kind.clone());
                }
            }
        }
        // OpenAI and Gemini refuse an array that does not say what it holds.
        if plain.get("type").is_some_and(|kind| kind == "array") {
            plain.entry("items").or_insert(json!({}));
        }
        plain.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_schema_is_sent_as_it_is() {
        let schema = json!({
            "type": "object",
            "properties": {"anyOf": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
            "additionalProperties": false,
        });
        assert_eq!(*for_provider(&schema, false), schema);
    }

    #[test]
    fn alternatives_at_the_root_become_one_object() {
        let by_id = json!({"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]});
        let by_url = json!({"properties": {"kind": {"const": "url"}, "url": {"type": "string"}}, "required": ["kind", "url"]});
        let schema = json!({"oneOf": [by_id, {"$ref": "#/$defs/url"}], "$defs": {"url": by_url}});
        let expected = json!({
            "type": "object",
            "properties": {
                "kind": {"anyOf": [{"enum": ["id"]}, {"enum": ["url"]}]},
                "id": {"type": "integer"},
                "url": {"type": "string"},
            },
            "required": ["kind"],
            "description": "Give id, or url.",
        });
        assert_eq!(*for_provider(&schema, true), expected);
    }

    #[test]
    fn references_in_a_cycle_come_to_an_end() {
        let itself = json!({"$ref": "#"});
        let schema =
            json!({"anyOf": [itself, itself], "properties": {"left": itself, "right": itself}});
        let adapted = for_provider(&schema, true);
        assert_eq!(adapted["type"], "object");
        assert!(adapted.to_string().len() < 20_000);
    }
}
