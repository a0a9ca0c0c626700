//! `POST /v1/responses`. The output is always one message with one text.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::extract::State;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::turn::{self, Piece, Turn};
use crate::serve::conversation::{Conversation, Said};
use crate::serve::refusal::Refusal;
use crate::serve::report::Report;
use crate::serve::request::Posted;
use crate::serve::service::Service;
use crate::serve::users::User;
use crate::util::sync::Locked;
use crate::util::text;

/// A response's id and its message's are these, followed by the run's id.
const RESPONSE_PREFIX: &str = "resp_";
const MESSAGE_PREFIX: &str = "msg_";

pub async fn create(
    State(service): State<Arc<Service>>,
    Extension(user): Extension<Arc<User>>,
    posted: Posted,
) -> Result<Response, Refusal> {
    let request = &posted.body;
    let conversation = read_input(request, &service, &user).map_err(Refusal::bad_request)?;
    let schema = turn::schema_of(&request["text"]["format"]).map_err(Refusal::bad_request)?;
    let turn = Turn::start(&service, &user, &posted, &conversation, &schema).await?;
    let request_id = [("x-request-id", turn.id.clone())];
    let mut writer = Writer {
        run: turn.id.clone(),
        created: jiff::Timestamp::now().as_second(),
        model: turn.model.clone(),
        text: String::new(),
        next_number: 0,
    };
    let store = request["store"] != false;
    let run = turn.id.clone();
    let remember = move |report: &Report| {
        if store && let Ok(answer) = report.answer() {
            let mut messages = conversation.messages.clone();
            messages.push(Arc::new(Said::answer(answer)));
            service.recent.locked().keep(&user.name, &run, messages);
        }
    };

    if request["stream"] != true {
        let report = turn.report.await;
        remember(&report);
        writer.text = report.answer()?.to_owned();
        return Ok((request_id, Json(writer.completed(&report))).into_response());
    }
    let opening = writer.opening_events();
    let rest = turn.pieces().flat_map(move |piece| {
        stream::iter(match piece {
            Piece::Text(text) => vec![writer.text_event(text)],
            Piece::End(report) => {
                remember(&report);
                writer.closing_events(&report)
            }
        })
    });
    Ok((
        request_id,
        turn::event_stream(stream::iter(opening).chain(rest)),
    )
        .into_response())
}

fn read_input(request: &Value, service: &Service, user: &User) -> Result<Conversation> {
    ensure!(
        request["background"] != true,
        "`background` is not supported here; /v1/ask takes `async`"
    );
    ensure!(
        request["conversation"].is_null() && request["prompt"].is_null(),
        "this server has no `conversation` or `prompt` objects; send `previous_response_id`, or all of the input"
    );
    let earlier = |id: &Value, prefix: &str| {
        let id = id.as_str().unwrap_or_default();
        let run = id.strip_prefix(prefix).unwrap_or_default();
        service.recent.locked().find(&user.name, run).with_context(|| {
            format!(
                "`{}` is not among the recent responses that this server holds; send the conversation's text, with `store` set to false",
                text::one_line(id, 80)
            )
        })
    };

    let mut conversation = Conversation::default();
    if let Some(instructions) = request["instructions"].as_str() {
        conversation.instructions.push(instructions.to_owned());
    }
    if !request["previous_response_id"].is_null() {
        conversation.messages = earlier(&request["previous_response_id"], RESPONSE_PREFIX)?;
    }
    let items = match &request["input"] {
        Value::String(text) => &vec![json!({"role": "user", "content": text})],
        Value::Array(items) => items,
        _ => bail!("`input` must be a string or a list of messages"),
    };
    for item in items {
        match item["type"].as_str().unwrap_or("message") {
            "message" => conversation.add_message(item)?,
            // Vercel's SDK sends earlier answers this way.
            "item_reference" => {
                let answer = earlier(&item["id"], MESSAGE_PREFIX)?.pop();
                conversation.messages.extend(answer);
            }
            "function_call_output" => conversation.add_tool_result(&item["output"])?,
            // These are another model's workings, from before the chat came to this one.
            "function_call" | "reasoning" => {}
            other => bail!(
                "input of the type `{}` is not taken",
                text::one_line(other, 40)
            ),
        }
    }
    Ok(conversation)
}

