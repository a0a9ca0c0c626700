//! When a model stays unavailable, the next one takes over.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use crate::types::model::{Delta, Failure, Model, ModelError, ModelInfo, Request, Sink};
use crate::types::reply::Reply;
use crate::util::sync::Locked;

/// How long a model that failed is left alone.
const REST: Duration = Duration::from_secs(300);

pub struct Fallback {
    /// In order of preference; never empty.
    models: Vec<Arc<dyn Model>>,
    /// The model in use and since when, unless it is the first.
    stand_in: Mutex<Option<(usize, Instant)>>,
}

impl Fallback {
    pub fn new(first: Arc<dyn Model>, spares: Vec<Arc<dyn Model>>) -> Self {
        Self {
            models: [first].into_iter().chain(spares).collect(),
            stand_in: Mutex::default(),
        }
    }

    fn current(&self) -> usize {
        self.stand_in
            .locked()
            .filter(|(_, since)| since.elapsed() < REST)
            .map_or(0, |(index, _)| index)
    }
}

#[async_trait]
impl Model for Fallback {
    fn info(&self) -> ModelInfo {
        self.models[self.current()].info()
    }

    async fn prepare(&self) {
        self.models[self.current()].prepare().await;
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let mut index = self.current();
        loop {
            let error = match self.models[index].reply(request, sink).await {
                Err(error)
                    if matches!(
                        error.kind,
                        Failure::Transient(_) | Failure::RateLimit(_) | Failure::Quota
                    ) =>
                {
                    error
                }
                other => return other,
            };
            let Some(next) = self.models.get(index + 1) else {
                *self.stand_in.locked() = None;
                return Err(error);
            };
            let (down, next) = (self.models[index].info().name, next.info().name);
            sink(Delta::Retry(
                &format!(
                    "{down} is unavailable, so {next} takes over: {}",
                    error.message
                ),
                Duration::ZERO,
            ));
            index += 1;
            *self.stand_in.locked() = Some((index, Instant::now()));
        }
    }
}
