//! Applies `--tools`, and refuses a name in it or in `--allow` that would silently do nothing.

use anyhow::{Result, bail};

use crate::agent::Agent;
use crate::config::Settings;
use crate::tool::Exposure;
use crate::tool::registry::is_among;
use crate::types::rights::{GENERAL_RIGHTS, Right};
use crate::util::text;

pub fn apply(agent: Agent, settings: &Settings) -> Result<Agent> {
    let entries = agent.tools().all();
    let servers: Vec<String> = settings.file.mcp.keys().cloned().collect();
    let mut names: Vec<&str> = entries
        .iter()
        .map(|entry| entry.spec.name.as_str())
        .collect();
    names.extend(servers.iter().map(String::as_str));
    // A server that failed to start has no tools here, and that was warned of.
    let is_known = |name: &str| names.contains(&name) || is_among(name, &servers);

    for word in &settings.options.allow {
        if let Right::Tool(name) = word.parse()?
            && !is_known(&name)
        {
            let nearest = text::did_you_mean(&name, names.iter().copied().chain(GENERAL_RIGHTS));
            let rights = GENERAL_RIGHTS.join(", ");
            bail!("--allow takes {rights}, net:HOST or a tool's name, not `{name}`.{nearest}");
        }
    }
    let Some(wanted) = &settings.options.tools else {
        return Ok(agent);
    };
    if let Some(name) = wanted.iter().find(|name| !is_known(name)) {
        let nearest = text::did_you_mean(name, names);
        bail!("there is no tool `{name}`.{nearest} `agent tools` lists them");
    }
    Ok(only(&agent, wanted))
}

/// A copy of `agent` with the `wanted` tools and MCP servers, and the finder in case they are many.
pub fn only(agent: &Agent, wanted: &[String]) -> Agent {
    agent.with_tools(|name| {
        let is_finder = agent
            .tools()
            .get(name)
            .is_some_and(|entry| entry.tool.exposure() == Exposure::Finder);
        is_among(name, wanted) || (is_finder && !wanted.is_empty())
    })
}
