//! The server's state, and the way of an order through it: admitted, stored if it is a job, run, and reported.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use reqwest::Url;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::callbacks::Callbacks;
use super::database::Database;
use super::jobs::{Job, Jobs, NewJob};
use super::recent::Recent;
use super::refusal::Refusal;
use super::report::Report;
use super::request::IdempotencyKey;
use super::run::{NoteCalls, Run};
use super::run_log::{Label, RunLog};
use super::users::{User, Users};
use crate::setup::App;
use crate::setup::service::{self as setup, Account};
use crate::types::outcome::{Outcome, Status};
use crate::util::sync::Locked;
use crate::util::{panics, text};

/// How often a request that waits for another request's job looks at it.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SAVE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Options {
    pub max_runs: usize,
    /// Send text as it arrives, even text that turns out not to be the answer.
    pub live_text: bool,
    /// Save the conversations that name no session, too.
    pub save_sessions: bool,
    pub quiet: bool,
}

pub struct Service {
    pub(super) app: App,
    pub(super) options: Options,
    pub(super) users: Users,
    pub(super) log: RunLog,
    pub(super) recent: Mutex<Recent>,
    callbacks: Option<Callbacks>,
    database: Database,
    jobs: Jobs,
    /// One for each run that may be under way. Closed when the server stops.
    permits: Arc<Semaphore>,
    /// How to cancel each job that this process is running.
    running_jobs: Mutex<HashMap<String, CancellationToken>>,
    runs: TaskTracker,
    deliveries: TaskTracker,
    stopping: CancellationToken,
}

/// What one request wants done.
pub(super) struct Order {
    pub run: Run,
    pub key: Option<IdempotencyKey>,
    /// The client does not wait for the result.
    pub is_async: bool,
    pub callback_url: Option<Url>,
}

/// An order that was taken.
pub(super) struct Accepted {
    pub id: String,
    /// Dropping this, as happens when the client leaves, cancels the run unless it is a job.
    pub report: BoxFuture<'static, Report>,
}

impl Service {
    pub fn new(app: App, accounts: Vec<Account>, options: Options) -> Result<Self> {
        let folder = setup::data_folder(&app.settings);
        let database = Database::new(folder.join("jobs.sqlite"))?;
        Ok(Self {
            users: Users::new(accounts, &database),
            log: RunLog::new(options.quiet)?,
            recent: Mutex::default(),
            callbacks: Callbacks::from_settings(&app.settings, &app.http)?,
            jobs: Jobs::new(database.clone(), folder.join("locks")),
            database,
            permits: Arc::new(Semaphore::new(options.max_runs)),
            running_jobs: Mutex::default(),
            runs: TaskTracker::new(),
            deliveries: TaskTracker::new(),
            stopping: CancellationToken::new(),
            app,
            options,
        })
    }

    /// The variable or file with the secret that signs callbacks, if any are allowed.
    pub fn callback_secret_source(&self) -> Option<&str> {
        Some(&self.callbacks.as_ref()?.secret_source)
    }

    pub(super) fn may_call_back(&self, url: &Url) -> bool {
        self.callbacks.as_ref().is_some_and(|to| to.allows(url))
    }

    /// Starts the order's run, or joins the earlier one that has its key.
    pub(super) async fn submit(self: &Arc<Self>, order: Order) -> Result<Accepted, Refusal> {
        // In a task of its own, so that a client that leaves cannot cause a job that is stored and never started.
        let accepting = self.runs.spawn(self.clone().accept(order));
        accepting
            .await
            .map_err(|panic| Refusal::internal(panic.into()))?
    }

