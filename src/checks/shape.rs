//! `--schema`: the answer is JSON that validates, or there is no answer.

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::agent::check::{Check, Verdict};
use crate::agent::turn::Turn;
use crate::secrets::Masks;
use crate::types::outcome::Stop;
use crate::util::json;
use crate::util::schema::Validator;

const CORRECTIONS: usize = 3;
/// An object with none of these keywords is an example that was taken for a schema.
const RULES: &str = "type properties required items prefixItems enum const $ref allOf anyOf oneOf not if pattern minimum \
maximum minLength maxLength minItems maxItems contains additionalProperties patternProperties propertyNames minProperties";

pub struct Shape {
    schema: Value,
    validator: Validator,
}

impl Shape {
    pub fn new(schema: Value) -> anyhow::Result<Self> {
        let has_rule = |keys: &serde_json::Map<String, Value>| {
            keys.is_empty() || RULES.split(' ').any(|rule| keys.contains_key(rule))
        };
        anyhow::ensure!(
            schema.as_object().is_none_or(has_rule),
            "this schema has no `type` or other rule, so any answer would fit it; write a JSON Schema, or the short form: 'name, age int'"
        );
        Ok(Self {
            validator: Validator::new(&schema)?,
            schema,
        })
    }
}

/// The JSON in an answer: all of it, or its only code block.
fn json_in(answer: &str) -> Result<String, serde_json::Error> {
    let error = match as_json(answer) {
        Ok(whole) => return Ok(whole),
        Err(error) => error,
    };
    let parts: Vec<&str> = answer.split("```").collect();
    match parts[..] {
        [_, block, _] => as_json(block.trim_start_matches("json")),
        _ => Err(error),
    }
}

/// Valid JSON is kept as written, since reading it would round long numbers.
fn as_json(text: &str) -> Result<String, serde_json::Error> {
    if serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return Ok(text.trim().to_owned());
    }
    json::parse_forgiving(text)?;
    Ok(json::mended(text))
}

impl Shape {
    /// The answer's JSON, or what is wrong with it.
    fn valid_json(&self, answer: &str, masks: &Masks) -> Result<String, String> {
        let not_json = |error| format!("it is not JSON ({error})");
        let text = json_in(answer).map_err(not_json)?;
        // What is validated must be what is printed, which has its secrets back.
        let value = serde_json::from_str(&masks.restore_answer(&text)).map_err(not_json)?;
        match self.validator.faults(&value) {
            Some(fault) => Err(fault),
            None => Ok(text),
        }
    }
}

#[async_trait]
impl Check for Shape {
    fn schema(&self) -> Option<&Value> {
        Some(&self.schema)
    }

    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        match self.valid_json(answer, &turn.scope.masks) {
            Ok(text) => Ok(Verdict::Accept(text)),
            Err(fault) if round >= CORRECTIONS => Err(Stop::Error(format!(
                "the answer does not fit the schema after {CORRECTIONS} corrections: {fault}"
            ))),
            Err(fault) => Ok(Verdict::Revise(format!(
                "The answer does not fit the schema: {fault}. Reply with the corrected JSON alone."
            ))),
        }
    }
}
