//! Which model, at which URL, with which key. Invariant: a key goes to its own endpoint only.

mod choose;
#[cfg(test)]
mod tests;
pub(super) mod variables;

use std::fmt;
use std::time::Duration;

use anyhow::Result;
pub(super) use choose::Chooser;
use reqwest::Url;
use serde_json::{Map, Value};

use super::Settings;
use super::providers::Provider;
use super::providers::catalog::{self, Facts};
use super::sections::model::Price;
use crate::types::reply::Api;

pub const LOCAL: &str = "local";

pub enum Choice {
    /// The embedded model: a repository or a folder, or the default one.
    Local(Option<String>),
    Remote(Box<Endpoint>),
}

#[derive(Clone)]
pub struct Endpoint {
    pub base_url: Url,
    pub url_source: Source,
    pub key: Option<Key>,
    /// `None` to take what the server has loaded.
    pub model: Option<String>,
    pub provider: Option<&'static Provider>,
    pub api: Api,
    /// As the settings state it.
    pub window: Option<usize>,
    /// As the settings state it.
    pub price: Option<Price>,
    pub stall_timeout: Duration,
    /// Further fields for every request.
    pub request: Map<String, Value>,
    pub effort: Option<String>,
    pub temperature: Option<f64>,
}

impl Endpoint {
    /// Whether it has this provider's preset.
    pub fn is_at(&self, provider: &str) -> bool {
        self.provider.is_some_and(|own| own.name == provider)
    }

    /// What the shipped table says about its model. The same name may mean anything at an unknown server.
    pub fn facts(&self) -> Option<Facts> {
        catalog::find(self.provider?.name, self.model.as_deref()?)
    }

    /// Whether the cost of its replies will be known, or estimated.
    pub fn has_price(&self) -> bool {
        self.price.is_some()
            || self.provider.is_some_and(|provider| provider.reports_cost)
            || self
                .facts()
                .is_some_and(|facts| facts.price_at(0).is_some())
    }
}

#[derive(Clone, PartialEq)]
pub struct Key {
    pub value: String,
    pub source: Source,
}

impl Key {
    fn variable(&self) -> Option<&str> {
        match &self.source {
            Source::Environment(name) | Source::Dotenv(name) => Some(name),
            _ => None,
        }
    }
}

/// Where a URL or a key was given.
#[derive(Clone, PartialEq)]
pub enum Source {
    Flag,
    /// `[models.NAME]`.
    Entry(String),
    Environment(String),
    Dotenv(String),
    /// A provider's preset, chosen because its key is set.
    Preset(&'static str),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flag => write!(f, "a flag"),
            Self::Entry(name) => write!(f, "[models.{name}]"),
            Self::Environment(variable) => write!(f, "{variable}"),
            Self::Dotenv(variable) => write!(f, "{variable} in .env"),
            Self::Preset(name) => write!(f, "the provider {name}"),
        }
    }
}

/// The error when no source names a model at all.
#[derive(Debug)]
pub struct NothingSet;

impl fmt::Display for NothingSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            "no model is set up. Choose one of:\n  \
            - set OPENAI_API_KEY, DEEPSEEK_API_KEY or another provider's key, in the environment or in .env\n  \
            - use a server of your own: --provider ollama, or --base-url URL\n  \
            - add --local for the embedded model, which needs no key\n  \
            - run `agent setup` on a terminal to be guided",
        )
    }
}

impl Settings {
    pub(super) fn chooser(&self) -> Chooser<'_> {
        Chooser {
            options: &self.options,
            file: &self.file,
            environment: &self.environment,
            dotenv: &self.dotenv.variables,
            dotenv_is_trusted: self.dotenv.is_trusted,
        }
    }

    /// The model of a run, as flags, variables and files choose it.
    pub(crate) fn main_model(&self) -> Result<Choice> {
        self.chooser().choose(None)
    }

    /// A model that the settings name: an entry under `[models]`, or an id at the default endpoint.
    pub(crate) fn model_named(&self, name: &str) -> Result<Choice> {
        self.chooser().choose(Some(name))
    }

    /// The model that a flag or a variable names, and which of them does.
    pub(super) fn model_outside_files(&self) -> Option<(String, &'static str)> {
        let [environment, dotenv] = self.chooser().variables();
        let models = [
            (self.options.model.as_deref(), "a flag"),
            (environment.model(), "the environment"),
            (dotenv.model(), ".env"),
        ];
        models
            .into_iter()
            .find_map(|(model, source)| Some((model?.to_owned(), source)))
    }
}