    async fn accept(self: Arc<Self>, mut order: Order) -> Result<Accepted, Refusal> {
        let user = order.run.user.clone();
        // A retry is answered even when a new run would be refused.
        if let Some(key) = &order.key {
            let found = self.jobs.find_by_key(&user.name, &key.text).await;
            if let Some(earlier) = found.map_err(Refusal::internal)? {
                return self.join(earlier, &order);
            }
        }
        let permit = match self.admit(&user).await {
            Ok(permit) => permit,
            Err(refusal) => {
                log::debug!("a run of {} is refused: {}", user.name, refusal.message);
                user.counts.locked().refused += 1;
                return Err(refusal);
            }
        };

        let id = format!("run_{:032x}", fastrand::u128(..));
        if self.options.save_sessions && order.run.session.is_none() {
            order.run.session = Some(id.clone());
        }
        let cancel = CancellationToken::new();
        let mut cancel_on_leaving = None;
        if order.is_job() {
            let job = NewJob {
                id: id.clone(),
                user: user.name.clone(),
                key: order.key.clone(),
                callback_url: order.callback_url.as_ref().map(Url::to_string),
            };
            if let Some(earlier) = self.jobs.add(job).await.map_err(Refusal::internal)? {
                return self.join(earlier, &order);
            }
            self.running_jobs
                .locked()
                .insert(id.clone(), cancel.clone());
            let note_calls = NoteCalls::new(self.jobs.clone(), id.clone());
            order.run.agent = order.run.agent.with_hook(Arc::new(note_calls));
        } else {
            cancel_on_leaving = Some(cancel.clone().drop_guard());
        }

        let running = self
            .runs
            .spawn(self.clone().carry_out(id.clone(), order, cancel, permit));
        let report = Box::pin(async move {
            let _guard = cancel_on_leaving;
            let ended = running.await;
            ended.unwrap_or_else(|panic| Report::failure(Refusal::internal(panic.into())))
        });
        Ok(Accepted { id, report })
    }

    async fn admit(&self, user: &User) -> Result<OwnedSemaphorePermit, Refusal> {
        if self.permits.is_closed() {
            let refusal = Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping");
            return Err(refusal.retry_after(1));
        }
        let Ok(permit) = self.permits.clone().try_acquire_owned() else {
            let runs = text::count(self.options.max_runs, "run");
            return Err(Refusal::too_many(
                format!("the server is full, with {runs} under way"),
                1,
            ));
        };
        if let Some(budget) = &user.budget {
            budget.admit().await?;
        }
        if let Some(rate) = &user.rate {
            rate.admit(Instant::now())?;
        }
        Ok(permit)
    }

