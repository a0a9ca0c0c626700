//! The agent over HTTP. Every request runs the same agent under the rights that the server started with.

mod chat;
pub mod mcp;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::TaskTracker;

use crate::agent::Agent;
use crate::checks::shape::Shape;
use crate::session::Session;
use crate::session::store::Store;
use crate::setup::{self, App};
use crate::sys::signals;
use crate::types::context::Context;
use crate::types::event::Frontend;
use crate::types::input::Input;
use crate::types::outcome::{Outcome, Status};
use crate::ui;
use crate::ui::background::Background;
use crate::util::sync::Locked;
use crate::util::{schema, text};

const LARGEST_BODY: usize = 8 << 20;

pub struct Service {
    app: App,
    /// Compared as a hash, so the time that it takes tells nothing.
    token_hash: String,
    max_runs: usize,
    places: Arc<Semaphore>,
    live_text: bool,
    quiet: bool,
    /// Apart from the user's own sessions.
    store: Store,
    runs: TaskTracker,
    started: AtomicU64,
    counts: Mutex<Counts>,
}

#[derive(Clone, Default, serde::Serialize)]
struct Counts {
    runs: u64,
    errors: u64,
    timeouts: u64,
    bounds_hit: u64,
    cancelled: u64,
}

/// A refusal, in the form that OpenAI's clients show.
struct Refused(StatusCode, String);

impl Refused {
    fn bad(error: impl Into<anyhow::Error>) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{:#}", error.into()))
    }

    fn body(&self) -> Value {
        let kind = if self.0.is_client_error() {
            "invalid_request_error"
        } else {
            "server_error"
        };
        json!({"error": {"message": self.1, "type": kind, "code": self.0.as_u16()}})
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        // A run that failed may have acted, so a client must not repeat it by itself.
        let advice = if self.0 == StatusCode::TOO_MANY_REQUESTS {
            ("retry-after", "1")
        } else {
            ("x-should-retry", "false")
        };
        (self.0, [advice], Json(self.body())).into_response()
    }
}

fn status_code(outcome: &Outcome) -> StatusCode {
    match outcome.status {
        Status::Ok => StatusCode::OK,
        Status::Limit => StatusCode::UNPROCESSABLE_ENTITY,
        Status::Error | Status::Interrupted => StatusCode::BAD_GATEWAY,
    }
}

fn parse<T: serde::de::DeserializeOwned>(
    body: Result<Bytes, BytesRejection>,
) -> Result<T, Refused> {
    let body = body.map_err(|rejection| {
        Refused(
            rejection.status(),
            format!("{rejection}; the limit is {} MB", LARGEST_BODY >> 20),
        )
    })?;
    serde_json::from_slice(&body)
        .context("the body is not the JSON that this route takes")
        .map_err(Refused::bad)
}

pub async fn listen(address: &str) -> Result<TcpListener> {
    let address = tokio::net::lookup_host(address)
        .await?
        .next()
        .context("it names no address")?;
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // The usual backlog of 128 drops connections when hundreds arrive at once.
    Ok(socket.listen(2_048)?)
}

/// What one request wants done.
struct Job {
    agent: Agent,
    session: Session,
    input: Input,
    _place: OwnedSemaphorePermit,
}

impl Service {
    pub fn new(app: App, token: &str, max_runs: usize, live_text: bool, quiet: bool) -> Self {
        let store = Store {
            root: app.settings.paths.data.join("served-sessions"),
            ..setup::session_store(&app.settings, false)
        };
        let (places, token_hash) = (Semaphore::new(max_runs).into(), text::sha256(token));
        let (runs, started, counts) = Default::default();
        Self {
            app,
            token_hash,
            max_runs,
            places,
            live_text,
            quiet,
            store,
            runs,
            started,
            counts,
        }
    }

    /// Serves until a signal, then lets the runs under way finish. Returns the status of a second signal.
    pub async fn serve(self, listener: TcpListener) -> Result<Option<u8>> {
        let service = Arc::new(self);
        let routes = Router::new()
            .route("/v1/ask", post(ask))
            .route("/v1/chat/completions", post(chat::completions))
            .route("/v1/models", get(chat::models))
            .route("/v1/models/agent", get(chat::model))
            .route_layer(middleware::from_fn_with_state(service.clone(), authorise))
            .route("/health", get(health))
            .fallback(async || {
                Refused(
                    StatusCode::NOT_FOUND,
                    "the routes are /v1/ask, /v1/chat/completions, /v1/models and /health".into(),
                )
            })
            .layer(DefaultBodyLimit::max(LARGEST_BODY))
            .with_state(service.clone());
        let draining = tokio_util::sync::CancellationToken::new();
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let mut serving = std::pin::pin!(
            axum::serve(listener, routes)
                .with_graceful_shutdown(draining.clone().cancelled_owned())
                .into_future()
        );
        if let Ok(ended) = signals::unless_stopped(&mut serving).await {
            return Ok(ended.map(|()| None)?);
        }
        draining.cancel();
        service.runs.close();
        ui::tell(&format!(
            "stopping after {} under way; another signal stops at once",
            text::count(service.runs.len(), "run")
        ));
        let drained =
            signals::unless_stopped(async { tokio::join!(serving, service.runs.wait()) }).await;
        service.app.close().await;
        Ok(drained.err())
    }

