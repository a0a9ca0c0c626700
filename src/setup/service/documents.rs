//! A role's documents.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::agent::Agent;
use crate::config::Settings;
use crate::setup::extensions;

/// `agent` with the documents of `role`, if that has any.
pub fn with_role_documents(agent: Agent, role: Option<&str>, settings: &Settings) -> Result<Agent> {
    let Some((name, entry)) = role.and_then(|name| settings.file.agents.get_key_value(name)) else {
        return Ok(agent);
    };
    let paths: Vec<PathBuf> = entry
        .documents
        .iter()
        .map(|path| locate(path, settings))
        .collect();
    extensions::with_documents(&agent, &paths, settings)
        .with_context(|| format!("the documents of [agents.{name}]"))
}

/// The workspace comes first, so that a name such as `.` or `sessions` does not pick the agent's own data.
fn locate(path: &str, settings: &Settings) -> PathBuf {
    if let Some(rest) = path.strip_prefix("~/")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    let in_workspace = settings.folder.join(path);
    let beside_settings = settings.paths.config.join(path);
    if !in_workspace.exists() && beside_settings.exists() {
        return beside_settings;
    }
    in_workspace
}
