//! The OpenAI-compatible routes. The client sends the conversation; the tools are the server's.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Job, Refused, Service, parse, status_code};

use crate::types::event::{Event, Frontend};
use crate::types::input::Input;
use crate::types::message::Image;
use crate::types::outcome::Outcome;

use crate::ui::background::Background;

const MODEL: &str = "agent";

pub async fn model() -> Json<Value> {
    Json(json!({"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}))
}

pub async fn models() -> Json<Value> {
    Json(json!({"object": "list", "data": [model().await.0]}))
}

pub async fn completions(
    State(service): State<Arc<Service>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refused> {
    let request: Value = parse(body)?;
    let format = &request["response_format"];
    let schema = format["json_schema"]
        .get("schema")
        .cloned()
        .or((format["type"] == "json_object").then(|| json!({"type": "object"})));
    let live = service.live_text && schema.is_none();
    let mut job = service.job(schema, Input::default())?;
    take_conversation(&request, &mut job).map_err(Refused::bad)?;
    let head = json!({"id": format!("chatcmpl-{:016x}", fastrand::u64(..)), "created": jiff::Timestamp::now().as_second(), "model": MODEL});
    if request["stream"] == true {
        return Ok(streamed(
            &service,
            job,
            head,
            live,
            request["stream_options"]["include_usage"] == true,
        ));
    }
    let outcome = service.start(job, Arc::new(service.log())).await;
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": answer(&outcome)?}, "finish_reason": "stop"});
    Ok(Json(with(
        &head,
        json!({"object": "chat.completion", "choices": [choice], "usage": usage(&outcome)}),
    ))
    .into_response())
}

fn with(head: &Value, more: Value) -> Value {
    [head.clone(), more]
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn answer(outcome: &Outcome) -> Result<&str, Refused> {
    outcome.answer.as_deref().ok_or_else(|| {
        Refused(
            status_code(outcome),
            outcome.error.clone().unwrap_or_default(),
        )
    })
}

fn usage(outcome: &Outcome) -> Value {
    let usage = outcome.usage;
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    })
}

fn take_conversation(request: &Value, job: &mut Job) -> Result<()> {
    ensure!(
        request["tools"].as_array().is_none_or(Vec::is_empty),
        "this agent runs its own tools; leave `tools` out"
    );
    let (last, earlier) = request["messages"]
        .as_array()
        .and_then(|all| all.split_last())
        .context("`messages` is empty")?;
    ensure!(
        last["role"] == "user",
        "the last message must be the user's"
    );
    for message in earlier {
        let input = content(message)?;
        match message["role"].as_str().unwrap_or_default() {
            "system" | "developer" => job.agent = job.agent.with_instructions(&input.material),
            "user" => job.agent.add_history(&mut job.session, input, false),
            "assistant" if input.material.is_empty() => {}
            "assistant" => job.agent.add_history(&mut job.session, input, true),
            other => bail!("messages of the role `{other}` are not taken"),
        }
    }
    job.input = content(last)?;
    ensure!(
        !job.input.material.trim().is_empty() || !job.input.images.is_empty(),
        "the last message is empty"
    );
    Ok(())
}

fn content(message: &Value) -> Result<Input> {
    let mut input = Input::untrusted(message["content"].as_str().unwrap_or_default());
    for part in message["content"].as_array().into_iter().flatten() {
        if let Some(text) = part["text"].as_str() {
            input.append(Input::untrusted(text));
            continue;
        }
        let image = part["image_url"]["url"]
            .as_str()
            .and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
        let (media_type, data) =
            image.context("a part of a message must be text, or an image as a data: URL")?;
        input.images.push(Image {
            media_type: media_type.into(),
            data: data.into(),
        });
    }
    Ok(input)
}

/// Passes a run's text on as it comes.
struct Forward {
    pieces: Option<mpsc::UnboundedSender<String>>,
    log: Background,
}

impl Frontend for Forward {
    fn event(&self, event: &Event) {
        match (event, &self.pieces) {
            (Event::Text { text }, Some(pieces)) => drop(pieces.send(text.to_string())),
            (Event::Step { number: 2.. } | Event::Retry { .. }, Some(pieces)) => {
                drop(pieces.send(String::new()))
            }
            _ => {}
        }
        self.log.event(event);
    }
}

/// A stream cannot take text back. So unless `live`, the answer is sent when it is known to be the answer.
fn streamed(
    service: &Arc<Service>,
    job: Job,
    head: Value,
    live: bool,
    with_usage: bool,
) -> Response {
    let (pieces, mut arriving) = mpsc::unbounded_channel();
    let frontend = Arc::new(Forward {
        pieces: live.then_some(pieces),
        log: service.log(),
    });
    let head = with(&head, json!({"object": "chat.completion.chunk"}));
    let usage_head = head.clone();
    let chunk = move |delta: Value, finish: Option<&str>| {
        with(
            &head,
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}),
        )
        .to_string()
    };
    let (opening, text_chunk) = (
        chunk(json!({"role": "assistant", "content": ""}), None),
        chunk.clone(),
    );
    // An empty piece marks a new reply, which gets a paragraph of its own.
    let mut has_text = false;
    let text = stream::poll_fn(move |cx| arriving.poll_recv(cx)).map(move |piece: String| {
        let ends_paragraph =
            std::mem::replace(&mut has_text, !piece.is_empty()) && piece.is_empty();
        text_chunk(
            json!({"content": if ends_paragraph { "\n\n" } else { &piece }}),
            None,
        )
    });
    let ending = service.start(job, frontend).map(move |outcome| {
        stream::iter(match answer(&outcome) {
            Ok(answer) => {
                let whole = (!live).then(|| chunk(json!({"content": answer}), None));
                let usage = with_usage.then(|| {
                    with(
                        &usage_head,
                        json!({"choices": [], "usage": usage(&outcome)}),
                    )
                    .to_string()
                });
                whole
                    .into_iter()
                    .chain([chunk(json!({}), Some("stop"))])
                    .chain(usage)
                    .chain(["[DONE]".into()])
                    .collect()
            }
            Err(refused) => vec![refused.body().to_string()],
        })
    });
    let events = stream::iter([opening])
        .chain(text)
        .chain(ending.flatten_stream());
    Sse::new(events.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data))))
        .keep_alive(KeepAlive::default())
        .into_response()
}
