//! The roles under `[agents]`: to run as, and to delegate to.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};

use super::{App, models, tool_choice};
use crate::agent::Agent;
use crate::config::Settings;
use crate::config::sections::role::RoleEntry;
use crate::tools::delegate::{self, Delegate, Role};
use crate::util::net::Http;
use crate::util::text;

fn named<'a>(name: &str, settings: &'a Settings) -> Result<&'a RoleEntry> {
    let roles = &settings.file.agents;
    roles.get(name).with_context(|| {
        let nearest = text::did_you_mean(name, roles.keys().map(String::as_str));
        format!("the settings have no [agents.{name}].{nearest}")
    })
}

/// Gives the options the model and tools of `--agent NAME`, where flags name none. Returns the role's instructions.
pub fn apply_to_options(settings: &mut Settings) -> Result<String> {
    let Some(name) = &settings.options.role else {
        return Ok(String::new());
    };
    let role = named(name, settings)?.clone();
    let options = &mut settings.options;
    options.model = options.model.take().or(role.model);
    options.tools = options.tools.take().or(role.tools);
    Ok(role.instructions)
}

/// `delegate`, with all roles or `only` these.
pub fn delegate_tool(
    settings: &Settings,
    http: &Http,
    only: Option<&[String]>,
    notice: &dyn Fn(&str),
) -> Delegate {
    let mut roles = BTreeMap::new();
    for (name, entry) in &settings.file.agents {
        if only.is_some_and(|names| !names.contains(name)) {
            continue;
        }
        let role = Role {
            description: entry
                .description
                .clone()
                .unwrap_or_else(|| text::one_line(&entry.instructions, 100)),
            instructions: entry.instructions.clone(),
            model: entry
                .model
                .as_ref()
                .and_then(|name| models::optional(name, settings, http, notice)),
            tools: entry.tools.clone(),
        };
        roles.insert(name.clone(), role);
    }
    Delegate { roles }
}

impl App {
    /// This app's agent in `role`, able to delegate to all roles or to these. It has a registry of its own.
    pub fn agent_for(&self, role: Option<&str>, delegates_to: Option<&[String]>) -> Result<Agent> {
        let mut agent = self.agent.with_tools(|_| true);
        if agent.tools().get(delegate::NAME).is_some() {
            agent.register(delegate_tool(
                &self.settings,
                &self.http,
                delegates_to,
                &|_| (),
            ));
        }
        let Some(name) = role else { return Ok(agent) };
        let role = named(name, &self.settings)?;
        if let Some(model) = &role.model {
            let mut settings = self.settings.clone();
            settings.options.model = Some(model.clone());
            agent = agent.with_model(models::main(&settings, &self.http, &|_| ())?);
        }
        if let Some(tools) = &role.tools {
            agent = tool_choice::only(&agent, tools);
        }
        Ok(agent.with_role_instructions(&role.instructions))
    }
}
