//! A model behind an OpenAI-compatible endpoint, over Chat Completions or the Responses API.

mod catalog;
mod chat_reply;
mod chat_request;
mod errors;
mod quirks;
mod responses;
mod stream;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use errors::Refusal;
use quirks::{Quirk, Quirks};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Value, json};

use crate::config::endpoint::Endpoint;
use crate::config::sections::model::Api;
use crate::types::model::{Delta, Failure, Model, ModelError, ModelInfo, Request, Sink};
use crate::types::reply::{Ending, Reply, Usage};
use crate::util::net::{self, Http};
use crate::util::sync::Locked;

/// The fault of a call that the model did not get to finish.
const CUT_OFF: &str = "the arguments were cut off at the output limit; send less at once";

/// After this long, a server or a proxy may have closed a kept connection.
const IDLE: Duration = Duration::from_secs(30);

pub struct OpenAi {
    endpoint: Endpoint,
    http: Http,
    learned: Mutex<Learned>,
    /// When `prepare` last asked the server.
    prepared: tokio::sync::Mutex<Option<Instant>>,
}

/// What the server has shown about itself.
#[derive(Clone, Default)]
struct Learned {
    model: Option<String>,
    window: Option<usize>,
    quirks: Quirks,
    /// When the last request was answered, if it was. Its connection may still be open.
    answered: Option<Instant>,
}

/// All that a request's body depends on.
struct Shape<'a> {
    request: &'a Request<'a>,
    model: &'a str,
    quirks: &'a Quirks,
    extra: &'a serde_json::Map<String, Value>,
}

impl Shape<'_> {
    fn body(&self) -> serde_json::Result<Vec<u8>> {
        if self.quirks.contains(&Quirk::Responses) {
            responses::body(self)
        } else {
            chat_request::body(self)
        }
    }
}

/// The URL and body of the request that brought `reply`, unless it came from the embedded model.
pub fn request_behind(reply: &Reply, request: &Request) -> Option<(String, Vec<u8>)> {
    let quirks = serde_json::from_value(reply.via["quirks"].clone()).ok()?;
    let shape = Shape {
        request,
        model: &reply.model,
        quirks: &quirks,
        extra: reply.via["extra"].as_object()?,
    };
    Some((reply.via["url"].as_str()?.to_owned(), shape.body().ok()?))
}

impl OpenAi {
    pub fn new(endpoint: Endpoint, http: Http) -> Self {
        let quirks = (endpoint.api == Api::Responses)
            .then_some(Quirk::Responses)
            .into_iter()
            .collect();
        let learned = Mutex::new(Learned {
            model: endpoint.model.clone(),
            window: endpoint.window,
            quirks,
            answered: None,
        });
        Self {
            endpoint,
            http,
            learned,
            prepared: Default::default(),
        }
    }

