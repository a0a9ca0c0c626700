//! `-m auto`: the small model takes each question, and the main one takes over when it fails, repeats itself or
//! asks to. Who is in charge is read from the conversation, so one router serves any number of runs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use crate::types::message::{CallStatus, Message};
use crate::types::model::{
    ASSUMED_WINDOW, Delta, Model, ModelError, ModelInfo, Request, Sink, ToolSpec,
};
use crate::types::reply::{Ending, Reply};

const HAND_OVER: &str = "hand_over";
const FAILED_CALLS: usize = 2;

pub struct Router {
    pub small: Arc<dyn Model>,
    pub main: Arc<dyn Model>,
}

impl Router {
    /// Why the small model should not get this step.
    fn struggles(&self, request: &Request) -> Option<&'static str> {
        let turn = request.turn();
        let failed = turn
            .iter()
            .filter(|message| matches!(message, Message::Tool(result) if result.status == CallStatus::Error));
        if failed.count() >= FAILED_CALLS {
            Some("its calls keep failing")
        } else if turn
            .iter()
            .skip(1)
            .any(|message| matches!(message, Message::User(_)))
        {
            Some("its answer was sent back")
        } else {
            (request.tokens() > self.small.info().window.unwrap_or(ASSUMED_WINDOW) * 3 / 4)
                .then_some("its window is too small")
        }
    }
}

fn replies<'a>(request: &'a Request) -> impl Iterator<Item = &'a Reply> {
    request.turn().iter().filter_map(|message| {
        if let Message::Assistant(reply) = message {
            Some(reply)
        } else {
            None
        }
    })
}

/// Why the small model's reply should not stand.
fn falls_short(reply: &Reply, request: &Request) -> Option<&'static str> {
    let same_calls = |earlier: &Reply| {
        let described = |reply: &Reply| {
            reply
                .calls
                .iter()
                .map(|call| (call.name.clone(), call.arguments.clone()))
                .collect::<Vec<_>>()
        };
        !reply.calls.is_empty() && described(earlier) == described(reply)
    };
    if reply.calls.iter().any(|call| call.name == HAND_OVER) {
        Some("it asked to hand over")
    } else if reply.ending != Ending::Complete {
        Some("its reply was cut short")
    } else {
        replies(request)
            .any(same_calls)
            .then_some("it repeats itself")
    }
}

#[async_trait]
impl Model for Router {
    fn info(&self) -> ModelInfo {
        self.main.info()
    }

    async fn prepare(&self) {
        tokio::join!(self.small.prepare(), self.main.prepare());
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if replies(request).any(|reply| reply.via["routed"] == "main") {
            return self.main.reply(request, sink).await;
        }
        let why = match self.struggles(request) {
            Some(why) => why.to_owned(),
            None => {
                let mut preamble = request.preamble.clone();
                let when = "Pass the question to a stronger model. Call it if the task is hard or you are unsure.";
                preamble.tools.push(
                    ToolSpec::new(HAND_OVER, when, json!({"type": "object", "properties": {}}))
                        .into(),
                );
                let own_tool_hidden = |delta: Delta| match delta {
                    Delta::Call(call) if call.name == HAND_OVER => {}
                    other => sink(other),
                };
                let timing = crate::types::reply::Timing::start();
                match self
                    .small
                    .reply(
                        &Request {
                            preamble: &preamble,
                            ..*request
                        },
                        &own_tool_hidden,
                    )
                    .await
                {
                    Ok(reply) => {
                        let Some(why) = falls_short(&reply, request) else {
                            return Ok(reply);
                        };
                        sink(Delta::Discarded(&Reply {
                            timing: timing.stopped(),
                            ..reply
                        }));
                        why.to_owned()
                    }
                    Err(error) => error.message,
                }
            }
        };
        let (small, main) = (self.small.info().name, self.main.info().name);
        sink(Delta::Retry(
            &format!("{main} takes over from {small}: {why}"),
            Duration::ZERO,
        ));
        let mut reply = self.main.reply(request, sink).await?;
        reply.via["routed"] = "main".into();
        Ok(reply)
    }
}
