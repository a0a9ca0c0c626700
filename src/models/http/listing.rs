//! The endpoint's other resources: its list of models, and embeddings.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{HttpModel, address};
use crate::models::refusal::{Refusal, ServerError};
use crate::types::model::{Embedder, Failure, ModelError, Sink};
use crate::types::reply::{Api, Via};
use crate::util::net;
use crate::util::sync::Locked;

/// Where servers state a model's window. llama.cpp's `n_ctx_train` is not the one in use, so it is not here.
const WINDOW_FIELDS: &[&str] = &[
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_input_tokens",
    "/token_limits/context_window",
    "/meta/n_ctx",
];
/// The most that Qwen takes.
const EMBEDDINGS_AT_ONCE: usize = 10;

/// A model that an endpoint lists.
pub struct Listed {
    pub id: String,
    /// If the server states it.
    pub window: Option<usize>,
}

impl HttpModel {
    /// The list at `url`. With a `body`, it is asked for by POST.
    async fn fetch_list(
        &self,
        url: &Url,
        via: &Via,
        body: Option<Value>,
        timeout: Duration,
    ) -> Result<Vec<Value>, Refusal> {
        let request = match body {
            Some(body) => self.request(Method::POST, url, via)?.json(&body),
            None => self.request(Method::GET, url, via)?,
        };
        let response = request.timeout(timeout).send().await?;
        if !response.status().is_success() {
            return Err(ServerError::of_response(response).await.into());
        }
        let bytes = net::read_body(response, 64).await?;
        let mut reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match reply.get_mut("data").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            // Ollama, when no model has been pulled.
            Some(Value::Null) if reply["object"] == "list" => Ok(Vec::new()),
            _ => match reply {
                Value::Array(items) => Ok(items),
                _ => {
                    let words = "unexpected endpoint: its answer is no list";
                    Err(ServerError::in_body(words.into(), 404).into())
                }
            },
        }
    }

    pub async fn list_models(&self, timeout: Duration) -> Result<Vec<Listed>, ModelError> {
        let via = self.via();
        let mut url = address::of(&self.endpoint, "models", &via);
        if via.api_in_use() == Api::Messages {
            // Anthropic's list comes in pages, of 20 unless more are asked for.
            url.query_pairs_mut().append_pair("limit", "1000");
        }
        let entries = self
            .fetch_list(&url, &via, None, timeout)
            .await
            .map_err(|refusal| refusal.explain(&self.endpoint, &url, self.name()))?;
        let mut models = Vec::new();
        for entry in &entries {
            // Volcengine also lists the models that it has retired.
            if let Some(id) = entry["id"].as_str()
                && entry["status"] != "Shutdown"
            {
                let window = WINDOW_FIELDS
                    .iter()
                    .find_map(|path| entry.pointer(path)?.as_u64());
                models.push(Listed {
                    id: id.to_owned(),
                    window: window.map(|tokens| tokens as usize),
                });
            }
        }
        Ok(models)
    }

    pub(super) async fn learn_window(&self) {
        let Ok(models) = self.list_models(Duration::from_secs(3)).await else {
            log::debug!("the server lists no models, so it states no window");
            return;
        };
        let name = self.learned.locked().model.clone();
        let ours = models
            .iter()
            .find(|model| models.len() == 1 || Some(&model.id) == name.as_ref());
        let mut stated = ours.and_then(|model| model.window);
        if self.endpoint.is_at("ollama")
            && let Some(name) = &name
        {
            stated = self.window_of_loaded_model(name).await;
        }
        let mut learned = self.learned.locked();
        learned.answered.get_or_insert_with(Instant::now);
        if learned.window.is_none() {
            learned.window = stated.filter(|window| *window >= 512);
        }
    }

    /// The model that was chosen, or else the one that the server has.
    pub(super) async fn model_name(&self) -> Result<String, ModelError> {
        if let Some(name) = self.learned.locked().model.clone() {
            return Ok(name);
        }
        let mut models = match self.list_models(Duration::from_secs(10)).await {
            Err(error) if error.kind == Failure::Fatal => {
                return Err(Failure::Fatal.because(format!(
                    "no model is named, and the server lists none; add -m NAME. {}",
                    error.message
                )));
            }
            listed => listed?,
        };
        models.retain(|model| !model.id.contains("embed"));
        let [only] = &models[..] else {
            return Err(Failure::Fatal.because(self.cannot_choose(&models)));
        };
        log::debug!("no model is named, and the server has only {}", only.id);
        let mut learned = self.learned.locked();
        learned.model = Some(only.id.clone());
        learned.window = learned.window.or(only.window);
        Ok(only.id.clone())
    }

    fn cannot_choose(&self, models: &[Listed]) -> String {
        if models.is_empty() && self.endpoint.is_at("ollama") {
            return "Ollama has no model yet; get one with `ollama pull qwen3`".into();
        }
        if models.is_empty() {
            return "the server has no model; load one, or name one with -m NAME".into();
        }
        let some: Vec<&str> = models.iter().take(8).map(|model| &*model.id).collect();
        format!(
            "choose a model with -m NAME; the server has {}: {}",
            models.len(),
            some.join(", ")
        )
    }
}

#[async_trait]
impl Embedder for HttpModel {
    fn name(&self) -> &str {
        self.endpoint.model.as_deref().unwrap_or_default()
    }

    async fn embed(&self, texts: &[String], _: Sink<'_>) -> anyhow::Result<Vec<Vec<f32>>> {
        // Embeddings are OpenAI's, whichever API the endpoint's models speak.
        let via = Via {
            api: Api::Chat,
            ..self.via()
        };
        let url = address::of(&self.endpoint, "embeddings", &via);
        let mut vectors = Vec::new();
        for batch in texts.chunks(EMBEDDINGS_AT_ONCE) {
            let body = json!({"model": self.name(), "input": batch});
            let mut items = self
                .fetch_list(&url, &via, Some(body), Duration::from_secs(30))
                .await
                .map_err(|refusal| refusal.explain(&self.endpoint, &url, self.name()))
                .map_err(|error| anyhow!(error.message))?;
            ensure!(
                items.len() == batch.len(),
                "the server sent {} embeddings for {} texts",
                items.len(),
                batch.len()
            );
            // Gemini leaves out an index of 0, and `None` sorts first.
            items.sort_by_key(|item| item["index"].as_u64());
            for item in items {
                let vector = Vec::deserialize(&item["embedding"]);
                vectors.push(vector.context("an embedding is not a list of numbers")?);
            }
        }
        Ok(vectors)
    }
}
