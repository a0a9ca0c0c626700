//! Asks again after a failure that may pass.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use crate::types::model::{Delta, Failure, Model, ModelError, ModelInfo, Request, Sink};
use crate::types::reply::Reply;
use crate::types::reply::Usage;
use crate::util::sync::Locked;

/// The wait before each retry, unless the server names one.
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

    async fn wait_while_paused(&self) {
        loop {
            let Some(until) = *self.paused_until.locked() else {
                return;
            };
            if until <= Instant::now() {
                return;
            }
            // The runs that waited should not all come back at one moment.
            let jitter = Duration::from_millis(fastrand::u64(..100));
            tokio::time::sleep_until(until + jitter).await;
        }
    }
}

/// How long to wait after `error` before asking again, or else the error to end with.
fn next_wait(
    error: &ModelError,
    retries: usize,
    first_failure: Instant,
) -> Result<Duration, ModelError> {
    let with_note = |note: String| error.kind.because(format!("{} ({note})", error.message));
    let (named, backoff) = match error.kind {
        Failure::Transient(named) => (named, BACKOFF_SECONDS),
        Failure::RateLimit(named) => (named, RATE_LIMIT_SECONDS),
        kind => return Err(kind.because(&error.message)),
    };
    let out_of_patience = named.is_none() && first_failure.elapsed() > PATIENCE;
    if retries == backoff.len() || out_of_patience {
        return Err(with_note(format!("gave up after {} tries", retries + 1)));
    }
    match named {
        Some(wait) if wait > LONGEST_WAIT => Err(with_note(format!(
            "the server asks to wait {} s; try again then",
            wait.as_secs()
        ))),
        Some(wait) => Ok(wait),
        None => {
            let jitter = 0.75 + fastrand::f64() / 2.0;
            Ok(Duration::from_secs_f64(backoff[retries] * jitter))
        }
    }
}

#[async_trait]
impl<M: Model> Model for Retrying<M> {
    fn info(&self) -> ModelInfo {
        self.inner.info()
    }

    fn priced(&self, usage: Usage) -> Usage {
        self.inner.priced(usage)
    }

    async fn prepare(&self) {
        self.inner.prepare().await;
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let mut retries = 0;
        let mut first_failure = None;
        loop {
            self.wait_while_paused().await;
            let error = match self.inner.reply(request, sink).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            log::debug!("try {} failed as {:?}", retries + 1, error.kind);
            let wait = next_wait(
                &error,
                retries,
                *first_failure.get_or_insert_with(Instant::now),
            )?;
            log::debug!("asking again in {wait:.1?}");
            if let Failure::RateLimit(_) = error.kind {
                let mut paused_until = self.paused_until.locked();
                *paused_until = paused_until.max(Some(Instant::now() + wait));
            }
            sink(Delta::Retry(&error.message, wait));
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }
}
