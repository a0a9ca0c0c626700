//! Checks a value against a schema, and says what is wrong in words that a model can act on.

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::arguments;
use crate::util::{json, text};

const MOST_FAULTS: usize = 8;
/// Up to this depth, even a value that is examined several times over at each level costs little.
const SHALLOW: usize = 8;

pub struct Validator {
    compiled: jsonschema::Validator,
    schema: Value,
}

impl Validator {
    pub fn new(schema: &Value) -> Result<Self> {
        let compiled = jsonschema::validator_for(schema)
            .map_err(|error| anyhow!("not a valid JSON Schema: {error}"))?;
        Ok(Self {
            compiled,
            schema: schema.clone(),
        })
    }

    /// What is wrong with `value`, if anything.
    pub fn faults(&self, value: &Value) -> Option<String> {
        if self.compiled.is_valid(value) {
            return None;
        }
        let mut schema = self.schema.clone();
        close_references(&mut schema, false, json::depth(value) > SHALLOW);
        let mut faults = Vec::new();
        if let Ok(explainer) = jsonschema::validator_for(&schema) {
            faults.extend(explainer.iter_errors(value).take(MOST_FAULTS).map(describe));
        }
        if faults.is_empty() {
            return Some("it does not fit the schema".into());
        }
        Some(faults.join("; "))
    }

    /// `faults` for a tool's arguments, in which an integer of more than 64 bits is held as a string.
    pub fn faults_in_arguments(&self, value: &Value) -> Option<String> {
        let as_sent = serde_json::from_str(&arguments::to_json(value, &self.schema));
        self.faults(as_sent.as_ref().unwrap_or(value))
    }
}

fn describe(error: jsonschema::ValidationError) -> String {
    let place = error.instance_path().to_string();
    let fault = text::without_middle(&error.to_string(), 300, "shortened").replace('\n', " ");
    if place.is_empty() {
        fault
    } else {
        format!("{place}: {fault}")
    }
}

/// Keeps the search for errors from following a `$ref` inside a branch.
///
/// The library collects the errors of every branch of an `anyOf`. With three branches that each lead back to it, a
/// value 20 deep has 3^20 errors. Under `not`, it asks only whether a value fits, which takes linear time.
fn close_references(schema: &mut Value, in_branch: bool, is_deep: bool) {
    match schema {
        Value::Array(items) => {
            for item in items {
                close_references(item, in_branch, is_deep);
            }
        }
        Value::Object(keywords) => {
            for (keyword, part) in keywords.iter_mut() {
                // The errors inside an `allOf` are shown, so they are given up only where they could be many.
                let branches = matches!(keyword.as_str(), "anyOf" | "oneOf")
                    || (keyword == "allOf" && is_deep);
                close_references(part, in_branch || branches, is_deep);
            }
            for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
                if in_branch && keywords.get(keyword).is_some_and(Value::is_string) {
                    let target = keywords.shift_remove(keyword);
                    keywords.insert("not".into(), json!({"not": {keyword: target}}));
                }
            }
        }
        _ => {}
    }
}
