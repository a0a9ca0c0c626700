//! Adds the user's hooks to an agent.

use anyhow::Result;

use crate::agent::Agent;
use crate::config::Settings;

pub fn with_hooks(agent: Agent, _settings: &Settings) -> Result<Agent> {
    Ok(agent)
}
