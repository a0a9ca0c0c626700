//! `[mcp.NAME]` and `.mcp.json`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{check_one_target, check_seconds};
use crate::types::rights::GENERAL_RIGHTS;
use crate::util::json;

#[derive(Clone, Default, Debug, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, such as [mcp.NAME]"
)]
pub struct ServerEntry {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The folder that the command runs in, if not the workspace.
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub read_only: ReadOnly,
    pub timeout_s: Option<f64>,
    /// For an OAuth server that does not register clients by itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// Its values are final, as an editor's are, so `${NAME}` in them is no variable.
    #[serde(skip)]
    pub literal: bool,
    /// Why this entry of `.mcp.json` cannot be used. It then fails like any server that does not start.
    #[serde(skip)]
    pub fault: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of tool names")]
pub enum ReadOnly {
    All(bool),
    Tools(Vec<String>),
}

impl Default for ReadOnly {
    fn default() -> Self {
        Self::All(false)
    }
}

impl ServerEntry {
    pub fn check(&self) -> Result<()> {
        check_one_target(&self.command, self.url.as_deref())?;
        check_seconds(self.timeout_s)
    }
}

/// The servers of the `.mcp.json` that other clients read too. Their own extra keys are ignored.
pub fn parse_mcp_json(source: &str) -> Result<BTreeMap<String, ServerEntry>> {
    let file: Value = serde_json::from_str(&json::mended(source))
        .map_err(|error| anyhow!(".mcp.json is not valid JSON: {error}"))?;
    let servers = file
        .get("mcpServers")
        .or(file.get("servers"))
        .and_then(Value::as_object);
    let mut entries = BTreeMap::new();
    for (name, server) in servers.context(".mcp.json has no \"mcpServers\" object")? {
        if server["disabled"] == true || server["enabled"] == false {
            continue;
        }
        let entry = entry_from_json(name, server).unwrap_or_else(|error| ServerEntry {
            fault: Some(format!("in .mcp.json, {error}")),
            ..ServerEntry::default()
        });
        entries.insert(name.clone(), entry);
    }
    Ok(entries)
}

fn entry_from_json(name: &str, server: &Value) -> Result<ServerEntry> {
    ensure!(
        !GENERAL_RIGHTS.contains(&name),
        "`{name}` is the name of a right"
    );
    let mut command = words(server, "command")?;
    if !command.is_empty() {
        command.extend(words(server, "args")?);
    }
    // Each client has its own name for it.
    let url = ["url", "serverUrl", "httpUrl"]
        .iter()
        .find_map(|key| server[key].as_str());
    let entry = ServerEntry {
        command,
        env: pairs(server, "env")?,
        cwd: server["cwd"].as_str().map(str::to_owned),
        url: url.map(str::to_owned),
        headers: pairs(server, "headers")?,
        ..ServerEntry::default()
    };
    entry.check()?;
    Ok(entry)
}

/// A port is often written as a number, so any plain value will do for a word.
fn words(server: &Value, key: &str) -> Result<Vec<String>> {
    match &server[key] {
        Value::Null => Ok(Vec::new()),
        Value::String(word) => Ok(vec![word.clone()]),
        Value::Array(words) => Ok(words.iter().map(json::plain).collect()),
        _ => bail!("`{key}` must be a string or a list"),
    }
}

fn pairs(server: &Value, key: &str) -> Result<BTreeMap<String, String>> {
    match &server[key] {
        Value::Null => Ok(BTreeMap::new()),
        Value::Object(fields) => Ok(fields
            .iter()
            .map(|(name, value)| (name.clone(), json::plain(value)))
            .collect()),
        _ => bail!("`{key}` must be an object"),
    }
}
