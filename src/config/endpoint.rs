//! Which model, at which URL, with which key. Invariant: a key goes to its own endpoint only.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

use super::providers::{self, OPENAI, PROVIDERS, Provider};
use super::sections::model::{Api, ModelEntry, Price};
use super::{Environment, Settings};

pub const LOCAL: &str = "local";

/// Key, URLs and model. A row counts when its key or a URL is set, and then the next is ignored.
const ROWS: [(&str, &[&str], &str); 2] = [
    ("MODEL_API_KEY", &["MODEL_BASE_URL"], "MODEL_NAME"),
    (
        "OPENAI_API_KEY",
        &["OPENAI_BASE_URL", "OPENAI_API_URL"],
        "OPENAI_MODEL",
    ),
];

const NOTHING_SET: &str = "no model is set up. Choose one of:\n  \
    - set OPENAI_API_KEY, DEEPSEEK_API_KEY or another provider's key, in the environment or in .env\n  \
    - use a server of your own: --provider ollama, or --base-url URL\n  \
    - add --local for the embedded model, which needs no key\n  \
    - run `agent setup` on a terminal to be guided";

pub fn is_endpoint_variable(name: &str) -> bool {
    ROWS.iter()
        .any(|(key, urls, model)| name == *key || urls.contains(&name) || name == *model)
        || PROVIDERS
            .iter()
            .any(|provider| provider.key_variable == Some(name))
}

pub enum Choice {
    /// The embedded model: a repository or a folder, or the default one.
    Local(Option<String>),
    Remote(Box<Endpoint>),
}

#[derive(Clone)]
pub struct Endpoint {
    pub base_url: Url,
    pub url_source: String,
    pub key: Option<Key>,
    /// `None` to take what the server has loaded.
    pub model: Option<String>,
    pub provider: Option<&'static Provider>,
    pub api: Api,
    pub window: Option<usize>,
    pub price: Option<Price>,
    pub stall_timeout: Duration,
    pub request: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone)]
pub struct Key {
    pub value: String,
    /// Such as `OPENAI_API_KEY in .env`.
    pub source: String,
}

/// What the environment, or a `.env`, says about the endpoint.
#[derive(Default)]
pub(super) struct Source {
    pub key: Option<Key>,
    /// With the variable that named it.
    pub url: Option<(String, String)>,
    pub model: Option<String>,
}

impl Source {
    pub fn read(variables: &Environment, place: &str) -> Self {
        let row = |(key, urls, model): &(&str, &[&str], &str)| Self {
            key: variables.key(key, place),
            url: urls
                .iter()
                .find_map(|name| Some((variables.get(name)?.to_owned(), format!("{name}{place}")))),
            model: variables
                .get(ROWS[0].2)
                .or(variables.get(model))
                .map(str::to_owned),
        };
        ROWS.iter()
            .map(row)
            .find(|source| source.key.is_some() || source.url.is_some())
            .unwrap_or_else(|| row(&ROWS[1]))
    }
}

impl Environment {
    fn key(&self, name: &str, place: &str) -> Option<Key> {
        Some(Key {
            value: self.get(name)?.to_owned(),
            source: format!("{name}{place}"),
        })
    }

    /// The first provider that has its usual key variable set, OpenAI aside.
    pub(super) fn keyed_provider(&self) -> Option<&'static Provider> {
        let has_key = |provider: &&Provider| {
            provider
                .key_variable
                .is_some_and(|name| self.get(name).is_some())
        };
        PROVIDERS[1..]
            .iter()
            .filter(|provider| provider.default_model.is_some())
            .find(has_key)
    }
}

impl Settings {
    fn sources(&self) -> [Source; 2] {
        [
            Source::read(&self.environment, ""),
            Source::read(&self.dotenv, " in .env"),
        ]
    }

    /// The model of a run, as flags, variables and files choose it.
    pub(crate) fn main_model(&self) -> Result<Choice> {
        let flagged = self.options.model.as_deref().filter(|name| *name != "auto");
        match flagged {
            _ if self.options.local => Ok(Choice::Local(
                flagged.filter(|name| *name != LOCAL).map(str::to_owned),
            )),
            Some(name) if self.brings_endpoint(name) => self.choose(Some(name), true),
            Some(name) => self.at_default_endpoint(name),
            None => match self.default_model() {
                Some(name) if !self.brings_endpoint(&name) => self.at_default_endpoint(&name),
                name => self.choose(name.as_deref(), true),
            },
        }
    }

    /// A model that the settings name: an entry under `[models]`, or an id at the default endpoint.
    pub(crate) fn model_named(&self, name: &str) -> Result<Choice> {
        if self.brings_endpoint(name) {
            self.choose(Some(name), false)
        } else {
            self.at_default_endpoint(name)
        }
    }

