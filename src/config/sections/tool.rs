//! `[tools.NAME]`.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{check_one_target, check_seconds};
use crate::tool::registry::is_valid_name;
use crate::types::rights::GENERAL_RIGHTS;
use crate::util::{schema, template};

/// Tells an HTTP tool which of a server's users is calling.
pub const USER_HEADER: &str = "x-agent-user";

#[derive(Clone, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, such as [tools.NAME]"
)]
pub struct ToolEntry {
    pub description: String,
    /// A JSON Schema, or the short form.
    pub parameters: Option<Value>,
    pub command: Vec<String>,
    /// Secret variables that the command may see.
    pub env: Vec<String>,
    pub sandbox: bool,
    pub url: Option<String>,
    pub method: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub read_only: bool,
    pub timeout_s: Option<f64>,
    pub retries: Option<u32>,
    pub fallback: Option<String>,
}

impl ToolEntry {
    /// Also turns `parameters` into a full schema.
    pub fn check(&mut self, name: &str) -> Result<()> {
        ensure!(
            is_valid_name(name),
            "a tool's name is 1 to 64 of A-Z, a-z, 0-9, _ and -"
        );
        ensure!(
            !GENERAL_RIGHTS.contains(&name),
            "`{name}` is the name of a right"
        );
        ensure!(
            !self.description.trim().is_empty(),
            "add a `description`: the model chooses tools by it"
        );
        ensure!(
            self.read_only || self.retries.unwrap_or(0) == 0,
            "only a tool with `read_only = true` may be retried"
        );
        check_one_target(&self.command, self.url.as_deref())?;
        check_seconds(self.timeout_s)?;
        self.parameters = Some(full_schema(self.parameters.take())?);
        self.check_placeholders()
    }

    pub fn schema(&self) -> &Value {
        self.parameters.as_ref().unwrap_or(&Value::Null)
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.schema()["properties"].get(name).is_some()
    }

    fn check_placeholders(&self) -> Result<()> {
        let takes_argument = |text: &str| {
            template::names(text)
                .iter()
                .any(|name| self.has_parameter(name))
        };
        let url = self.url.as_deref().unwrap_or_default();
        let host = url.split(['/', '?']).nth(2).unwrap_or_default();
        let program = self.command.first().map_or("", String::as_str);
        ensure!(
            !takes_argument(host) && !takes_argument(program),
            "an argument may not choose the host or the program"
        );
        for (name, value) in &self.headers {
            ensure!(
                !(name.eq_ignore_ascii_case(USER_HEADER) && takes_argument(value)),
                "an argument may not choose {name}, since the model could then pass for any user"
            );
        }
        for name in template::names(&url.replace("${", "")) {
            ensure!(
                self.has_parameter(&name),
                "`url` has {{{name}}}, which is not among the parameters"
            );
        }
        Ok(())
    }
}

fn full_schema(parameters: Option<Value>) -> Result<Value> {
    let mut schema = match parameters {
        Some(Value::String(short)) => schema::parse(&short)?,
        Some(schema @ Value::Object(_)) => schema,
        Some(_) => {
            bail!("`parameters` is a JSON Schema, or a text such as \"user_id, limit? int\"")
        }
        None => serde_json::json!({"type": "object"}),
    };
    ensure!(
        schema["type"] == "object",
        "`parameters` needs type = \"object\""
    );
    if schema["properties"].is_null() {
        schema["properties"] = serde_json::json!({});
    }
    Ok(schema)
}
