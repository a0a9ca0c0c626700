//! What the environment, or a `.env`, says about the endpoint.

use super::{Key, Source};
use crate::config::Environment;
use crate::config::providers::{PROVIDERS, Provider};

pub const MODEL_API_KEY: &str = "MODEL_API_KEY";
pub const MODEL_NAMES: [&str; 2] = ["MODEL_NAME", "OPENAI_MODEL"];

/// A key's variable, and those that may name the URL that it belongs to.
#[derive(Clone, Copy)]
pub struct Row {
    pub key: &'static str,
    pub urls: &'static [&'static str],
}

const OURS: Row = Row {
    key: MODEL_API_KEY,
    urls: &["MODEL_BASE_URL"],
};
const OPENAIS: Row = Row {
    key: "OPENAI_API_KEY",
    urls: &["OPENAI_BASE_URL", "OPENAI_API_URL"],
};

impl Row {
    fn of_provider(provider: &'static Provider) -> Option<Self> {
        Some(Self {
            key: provider.key_variable?,
            urls: provider.url_variable.as_slice(),
        })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let of_providers = PROVIDERS.iter().filter_map(Self::of_provider);
        [OURS, OPENAIS].into_iter().chain(of_providers)
    }
}

pub fn is_endpoint_variable(name: &str) -> bool {
    MODEL_NAMES.contains(&name) || Row::all().any(|row| row.key == name || row.urls.contains(&name))
}

/// A row's values. If it has both, the key is for that URL alone.
pub struct Pair<'a> {
    pub key: Option<Key>,
    pub url: Option<(&'a str, Source)>,
}

impl Pair<'_> {
    fn is_set(&self) -> bool {
        self.key.is_some() || self.url.is_some()
    }
}

#[derive(Clone, Copy)]
pub struct Variables<'a> {
    pub values: &'a Environment,
    /// Makes a variable's name into its source.
    pub source: fn(String) -> Source,
}

impl<'a> Variables<'a> {
    fn get(&self, name: &str) -> Option<(&'a str, Source)> {
        Some((self.values.get(name)?, (self.source)(name.to_owned())))
    }

    pub fn key(&self, name: &str) -> Option<Key> {
        let (value, source) = self.get(name)?;
        let value = value.to_owned();
        Some(Key { value, source })
    }

    fn pair(&self, row: Row) -> Pair<'a> {
        Pair {
            key: self.key(row.key),
            url: row.urls.iter().find_map(|name| self.get(name)),
        }
    }

    /// The variables for any endpoint: ours if one of them is set, or else OpenAI's.
    pub fn general_pair(&self) -> Pair<'a> {
        let ours = self.pair(OURS);
        if ours.is_set() {
            ours
        } else {
            self.pair(OPENAIS)
        }
    }

    /// Every row that binds a key to a URL.
    pub fn bound_pairs(&self) -> Vec<Pair<'a>> {
        let mut pairs: Vec<Pair> = Row::all().map(|row| self.pair(row)).collect();
        pairs.retain(|pair| pair.key.is_some() && pair.url.is_some());
        pairs
    }

    pub fn relay_of(&self, provider: &Provider) -> Option<(&'a str, Source)> {
        self.get(provider.url_variable?)
    }

    pub fn model(&self) -> Option<&'a str> {
        let [ours, openais] = MODEL_NAMES.map(|name| self.values.get(name));
        if self.pair(OURS).is_set() {
            ours
        } else {
            ours.or(openais)
        }
    }

    /// The first provider with a default model whose key is set. OpenAI's key is in `general_pair`.
    pub fn provider_with_key(&self) -> Option<&'static Provider> {
        PROVIDERS[1..].iter().find(|provider| {
            let key = provider.key_variable.and_then(|name| self.values.get(name));
            key.is_some() && provider.default_model.is_some()
        })
    }
}
