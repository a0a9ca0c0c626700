//! `[serve]`: who may call `agent serve`, and where it may post results.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// The user that `AGENT_SERVE_TOKEN` stands for.
pub const SHARED_USER: &str = "serve";
pub const SHARED_TOKEN_VARIABLE: &str = "AGENT_SERVE_TOKEN";
const CALLBACK_SECRET_VARIABLE: &str = "AGENT_CALLBACK_SECRET";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Serve {
    /// A `callback_url` must be one of these addresses, or lie below one.
    pub callbacks: Vec<String>,
    /// The variable with the secret that signs callbacks.
    pub callback_secret_env: Option<String>,
    pub users: BTreeMap<String, UserEntry>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserEntry {
    /// The variable with this user's bearer token.
    pub token_env: String,
    /// Rights beside the server's own.
    pub allow: Vec<String>,
    /// The only tools that they get, if not all.
    pub tools: Option<Vec<String>>,
    /// The only roles that they may ask, if not all. The first is their default.
    pub agents: Option<Vec<String>>,
    /// US dollars a day.
    pub max_cost: Option<f64>,
    /// Runs a minute.
    pub rate: Option<usize>,
}

impl Serve {
    pub fn overlay(&mut self, nearer: Self) {
        self.callbacks.extend(nearer.callbacks);
        self.users.extend(nearer.users);
        if nearer.callback_secret_env.is_some() {
            self.callback_secret_env = nearer.callback_secret_env;
        }
    }

    pub fn check(&self) -> Result<()> {
        for (name, user) in &self.users {
            user.check(name)
                .with_context(|| format!("[serve.users.{name}]"))?;
        }
        Ok(())
    }

    pub fn callback_secret_variable(&self) -> &str {
        let named = self.callback_secret_env.as_deref();
        named.unwrap_or(CALLBACK_SECRET_VARIABLE)
    }

    /// The variables that hold the server's credentials, whatever they are called.
    pub fn secret_variables(&self) -> Vec<&str> {
        let mut names = vec![SHARED_TOKEN_VARIABLE, self.callback_secret_variable()];
        for user in self.users.values() {
            names.push(&user.token_env);
        }
        names
    }
}

/// A user's name goes into paths, headers and labels as it is.
pub fn is_user_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    (1..=64).contains(&name.len()) && name.chars().all(is_plain)
}

impl UserEntry {
    fn check(&self, name: &str) -> Result<()> {
        ensure!(
            is_user_name(name),
            "a user's name is 1 to 64 of A-Z, a-z, 0-9, _ and -"
        );
        ensure!(
            !name.eq_ignore_ascii_case(SHARED_USER),
            "`{SHARED_USER}` stands for {SHARED_TOKEN_VARIABLE}; choose another name"
        );
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        ensure!(
            !self.token_env.is_empty() && self.token_env.chars().all(is_name),
            "`token_env` must be the name of the variable that holds this user's token, such as CLERK_TOKEN"
        );
        ensure!(
            self.max_cost.is_none_or(|usd| usd >= 0.0),
            "`max_cost` is US dollars a day, from 0"
        );
        ensure!(self.rate != Some(0), "`rate` is runs a minute, from 1");
        ensure!(
            self.agents.as_ref().is_none_or(|roles| !roles.is_empty()),
            "`agents` is empty, so this user could ask nothing; leave it out to allow all"
        );
        Ok(())
    }
}