/// Writes one response, whole or as numbered events.
struct Writer {
    run: String,
    created: i64,
    model: String,
    /// The text so far.
    text: String,
    next_number: u64,
}

impl Writer {
    fn response(&self, status: &str) -> Value {
        json!({
            "id": format!("{RESPONSE_PREFIX}{}", self.run),
            "object": "response",
            "created_at": self.created,
            "status": status,
            "model": self.model,
            "output": [],
            "error": null,
            "incomplete_details": null,
            "parallel_tool_calls": false,
            "tool_choice": "none",
            "tools": [],
        })
    }

    fn message_id(&self) -> String {
        format!("{MESSAGE_PREFIX}{}", self.run)
    }

    fn message(&self, status: &str, content: &[Value]) -> Value {
        json!({"id": self.message_id(), "type": "message", "role": "assistant", "status": status, "content": content})
    }

    fn part(&self) -> Value {
        json!({"type": "output_text", "text": self.text, "annotations": []})
    }

    fn completed(&self, report: &Report) -> Value {
        let tokens = report.tokens();
        let mut response = self.response("completed");
        response["output"] = json!([self.message("completed", &[self.part()])]);
        response["usage"] = json!({
            "input_tokens": tokens.input,
            "input_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.cache_written},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens.total,
        });
        response["denied"] = report.json["denied"].clone();
        response
    }

    fn event(&mut self, kind: &str, mut fields: Value) -> Event {
        fields["type"] = kind.into();
        fields["sequence_number"] = self.next_number.into();
        self.next_number += 1;
        Event::default().event(kind).data(fields.to_string())
    }

    /// An event about the one part of the one message.
    fn part_event(&mut self, kind: &str, mut fields: Value) -> Event {
        fields["item_id"] = self.message_id().into();
        fields["output_index"] = 0.into();
        fields["content_index"] = 0.into();
        self.event(kind, fields)
    }

    fn opening_events(&mut self) -> Vec<Event> {
        let response = json!({"response": self.response("in_progress")});
        let item = json!({"output_index": 0, "item": self.message("in_progress", &[])});
        vec![
            self.event("response.created", response.clone()),
            self.event("response.in_progress", response),
            self.event("response.output_item.added", item),
            self.part_event("response.content_part.added", json!({"part": self.part()})),
        ]
    }

    fn text_event(&mut self, text: String) -> Event {
        self.text.push_str(&text);
        self.part_event(
            "response.output_text.delta",
            json!({"delta": text, "logprobs": []}),
        )
    }

    fn closing_events(&mut self, report: &Report) -> Vec<Event> {
        if let Err(refusal) = report.answer() {
            return self.failure_events(&refusal);
        }
        let item = json!({"output_index": 0, "item": self.message("completed", &[self.part()])});
        vec![
            self.part_event(
                "response.output_text.done",
                json!({"text": self.text, "logprobs": []}),
            ),
            self.part_event("response.content_part.done", json!({"part": self.part()})),
            self.event("response.output_item.done", item),
            self.event(
                "response.completed",
                json!({"response": self.completed(report)}),
            ),
        ]
    }

    /// OpenAI's SDK raises only for an event with an `error` object, and other clients look for `response.failed`.
    fn failure_events(&mut self, refusal: &Refusal) -> Vec<Event> {
        let error = json!({"type": "server_error", "code": "server_error", "message": refusal.message, "param": null});
        let mut response = self.response("failed");
        response["error"] = error.clone();
        let mut fields = error.clone();
        fields["error"] = error;
        vec![
            self.event("error", fields),
            self.event("response.failed", json!({"response": response})),
        ]
    }
}
