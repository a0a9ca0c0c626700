//! Where the user's settings and data are.

use std::path::PathBuf;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use super::Environment;

#[derive(Clone)]
pub struct Paths {
    pub config: PathBuf,
    pub data: PathBuf,
}

impl Paths {
    pub fn find(environment: &Environment) -> Result<Self> {
        if let Some(home) = environment.get("AGENT_HOME") {
            let home = std::path::absolute(home)?;
            return Ok(Self {
                config: home.clone(),
                data: home,
            });
        }
        let base = etcetera::choose_base_strategy()
            .context("there is no home folder; set HOME or AGENT_HOME")?;
        Ok(Self {
            config: base.config_dir().join("agent"),
            data: base.data_dir().join("agent"),
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }
}
