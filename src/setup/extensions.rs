//! Adds what the user brings to an agent: instructions, memory, tools and MCP servers.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::models;
use super::programs::locate_program;
use crate::agent::Agent;
use crate::config::Settings;
use crate::instructions::{self, Skill};
use crate::mcp;
use crate::memory::{self, Memory};
use crate::session::scope::ScopeConfig;
use crate::tool::registry::is_among;
use crate::tools::configured::Configured;
use crate::tools::web_search::WebSearch;
use crate::types::context::Context;
use crate::util::net::Http;
use crate::workspace::Workspace;

/// Registers the configured tools and those of the MCP servers, which are returned too.
pub async fn add_to(
    agent: Agent,
    settings: &Settings,
    http: &Http,
    cx: &Context,
) -> Result<(Agent, Vec<Arc<mcp::Server>>)> {
    match WebSearch::new(settings, http) {
        Ok(Some(search)) => agent.register(search),
        Ok(None) => {}
        Err(error) => cx.warn(&format!(
            "going on without web_search; in [search], {error:#}"
        )),
    }
    register_configured(&agent, settings, http)?;
    let mut servers = mcp_servers(settings, http, agent.scope_config());
    if let Some(wanted) = &settings.options.tools {
        servers.retain(|server| {
            wanted
                .iter()
                .any(|tool| is_among(tool, std::slice::from_ref(&server.name)))
        });
    }
    for failure in mcp::register(&servers, agent.tools()).await {
        cx.warn(&failure);
    }
    Ok((agent, servers))
}

pub fn instructions_in(
    workspace: &Workspace,
    skills: &[Skill],
    settings: &Settings,
    cx: &Context,
) -> Result<String> {
    let mut texts = instructions::from_files(&settings.paths.config, workspace)?;
    texts.extend(instructions::skill_list(skills, workspace));
    if texts.iter().any(|text| text.contains('\u{fffd}')) {
        cx.warn(
            "an AGENTS.md or a skill is not UTF-8, so characters were lost; convert it with iconv",
        );
    }
    texts.extend(settings.options.system.clone());
    Ok(texts.join("\n\n"))
}

pub fn with_memory(agent: &Agent, memory: &Arc<Memory>) -> Agent {
    agent.register(memory::tools::Remember(memory.clone()));
    agent.register(memory::tools::Recall(memory.clone()));
    agent.with_recall(Some(memory.clone()))
}

pub fn mcp_servers(
    settings: &Settings,
    http: &Http,
    scope_config: &ScopeConfig,
) -> Vec<Arc<mcp::Server>> {
    let mut servers = Vec::new();
    for (name, entry) in &settings.file.mcp {
        let mut entry = entry.clone();
        locate_program(&mut entry.command, settings);
        servers.push(Arc::new(mcp::Server::new(
            name,
            entry,
            settings,
            http,
            scope_config,
        )));
    }
    servers
}

pub fn open_memory(settings: &Settings, http: &Http) -> Result<Memory> {
    let embedder = settings
        .file
        .embedding_model
        .as_ref()
        .map(|name| models::embedder(name, settings, http))
        .transpose()?
        .flatten();
    Ok(Memory::new(
        settings.paths.data.join("memory.sqlite"),
        &settings.folder,
        embedder,
        settings.secrets.clone(),
    ))
}

fn register_configured(agent: &Agent, settings: &Settings, http: &Http) -> Result<()> {
    let environment = std::cell::LazyCell::new(|| Arc::new(settings.environment.clone()));
    for (name, entry) in &settings.file.tools {
        if let Some(spare) = &entry.fallback {
            let fits = settings.file.tools.get(spare).is_some_and(|spare| {
                spare.fallback.is_none() && (spare.read_only || !entry.read_only)
            });
            ensure!(
                fits,
                "[tools.{name}]: `fallback` must name a configured tool that has no fallback, and is read-only if this is"
            );
        }
        let mut entry = entry.clone();
        locate_program(&mut entry.command, settings);
        agent.register(Configured::new(
            name.clone(),
            entry,
            environment.clone(),
            http.clone(),
        ));
    }
    Ok(())
}