    fn job(&self, schema: Option<Value>, input: Input) -> Result<Job, Refused> {
        let full = |_| {
            Refused(
                StatusCode::TOO_MANY_REQUESTS,
                format!(
                    "{} are under way already",
                    text::count(self.max_runs, "run")
                ),
            )
        };
        let place = self.places.clone().try_acquire_owned().map_err(full)?;
        Ok(Job {
            agent: with_schema(&self.app.agent, schema).map_err(Refused::bad)?,
            session: Session::default(),
            input,
            _place: place,
        })
    }

    fn log(&self) -> Background {
        let label = format!("run {}", self.started.fetch_add(1, Relaxed) + 1);
        Background {
            label,
            bar: indicatif::ProgressBar::hidden(),
            quiet: self.quiet,
        }
    }

    /// Starts `job`. Dropping the returned future, as happens when the client leaves, cancels the run.
    fn start(
        self: &Arc<Self>,
        job: Job,
        frontend: Arc<dyn Frontend>,
    ) -> impl Future<Output = Outcome> + use<> {
        let (service, cx) = (self.clone(), Context::new(frontend));
        let cancel_when_dropped = cx.cancel.clone().drop_guard();
        // A task of its own, so that a cancelled run still closes its session in good order.
        let running = self.runs.spawn(async move {
            let Job {
                agent,
                mut session,
                input,
                _place,
            } = job;
            let outcome = service.app.run(&agent, &mut session, input, &cx).await;
            service.count(&outcome);
            outcome
        });
        async move {
            let _guard = cancel_when_dropped;
            running
                .await
                .unwrap_or_else(|error| Outcome::failure(error.to_string()))
        }
    }

    fn count(&self, outcome: &Outcome) {
        let mut counts = self.counts.locked();
        counts.runs += 1;
        counts.errors += u64::from(outcome.status == Status::Error);
        counts.bounds_hit += u64::from(outcome.status == Status::Limit);
        counts.timeouts += u64::from(outcome.timed_out);
        counts.cancelled += u64::from(outcome.status == Status::Interrupted);
    }
}

/// `agent`, held to a schema that is given as JSON or in the short form. It is never a path.
fn with_schema(agent: &Agent, schema: Option<Value>) -> Result<Agent> {
    let mut agent = agent.clone();
    if let Some(schema) = schema {
        let schema = schema
            .as_str()
            .map(schema::parse)
            .transpose()?
            .unwrap_or(schema);
        agent = agent.with_check(Shape::new(schema)?);
    }
    Ok(agent)
}

async fn authorise(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let given = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    if given.is_some_and(|(scheme, token)| {
        scheme.eq_ignore_ascii_case("bearer") && text::sha256(token.trim()) == service.token_hash
    }) {
        return next.run(request).await;
    }
    Refused(
        StatusCode::UNAUTHORIZED,
        "send the server's token as `Authorization: Bearer TOKEN`".into(),
    )
    .into_response()
}

async fn health(State(service): State<Arc<Service>>) -> Json<Value> {
    let mut health = json!(service.counts.locked().clone());
    (health["status"], health["running"]) = ("ok".into(), service.runs.len().into());
    Json(health)
}

#[derive(Deserialize)]
struct Question {
    prompt: String,
    schema: Option<Value>,
    session: Option<String>,
    /// A webhook may send fields of its own.
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
}

async fn ask(
    State(service): State<Arc<Service>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refused> {
    let question: Question = parse(body)?;
    if question.prompt.trim().is_empty() {
        return Err(Refused(StatusCode::BAD_REQUEST, "`prompt` is empty".into()));
    }
    for known in ["schema", "session"] {
        let is_misspelt = |other: &&String| {
            strsim::osa_distance(&text::head(other, 20).to_lowercase(), known) <= 1
        };
        if let Some(other) = question.others.keys().find(is_misspelt) {
            return Err(Refused(
                StatusCode::BAD_REQUEST,
                format!("there is no field `{other}`. Did you mean `{known}`?"),
            ));
        }
    }
    let mut job = service.job(question.schema, Input::untrusted(&question.prompt))?;
    if let Some(name) = &question.session {
        service.store.path(name).map_err(Refused::bad)?;
        job.session = service
            .store
            .open(name, || ())
            .await
            .map_err(|error| Refused(StatusCode::CONFLICT, format!("{error:#}")))?;
    }
    let outcome = service.start(job, Arc::new(service.log())).await;
    Ok((status_code(&outcome), Json(outcome)).into_response())
}