    fn brings_endpoint(&self, name: &str) -> bool {
        name == LOCAL
            || self
                .file
                .models
                .get(name)
                .is_some_and(|entry| entry.provider.is_some() || entry.base_url.is_some())
    }

    /// The model that variables or settings name. It belongs to their endpoint, not to a provider given by flag.
    fn default_model(&self) -> Option<String> {
        let sources = self.sources();
        let url_elsewhere =
            self.options.base_url.is_some() || sources.iter().any(|source| source.url.is_some());
        let configured = self
            .file
            .model
            .clone()
            .filter(|name| name != "auto" && !(url_elsewhere && self.brings_endpoint(name)));
        sources
            .into_iter()
            .find_map(|source| source.model)
            .or(configured)
            .filter(|_| self.options.provider.is_none())
    }

    fn at_default_endpoint(&self, name: &str) -> Result<Choice> {
        // A variable may name a model alone, and leave the endpoint to the settings.
        let only_in_settings = || {
            let flagged = self.options.provider.is_some() || self.options.base_url.is_some();
            !flagged
                && self
                    .endpoint_of_variables()
                    .is_err_and(|error| error.is::<NothingSet>())
        };
        let configured = self.file.model.clone().filter(|_| only_in_settings());
        let default = self
            .default_model()
            .into_iter()
            .chain(configured)
            .find(|default| self.brings_endpoint(default));
        let entry = self.file.models.get(name).cloned().unwrap_or_default();
        match default
            .map(|default| self.choose(Some(&default), true))
            .transpose()?
        {
            Some(Choice::Remote(main))
                if entry.api_key.is_none() && entry.api_key_env.is_none() =>
            {
                let (model, provider) = (
                    Some(entry.name.clone().unwrap_or_else(|| name.into())),
                    main.provider,
                );
                Ok(Choice::Remote(
                    Endpoint {
                        model,
                        provider,
                        ..endpoint(main.base_url, main.url_source, main.key, &entry)
                    }
                    .into(),
                ))
            }
            _ => self.choose(Some(name), true),
        }
    }

    fn choose(&self, name: Option<&str>, with_flags: bool) -> Result<Choice> {
        let found = name.and_then(|name| self.file.models.get(name));
        let mut entry = found.cloned().unwrap_or_default();
        // An entry that names a server but no model takes that server's default.
        let is_server = entry.provider.is_some() || entry.base_url.is_some();
        entry.name = entry
            .name
            .or(name.filter(|_| !is_server).map(str::to_owned));
        let mut url_source = format!("[models.{}]", name.unwrap_or_default());
        if with_flags && (self.options.provider.is_some() || self.options.base_url.is_some()) {
            (entry.provider, entry.base_url) =
                (self.options.provider.clone(), self.options.base_url.clone());
            (entry.api_key, entry.api_key_env, url_source) = (None, None, "a flag".into());
        }
        if entry.provider.as_deref() == Some(LOCAL) || (found.is_none() && name == Some(LOCAL)) {
            return Ok(Choice::Local(entry.name.filter(|name| name != LOCAL)));
        }
        let named = entry
            .provider
            .as_deref()
            .map(providers::named)
            .transpose()?;
        let (url, url_source, key) = match entry
            .base_url
            .as_deref()
            .or(named.map(|provider| provider.base_url))
        {
            Some("") => {
                bail!("this provider has a URL for each account; give it as --base-url or base_url")
            }
            Some(url) => {
                let url = parse_url(url, &url_source)?;
                let key = self.key_for(&url, named, url_source == "a flag" && named.is_none());
                (url, url_source, key)
            }
            None => self.endpoint_of_variables()?,
        };
        let own_key = match (&entry.api_key, &entry.api_key_env) {
            (Some(value), _) => {
                let way_out = if name.is_some_and(|name| name.starts_with(super::CHOSEN_MODEL)) {
                    " (`agent setup` changes it)"
                } else {
                    ""
                };
                Some(Key {
                    value: self.environment.expand(value)?,
                    source: format!("api_key in {url_source}{way_out}"),
                })
            }
            (_, Some(variable)) => Some(
                self.key_named(variable)
                    .with_context(|| format!("{variable} is not set; {url_source} needs it"))?,
            ),
            _ => None,
        };
        let mut endpoint = endpoint(url, url_source, own_key.or(key), &entry);
        endpoint.provider = named.or(endpoint.provider);
        if let Some(provider) = endpoint
            .provider
            .filter(|provider| provider.default_model.is_some())
        {
            let needs_key =
                endpoint.key.is_none() && providers::serving(&endpoint.base_url).is_some();
            ensure!(
                !needs_key,
                "{} needs a key; set {}",
                provider.name,
                provider.key_variable.unwrap_or_default()
            );
            endpoint.model = endpoint.model.or(provider.default_model.map(str::to_owned));
        }
        if let Some(key) = &endpoint.key {
            ensure!(
                key.value.bytes().all(|b| b.is_ascii_graphic()),
                "{} holds a space or a character that no key has",
                key.source
            );
        }
        Ok(Choice::Remote(endpoint.into()))
    }

