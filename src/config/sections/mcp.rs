//! `[mcp.NAME]` and `.mcp.json`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::{check_one_target, check_seconds, reworded};

#[derive(Clone, Default, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerEntry {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub read_only: ReadOnly,
    pub timeout_s: Option<f64>,
    /// For an OAuth server that does not register clients by itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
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
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Server {
        command: Option<String>,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        url: Option<String>,
        headers: BTreeMap<String, String>,
        disabled: bool,
    }
    #[derive(Deserialize)]
    struct Servers {
        #[serde(rename = "mcpServers", alias = "servers")]
        servers: BTreeMap<String, Server>,
    }
    let parsed: Servers = serde_json::from_str(source).map_err(|error| {
        anyhow!(
            ".mcp.json line {}: {}",
            error.line(),
            reworded(&error.to_string())
        )
    })?;
    let entry = |(
        name,
        Server {
            command,
            args,
            env,
            url,
            headers,
            ..
        },
    ): (String, Server)| {
        let entry = ServerEntry {
            command: command.into_iter().chain(args).collect(),
            env,
            url,
            headers,
            ..Default::default()
        };
        entry
            .check()
            .with_context(|| format!(".mcp.json: the server `{name}`"))?;
        Ok((name, entry))
    };
    parsed
        .servers
        .into_iter()
        .filter(|(_, server)| !server.disabled)
        .map(entry)
        .collect()
}
