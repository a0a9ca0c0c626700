//! What the two OpenAI routes share: starting a run for a conversation, and following its text.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::serve::conversation::Conversation;
use crate::serve::refusal::Refusal;
use crate::serve::report::Report;
use crate::serve::request::Posted;
use crate::serve::run::Run;
use crate::serve::service::{Order, Service};
use crate::serve::users::User;

/// A run that answers an OpenAI request.
pub struct Turn {
    pub id: String,
    /// The agent's name.
    pub model: String,
    pub report: BoxFuture<'static, Report>,
    live_text: mpsc::UnboundedReceiver<String>,
}

pub enum Piece {
    Text(String),
    End(Report),
}

impl Turn {
    /// `schema` is what the answer must fit, or null.
    pub async fn start(
        service: &Arc<Service>,
        user: &Arc<User>,
        posted: &Posted,
        conversation: &Conversation,
        schema: &Value,
    ) -> Result<Self, Refusal> {
        let request = &posted.body;
        refuse_what_cannot_be_honoured(request).map_err(Refusal::bad_request)?;
        let (question, earlier) = conversation
            .split_question()
            .map_err(Refusal::bad_request)?;

        // Without roles there is nothing to choose, so a client may keep whatever model name it has.
        let has_roles = !service.app.settings.file.agents.is_empty();
        let role = if has_roles {
            request["model"].as_str()
        } else {
            None
        };
        let mut run = Run::new(user, role, question.to_input())?;
        run.require_schema(schema)?;
        if !conversation.instructions.is_empty() {
            run.agent = run
                .agent
                .with_instructions(&conversation.instructions.join("\n\n"));
        }
        run.history = earlier.to_vec();

        // An answer that breaks the schema is sent back to the model, so it is not shown as it comes.
        let (sender, live_text) = mpsc::unbounded_channel();
        if service.options.live_text && request["stream"] == true && schema.is_null() {
            run.live_text = Some(sender);
        }
        let model = run.role.clone();
        let order = Order {
            run,
            key: posted.key.clone(),
            is_async: false,
            callback_url: None,
        };
        let accepted = service.submit(order).await?;
        Ok(Self {
            id: accepted.id,
            model,
            report: accepted.report,
            live_text,
        })
    }

    /// The text, then the end. A stream cannot take text back, so unless the server sends text live, the answer
    /// comes in one piece once it is known to be the answer.
    pub fn pieces(self) -> impl Stream<Item = Piece> + Send {
        let batches = stream::unfold(Some((self, false)), async |state| {
            let (mut turn, has_sent_text) = state?;
            let report = tokio::select! {
                biased;
                Some(text) = turn.live_text.recv() => {
                    return Some((vec![Piece::Text(text)], Some((turn, true))));
                }
                report = &mut turn.report => report,
            };
            let mut pieces = Vec::new();
            while let Ok(text) = turn.live_text.try_recv() {
                pieces.push(Piece::Text(text));
            }
            if !has_sent_text
                && pieces.is_empty()
                && let Ok(answer) = report.answer()
            {
                pieces.push(Piece::Text(answer.to_owned()));
            }
            pieces.push(Piece::End(report));
            Some((pieces, None))
        });
        batches.flat_map(stream::iter)
    }
}

/// Settings such as `temperature` are the server's, and are ignored. These are not: the client's code depends on them.
fn refuse_what_cannot_be_honoured(request: &Value) -> Result<()> {
    let choice = &request["tool_choice"];
    ensure!(
        choice.is_null() || choice == "auto" || choice == "none",
        "this agent runs its own tools and never calls a client's, so `tool_choice` cannot force one; \
        for structured output, ask for a JSON schema"
    );
    ensure!(
        request["n"].as_u64().is_none_or(|n| n == 1),
        "this agent gives one answer; leave `n` out"
    );
    Ok(())
}

/// The schema that a `response_format`, or a `text.format`, asks for. Null for plain text.
pub fn schema_of(format: &Value) -> Result<Value> {
    if format["type"] == "json_object" {
        return Ok(json!({"type": "object"}));
    }
    if format["type"] != "json_schema" {
        return Ok(Value::Null);
    }
    // Chat Completions has it one level further in than Responses.
    let schema = &format.get("json_schema").unwrap_or(format)["schema"];
    ensure!(
        !schema.is_null(),
        "the format `json_schema` needs a `schema`"
    );
    Ok(schema.clone())
}

/// Comments are sent while there is nothing to say, so that proxies keep the connection.
pub fn event_stream(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    // Without this, nginx holds a stream back until it ends.
    ([("x-accel-buffering", "no")], events).into_response()
}