    /// Answers a repeated `Idempotency-Key` with the job that the first request started.
    fn join(self: Arc<Self>, earlier: Job, order: &Order) -> Result<Accepted, Refusal> {
        let request_hash = order.key.as_ref().map(|key| &key.request_hash);
        if earlier.request_hash.as_ref() != request_hash {
            let message = "this Idempotency-Key was used for another request; give each its own";
            return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, message));
        }
        log::debug!("a repeated Idempotency-Key joins {}", earlier.id);
        let id = earlier.id.clone();
        let user = order.run.user.clone();
        let report = Box::pin(async move {
            match self.wait_for_job(&user, &earlier.id).await {
                Ok(job) => job.report,
                Err(refusal) => Report::failure(refusal),
            }
        });
        Ok(Accepted { id, report })
    }

    async fn carry_out(
        self: Arc<Self>,
        id: String,
        order: Order,
        cancel: CancellationToken,
        permit: OwnedSemaphorePermit,
    ) -> Report {
        let started = Instant::now();
        let is_job = order.is_job();
        let user = order.run.user.clone();
        let role = order.run.role.clone();
        user.counts.locked().running += 1;

        let running = Box::pin(order.run.go(&self.app, &id, &self.log, &cancel));
        let ended = panics::catch_async(running).await;
        let may_have_acted = match &ended {
            Ok(Ok(outcome)) => outcome.status != Status::Error || !outcome.tool_calls.is_empty(),
            Ok(Err(_never_started)) => false,
            Err(_panic) => true,
        };
        let (outcome, mut report) = match ended.map_err(Refusal::internal).flatten() {
            Ok(outcome) => {
                let report = Report::of(&outcome);
                (outcome, report)
            }
            Err(refusal) => (
                Outcome::failure(refusal.message.clone()),
                Report::failure(refusal),
            ),
        };
        drop(permit);
        self.record(&id, &user, &role, &outcome, started.elapsed());
        if !is_job {
            return report;
        }

        // A model that was down for a moment should not fail every retry of a webhook for good.
        let free_key = !may_have_acted && !order.is_async;
        let is_saved = self.save_result(&id, &report, free_key).await;
        self.running_jobs.locked().remove(&id);
        report.json["id"] = id.as_str().into();
        if is_saved && order.callback_url.is_some() {
            self.start_delivery(id);
        }
        report
    }

    /// Waits out a full disk, since the job counts as running until this is done. False if the server stops first.
    async fn save_result(&self, id: &str, report: &Report, free_key: bool) -> bool {
        while let Err(error) = self.jobs.finish(id, report.clone(), free_key).await {
            self.log
                .warn(id, &format!("the result is not saved: {error:#}"));
            if self.permits.is_closed() {
                return false;
            }
            tokio::time::sleep(SAVE_INTERVAL).await;
        }
        true
    }

    fn record(&self, id: &str, user: &User, role: &str, outcome: &Outcome, took: Duration) {
        let mut counts = user.counts.locked();
        counts.running -= 1;
        counts.add(outcome, took);
        let user = &user.name;
        self.log.ended(&Label { id, user, role }, outcome, took);
    }

    /// One of the user's own jobs. Another user's is as good as missing.
    pub(super) async fn job(self: &Arc<Self>, user: &User, id: &str) -> Result<Job, Refusal> {
        let mut found = self.jobs.find(id).await.map_err(Refusal::internal)?;
        let is_running = found.as_ref().is_some_and(|job| job.report.is_running());
        if is_running && !self.running_jobs.locked().contains_key(id) {
            // It is another server's, which may have died since.
            self.take_over_abandoned_jobs()
                .await
                .map_err(Refusal::internal)?;
            found = self.jobs.find(id).await.map_err(Refusal::internal)?;
        }
        match found {
            Some(job) if job.user == user.name => Ok(job),
            _ => {
                let message = "this user has no such run; one is kept if it had `async`, \
                    a `callback_url` or an Idempotency-Key";
                Err(Refusal::new(StatusCode::NOT_FOUND, message))
            }
        }
    }

    async fn wait_for_job(self: &Arc<Self>, user: &User, id: &str) -> Result<Job, Refusal> {
        loop {
            let job = self.job(user, id).await?;
            if !job.report.is_running() {
                return Ok(job);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Stops a job if it still runs, and returns how it ended.
    pub(super) async fn cancel_job(
        self: &Arc<Self>,
        user: &User,
        id: &str,
    ) -> Result<Job, Refusal> {
        // Looked up first: a job leaves this table only after its result is stored.
        let cancel = self.running_jobs.locked().get(id).cloned();
        let job = self.job(user, id).await?;
        if !job.report.is_running() {
            return Ok(job);
        }
        let Some(cancel) = cancel else {
            let message = "another server is running this job; send the request to that one";
            return Err(Refusal::new(StatusCode::CONFLICT, message));
        };
        cancel.cancel();
        self.wait_for_job(user, id).await
    }

    pub(super) async fn take_over_abandoned_jobs(self: &Arc<Self>) -> Result<()> {
        for id in self.jobs.take_over_abandoned().await? {
            self.start_delivery(id);
        }
        Ok(())
    }

    fn start_delivery(self: &Arc<Self>, id: String) {
        let service = self.clone();
        self.deliveries.spawn(async move {
            let delivered = match &service.callbacks {
                Some(callbacks) => {
                    callbacks
                        .deliver(&service.jobs, &id, &service.stopping)
                        .await
                }
                None => Err(anyhow::anyhow!("the settings have no `callbacks` now")),
            };
            if let Err(error) = delivered {
                service
                    .log
                    .warn(&id, &format!("the result is not delivered: {error:#}"));
            }
        });
    }

    pub(super) fn running(&self) -> usize {
        self.options.max_runs - self.permits.available_permits()
    }

    /// Takes no new runs, and waits for those under way.
    pub(super) async fn finish_runs(&self) {
        self.permits.close();
        self.runs.close();
        self.runs.wait().await;
    }

    /// Waits for the attempts under way. The next server takes over the retries.
    pub(super) async fn finish_deliveries(&self) {
        self.stopping.cancel();
        self.deliveries.close();
        self.deliveries.wait().await;
    }

    pub(super) async fn close(&self) {
        self.app.close().await;
        self.database.flush().await;
        self.log.flush().await;
    }
}

impl Order {
    /// A job is stored, and goes on when its client leaves.
    fn is_job(&self) -> bool {
        self.is_async || self.key.is_some()
    }
}
