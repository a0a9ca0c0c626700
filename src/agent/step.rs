//! One model reply: asked for, streamed to the front end, charged and recorded.

use std::sync::Mutex;

use super::compact::Compaction;
use super::dispatch::Started;
use super::side_request;
use super::stream::Stream;
use super::turn::Turn;
use crate::session::record::Record;
use crate::session::state::Update;
use crate::types::event::Event;
use crate::types::model::{Delta, Failure, ModelError};
use crate::types::outcome::Stop;
use crate::types::reply::{Ending, Reply, ToolCall};
use crate::util::sync::Locked;
use crate::util::text::estimate_tokens;

const OVERFLOW_RETRIES: usize = 4;

pub struct Step {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The calls that were started while the reply streamed.
    pub started: Started,
}

impl Turn<'_> {
    pub(super) async fn ask_model(&mut self) -> Result<Step, Stop> {
        let claim = self.cx.claim_step(&self.agent.limits)?;
        self.take_typed_messages();
        self.fold_if_worthwhile();
        let preamble = self.preamble();
        self.set_preamble(preamble);
        self.fit_window().await?;
        self.cx.emit(Event::Step {
            number: claim.number,
        });
        let (reply, started) = self.reply_that_fits(claim.number).await?;
        claim.replied();

        let estimate = match reply.usage.input_tokens {
            0 => self.session.tokens() + estimate_tokens(&reply.text),
            _ => 0,
        };
        side_request::charge(&reply, estimate, &self.scope, &self.cx);
        self.replied_by = Some(reply.model.clone());
        let is_cut_short = reply.ending == Ending::CutOff && reply.calls.is_empty();
        let step = Step {
            text: reply.text.clone(),
            calls: reply.calls.clone(),
            started,
        };
        self.session.record(Record::Assistant(reply));
        if is_cut_short {
            return Err(Stop::Limit(
                "the answer was cut short, most likely at the model's output limit; ask for less at once"
                    .into(),
            ));
        }
        Ok(step)
    }

    fn compaction(&mut self) -> Compaction<'_> {
        Compaction {
            agent: self.agent,
            cx: self.call_context(),
            session: self.session,
            long_input: &mut self.long_input,
        }
    }

    async fn fit_window(&mut self) -> Result<(), Stop> {
        self.compaction().fit_window().await
    }

    /// Makes room and asks again when the server says that the request is too long.
    async fn reply_that_fits(&mut self, number: usize) -> Result<(Reply, Started), Stop> {
        let mut overflows = 0;
        loop {
            let error = match self.stream_reply(number).await {
                Ok(replied) => return Ok(replied),
                Err(error) => error,
            };
            if error.kind == Failure::Overflow && overflows < OVERFLOW_RETRIES {
                overflows += 1;
                self.cx
                    .relay(Delta::Retry(&error.message, Default::default()));
                self.compaction().fit_after_overflow(&error).await?;
                continue;
            }
            let is_first_step = self.cx.depth == 0 && self.messages().len() == 1;
            if error.kind == Failure::Content && is_first_step {
                self.scope.journal.update(Update::QuestionRefused(true));
            }
            return Err(error.into());
        }
    }

    async fn stream_reply(&self, number: usize) -> Result<(Reply, Started), ModelError> {
        let stream = Mutex::new(Stream::new(&self.cx, &self.scope.masks));
        let started = Mutex::new(Started::default());
        let sink = |delta: Delta| {
            stream.locked().show(&delta);
            match delta {
                Delta::Text(piece) => self.streamed.locked().push_str(piece),
                Delta::Call(call) => started.locked().offer(call, self),
                Delta::Retract => {
                    self.streamed.locked().clear();
                    self.cx.emit(Event::Step { number });
                }
                Delta::Retry(..) => {
                    self.streamed.locked().clear();
                    *started.locked() = Started::default();
                    self.cx.relay(delta);
                }
                _ => side_request::relay(delta, &self.scope, &self.cx),
            }
        };
        let reply = self.agent.model.reply(&self.session.request(), &sink).await;
        self.streamed.locked().clear();
        let mut reply = reply?;
        reply.timing = stream.locked().finish();
        let started = std::mem::take(&mut *started.locked());
        Ok((reply, started))
    }
}
