//! `[search]`.

use anyhow::Result;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {}

impl Search {
    pub fn check(&self) -> Result<()> {
        Ok(())
    }

    pub fn overlay(&mut self, _nearer: Self) {}

    pub fn secret_variables(&self) -> Vec<&str> {
        Vec::new()
    }
}
