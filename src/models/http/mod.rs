//! A model at an HTTP endpoint, whichever wire it speaks.

mod address;
mod listing;
mod ollama;
mod stream;
mod surrogates;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Map, Value};

use super::cures;
use super::refusal::{Refusal, without_credentials};
use super::wires::{self, Assembled, Outgoing};
use crate::config::endpoint::Endpoint;
use crate::config::providers::catalog::Facts;
use crate::secrets::Secrets;
use crate::types::model::{Delta, Failure, Model, ModelError, ModelInfo, Profile, Request, Sink};
use crate::types::reply::{Api, Ending, Quirk, Reply, Timing, Usage, Via};
use crate::util::net::Http;
use crate::util::sync::Locked;

/// After this long, a server or a proxy may have closed a kept connection.
const IDLE: Duration = Duration::from_secs(30);
/// At Anthropic, writing to the cache costs 1.25 times the price of input, and reading a tenth.
const USUAL_WRITE_RATIO_ON_MESSAGES: f64 = 12.5;

pub struct HttpModel {
    endpoint: Endpoint,
    http: Http,
    secrets: Arc<Secrets>,
    /// What the shipped table says about this model at this provider.
    facts: Option<Facts>,
    learned: Mutex<Learned>,
    /// When `prepare` last asked the server.
    prepared: tokio::sync::Mutex<Option<Instant>>,
}

/// What the server has shown about itself.
struct Learned {
    model: Option<String>,
    window: Option<usize>,
    quirks: BTreeSet<Quirk>,
    /// When the last request was answered, if it was. Its connection may still be open.
    answered: Option<Instant>,
}

impl HttpModel {
    pub fn new(endpoint: Endpoint, http: Http, secrets: Arc<Secrets>) -> Self {
        let known_quirks = endpoint
            .provider
            .map_or(&[][..], |provider| provider.quirks);
        let learned = Learned {
            model: endpoint.model.clone(),
            window: endpoint.window,
            quirks: known_quirks.iter().copied().collect(),
            answered: None,
        };
        Self {
            facts: endpoint.facts(),
            endpoint,
            http,
            secrets,
            learned: Mutex::new(learned),
            prepared: Default::default(),
        }
    }

    /// How to ask, from the settings and all that has been learned.
    fn via(&self) -> Via {
        Via {
            provider: self.endpoint.provider.map(|provider| provider.name.into()),
            api: self.endpoint.api,
            quirks: self.learned.locked().quirks.clone(),
            extra: self.endpoint.request.clone(),
            effort: self.endpoint.effort.clone(),
            temperature: self.endpoint.temperature,
            ..Via::default()
        }
    }

