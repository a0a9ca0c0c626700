//! Who is calling. A user is known by their token alone, never by what a request or a model says.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, header};

use super::database::Database;
use super::metrics::Counts;
use super::quota::{DailyBudget, Rate};
use super::refusal::Refusal;
use crate::agent::Agent;
use crate::session::store::Store;
use crate::setup::service::{Account, PLAIN_AGENT};
use crate::util::text;

pub struct User {
    pub name: String,
    /// The agents that they may ask, by name. The first is the default.
    pub agents: Vec<(String, Agent)>,
    pub sessions: Store,
    pub rate: Option<Rate>,
    pub budget: Option<DailyBudget>,
    pub counts: Mutex<Counts>,
}

impl User {
    /// The agent of that name, or the user's default one.
    pub fn agent(&self, name: Option<&str>) -> Result<&(String, Agent), Refusal> {
        let name = name.unwrap_or(PLAIN_AGENT);
        if let Some(found) = self.agents.iter().find(|(known, _)| known == name) {
            return Ok(found);
        }
        if name == PLAIN_AGENT
            && let Some(default) = self.agents.first()
        {
            return Ok(default);
        }
        // The same for a role that exists and one that does not, so that its name is not given away.
        let known: Vec<&str> = self.agents.iter().map(|(name, _)| name.as_str()).collect();
        let message = format!(
            "this user has no agent `{}`; there is: {}",
            text::one_line(name, 80),
            known.join(", ")
        );
        Err(Refusal::new(StatusCode::FORBIDDEN, message))
    }
}

pub struct Users {
    /// Tokens are looked up by their hash, so the time that it takes tells nothing about them.
    by_token_hash: HashMap<String, Arc<User>>,
}

impl Users {
    pub fn new(accounts: Vec<Account>, database: &Database) -> Self {
        let mut by_token_hash = HashMap::new();
        for account in accounts {
            let budget = account
                .max_cost
                .map(|usd| DailyBudget::new(&account.name, usd, database.clone()));
            let user = User {
                name: account.name,
                agents: account.agents,
                sessions: account.sessions,
                rate: account.rate.map(Rate::new),
                budget,
                counts: Mutex::default(),
            };
            by_token_hash.insert(text::sha256(&account.token), Arc::new(user));
        }
        Self { by_token_hash }
    }

    pub fn authenticate(&self, headers: &HeaderMap) -> Option<Arc<User>> {
        let value = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
        let (scheme, token) = value.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        self.by_token_hash.get(&text::sha256(token.trim())).cloned()
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<&User> {
        let mut users: Vec<&User> = self.by_token_hash.values().map(Arc::as_ref).collect();
        users.sort_by_key(|user| &user.name);
        users
    }
}
