//! All saved sessions under one naming: the owner's go by their name, and those of `agent serve` by `USER/NAME`.

use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use crate::cli::exit::misuse;
use crate::config::Settings;
use crate::config::sections::serve::is_user_name;
use crate::session::store::Store;
use crate::setup::{self, service};

/// Where one session is, whether or not it exists.
#[derive(Clone)]
pub struct Saved<'a> {
    /// `None` for one of the owner's.
    user: Option<&'a str>,
    pub store: &'a Store,
    pub name: String,
}

impl Saved<'_> {
    pub fn id(&self) -> String {
        match self.user {
            Some(user) => format!("{user}/{}", self.name),
            None => self.name.clone(),
        }
    }

    fn exists(&self) -> bool {
        self.store.path(&self.name).is_ok_and(|path| path.is_file())
    }
}

pub struct Stores {
    pub own: Store,
    served: Vec<(String, Store)>,
}

impl Stores {
    pub fn new(settings: &Settings) -> Self {
        let mut served = Vec::new();
        for user in service::served_users(settings) {
            let store = service::served_sessions(settings, &user);
            served.push((user, store));
        }
        Self {
            own: setup::session_store(settings, false),
            served,
        }
    }

    /// The session with exactly this id.
    pub fn exact(&self, id: &str) -> Result<Saved<'_>> {
        let Some((user, name)) = id.split_once('/').filter(|(user, _)| is_user_name(user)) else {
            return Ok(Saved {
                user: None,
                store: &self.own,
                name: id.to_owned(),
            });
        };
        let found = self
            .served_named(name)
            .into_iter()
            .find(|saved| saved.user == Some(user));
        found.with_context(|| format!("there is no session `{id}`; `agent sessions` lists them"))
    }

    /// The session that `id` means, or else this folder's last. `USER/` may be left out where that is clear.
    pub fn find(&self, id: Option<String>) -> Result<Saved<'_>> {
        let id = match id {
            Some(id) => id,
            None => self
                .own
                .latest(false)
                .context("this folder has no session; `agent sessions` lists all")
                .map_err(misuse)?,
        };
        let exact = self.exact(&id)?;
        if exact.exists() {
            return Ok(exact);
        }
        let mut served = self.served_named(&id);
        if served.len() > 1 {
            let ids: Vec<String> = served.iter().map(Saved::id).collect();
            bail!(
                "several users have a session `{id}`; name one of {}",
                ids.join(", ")
            );
        }
        Ok(served.pop().unwrap_or(exact))
    }

    fn served_named(&self, name: &str) -> Vec<Saved<'_>> {
        let mut found = Vec::new();
        for (user, store) in &self.served {
            let saved = Saved {
                user: Some(user),
                store,
                name: name.to_owned(),
            };
            if saved.exists() {
                found.push(saved);
            }
        }
        found
    }

    /// One served user's sessions, or with `None` the owner's.
    pub fn of_user(&self, user: Option<&str>) -> Result<Vec<(SystemTime, Saved<'_>)>> {
        let Some(wanted) = user else {
            return Ok(sessions_in(None, &self.own));
        };
        let (user, store) = self
            .served
            .iter()
            .find(|(user, _)| user == wanted)
            .with_context(|| {
                format!("`agent serve` has saved no sessions for a user `{wanted}`")
            })?;
        Ok(sessions_in(Some(user), store))
    }

    pub fn newest_first(&self) -> Vec<(SystemTime, Saved<'_>)> {
        let mut all = sessions_in(None, &self.own);
        for (user, store) in &self.served {
            all.extend(sessions_in(Some(user), store));
        }
        all.sort_by_key(|(changed, _)| std::cmp::Reverse(*changed));
        all
    }
}

fn sessions_in<'a>(user: Option<&'a str>, store: &'a Store) -> Vec<(SystemTime, Saved<'a>)> {
    let mut sessions = Vec::new();
    for (changed, name) in store.newest_first() {
        sessions.push((changed, Saved { user, store, name }));
    }
    sessions
}
