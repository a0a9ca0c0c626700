//! The cases of a test set, and what each expects.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::batch::fields;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

/// Unknown keys are refused: a misspelt expectation would otherwise pass unchecked.
#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a case, such as {\"prompt\": \"Hi\", \"expect\": {}}"
)]
pub struct Case {
    #[serde(default, alias = "id", deserialize_with = "as_text")]
    pub name: String,
    pub prompt: String,
    /// By path. With any, the case runs in a scratch workspace.
    pub files: Option<BTreeMap<String, String>>,
    #[serde(default)]
    pub tools: Vec<FixedTool>,
    /// Of the agent's own tools, the only ones to offer.
    pub use_tools: Option<Vec<String>>,
    /// End after this many steps, with no answer needed.
    #[serde(default, deserialize_with = "whole_number")]
    pub stop_after: Option<usize>,
    pub expect: Expect,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "an object, such as {\"contains\": \"Hello\"}"
)]
pub struct Expect {
    /// The whole answer is one of these.
    #[serde(deserialize_with = "one_or_many")]
    pub equals: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub not_contains: Vec<String>,
    /// A JSON answer's fields, each with what it must equal. These come from a sheet's columns.
    #[serde(skip)]
    pub fields: Vec<(String, String)>,
    #[serde(deserialize_with = "one_or_many")]
    pub contains: Vec<String>,
    #[serde(alias = "regex")]
    pub pattern: Option<String>,
    pub tools: Option<Vec<ExpectedCall>>,
    pub no_other_calls: bool,
    #[serde(deserialize_with = "whole_number")]
    pub max_steps: Option<usize>,
    pub check: Option<String>,
    /// What a model should confirm about the answer.
    pub judge: Option<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a tool's name, or an object with `name` and perhaps `arguments`"
)]
pub enum ExpectedCall {
    Named(String),
    With {
        name: String,
        #[serde(default)]
        arguments: Map<String, Value>,
    },
}

/// A tool that always gives the same result.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tool with a `name` and a `result`")]
pub struct FixedTool {
    pub name: String,
    /// These two may be left out for a tool that stands in for one of the agent's.
    pub description: Option<String>,
    pub parameters: Option<Value>,
    #[serde(default)]
    result: Value,
    #[serde(skip)]
    pub stands_in_as: Option<Exposure>,
}

fn as_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(fields::plain(&<Box<RawValue>>::deserialize(deserializer)?))
}

/// Numbers stay as they were written, so that a long id is compared whole.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let given = <Box<RawValue>>::deserialize(deserializer)?;
    Ok(match serde_json::from_str::<Vec<&RawValue>>(given.get()) {
        Ok(texts) => texts.into_iter().map(fields::plain).collect(),
        Err(_) => vec![fields::plain(&given)],
    })
}

fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    let given = Value::deserialize(deserializer)?;
    match given.as_u64() {
        None if !given.is_null() => Err(D::Error::custom(format!(
            "expected a whole number, not {given}"
        ))),
        number => Ok(number.map(|number| number as usize)),
    }
}

#[async_trait]
impl Tool for FixedTool {
    fn spec(&self) -> ToolSpec {
        let parameters = self
            .parameters
            .clone()
            .unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        ToolSpec::new(
            &self.name,
            self.description.as_deref().unwrap_or_default(),
            parameters,
        )
    }

    fn exposure(&self) -> Exposure {
        self.stands_in_as.unwrap_or(Exposure::Own)
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Harmless)
    }

    async fn call(&self, _: &Value, _: &CallContext) -> Result<Output> {
        Ok(crate::util::json::plain(&self.result).into())
    }
}

/// Cases as JSON, one after another. One may take several lines.
pub fn parse(source: &str) -> Result<Vec<Case>> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    ensure!(
        !source.trim_start().starts_with('['),
        "it is a JSON array; `jq -c '.[]'` turns it into JSON Lines"
    );
    let cases = serde_json::Deserializer::from_str(&source).into_iter();
    checked(cases.collect::<Result<_, _>>()?)
}

/// Gives each case a name of its own, and refuses one that could not run.
pub fn checked(mut cases: Vec<Case>) -> Result<Vec<Case>> {
    ensure!(!cases.is_empty(), "it has no cases");
    let mut names = std::collections::HashSet::new();
    for (number, case) in (1..).zip(&mut cases) {
        if case.name.is_empty() {
            case.name = crate::util::text::one_line(&case.prompt, 50);
        }
        if !names.insert(case.name.clone()) {
            case.name += &format!(" ({number})");
        }
        case.check().with_context(|| format!("case {number}"))?;
    }
    Ok(cases)
}

impl Case {
    fn check(&mut self) -> Result<()> {
        ensure!(!self.prompt.trim().is_empty(), "the prompt is empty");
        if let Some(pattern) = &self.expect.pattern {
            regex::Regex::new(pattern)?;
        }
        for path in self.files.iter().flat_map(BTreeMap::keys) {
            let inside = Path::new(path)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(
                inside && !path.is_empty(),
                "the file `{path}` is not inside the workspace"
            );
            let mut above = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
            let file_above =
                above.find(|folder| self.files.iter().any(|files| files.contains_key(*folder)));
            ensure!(file_above.is_none(), "`{path}` is inside another file");
        }
        for tool in &mut self.tools {
            ensure!(
                crate::tool::registry::is_valid_name(&tool.name),
                "`{}` is not a valid name for a tool",
                tool.name
            );
            if let Some(Value::String(short)) = &tool.parameters {
                tool.parameters = Some(crate::util::schema::parse(short)?);
            }
        }
        Ok(())
    }
}
