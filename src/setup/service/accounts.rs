//! The users of `agent serve`, each with the agents that they may ask.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::documents::with_role_documents;
use super::storage::served_sessions;
use crate::agent::Agent;
use crate::config::Settings;
use crate::config::sections::serve::{SHARED_TOKEN_VARIABLE, SHARED_USER, UserEntry};
use crate::session::store::Store;
use crate::setup::{App, extensions, tool_choice};
use crate::tool::registry::is_among;
use crate::types::rights::{GENERAL_RIGHTS, Right};
use crate::util::text;

/// The name of the server's agent when it has no role.
pub const PLAIN_AGENT: &str = "agent";

/// Someone who may call the server.
pub struct Account {
    pub name: String,
    pub token: String,
    /// The agents that they may ask, by name. The first is their default.
    pub agents: Vec<(String, Agent)>,
    pub sessions: Store,
    pub max_cost: Option<f64>,
    pub rate: Option<usize>,
}

/// The users of the settings, and the holder of `shared_token` if there is one.
pub fn accounts(app: &App, shared_token: Option<&str>) -> Result<Vec<Account>> {
    let mut accounts: Vec<Account> = Vec::new();
    let mut roles = Roles {
        app,
        made: HashMap::new(),
    };
    if let Some(token) = shared_token {
        accounts.push(account(
            &mut roles,
            SHARED_USER,
            token,
            &UserEntry::default(),
        )?);
    }
    for (name, entry) in &app.settings.file.serve.users {
        let place = || format!("[serve.users.{name}]");
        let token = app
            .settings
            .environment
            .require(&entry.token_env)
            .with_context(place)?;
        for other in &accounts {
            let other_name = if other.name == SHARED_USER {
                SHARED_TOKEN_VARIABLE
            } else {
                &other.name
            };
            ensure!(
                other.token != token,
                "{name} and {other_name} have the same token; give each their own"
            );
            // On some file systems they would share their sessions and memory.
            ensure!(
                !other.name.eq_ignore_ascii_case(name),
                "the users {name} and {other_name} differ only in letter case"
            );
        }
        accounts.push(account(&mut roles, name, token, entry).with_context(place)?);
    }
    Ok(accounts)
}

fn account(roles: &mut Roles, name: &str, token: &str, entry: &UserEntry) -> Result<Account> {
    let app = roles.app;
    check_tool_names(app, entry)?;
    ensure!(
        entry.agents.is_none() || app.settings.options.role.is_none(),
        "with --agent the server is that one role, so leave out either that or `agents`"
    );
    let mut agents = Vec::new();
    for role in roles_of(entry, &app.settings) {
        let agent = roles.agent(role, entry.agents.as_deref())?;
        let agent = for_user(agent, name, role, entry, &app.settings)?;
        agents.push((role.unwrap_or(PLAIN_AGENT).to_owned(), agent));
    }
    Ok(Account {
        name: name.to_owned(),
        token: token.to_owned(),
        agents,
        sessions: served_sessions(&app.settings, name),
        max_cost: entry.max_cost,
        rate: entry.rate,
    })
}

/// Refuses a name in `allow` or `tools` that would silently do nothing.
fn check_tool_names(app: &App, entry: &UserEntry) -> Result<()> {
    let mut names = entry.tools.clone().unwrap_or_default();
    for word in &entry.allow {
        if let Right::Tool(name) = word.parse()? {
            names.push(name);
        }
    }
    let tools = app.agent.tools().all();
    let mut known: Vec<&str> = tools.iter().map(|tool| tool.spec.name.as_str()).collect();
    known.extend(["remember", "recall"]);
    let servers: Vec<String> = app.settings.file.mcp.keys().cloned().collect();
    for name in names {
        if !known.contains(&name.as_str()) && !is_among(&name, &servers) {
            let nearest = text::did_you_mean(&name, known.into_iter().chain(GENERAL_RIGHTS));
            bail!("the server has no tool or right `{name}`.{nearest}");
        }
    }
    Ok(())
}

/// The roles that a user may ask for. `None` is the server's own agent.
fn roles_of<'a>(entry: &'a UserEntry, settings: &'a Settings) -> Vec<Option<&'a str>> {
    if let Some(listed) = &entry.agents {
        return listed.iter().map(|role| Some(role.as_str())).collect();
    }
    let mut roles = Vec::new();
    // A server that was started with `--agent` is that role alone.
    let has_one_role = settings.options.role.is_some();
    if has_one_role || !settings.file.agents.contains_key(PLAIN_AGENT) {
        roles.push(None);
    }
    if !has_one_role {
        roles.extend(settings.file.agents.keys().map(|role| Some(role.as_str())));
    }
    roles
}

/// A role, and the roles that it may delegate to.
type RoleKey = (Option<String>, Option<Vec<String>>);

/// Makes each role's agent once, so that its users share its documents and its model.
struct Roles<'a> {
    app: &'a App,
    made: HashMap<RoleKey, Agent>,
}

impl Roles<'_> {
    fn agent(&mut self, role: Option<&str>, delegates_to: Option<&[String]>) -> Result<Agent> {
        let key = (
            role.map(str::to_owned),
            delegates_to.map(<[String]>::to_vec),
        );
        if let Some(agent) = self.made.get(&key) {
            return Ok(agent.clone());
        }
        let agent = self.app.agent_for(role, delegates_to)?;
        let agent = with_role_documents(agent, role, &self.app.settings)?;
        self.made.insert(key, agent.clone());
        Ok(agent)
    }
}

fn for_user(
    mut agent: Agent,
    name: &str,
    role: Option<&str>,
    entry: &UserEntry,
    settings: &Settings,
) -> Result<Agent> {
    // Many people may hold the shared token, and a memory would pass one's words to another.
    if name != SHARED_USER {
        agent = extensions::with_user_memory(&agent, settings, name);
    }
    // The memory's tools are subject to these lists too, so they are applied last.
    let of_role = role.and_then(|role| settings.file.agents.get(role)?.tools.as_ref());
    for tools in [
        settings.options.tools.as_ref(),
        of_role,
        entry.tools.as_ref(),
    ]
    .into_iter()
    .flatten()
    {
        agent = tool_choice::only(&agent, tools);
    }
    let mut rights = agent.rights().clone();
    for word in &entry.allow {
        rights.extend([word.parse()?]);
    }
    Ok(agent.with_user(name).with_rights(rights))
}
