//! `[models.NAME]`.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelEntry {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key: Option<String>,
    pub name: Option<String>,
    pub api: Api,
    pub context_window: Option<usize>,
    pub price: Option<Price>,
    pub stall_timeout_s: Option<f64>,
    /// Further fields for every request, such as `temperature`.
    pub request: serde_json::Map<String, Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    Chat,
    Responses,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached: Option<f64>,
    pub output: f64,
}

impl ModelEntry {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.context_window.is_none_or(|window| window >= 512),
            "context_window is below 512"
        );
        super::check_seconds(self.stall_timeout_s)
    }
}
