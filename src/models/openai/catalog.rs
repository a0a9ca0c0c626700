//! The endpoint's other resources: its list of models, and embeddings.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use super::OpenAi;
use super::errors::Refusal;
use crate::types::model::{Embedder, Failure, ModelError, Sink};
use crate::util::net;
use crate::util::sync::Locked;

/// Where servers state a model's window. llama.cpp's `n_ctx_train` is not the one in use, so it is not here.
const WINDOW_FIELDS: &[&str] = &[
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/meta/n_ctx",
];

impl OpenAi {
    async fn call(
        &self,
        resource: &str,
        body: Option<Value>,
        timeout: Duration,
    ) -> Result<Vec<Value>, ModelError> {
        let url = self.url(resource, &self.learned.locked().quirks.clone());
        let exchange = async {
            let request = self
                .request(
                    if body.is_some() {
                        Method::POST
                    } else {
                        Method::GET
                    },
                    &url,
                )?
                .timeout(timeout);
            let response = body
                .iter()
                .fold(request, reqwest::RequestBuilder::json)
                .send()
                .await?;
            if !response.status().is_success() {
                return Err(Refusal::of_response(response).await);
            }
            let mut reply: Value =
                serde_json::from_slice(&net::read_body(response, 64).await?).unwrap_or_default();
            match reply.get_mut("data").map(Value::take).unwrap_or(reply) {
                Value::Array(items) => Ok(items),
                _ => Err(Refusal::in_body(
                    format!("unexpected endpoint: its `{resource}` is no list").into(),
                    404,
                )),
            }
        };
        exchange.await.map_err(|refusal| {
            refusal.explain(
                &self.endpoint,
                &url,
                self.endpoint.model.as_deref().unwrap_or_default(),
            )
        })
    }

    /// Each model's id, and its window if the server states it.
    pub async fn list_models(
        &self,
        timeout: Duration,
    ) -> Result<Vec<(String, Option<usize>)>, ModelError> {
        let window = |model: &Value| {
            WINDOW_FIELDS
                .iter()
                .find_map(|path| model.pointer(path)?.as_u64())
                .map(|tokens| tokens as usize)
        };
        let models = self.call("models", None, timeout).await?;
        Ok(models
            .iter()
            .filter_map(|model| Some((model["id"].as_str()?.to_owned(), window(model))))
            .collect())
    }

    pub(super) async fn learn_window(&self) {
        let models = self
            .list_models(Duration::from_secs(3))
            .await
            .unwrap_or_default();
        let mut learned = self.learned.locked();
        learned.answered = learned
            .answered
            .or((!models.is_empty()).then(std::time::Instant::now));
        let ours = models
            .iter()
            .find(|(id, _)| models.len() == 1 || Some(id) == learned.model.as_ref());
        learned.window = learned.window.or(ours
            .and_then(|(_, window)| *window)
            .filter(|window| *window >= 512));
    }

    /// The model that was chosen, or else the one that the server has.
    pub(super) async fn model_name(&self) -> Result<String, ModelError> {
        if let Some(name) = self.learned.locked().model.clone() {
            return Ok(name);
        }
        let mut models = self
            .list_models(Duration::from_secs(10))
            .await
            .map_err(|error| match error.kind {
                Failure::Fatal => anyhow!(
                    "no model is named, and the server lists none; add -m NAME. {}",
                    error.message
                )
                .into(),
                _ => error,
            })?;
        models.retain(|(id, _)| !id.contains("embed"));
        let [(name, window)] = &models[..] else {
            let some: Vec<_> = models.iter().take(8).map(|(id, _)| id.as_str()).collect();
            return Err(anyhow!(
                "choose a model with -m NAME; the server has {}: {}",
                models.len(),
                some.join(", ")
            )
            .into());
        };
        let mut learned = self.learned.locked();
        (learned.model, learned.window) = (Some(name.clone()), learned.window.or(*window));
        Ok(name.clone())
    }
}

#[async_trait]
impl Embedder for OpenAi {
    fn name(&self) -> &str {
        self.endpoint.model.as_deref().unwrap_or_default()
    }

    async fn embed(&self, texts: &[String], _: Sink<'_>) -> anyhow::Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::new();
        // Ten at a time is the most that Qwen takes.
        for batch in texts.chunks(10) {
            let body = json!({"model": self.name(), "input": batch});
            let mut items = self
                .call("embeddings", Some(body), Duration::from_secs(30))
                .await
                .map_err(|e| anyhow!(e.message))?;
            ensure!(
                items.len() == batch.len(),
                "the server sent {} embeddings for {} texts",
                items.len(),
                batch.len()
            );
            items.sort_by_key(|item| item["index"].as_u64());
            for item in items {
                vectors.push(
                    serde::Deserialize::deserialize(&item["embedding"])
                        .context("an embedding is not a list of numbers")?,
                );
            }
        }
        Ok(vectors)
    }
}
