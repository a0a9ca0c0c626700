//! Adds what the user brings to an agent: instructions, memory, tools and MCP servers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::models;
use super::programs::locate_program;
use crate::agent::Agent;
use crate::config::Settings;
use crate::config::sections::mcp::ServerEntry;
use crate::instructions::{self, Skill, TouchedFolders};
use crate::mcp;
use crate::memory::library::{self, Library};
use crate::memory::{self, Memory};
use crate::session::scope::ScopeConfig;
use crate::tool::registry::is_among;
use crate::tools::configured::Configured;
use crate::tools::web_search::WebSearch;
use crate::types::context::Context;
use crate::util::net::Http;
use crate::util::text;
use crate::workspace::Workspace;

/// Registers `web_search`, the configured tools and those of the MCP servers, which are returned too.
pub async fn add_to(
    mut agent: Agent,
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
                .any(|tool| is_among(tool, &[server.name().to_owned()]))
        });
    }
    for instructions in mcp::register(&servers, agent.tools(), cx).await {
        agent = agent.with_instructions(&instructions);
    }
    Ok((agent.with_hook(Arc::new(TouchedFolders)), servers))
}

/// The user's part of the system prompt. The skills that it offers are made readable.
pub fn instructions_in(
    workspace: &Workspace,
    skills: &[Skill],
    settings: &Settings,
    cx: &Context,
) -> Result<String> {
    workspace
        .skill_folders
        .get_or_init(|| instructions::linked_places(skills, workspace));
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

pub fn open_memory(settings: &Settings, http: &Http) -> Result<Memory> {
    let embedder = match &settings.file.embedding_model {
        Some(name) => models::embedder(name, settings, http)?,
        None => None,
    };
    let path = settings.paths.data.join("memory.sqlite");
    Ok(Memory::new(
        path,
        &settings.folder,
        embedder,
        settings.secrets.clone(),
    ))
}

pub fn with_memory(agent: &Agent, memory: &Arc<Memory>) -> Agent {
    // Copies of an agent share their tools, and no other copy may get this memory.
    let agent = agent.with_tools(|_| true);
    agent.register(memory::tools::Remember(memory.clone()));
    agent.register(memory::tools::Recall(memory.clone()));
    agent.with_recall(Some(memory.clone()))
}

/// A copy of `agent` with a memory that belongs to this user of `serve` alone. It is searched by keyword only.
pub fn with_user_memory(agent: &Agent, settings: &Settings, user: &str) -> Agent {
    // The hash keeps `Bob` and `bob` apart on a file system that ignores case.
    let file = format!("{user}-{}.sqlite", &text::fingerprint(user)[..8]);
    let path = settings.paths.data.join("serve/memory").join(file);
    let memory = Memory::new(path, &settings.folder, None, settings.secrets.clone());
    with_memory(agent, &Arc::new(memory))
}

/// A copy of `agent` that answers from these files and folders, whatever tools it has.
pub fn with_documents(agent: &Agent, paths: &[PathBuf], settings: &Settings) -> Result<Agent> {
    if paths.is_empty() {
        return Ok(agent.clone());
    }
    Ok(match library::read(paths, &settings.secrets)? {
        Library::Whole(text) => agent.with_instructions(&text),
        Library::Searched(index) => agent.with_recall(Some(Arc::new(index))),
    })
}

pub fn mcp_servers(
    settings: &Settings,
    http: &Http,
    scope_config: &ScopeConfig,
) -> Vec<Arc<mcp::Server>> {
    let mut servers = Vec::new();
    for (name, entry) in &settings.file.mcp {
        let entry = located(entry.clone(), settings);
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

/// With a `cwd`, relative words are left for that folder. It too is looked for beside the user's settings first.
fn located(mut entry: ServerEntry, settings: &Settings) -> ServerEntry {
    let Some(cwd) = &mut entry.cwd else {
        locate_program(&mut entry.command, settings);
        return entry;
    };
    let beside_settings = settings.paths.config.join(&*cwd);
    let names_a_folder = Path::new(cwd).file_name().is_some();
    if names_a_folder && beside_settings.is_dir() {
        *cwd = beside_settings.to_string_lossy().into_owned();
    }
    for word in entry.command.iter_mut().chain([cwd]) {
        if word.starts_with("~/") {
            locate_program(std::slice::from_mut(word), settings);
        }
    }
    entry
}

fn register_configured(agent: &Agent, settings: &Settings, http: &Http) -> Result<()> {
    let tools = &settings.file.tools;
    if tools.is_empty() {
        return Ok(());
    }
    let environment = Arc::new(settings.environment.clone());
    for (name, entry) in tools {
        if let Some(fallback) = &entry.fallback {
            let fits = tools.get(fallback).is_some_and(|other| {
                other.fallback.is_none() && (other.read_only || !entry.read_only)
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
