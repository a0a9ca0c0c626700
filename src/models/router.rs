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
use crate::types::reply::Usage;
use crate::types::reply::{Ending, Reply, Routed, Timing};

const HAND_OVER: &str = "hand_over";
const WHEN_TO_HAND_OVER: &str =
    "Pass the question to a stronger model. Call it if the task is hard or you are unsure.";
const MOST_FAILED_CALLS: usize = 1;

pub struct Router {
    pub small: Arc<dyn Model>,
    pub main: Arc<dyn Model>,
}

impl Router {
    /// The small model's reply, or why the main model should give it instead.
    async fn ask_small(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, String> {
        if let Some(reason) = self.reason_to_skip(request) {
            return Err(reason.to_owned());
        }
        let mut preamble = request.preamble.clone();
        let no_arguments = json!({"type": "object", "properties": {}});
        let hand_over = ToolSpec::new(HAND_OVER, WHEN_TO_HAND_OVER, no_arguments);
        preamble.tools.push(hand_over.into());
        let with_hand_over = Request {
            preamble: &preamble,
            ..*request
        };
        // The loop does not know that tool.
        let without_hand_over = |delta: Delta| match delta {
            Delta::Call(call) if call.name == HAND_OVER => {}
            Delta::CallProgress(HAND_OVER, _) => {}
            other => sink(other),
        };
        let timing = Timing::start();
        let reply = self.small.reply(&with_hand_over, &without_hand_over).await;
        let mut reply = reply.map_err(|error| error.message)?;
        let Some(reason) = reason_to_discard(&reply, request) else {
            return Ok(reply);
        };
        reply.timing = timing.stopped();
        sink(Delta::Discarded(&reply));
        Err(reason.to_owned())
    }

    fn reason_to_skip(&self, request: &Request) -> Option<&'static str> {
        let mut failed_calls = 0;
        let mut was_sent_back = false;
        for message in request.turn().iter().skip(1) {
            match message {
                Message::Tool(result) if result.status == CallStatus::Error => failed_calls += 1,
                Message::User(user) if user.from_agent => was_sent_back = true,
                _ => {}
            }
        }
        let window = self.small.info().window.unwrap_or(ASSUMED_WINDOW);
        if failed_calls > MOST_FAILED_CALLS {
            Some("its calls keep failing")
        } else if was_sent_back {
            Some("its answer was sent back")
        } else if request.tokens() > window * 3 / 4 {
            Some("its window is too small")
        } else {
            None
        }
    }
}

fn replies_in_turn<'a>(request: &'a Request) -> impl Iterator<Item = &'a Reply> {
    request.turn().iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    })
}

fn has_same_calls(one: &Reply, other: &Reply) -> bool {
    let mut pairs = one.calls.iter().zip(&other.calls);
    !one.calls.is_empty()
        && one.calls.len() == other.calls.len()
        && pairs.all(|(a, b)| a.name == b.name && a.arguments == b.arguments)
}

fn reason_to_discard(reply: &Reply, request: &Request) -> Option<&'static str> {
    if reply.calls.iter().any(|call| call.name == HAND_OVER) {
        Some("it asked to hand over")
    } else if reply.ending != Ending::Complete {
        Some("its reply was cut short")
    } else if replies_in_turn(request).any(|earlier| has_same_calls(earlier, reply)) {
        Some("it repeats itself")
    } else {
        None
    }
}

#[async_trait]
impl Model for Router {
    fn info(&self) -> ModelInfo {
        self.main.info()
    }

    fn priced(&self, usage: Usage) -> Usage {
        self.main.priced(usage)
    }

    async fn prepare(&self) {
        tokio::join!(self.small.prepare(), self.main.prepare());
    }

    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if replies_in_turn(request).any(|reply| reply.via.routed == Some(Routed::Main)) {
            return self.main.reply(request, sink).await;
        }
        let why = match self.ask_small(request, sink).await {
            Ok(reply) => return Ok(reply),
            Err(why) => why,
        };
        let small = self.small.info().name;
        let main = self.main.info().name;
        log::debug!("{main} takes over from {small}");
        let reason = format!("{main} takes over from {small}: {why}");
        sink(Delta::Retry(&reason, Duration::ZERO));
        let mut reply = self.main.reply(request, sink).await?;
        reply.via.routed = Some(Routed::Main);
        Ok(reply)
    }
}
