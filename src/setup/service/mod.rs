//! From settings to what other systems use: the user's hooks, and the accounts of `agent serve`.

mod accounts;
mod documents;
mod storage;

use std::sync::Arc;

pub use accounts::{Account, PLAIN_AGENT, accounts};
use anyhow::{Context, Result, bail};
pub use documents::with_role_documents;
use reqwest::Url;
pub use storage::{callback_secret, data_folder, random_token, served_sessions, served_users};

use super::programs::locate_program;
use crate::agent::Agent;
use crate::config::Settings;
use crate::hooks::{self, Hooks};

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
