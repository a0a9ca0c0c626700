//! `[search]`: the service behind `web_search`.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::check_one_target;

#[derive(Clone, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, such as [search] with service = \"tavily\""
)]
pub struct Search {
    /// Without one, there is no `web_search`.
    pub service: Option<String>,
    /// Where the service is, if not at its usual address.
    pub url: Option<String>,
    /// The variable that holds its key, if not the usual one.
    pub api_key_env: Option<String>,
}

impl Search {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.service.is_some() || (self.url.is_none() && self.api_key_env.is_none()),
            "name the service, as in service = \"searxng\""
        );
        if self.url.is_some() {
            check_one_target(&[], self.url.as_deref())?;
        }
        Ok(())
    }

    /// A table is used whole, so that one's key never goes to another's URL.
    pub fn overlay(&mut self, nearer: Self) {
        if nearer.service.is_some() {
            *self = nearer;
        }
    }

    pub fn secret_variables(&self) -> Vec<&str> {
        Vec::from_iter(self.api_key_env.as_deref())
    }
}
