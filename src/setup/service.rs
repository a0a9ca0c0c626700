//! From settings to what other systems use: the user's hooks, and the accounts of `agent serve`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use ring::rand::SystemRandom;

use super::programs::locate_program;
use super::{App, tool_choice};
use crate::agent::Agent;
use crate::config::Settings;
use crate::config::sections::serve::{SHARED_TOKEN_VARIABLE, SHARED_USER, UserEntry, is_user_name};
use crate::hooks::{self, Hooks};
use crate::session::store::Store;
use crate::tool::registry::is_among;
use crate::types::rights::{GENERAL_RIGHTS, Right};
use crate::util::{disk, text};

/// The name of the server's agent when it has no role.
pub const PLAIN_AGENT: &str = "agent";

pub fn with_hooks(mut agent: Agent, settings: &Settings) -> Result<Agent> {
    let located = |command: &[String]| {
        let mut command = command.to_vec();
        locate_program(&mut command, settings);
        command
    };
    for table in settings.file.hooks.tables() {
        let mut hooks = Hooks {
            before_tool: located(&table.before_tool),
            after_tool: located(&table.after_tool),
            done: located(&table.done),
            timeout: table.timeout(),
        };
        // Otherwise a `done` hook that asks the agent something would start itself without end.
        if settings.environment.get(hooks::VARIABLE).is_some() {
            hooks.done.clear();
        }
        agent = agent.with_hook(Arc::new(hooks));
    }
    Ok(agent)
}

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
    if let Some(token) = shared_token {
        accounts.push(account(app, SHARED_USER, token, &UserEntry::default())?);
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
        accounts.push(account(app, name, token, entry).with_context(place)?);
    }
    Ok(accounts)
}

fn account(app: &App, name: &str, token: &str, entry: &UserEntry) -> Result<Account> {
    let mut agents = Vec::new();
    check_tool_names(app, entry)?;
    for role in roles_of(entry, &app.settings) {
        let agent = agent_for_user(app, name, role, entry)?;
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

fn agent_for_user(app: &App, name: &str, role: Option<&str>, entry: &UserEntry) -> Result<Agent> {
    let mut agent = app
        .agent_for(role, entry.agents.as_deref())?
        .with_user(name);
    let mut rights = agent.rights().clone();
    for word in &entry.allow {
        rights.extend([word.parse()?]);
    }
    if let Some(tools) = &entry.tools {
        agent = tool_choice::only(&agent, tools);
    }
    Ok(agent.with_rights(rights))
}

/// Where the server keeps its jobs and its secret.
pub fn data_folder(settings: &Settings) -> PathBuf {
    settings.paths.data.join("serve")
}

fn served_sessions_folder(settings: &Settings) -> PathBuf {
    settings.paths.data.join("served-sessions")
}

/// One user's sessions, which are apart from the owner's and from every other user's.
pub fn served_sessions(settings: &Settings, user: &str) -> Store {
    let mut root = served_sessions_folder(settings);
    if user != SHARED_USER {
        root = root.join("users").join(user);
    }
    Store {
        root,
        ..super::session_store(settings, false)
    }
}

/// The users who may have saved sessions, whether or not the settings still name them.
pub fn served_users(settings: &Settings) -> Vec<String> {
    let mut users = vec![SHARED_USER.to_owned()];
    if let Ok(entries) = fs::read_dir(served_sessions_folder(settings).join("users")) {
        for entry in entries.flatten() {
            users.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    users.retain(|name| is_user_name(name));
    users.sort();
    users
}

/// The addresses under `callbacks`, with their variables filled in.
pub fn callback_addresses(settings: &Settings) -> Result<Vec<Url>> {
    let mut urls = Vec::new();
    for address in &settings.file.serve.callbacks {
        let address = settings
            .environment
            .expand(address)
            .context("[serve]: `callbacks`")?;
        match Url::parse(&address) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => urls.push(url),
            _ => {
                bail!("[serve]: each of `callbacks` is a URL that begins with http:// or https://")
            }
        }
    }
    Ok(urls)
}

pub struct CallbackSecret {
    pub value: String,
    /// The variable or the file that holds it.
    pub source: String,
}

/// The secret that signs callbacks: the user's, or else one that is made once and kept.
pub fn callback_secret(settings: &Settings) -> Result<CallbackSecret> {
    let section = &settings.file.serve;
    let variable = section.callback_secret_variable();
    if section.callback_secret_env.is_some() || settings.environment.get(variable).is_some() {
        return Ok(CallbackSecret {
            value: settings.environment.require(variable)?.to_owned(),
            source: variable.to_owned(),
        });
    }
    let folder = data_folder(settings);
    let path = folder.join("callback-secret");
    let source = path.display().to_string();
    if !path.exists() {
        disk::create_private_dir(&folder).with_context(|| format!("cannot write {source}"))?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(draft, "whsec_{}", BASE64_STANDARD.encode(random_bytes()?))?;
        draft.as_file().sync_data()?;
        // Of two servers that start together, the first one's stays and both read it.
        let _ = draft.persist_noclobber(&path);
    }
    let value = disk::read_optional(&path)?.with_context(|| format!("cannot write {source}"))?;
    Ok(CallbackSecret {
        value: value.trim().to_owned(),
        source,
    })
}

pub fn random_token() -> Result<String> {
    Ok(text::hex(&random_bytes()?))
}

fn random_bytes() -> Result<[u8; 24]> {
    let random = ring::rand::generate(&SystemRandom::new());
    Ok(random
        .map_err(|_| anyhow!("the system gives no random numbers"))?
        .expose())
}
