//! `[models.NAME]`.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::types::reply::{Api, Usage};

#[derive(Clone, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, such as [models.main]"
)]
pub struct ModelEntry {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key: Option<String>,
    pub name: Option<String>,
    /// `None` leaves it to the provider's preset.
    pub api: Option<Api>,
    pub context_window: Option<usize>,
    pub price: Option<Price>,
    pub stall_timeout_s: Option<f64>,
    /// Further fields for every request, such as `temperature`.
    pub request: Map<String, Value>,
}

impl ModelEntry {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.context_window.is_none_or(|window| window >= 512),
            "context_window is below 512"
        );
        if let Some(price) = self.price {
            let all = [
                Some(price.input),
                price.cached,
                price.cache_write,
                Some(price.output),
            ];
            ensure!(
                all.into_iter()
                    .flatten()
                    .all(|dollars| (0.0..1e9).contains(&dollars)),
                "a price is a number of US dollars for a million tokens, from 0"
            );
        }
        super::check_seconds(self.stall_timeout_s)
    }

    /// Whether it says where the model is. If not, it only describes a model at the default endpoint.
    pub fn names_server(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }

    pub fn has_key(&self) -> bool {
        self.api_key.is_some() || self.api_key_env.is_some()
    }
}

/// US dollars for a million tokens. What is not given costs the same as other input.
#[derive(Clone, Copy, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table, such as { input = 0.3, output = 1.2 }"
)]
pub struct Price {
    pub input: f64,
    pub cached: Option<f64>,
    pub cache_write: Option<f64>,
    pub output: f64,
}

impl Price {
    pub fn cost_of(&self, usage: &Usage) -> f64 {
        let fresh_tokens = usage
            .input_tokens
            .saturating_sub(usage.cached_tokens)
            .saturating_sub(usage.cache_write_tokens);
        let millionths = fresh_tokens as f64 * self.input
            + usage.cached_tokens as f64 * self.cached.unwrap_or(self.input)
            + usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input)
            + usage.output_tokens as f64 * self.output;
        millionths / 1e6
    }

    /// What writing a token to the cache costs, over what reading it does.
    pub fn cache_write_ratio(&self) -> Option<f64> {
        let read = self.cached.filter(|dollars| *dollars > 0.0)?;
        Some(self.cache_write.unwrap_or(self.input) / read)
    }
}
