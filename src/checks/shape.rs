//! `--schema`: the answer is JSON that validates, or there is no answer.

use async_trait::async_trait;
use serde_json::Value;

use crate::agent::check::{Check, Verdict};
use crate::agent::turn::Turn;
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
    // Valid JSON is kept as written, since reading it would round long numbers.
    let as_json = |text: &str| match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => Ok(text.trim().to_owned()),
        Err(_) => json::parse_forgiving(text).map(|_| json::mended(text)),
    };
    as_json(answer).or_else(|error| match answer.split("```").collect::<Vec<_>>()[..] {
        [_, block, _] => as_json(block.trim_start_matches("json")),
        _ => Err(error),
    })
}

#[async_trait]
impl Check for Shape {
    fn schema(&self) -> Option<&Value> {
        Some(&self.schema)
    }

    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        // What is validated must be what is printed.
        let answer = turn.agent.policy.secrets.without_known(answer);
        let fault = match json_in(&answer).and_then(|text| Ok((serde_json::from_str(&text)?, text)))
        {
            Ok((value, text)) => match self.validator.faults(&value) {
                Some(fault) => fault,
                None => return Ok(Verdict::Accept(text)),
            },
            Err(error) => format!("it is not JSON ({error})"),
        };
        if round >= CORRECTIONS {
            return Err(Stop::Error(format!(
                "the answer does not fit the schema after {CORRECTIONS} corrections: {fault}"
            )));
        }
        Ok(Verdict::Revise(format!(
            "The answer does not fit the schema: {fault}. Reply with the corrected JSON alone."
        )))
    }
}
