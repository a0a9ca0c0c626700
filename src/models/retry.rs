//! Asks again after a failure that may pass.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use crate::types::model::{Delta, Failure, Model, ModelError, ModelInfo, Request, Sink};
use crate::types::reply::Reply;
use crate::util::sync::Locked;

const BACKOFF_SECONDS: [f64; 3] = [0.4, 1.5, 4.0];
/// A rate limit rarely lifts within a second.
const RATE_LIMIT_SECONDS: [f64; 3] = [1.0, 3.0, 8.0];
/// After the first failure, how long we keep trying when the server names no wait.
const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Retrying<M> {
    inner: M,
    /// After a rate limit, every run that shares this model waits until then.
    paused_until: Mutex<Option<Instant>>,
}

impl<M> Retrying<M> {
    pub fn new(inner: M) -> Self {
        Self {
            inner,
            paused_until: Mutex::default(),
        }
    }

    async fn sit_out_pause(&self) {
        let pause = || {
            self.paused_until
                .locked()
                .filter(|until| *until > Instant::now())
        };
        while let Some(until) = pause() {
            tokio::time::sleep_until(until + Duration::from_millis(fastrand::u64(..100))).await;
        }
    }
}

#[async_trait]
impl<M: Model> Model for Retrying<M> {
    fn info(&self) -> ModelInfo {
        self.inner.info()
    }

    async fn prepare(&self) {
        self.inner.prepare().await;
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let (mut retries, mut first_failure) = (0, None);
        loop {
            self.sit_out_pause().await;
            let error = match self.inner.reply(request, sink).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let (named, backoff) = match error.kind {
                Failure::Transient(named) => (named, BACKOFF_SECONDS),
                Failure::RateLimit(named) => (named, RATE_LIMIT_SECONDS),
                _ => return Err(error),
            };
            let out_of_patience = named.is_none()
                && first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
            let Some(backoff) = backoff.get(retries).filter(|_| !out_of_patience) else {
                return Err(error.kind.because(format!(
                    "{} (gave up after {} tries)",
                    error.message,
                    retries + 1
                )));
            };
            let wait = named.unwrap_or_else(|| {
                Duration::from_secs_f64(backoff * (0.75 + fastrand::f64() / 2.0))
            });
            if wait > LONGEST_WAIT {
                return Err(error.kind.because(format!(
                    "{} (the server asks to wait {} s; try again then)",
                    error.message,
                    wait.as_secs()
                )));
            }
            if let Failure::RateLimit(_) = error.kind {
                let mut paused = self.paused_until.locked();
                *paused = paused.max(Some(Instant::now() + wait));
            }
            sink(Delta::Retry(&error.message, wait));
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }
}
