//! Chooses the endpoint: flags, settings and variables each offer a candidate, and the first in rank is taken.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::Url;

use super::variables::{MODEL_API_KEY, Pair, Variables};
use super::{Choice, Endpoint, Key, LOCAL, NothingSet, Source};
use crate::config::file::File;
use crate::config::providers::{self, OPENAI, Provider};
use crate::config::sections::model::ModelEntry;
use crate::config::{Environment, Options};
use crate::types::reply::Api;
use crate::util::{net, text};

/// A model may think for minutes and send nothing meanwhile.
const STALL_TIMEOUT_S: f64 = 600.0;

/// All that the choice depends on.
#[derive(Clone, Copy)]
pub struct Chooser<'a> {
    pub options: &'a Options,
    pub file: &'a File,
    pub environment: &'a Environment,
    pub dotenv: &'a Environment,
    pub dotenv_is_trusted: bool,
}

/// An entry under `[models]`, with its name.
type Named<'a> = (&'a str, &'a ModelEntry);

/// A server that some source offers.
enum Candidate<'a> {
    /// `--provider`, `--base-url` or both.
    Flags,
    Entry(Named<'a>),
    /// A URL in a variable, with the key beside it.
    Url(&'a str, Source, Option<Key>),
    /// `OPENAI_API_KEY` or `MODEL_API_KEY` with no URL.
    LoneKey(Key),
    /// A provider whose usual key is set.
    Preset(&'static Provider),
}

/// A candidate, worked out.
struct Server<'a> {
    url: Option<&'a str>,
    source: Source,
    provider: Option<&'static Provider>,
    /// The key that was given together with it.
    key: Option<Key>,
    /// Whether a key that was set with no URL may be meant for it. The settings' servers have keys of their own.
    takes_lone_key: bool,
    api: Option<Api>,
}

impl<'a> Chooser<'a> {
    /// The main model, or else the one that the settings call `side_model`.
    pub fn choose(&self, side_model: Option<&'a str>) -> Result<Choice> {
        let name = side_model.or_else(|| self.main_name());
        if side_model.is_none() && self.options.local {
            return Ok(local(self.flagged_name()));
        }
        let entry = name.and_then(|name| self.entry(name));
        if name == Some(LOCAL) && entry.is_none() {
            return Ok(local(None));
        }
        let model = match entry {
            // An entry that names a server but no model takes that server's default.
            Some((_, entry)) if entry.names_server() => entry.name.as_deref(),
            Some((name, entry)) => entry.name.as_deref().or(Some(name)),
            None => name,
        };
        let candidates = self.candidates(entry, side_model.is_some());
        let Some(candidate) = candidates.into_iter().next() else {
            return Err(self.no_server_for(name));
        };
        if self.provider_named_by(&candidate) == Some(LOCAL) {
            return Ok(local(model));
        }
        let server = self.server(candidate, entry)?;
        let described = entry.map(|(_, entry)| entry.clone()).unwrap_or_default();
        Ok(Choice::Remote(
            self.endpoint(server, model, described)?.into(),
        ))
    }

    /// A name that is no entry is taken for a model's id, but it may be an entry's name misspelt.
    fn no_server_for(&self, name: Option<&str>) -> anyhow::Error {
        let entries = &self.file.models;
        match name {
            Some(name) if !entries.is_empty() && !entries.contains_key(name) => {
                let nearest = text::did_you_mean(name, entries.keys().map(String::as_str));
                anyhow!("the settings have no [models.{name}].{nearest} Otherwise, {NothingSet}")
            }
            _ => anyhow::Error::msg(NothingSet),
        }
    }

    /// The servers on offer for the model of `entry`, the best first.
    fn candidates(&self, entry: Option<Named<'a>>, is_side_model: bool) -> Vec<Candidate<'a>> {
        let own_server = entry.filter(|(_, entry)| entry.names_server());
        let mut ranked = Vec::new();
        // The flags are about the main model, so a side model with a server of its own keeps it.
        let has_flags = self.options.provider.is_some() || self.options.base_url.is_some();
        if has_flags && !(is_side_model && own_server.is_some()) {
            ranked.push(Candidate::Flags);
        }
        ranked.extend(own_server.map(Candidate::Entry));

        // A model with a key of its own does not borrow another entry's server.
        let may_borrow = !entry.is_some_and(|(_, entry)| entry.has_key());
        let borrowed = |name: Option<&'a str>| {
            let (name, entry) = self.entry(name?)?;
            let is_remote = entry.names_server() && entry.provider.as_deref() != Some(LOCAL);
            (may_borrow && is_remote).then_some(Candidate::Entry((name, entry)))
        };
        ranked.extend(borrowed(self.default_name()));

        let [environment, dotenv] = self.variables();
        for Pair { key, url } in [environment.general_pair(), dotenv.general_pair()] {
            ranked.extend(url.map(|(url, source)| Candidate::Url(url, source, key)));
        }
        let lone_key = |variables: Variables| variables.general_pair().key.map(Candidate::LoneKey);
        let preset = |variables: Variables| variables.provider_with_key().map(Candidate::Preset);
        // A variable may name a model alone, and leave the server to the settings.
        let configured = borrowed(self.file.model.as_deref());
        let by_keys = if self.dotenv_is_trusted {
            [
                lone_key(environment),
                lone_key(dotenv),
                preset(environment),
                preset(dotenv),
                configured,
            ]
        } else {
            [
                lone_key(environment),
                preset(environment),
                configured,
                lone_key(dotenv),
                preset(dotenv),
            ]
        };
        ranked.extend(by_keys.into_iter().flatten());
        ranked
    }

    /// Whether anything chooses where the main model is. A bare `--base-url` does not say whose server that is.
    pub fn has_endpoint(&self) -> bool {
        let name = self.main_name();
        let mut candidates = self.candidates(name.and_then(|name| self.entry(name)), false);
        candidates.retain(|candidate| !matches!(candidate, Candidate::Flags));
        self.options.provider.is_some() || name == Some(LOCAL) || !candidates.is_empty()
    }

    pub(super) fn variables(&self) -> [Variables<'a>; 2] {
        [
            Variables {
                values: self.environment,
                source: Source::Environment,
            },
            Variables {
                values: self.dotenv,
                source: Source::Dotenv,
            },
        ]
    }

    fn entry(&self, name: &str) -> Option<Named<'a>> {
        let (name, entry) = self.file.models.get_key_value(name)?;
        Some((name, entry))
    }

    fn flagged_name(&self) -> Option<&'a str> {
        self.options.model.as_deref().filter(|name| *name != "auto")
    }

    fn main_name(&self) -> Option<&'a str> {
        self.flagged_name().or_else(|| self.default_name())
    }

    /// The model that variables or settings name. It belongs to their endpoint, not to a provider given by flag.
    fn default_name(&self) -> Option<&'a str> {
        if self.options.provider.is_some() {
            return None;
        }
        let variables = self.variables();
        if let Some(name) = variables.iter().find_map(Variables::model) {
            return Some(name);
        }
        let name = self.file.model.as_deref().filter(|name| *name != "auto")?;
        let has_server = name == LOCAL
            || self
                .entry(name)
                .is_some_and(|(_, entry)| entry.names_server());
        let url_elsewhere = self.options.base_url.is_some()
            || variables.iter().any(|set| set.general_pair().url.is_some());
        if has_server && url_elsewhere {
            None
        } else {
            Some(name)
        }
    }

    fn provider_named_by(&self, candidate: &Candidate<'a>) -> Option<&'a str> {
        match candidate {
            Candidate::Flags => self.options.provider.as_deref(),
            Candidate::Entry((_, entry)) => entry.provider.as_deref(),
            Candidate::Url(..) => None,
            Candidate::LoneKey(_) => Some(OPENAI.name),
            Candidate::Preset(provider) => Some(provider.name),
        }
    }

    fn server(&self, candidate: Candidate<'a>, entry: Option<Named<'a>>) -> Result<Server<'a>> {
        let provider = self
            .provider_named_by(&candidate)
            .map(providers::named)
            .transpose()?;
        // A flag moves the model to another server, where the entry's key does not belong.
        let key_of_entry = match (&candidate, entry) {
            (Candidate::Flags, _) | (_, None) => None,
            (_, Some(entry)) => self.key_of_entry(entry)?,
        };
        let mut server = Server {
            url: None,
            source: Source::Flag,
            provider,
            key: None,
            takes_lone_key: false,
            api: None,
        };
        match candidate {
            Candidate::Flags => {
                server.url = self.options.base_url.as_deref();
                server.takes_lone_key = provider.is_none();
            }
            Candidate::Entry((name, entry)) => {
                server.url = entry.base_url.as_deref();
                server.source = Source::Entry(name.to_owned());
                server.key = self.key_of_entry((name, entry))?;
                server.api = entry.api;
            }
            Candidate::Url(url, source, key) => {
                server.url = Some(url);
                server.source = source;
                server.key = key;
                server.takes_lone_key = true;
            }
            Candidate::LoneKey(key) => {
                ensure!(
                    key.variable() != Some(MODEL_API_KEY),
                    "{} is set, but not MODEL_BASE_URL, which says where it belongs",
                    key.source
                );
                server.source = Source::Preset(OPENAI.name);
                server.key = Some(key);
            }
            Candidate::Preset(provider) => server.source = Source::Preset(provider.name),
        }
        server.key = key_of_entry.or(server.key);
        self.follow_relay(&mut server);
        Ok(server)
    }

    /// A variable such as `ANTHROPIC_BASE_URL` moves a provider to a relay, unless it has some other key than the usual.
    fn follow_relay(&self, server: &mut Server<'a>) {
        let Some(provider) = server.provider else {
            return;
        };
        let usual_key = provider.key_variable.and_then(|name| self.key_named(name));
        let has_other_key = match (&server.key, usual_key) {
            (Some(key), Some(usual)) => key.value != usual.value,
            (key, _) => key.is_some(),
        };
        if server.url.is_some() || has_other_key {
            return;
        }
        if let Some((url, source)) = self
            .variables()
            .iter()
            .find_map(|set| set.relay_of(provider))
        {
            server.url = Some(url);
            server.source = source;
            server.key = None;
        }
    }

    fn endpoint(&self, server: Server, model: Option<&str>, entry: ModelEntry) -> Result<Endpoint> {
        let preset_url = server.provider.map_or("", |provider| provider.base_url);
        let base_url = match server.url.unwrap_or(preset_url) {
            "" => {
                bail!("this provider has a URL for each account; give it as --base-url or base_url")
            }
            url => parse_url(url, &server.source)?,
        };
        let at_url = providers::serving(&base_url);
        let provider = server.provider.or(at_url);
        let key = server
            .key
            .or_else(|| self.key_for(&base_url, provider, server.takes_lone_key));
        if let Some(key) = &key {
            ensure!(
                key.value.bytes().all(|byte| byte.is_ascii_graphic()),
                "the key from {} holds a space or a character that no key has",
                key.source
            );
        } else if let Some(provider) = provider
            && at_url.is_some_and(|hosted| hosted.default_model.is_some())
        {
            let variable = provider.key_variable.unwrap_or(MODEL_API_KEY);
            bail!(
                "{} needs a key; set {variable}, with no other URL beside it",
                provider.name
            );
        }
        let api = entry.api.or(server.api).or(api_in_path(&base_url));
        let stall_timeout = entry.stall_timeout_s.unwrap_or(STALL_TIMEOUT_S);
        Ok(Endpoint {
            base_url,
            url_source: server.source,
            key,
            model: model
                .or(provider.and_then(|provider| provider.default_model))
                .map(str::to_owned),
            provider,
            api: api
                .or(provider.map(|provider| provider.api))
                .unwrap_or_default(),
            window: entry.context_window,
            price: entry.price,
            stall_timeout: Duration::from_secs_f64(stall_timeout),
            request: entry.request,
            effort: self.options.effort.clone(),
            temperature: self.options.temperature,
        })
    }

    fn key_named(&self, variable: &str) -> Option<Key> {
        self.variables().iter().find_map(|set| set.key(variable))
    }

    fn key_of_entry(&self, (name, entry): Named) -> Result<Option<Key>> {
        let source = Source::Entry(name.to_owned());
        if let Some(written) = &entry.api_key {
            let value = self.environment.expand(written)?;
            return Ok(Some(Key { value, source }));
        }
        let Some(variable) = &entry.api_key_env else {
            return Ok(None);
        };
        if let Some(key) = self.key_named(variable) {
            return Ok(Some(key));
        }
        // People paste the key itself here, and that must not be shown.
        let is_usual_in_names = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        if variable.chars().all(is_usual_in_names) {
            bail!("{variable} is not set; {source} needs it");
        }
        bail!(
            "the variable that api_key_env names in {source} is not set; a key itself goes in api_key"
        )
    }

    /// The key in a variable that belongs to `url`.
    fn key_for(&self, url: &Url, provider: Option<&Provider>, takes_lone_key: bool) -> Option<Key> {
        let variables = self.variables();
        let bound: Vec<Pair> = variables.iter().flat_map(Variables::bound_pairs).collect();
        for pair in &bound {
            if let Some((own, source)) = &pair.url
                && parse_url(own, source).is_ok_and(|own| own.origin() == url.origin())
            {
                return pair.key.clone();
            }
        }
        let usual = provider.and_then(|provider| self.key_named(provider.key_variable?));
        let lone = variables.iter().map(|set| set.general_pair().key);
        let mut keys: Vec<Option<Key>> = vec![usual];
        if takes_lone_key {
            keys.extend(lone);
        }
        let is_bound_elsewhere =
            |key: &Key| bound.iter().any(|pair| pair.key.as_ref() == Some(key));
        keys.into_iter()
            .flatten()
            .find(|key| !is_bound_elsewhere(key))
    }
}

fn local(name: Option<&str>) -> Choice {
    Choice::Local(name.filter(|name| *name != LOCAL).map(str::to_owned))
}

/// A base URL that ends in a resource says which API the user means.
fn api_in_path(url: &Url) -> Option<Api> {
    match url.path().trim_end_matches('/').rsplit('/').next()? {
        "completions" => Some(Api::Chat),
        "responses" => Some(Api::Responses),
        "messages" => Some(Api::Messages),
        _ => None,
    }
}

/// With no scheme, a URL is `https`, unless it is on this machine.
fn parse_url(text: &str, source: &Source) -> Result<Url> {
    let parsed = if text.contains("://") {
        Url::parse(text)
    } else {
        match Url::parse(&format!("http://{text}")) {
            Ok(url) if net::is_loopback(&url) => Ok(url),
            _ => Url::parse(&format!("https://{text}")),
        }
    };
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => bail!("the base URL from {source} is not an http:// or https:// URL"),
    }
}