    /// The URL of `resource`, from a base URL as people type it.
    fn url(&self, resource: &str, quirks: &Quirks) -> Url {
        let mut url = self.endpoint.base_url.clone();
        let typed = url.path().trim_end_matches('/');
        let whole = typed
            .strip_suffix("/chat/completions")
            .or(typed.strip_suffix("/responses"));
        let is_version = |part: &str| {
            part.strip_prefix('v')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let as_typed = whole.is_some()
            || typed.split('/').any(is_version)
            || quirks.contains(&Quirk::NoVersionInPath);
        url.set_path(&format!(
            "{}{}/{resource}",
            whole.unwrap_or(typed),
            if as_typed { "" } else { "/v1" }
        ));
        url
    }

    fn request(&self, method: Method, url: &Url) -> anyhow::Result<RequestBuilder> {
        let builder = self.http.client(url)?.request(method, url.clone());
        let Some(key) = &self.endpoint.key else {
            return Ok(builder);
        };
        let (name, value) = match url.path().contains("/openai/deployments/") {
            true => ("api-key", key.value.clone()),
            false => (AUTHORIZATION.as_str(), format!("Bearer {}", key.value)),
        };
        let mut value = HeaderValue::try_from(value)?;
        value.set_sensitive(true);
        Ok(builder.header(name, value))
    }

    async fn exchange(
        &self,
        shape: &Shape<'_>,
        url: &Url,
        sink: Sink<'_>,
    ) -> Result<Reply, Refusal> {
        let body = shape.body().map_err(anyhow::Error::from)?;
        let request = self
            .request(Method::POST, url)?
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        let post = stream::Post {
            request,
            follows_another: self.learned.locked().answered.take().is_some(),
        };
        let stall = self.endpoint.stall_timeout;
        if shape.quirks.contains(&Quirk::Responses) {
            stream::read(post, responses::Assembler::default(), stall, sink).await
        } else {
            stream::read(
                post,
                chat_reply::Assembler::new(!shape.request.preamble.tools.is_empty()),
                stall,
                sink,
            )
            .await
        }
    }

    fn with_cost(&self, usage: Usage) -> Usage {
        let priced = self
            .endpoint
            .price
            .filter(|_| usage.input_tokens > 0)
            .map(|price| {
                let fresh =
                    usage.input_tokens.saturating_sub(usage.cached_tokens) as f64 * price.input;
                let cached = usage.cached_tokens as f64 * price.cached.unwrap_or(price.input);
                (fresh + cached + usage.output_tokens as f64 * price.output) / 1e6
            });
        Usage {
            cost_usd: usage.cost_usd.or(priced),
            ..usage
        }
    }

    /// Ollama drops what exceeds its window with no error. Only its count of input tokens gives it away.
    fn window_that_dropped_input(&self, usage: Usage, request: &Request) -> Option<usize> {
        let (counted, sent) = (usage.input_tokens as usize, request.tokens());
        let own_server = net::literal_address(&self.endpoint.base_url).is_some_and(net::is_private)
            || self.endpoint.key.is_none();
        // A count below the preamble's is a placeholder, and one with a cached part may leave that part out.
        let believable =
            counted >= (request.preamble.tokens() / 2).max(256) && usage.cached_tokens == 0;
        let window = counted
            .next_power_of_two()
            .max(if counted.abs_diff(2048) <= 1 {
                2048
            } else {
                4096
            });
        let cut_at_window = window - counted <= 1 && sent > counted * 11 / 10;
        let far_too_few = sent > window && counted * 2 < sent && window == 4096;
        (own_server && believable && (cut_at_window || far_too_few)).then_some(window)
    }

    fn accept(&self, reply: Reply, request: &Request, sink: Sink) -> Result<Reply, ModelError> {
        let error = if let Some(window) = self.window_that_dropped_input(reply.usage, request) {
            self.learned.locked().window = Some(window);
            Failure::Overflow.because(format!(
                "the server read only {} of about {} tokens. If it is Ollama, start it with a larger OLLAMA_CONTEXT_LENGTH",
                reply.usage.input_tokens,
                request.tokens()
            ))
        } else if reply.text.trim().is_empty()
            && reply.calls.is_empty()
            && reply.ending == Ending::Complete
        {
            Failure::Transient(None).because("the model sent an empty reply")
        } else {
            return Ok(reply);
        };
        sink(Delta::Discarded(&reply));
        Err(error)
    }
}

#[async_trait]
impl Model for OpenAi {
    fn info(&self) -> ModelInfo {
        let learned = self.learned.locked();
        ModelInfo {
            name: learned
                .model
                .clone()
                .unwrap_or_else(|| "the server's model".into()),
            window: learned.window,
            profile: Default::default(),
            cache_write_ratio: None,
        }
    }

    async fn prepare(&self) {
        let mut prepared = self.prepared.lock().await;
        let last_heard = prepared.map(|at| {
            self.learned
                .locked()
                .answered
                .map_or(at, |answered| answered.max(at))
        });
        if last_heard.is_none_or(|at| at.elapsed() > IDLE) {
            self.learn_window().await;
            *prepared = Some(Instant::now());
        }
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let model = self.model_name().await?;
        let mut quirks = self.learned.locked().quirks.clone();
        loop {
            let url = self.url(
                if quirks.contains(&Quirk::Responses) {
                    "responses"
                } else {
                    "chat/completions"
                },
                &quirks,
            );
            let shape = Shape {
                request,
                model: &model,
                quirks: &quirks,
                extra: &self.endpoint.request,
            };
            let timing = crate::types::reply::Timing::start();
            let refusal = match self.exchange(&shape, &url, sink).await {
                Ok(reply) => {
                    let via = json!({"url": url.as_str(), "quirks": quirks, "extra": self.endpoint.request});
                    // Kept only once they have worked, so that one odd error does not change every later request.
                    let mut learned = self.learned.locked();
                    (learned.quirks, learned.answered) = (quirks, Some(Instant::now()));
                    drop(learned);
                    let reply = Reply {
                        model,
                        via,
                        usage: self.with_cost(reply.usage),
                        timing: timing.stopped(),
                        ..reply
                    };
                    return self.accept(reply, request, sink);
                }
                Err(refusal) => refusal,
            };
            let path_was_guessed =
                self.url("", &quirks) != self.url("", &[Quirk::NoVersionInPath].into());
            match quirks::adapt(&mut quirks, &refusal, request, path_was_guessed) {
                Some("") => {}
                Some(notice) => sink(Delta::Notice(notice)),
                None => {
                    let error = refusal.explain(&self.endpoint, &url, &model);
                    if error.kind == Failure::Overflow {
                        let window = &mut self.learned.locked().window;
                        *window = refusal
                            .window()
                            .or(*window)
                            .or(Some(request.tokens().max(2048)));
                    }
                    return Err(error);
                }
            }
        }
    }
}
