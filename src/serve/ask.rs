//! The routes for scripts and workflow engines: `/v1/ask`, and `/v1/runs/ID` for the jobs that it starts.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use reqwest::Url;
use serde_json::{Value, json};

use super::jobs::Job;
use super::refusal::Refusal;
use super::request::Posted;
use super::run::Run;
use super::service::{Order, Service};
use super::users::User;
use crate::types::input::Input;
use crate::util::text;

const FIELDS: [&str; 6] = [
    "prompt",
    "agent",
    "session",
    "schema",
    "async",
    "callback_url",
];

struct Question<'a> {
    prompt: &'a str,
    agent: Option<&'a str>,
    session: Option<&'a str>,
    schema: &'a Value,
    is_async: bool,
    callback_url: Option<Url>,
}

impl<'a> Question<'a> {
    fn read(body: &'a Value) -> Result<Self> {
        // A field that is ignored could be a limit or a role that the caller relies on.
        for (name, _) in body.as_object().into_iter().flatten() {
            ensure!(
                FIELDS.contains(&name.as_str()),
                "there is no field `{}`.{} The fields are {}",
                text::one_line(name, 80),
                text::did_you_mean(text::head(name, 80), FIELDS),
                FIELDS.join(", ")
            );
        }
        let prompt = optional_text(body, "prompt")?.context("`prompt` is missing")?;
        ensure!(!prompt.trim().is_empty(), "`prompt` is empty");
        let callback_url = match optional_text(body, "callback_url")? {
            Some(url) => Some(url.parse().context("`callback_url` is not a URL")?),
            None => None,
        };
        let is_async = match body["async"] {
            Value::Null => callback_url.is_some(),
            Value::Bool(false) if callback_url.is_some() => {
                bail!("a request with a `callback_url` is asynchronous; leave `async` out")
            }
            Value::Bool(is_async) => is_async,
            _ => bail!("`async` must be true or false, without quotes"),
        };
        Ok(Self {
            prompt,
            agent: optional_text(body, "agent")?,
            session: optional_text(body, "session")?,
            schema: &body["schema"],
            is_async,
            callback_url,
        })
    }
}

fn optional_text<'a>(body: &'a Value, name: &str) -> Result<Option<&'a str>> {
    match &body[name] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => bail!("`{name}` must be a string"),
    }
}

fn order(service: &Service, user: &Arc<User>, posted: Posted) -> Result<Order, Refusal> {
    let question = Question::read(&posted.body).map_err(Refusal::bad_request)?;
    if let Some(url) = &question.callback_url
        && !service.may_call_back(url)
    {
        let message = "`callback_url` is not under any of the `callbacks` in the server's settings";
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    let mut run = Run::new(user, question.agent, Input::untrusted(question.prompt))?;
    run.require_schema(question.schema)?;
    if let Some(name) = question.session {
        run.continue_session(name)?;
    }
    Ok(Order {
        run,
        key: posted.key,
        is_async: question.is_async,
        callback_url: question.callback_url,
    })
}

pub async fn ask(
    State(service): State<Arc<Service>>,
    Extension(user): Extension<Arc<User>>,
    posted: Posted,
) -> Result<Response, Refusal> {
    let order = order(&service, &user, posted)?;
    let is_async = order.is_async;
    let accepted = service.submit(order).await?;
    let request_id = [("x-request-id", accepted.id.clone())];
    if is_async {
        let job = service.job(&user, &accepted.id).await?;
        let location = [(header::LOCATION, format!("/v1/runs/{}", job.id))];
        return Ok((StatusCode::ACCEPTED, request_id, location, describe(job)).into_response());
    }
    let report = accepted.report.await;
    Ok((report.status, request_id, Json(report.json)).into_response())
}

pub async fn show(
    State(service): State<Arc<Service>>,
    Extension(user): Extension<Arc<User>>,
    Path(id): Path<String>,
) -> Result<Json<Value>, Refusal> {
    Ok(describe(service.job(&user, &id).await?))
}

pub async fn cancel(
    State(service): State<Arc<Service>>,
    Extension(user): Extension<Arc<User>>,
    Path(id): Path<String>,
) -> Result<Json<Value>, Refusal> {
    Ok(describe(service.cancel_job(&user, &id).await?))
}

fn describe(job: Job) -> Json<Value> {
    let mut json = job.report.json;
    if let Some(callback) = job.callback {
        json["callback"] = json!({"status": callback.state, "attempts": callback.attempts});
    }
    Json(json)
}
