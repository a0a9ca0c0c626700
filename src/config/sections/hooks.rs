//! `[hooks]`.

use anyhow::Result;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {}

impl Hooks {
    pub fn check(&self) -> Result<()> {
        Ok(())
    }

    pub fn overlay(&mut self, _nearer: Self) {}

    pub fn commands(&self) -> Vec<&Vec<String>> {
        Vec::new()
    }
}
