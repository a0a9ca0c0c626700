//! From a model's name to a `Model`, with its wrappers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use crate::config::Settings;
use crate::config::endpoint::{Choice, Endpoint};
use crate::models::fallback::Fallback;
use crate::models::http::HttpModel;
use crate::models::retry::Retrying;
use crate::models::router::Router;
use crate::types::model::{
    Embedder, Failure, Model, ModelError, ModelInfo, Profile, Request, Sink,
};
use crate::types::reply::Reply;
use crate::util::net::Http;

/// The model of a run, with its fallbacks and, under `-m auto`, the small model in front.
pub fn main(settings: &Settings, http: &Http, notice: &dyn Fn(&str)) -> Result<Arc<dyn Model>> {
    let mut model = build(settings.main_model()?, settings, http)?;
    let mut fallbacks = Vec::new();
    for name in settings.file.fallback.iter().flatten() {
        fallbacks.extend(optional(name, settings, http, notice));
    }
    if !fallbacks.is_empty() {
        model = Arc::new(Fallback::new(model, fallbacks));
    }
    let name = settings
        .options
        .model
        .as_ref()
        .or(settings.file.model.as_ref());
    if name.is_some_and(|name| name == "auto") {
        let small = settings.file.small_model.as_ref();
        let small = small.context("-m auto needs `small_model` in the settings")?;
        model = Arc::new(Router {
            small: named(small, settings, http)?,
            main: model,
        });
    }
    Ok(model)
}

pub fn named(name: &str, settings: &Settings, http: &Http) -> Result<Arc<dyn Model>> {
    build(settings.model_named(name)?, settings, http)
}

/// A model that the run can do without.
pub fn optional(
    name: &str,
    settings: &Settings,
    http: &Http,
    notice: &dyn Fn(&str),
) -> Option<Arc<dyn Model>> {
    // `--local` is a promise that nothing leaves the machine.
    if settings.options.local {
        return None;
    }
    match named(name, settings, http) {
        Ok(model) => Some(model),
        Err(error) => {
            notice(&format!("the model `{name}` cannot be used: {error:#}"));
            None
        }
    }
}

fn build(choice: Choice, settings: &Settings, http: &Http) -> Result<Arc<dyn Model>> {
    let endpoint = match choice {
        Choice::Local(name) => return local::chat(name, settings, http),
        Choice::Remote(endpoint) => *endpoint,
    };
    let name = endpoint.model.as_deref().unwrap_or("this model");
    ensure!(
        endpoint.has_price() || settings.options.limits.cost.is_none(),
        "--max-cost needs the price of {name}; set `price` under [models.NAME]"
    );
    Ok(Arc::new(Retrying::new(remote(endpoint, settings, http))))
}

fn remote(endpoint: Endpoint, settings: &Settings, http: &Http) -> HttpModel {
    HttpModel::new(endpoint, http.clone(), settings.secrets.clone())
}

/// The models that an endpoint lists, each with its window if that is stated.
pub async fn listed(
    choice: Choice,
    settings: &Settings,
) -> Result<Vec<(String, Option<usize>)>, ModelError> {
    let Choice::Remote(endpoint) = choice else {
        return Ok(Vec::new());
    };
    let model = remote(*endpoint, settings, &Http::default());
    match model.list_models(Duration::from_secs(15)).await {
        Ok(models) => Ok(models
            .into_iter()
            .map(|model| (model.id, model.window))
            .collect()),
        Err(error) => Err(error.kind.because(settings.secrets.scrub(&error.message))),
    }
}

/// `None` for a remote one under `--local`.
pub fn embedder(name: &str, settings: &Settings, http: &Http) -> Result<Option<Arc<dyn Embedder>>> {
    let choice = if name.starts_with("sentence-transformers/") {
        Ok(Choice::Local(Some(name.to_owned())))
    } else {
        settings.model_named(name)
    };
    match choice {
        Ok(Choice::Local(name)) => local::embedder(name, settings, http).map(Some),
        _ if settings.options.local => Ok(None),
        Ok(Choice::Remote(endpoint)) => Ok(Some(Arc::new(remote(*endpoint, settings, http)))),
        Err(error) => Err(error.context("embedding_model")),
    }
}

#[cfg(feature = "local")]
mod local {
    use super::*;
    use crate::models::local::{Hub, LocalEmbedder, LocalModel};

    pub fn chat(name: Option<String>, settings: &Settings, http: &Http) -> Result<Arc<dyn Model>> {
        let hub = Hub::new(settings, http);
        Ok(Arc::new(LocalModel::new(name, hub)?))
    }

    pub fn embedder(
        name: Option<String>,
        settings: &Settings,
        http: &Http,
    ) -> Result<Arc<dyn Embedder>> {
        let hub = Hub::new(settings, http);
        Ok(Arc::new(LocalEmbedder::new(name, hub)?))
    }
}

#[cfg(not(feature = "local"))]
mod local {
    pub use {absent as chat, absent as embedder};

    pub fn absent<T>(_: Option<String>, _: &super::Settings, _: &super::Http) -> anyhow::Result<T> {
        anyhow::bail!("this build has no embedded model; build it without --no-default-features")
    }
}

/// Stands in where no model is set up and none may be needed.
pub struct Missing(pub String);

#[async_trait]
impl Model for Missing {
    fn info(&self) -> ModelInfo {
        ModelInfo {
            name: "none".into(),
            window: None,
            profile: Profile::default(),
            cache_write_ratio: None,
        }
    }

    async fn reply(&self, _: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        Err(Failure::Fatal.because(&self.0))
    }
}
