//! When a model stays unavailable, the next one takes over.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use crate::types::model::{Delta, Failure, Model, ModelError, ModelInfo, Request, Sink};
use crate::types::reply::Reply;
use crate::types::reply::Usage;
use crate::util::sync::Locked;

/// How long a model that failed is left alone.
const REST: Duration = Duration::from_secs(300);

pub struct Fallback {
    /// In order of preference; never empty.
    models: Vec<Arc<dyn Model>>,
    /// The model in use and since when, unless it is the first.
    in_use: Mutex<Option<(usize, Instant)>>,
}

impl Fallback {
    pub fn new(first: Arc<dyn Model>, fallbacks: Vec<Arc<dyn Model>>) -> Self {
        let mut models = vec![first];
        models.extend(fallbacks);
        Self {
            models,
            in_use: Mutex::default(),
        }
    }

    fn current(&self) -> usize {
        match *self.in_use.locked() {
            Some((index, since)) if since.elapsed() < REST => index,
            _ => 0,
        }
    }
}

/// Any other failure is about the request, or is for the user to mend.
fn is_unavailable(error: &ModelError) -> bool {
    matches!(
        error.kind,
        Failure::Transient(_) | Failure::RateLimit(_) | Failure::Quota
    )
}

#[async_trait]
impl Model for Fallback {
    fn info(&self) -> ModelInfo {
        self.models[self.current()].info()
    }

    fn priced(&self, usage: Usage) -> Usage {
        self.models[self.current()].priced(usage)
    }

    async fn prepare(&self) {
        self.models[self.current()].prepare().await;
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let mut index = self.current();
        loop {
            let error = match self.models[index].reply(request, sink).await {
                Err(error) if is_unavailable(&error) => error,
                other => return other,
            };
            let Some(next) = self.models.get(index + 1) else {
                *self.in_use.locked() = None;
                return Err(error);
            };
            let failed = self.models[index].info().name;
            let next = next.info().name;
            log::debug!(
                "{failed} failed as {:?}; falling back to {next}",
                error.kind
            );
            let reason = format!(
                "{failed} is unavailable, so {next} takes over: {}",
                error.message
            );
            sink(Delta::Retry(&reason, Duration::ZERO));
            index += 1;
            *self.in_use.locked() = Some((index, Instant::now()));
        }
    }
}