    fn key_named(&self, variable: &str) -> Option<Key> {
        self.environment
            .key(variable, "")
            .or_else(|| self.dotenv.key(variable, " in .env"))
    }

    /// The key that belongs to `url`. With `any_unbound`, a key that was set with no URL will do.
    fn key_for(&self, url: &Url, named: Option<&Provider>, any_unbound: bool) -> Option<Key> {
        let sources = self.sources();
        let points_here = |source: &Source| {
            source.url.as_ref().is_some_and(|(own, place)| {
                parse_url(own, place).is_ok_and(|own| own.origin() == url.origin())
            })
        };
        let bound_elsewhere = |key: &Key| {
            sources.iter().any(|s| {
                s.url.is_some()
                    && !points_here(s)
                    && s.key.as_ref().is_some_and(|own| own.source == key.source)
            })
        };
        let provider = named.or(providers::serving(url));
        let usual = provider
            .and_then(|provider| self.key_named(provider.key_variable?))
            .filter(|key| !bound_elsewhere(key));
        let paired = sources
            .iter()
            .filter(|source| points_here(source))
            .find_map(|source| source.key.clone());
        let unbound = sources
            .iter()
            .filter(|source| any_unbound && source.url.is_none())
            .find_map(|source| source.key.clone());
        paired.or(usual).or(unbound)
    }

    fn endpoint_of_variables(&self) -> Result<(Url, String, Option<Key>)> {
        let sources = self.sources();
        if let Some(((url, place), key)) = sources
            .iter()
            .find_map(|source| Some((source.url.as_ref()?, source.key.clone())))
        {
            let url = parse_url(url, place)?;
            let key = key.or_else(|| self.key_for(&url, None, true));
            return Ok((url, place.clone(), key));
        }
        let (provider, key) = match sources.into_iter().find_map(|source| source.key) {
            Some(key) => {
                ensure!(
                    !key.source.starts_with(ROWS[0].0),
                    "{} is set, but not MODEL_BASE_URL, which says where it belongs",
                    key.source
                );
                (OPENAI, Some(key))
            }
            None => {
                let provider = self
                    .environment
                    .keyed_provider()
                    .or(self.dotenv.keyed_provider())
                    .context(NothingSet)?;
                (
                    provider,
                    provider
                        .key_variable
                        .and_then(|variable| self.key_named(variable)),
                )
            }
        };
        Ok((
            provider.base_url.parse()?,
            format!("the provider {}", provider.name),
            key,
        ))
    }
}

/// The error when no source names a model at all.
#[derive(Debug)]
pub struct NothingSet;

impl std::fmt::Display for NothingSet {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(NOTHING_SET)
    }
}

fn endpoint(base_url: Url, url_source: String, key: Option<Key>, entry: &ModelEntry) -> Endpoint {
    Endpoint {
        provider: providers::serving(&base_url),
        base_url,
        url_source,
        key,
        model: entry.name.clone(),
        api: entry.api,
        window: entry.context_window,
        price: entry.price,
        stall_timeout: Duration::from_secs_f64(entry.stall_timeout_s.unwrap_or(120.0)),
        request: entry.request.clone(),
    }
}

fn parse_url(text: &str, source: &str) -> Result<Url> {
    let with_scheme = |scheme: &str| Url::parse(&format!("{scheme}://{text}"));
    let url = match with_scheme("http") {
        _ if text.contains("://") => Url::parse(text),
        Ok(url) if crate::util::net::is_loopback(&url) => Ok(url),
        _ => with_scheme("https"),
    };
    let url = url
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("the base URL from {source} is not an http:// or https:// URL"))
}

impl Settings {
    pub(super) fn model_outside_files(&self) -> Option<(String, &'static str)> {
        let [own, dotenv] = self.sources();
        let models = [
            (self.options.model.clone(), "a flag"),
            (own.model, "the environment"),
            (dotenv.model, ".env"),
        ];
        models
            .into_iter()
            .find_map(|(model, source)| Some((model?, source)))
    }
}