    /// A request that carries the key.
    fn request(&self, method: Method, url: &Url, via: &Via) -> anyhow::Result<RequestBuilder> {
        let mut request = self.http.client(url)?.request(method, url.clone());
        for (name, value) in wires::wire(via.api_in_use()).credentials(&self.endpoint) {
            let mut value = HeaderValue::try_from(value)?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        Ok(request)
    }

    /// One request and its reply.
    async fn exchange(
        &self,
        outgoing: &Outgoing<'_>,
        url: &Url,
        sink: Sink<'_>,
    ) -> Result<Assembled, Refusal> {
        let body = outgoing.body().map_err(anyhow::Error::from)?;
        log::debug!(
            "POST {} with {} bytes",
            without_credentials(url),
            body.len()
        );
        let mut request = self
            .request(Method::POST, url, outgoing.via)?
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        if let Some((name, key)) = outgoing.cache_header() {
            request = request.header(name, key);
        }
        let post = stream::Post {
            request,
            follows_another: self.learned.locked().answered.take().is_some(),
        };
        let assembler = outgoing.wire().assembler(outgoing);
        stream::read(post, assembler, self.endpoint.stall_timeout, sink).await
    }

    /// Asks until the server answers, or refuses for a reason that has no cure. `via` ends as what worked.
    async fn exchange_with_cures(
        &self,
        request: &Request<'_>,
        model: &str,
        via: &mut Via,
        sink: Sink<'_>,
    ) -> Result<Assembled, ModelError> {
        let mut cured: Vec<(Quirk, String)> = Vec::new();
        loop {
            let outgoing = Outgoing::new(request, model, via);
            let url = address::of(&self.endpoint, outgoing.wire().resource(), via);
            let error = match self.exchange(&outgoing, &url, sink).await {
                Ok(assembled) => {
                    via.url = Some(without_credentials(&url));
                    self.remember_what_worked(via);
                    for (quirk, error) in cured {
                        cures::report(quirk, &error, via, sink);
                    }
                    return Ok(assembled);
                }
                Err(Refusal::Other(error)) => return Err(error),
                Err(Refusal::Server(error)) => error,
            };
            let path_was_guessed = address::version_is_guessed(&self.endpoint, via);
            let Some(quirk) = cures::find(&error, &outgoing, path_was_guessed) else {
                let explained = error.explain(&self.endpoint, &url, model);
                log::debug!(
                    "status {} has no cure, and counts as {:?}",
                    error.status,
                    explained.kind
                );
                if explained.kind == Failure::Overflow {
                    self.learn_from_overflow(error.window(), request);
                }
                return Err(explained);
            };
            log::debug!(
                "refused with status {}; trying again with {quirk:?}",
                error.status
            );
            via.quirks.insert(quirk);
            cured.push((quirk, error.message()));
        }
    }

    /// Quirks are kept only once they have worked, so that one odd error does not change every later request.
    fn remember_what_worked(&self, via: &Via) {
        let mut learned = self.learned.locked();
        learned.quirks = via.quirks.clone();
        learned.quirks.retain(|quirk| !quirk.is_about_history());
        learned.answered = Some(Instant::now());
    }

    fn learn_from_overflow(&self, stated: Option<usize>, request: &Request) {
        let mut learned = self.learned.locked();
        if stated.is_some() {
            learned.window = stated;
        } else if learned.window.is_none() {
            log::debug!("the error names no window, so the request's size is taken for it");
            learned.window = Some(request.tokens().max(2048));
        }
    }

    /// A reply is saved, and the settings' `request` fields may hold a key.
    fn without_secrets(&self, fields: Map<String, Value>) -> Map<String, Value> {
        if fields.is_empty() {
            return fields;
        }
        let json = Value::Object(fields).to_string();
        serde_json::from_str(&self.secrets.scrub(&json)).unwrap_or_default()
    }

    fn cache_write_ratio(&self) -> Option<f64> {
        let listed = self.facts.as_ref().and_then(|facts| facts.price_at(0));
        let known = self.endpoint.price.or(listed);
        match known.and_then(|price| price.cache_write_ratio()) {
            None if self.endpoint.api == Api::Messages => Some(USUAL_WRITE_RATIO_ON_MESSAGES),
            ratio => ratio,
        }
    }
}

#[async_trait]
impl Model for HttpModel {
    /// The provider's own figure comes first, then the price in the settings, then the shipped table.
    fn priced(&self, mut usage: Usage) -> Usage {
        if usage.cost_usd.is_some() || usage.input_tokens == 0 {
            return usage;
        }
        if let Some(price) = self.endpoint.price {
            usage.cost_usd = Some(price.cost_of(&usage));
        } else if let Some(facts) = &self.facts
            && let Some(price) = facts.price_at(usage.input_tokens)
        {
            usage.cost_usd = Some(price.cost_of(&usage));
            usage.cost_is_estimate = true;
        }
        usage
    }

    fn info(&self) -> ModelInfo {
        let learned = self.learned.locked();
        let name = learned.model.as_deref().unwrap_or("the server's model");
        let listed_window = self.facts.as_ref().map(|facts| facts.window);
        ModelInfo {
            name: name.to_owned(),
            window: learned.window.or(listed_window),
            profile: Profile::default(),
            cache_write_ratio: self.cache_write_ratio(),
        }
    }

    async fn prepare(&self) {
        let mut prepared = self.prepared.lock().await;
        let answered = self.learned.locked().answered;
        let last_heard = (*prepared).max(answered);
        if prepared.is_none() || last_heard.is_some_and(|at| at.elapsed() > IDLE) {
            self.learn_window().await;
            *prepared = Some(Instant::now());
        }
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let model = self.model_name().await?;
        let timing = Timing::start();
        let mut via = self.via();
        cures::avoid_stale_thinking(request, &model, &mut via);
        let Assembled { mut reply, flaw } = self
            .exchange_with_cures(request, &model, &mut via, sink)
            .await?;
        via.binds_thinking |= via.has(Quirk::NoEarlierThinking);
        via.sent_tokens = Some(request.tokens());
        via.extra = self.without_secrets(via.extra);
        reply.model = model;
        reply.via = via;
        reply.usage = self.priced(reply.usage);
        reply.timing = timing.stopped();

        let is_empty = reply.text.trim().is_empty() && reply.calls.is_empty();
        let error = if let Some(flaw) = flaw {
            flaw
        } else if let Some(overflow) = self.check_for_dropped_input(&reply, request, sink).await {
            overflow
        } else if is_empty && reply.ending == Ending::Complete {
            Failure::Transient(None).because("the model sent an empty reply")
        } else {
            return Ok(reply);
        };
        log::debug!("the reply is discarded as {:?}", error.kind);
        sink(Delta::Discarded(&reply));
        Err(error)
    }
}
