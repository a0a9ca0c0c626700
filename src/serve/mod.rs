//! The agent over HTTP. A request runs as the user whose token it bears, in a scope of its own.
//!
//! This file has the routes and the server's life. `ask` and `openai` turn requests into orders, which `service`
//! admits and `run` carries out.

mod ask;
mod callbacks;
mod connections;
mod conversation;
mod database;
mod jobs;
pub mod mcp;
mod metrics;
mod openai;
mod quota;
mod recent;
mod refusal;
mod report;
mod request;
mod run;
mod run_log;
mod service;
mod users;

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use connections::Connections;
pub use connections::listen;
use refusal::Refusal;
use serde_json::{Value, json};
pub use service::{Options, Service};
use tokio::net::TcpListener;
use users::User;

use crate::config::sections::serve::SHARED_USER;
use crate::sys::signals;
use crate::util::sync::Locked;
use crate::util::text;

/// Serves until a signal, then lets the runs under way finish. Returns the exit status of a second signal.
pub async fn serve(service: Service, listener: TcpListener) -> Result<Option<u8>> {
    let service = Arc::new(service);
    service.take_over_abandoned_jobs().await?;
    let connections = Connections::default();
    let _ = signals::unless_stopped(connections.accept(listener, routes(&service))).await;

    let under_way = text::count(service.running(), "run");
    let message = format!("after {under_way} under way; another signal stops at once");
    service.log.warn("stopping", &message);
    connections.start_closing();
    let draining = async {
        service.finish_runs().await;
        tokio::join!(connections.closed(), service.finish_deliveries());
    };
    let second_signal = signals::unless_stopped(draining).await.err();
    service.close().await;
    Ok(second_signal)
}

fn routes(service: &Arc<Service>) -> Router {
    Router::new()
        .route("/v1/ask", post(ask::ask))
        .route("/v1/runs/{id}", get(ask::show).delete(ask::cancel))
        .route("/v1/runs/{id}/cancel", post(ask::cancel))
        .route("/v1/chat/completions", post(openai::chat::completions))
        .route("/v1/responses", post(openai::responses::create))
        .route("/v1/models", get(openai::models))
        .route("/v1/models/{name}", get(openai::model))
        .route("/metrics", get(metrics))
        .route_layer(middleware::from_fn_with_state(
            service.clone(),
            authenticate,
        ))
        .route("/health", get(health))
        .fallback(no_such_route)
        .layer(DefaultBodyLimit::max(request::LARGEST_BODY))
        .with_state(service.clone())
}

async fn authenticate(
    State(service): State<Arc<Service>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(user) = service.users.authenticate(request.headers()) else {
        let message = "send your token as `Authorization: Bearer TOKEN`";
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (challenge, Refusal::new(StatusCode::UNAUTHORIZED, message)).into_response();
    };
    request.extensions_mut().insert(user);
    next.run(request).await
}

async fn no_such_route() -> Refusal {
    let message = "the routes are /v1/ask, /v1/runs/ID, /v1/chat/completions, /v1/responses, \
        /v1/models, /metrics and /health";
    Refusal::new(StatusCode::NOT_FOUND, message)
}

async fn health(State(service): State<Arc<Service>>) -> Json<Value> {
    let users = service.users.all();
    let total = |count: fn(&metrics::Counts) -> u64| -> u64 {
        users.iter().map(|user| count(&user.counts.locked())).sum()
    };
    Json(json!({
        "status": "ok",
        "running": total(|counts| counts.running),
        "runs": total(|counts| counts.runs),
        "errors": total(|counts| counts.errors),
        "timeouts": total(|counts| counts.timeouts),
        "bounds_hit": total(|counts| counts.bounds_hit),
        "cancelled": total(|counts| counts.cancelled),
    }))
}

/// The server's own token shows every user's counts, and a user's token their own.
async fn metrics(
    State(service): State<Arc<Service>>,
    Extension(caller): Extension<Arc<User>>,
) -> impl IntoResponse {
    let mut shown = Vec::new();
    for user in service.users.all() {
        if caller.name == SHARED_USER || caller.name == user.name {
            shown.push((user.name.as_str(), user.counts.locked().clone()));
        }
    }
    let content_type = [(
        header::CONTENT_TYPE,
        "text/plain; version=0.0.4; charset=utf-8",
    )];
    (content_type, metrics::page(&shown))
}
