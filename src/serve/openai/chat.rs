//! `POST /v1/chat/completions`.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::turn::{self, Piece, Turn};
use crate::serve::conversation::Conversation;
use crate::serve::refusal::Refusal;
use crate::serve::report::Report;
use crate::serve::request::Posted;
use crate::serve::service::Service;
use crate::serve::users::User;

pub async fn completions(
    State(service): State<Arc<Service>>,
    Extension(user): Extension<Arc<User>>,
    posted: Posted,
) -> Result<Response, Refusal> {
    let request = &posted.body;
    let conversation = read_messages(request).map_err(Refusal::bad_request)?;
    let schema = turn::schema_of(&request["response_format"]).map_err(Refusal::bad_request)?;
    let turn = Turn::start(&service, &user, &posted, &conversation, &schema).await?;
    let request_id = [("x-request-id", turn.id.clone())];
    let completion = Completion {
        id: format!("chatcmpl-{}", turn.id),
        created: jiff::Timestamp::now().as_second(),
        model: turn.model.clone(),
        with_usage: request["stream_options"]["include_usage"] == true,
    };
    if request["stream"] != true {
        let whole = completion.whole(&turn.report.await)?;
        return Ok((request_id, Json(whole)).into_response());
    }
    let opening = completion.chunk(json!({"role": "assistant", "content": ""}), None);
    let rest = turn
        .pieces()
        .flat_map(move |piece| stream::iter(completion.chunks(piece)));
    let chunks = stream::iter([opening.to_string()]).chain(rest);
    let events = chunks.map(|data| Event::default().data(data));
    Ok((request_id, turn::event_stream(events)).into_response())
}

fn read_messages(request: &Value) -> Result<Conversation> {
    let mut conversation = Conversation::default();
    for message in request["messages"]
        .as_array()
        .context("`messages` must be a list")?
    {
        conversation.add_message(message)?;
    }
    Ok(conversation)
}

struct Completion {
    id: String,
    created: i64,
    model: String,
    /// The stream ends with a chunk that has the usage.
    with_usage: bool,
}

impl Completion {
    fn object(&self, kind: &str, choices: Value) -> Value {
        json!({"id": self.id, "object": kind, "created": self.created, "model": self.model, "choices": choices})
    }

    fn whole(&self, report: &Report) -> Result<Value, Refusal> {
        let message = json!({"role": "assistant", "content": report.answer()?});
        let choices = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
        let mut whole = self.object("chat.completion", choices);
        whole["usage"] = usage(report);
        whole["denied"] = report.json["denied"].clone();
        Ok(whole)
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]);
        self.object("chat.completion.chunk", choices)
    }

    fn chunks(&self, piece: Piece) -> Vec<String> {
        let report = match piece {
            Piece::Text(text) => {
                return vec![self.chunk(json!({"content": text}), None).to_string()];
            }
            Piece::End(report) => report,
        };
        if let Err(refusal) = report.answer() {
            return vec![refusal.body().to_string()];
        }
        let mut last = self.chunk(json!({}), Some("stop"));
        last["denied"] = report.json["denied"].clone();
        let mut chunks = vec![last.to_string()];
        if self.with_usage {
            let mut chunk = self.object("chat.completion.chunk", json!([]));
            chunk["usage"] = usage(&report);
            chunks.push(chunk.to_string());
        }
        chunks.push("[DONE]".into());
        chunks
    }
}

fn usage(report: &Report) -> Value {
    let tokens = report.tokens();
    json!({
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.total,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
    })
}
