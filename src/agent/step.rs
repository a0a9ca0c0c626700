//! One model reply: asked for, streamed to the front end, charged and recorded.

use std::sync::Mutex;

use super::dispatch::Started;
use super::prompt;
use super::turn::Turn;
use crate::session::record::Record;
use crate::types::event::Event;
use crate::types::message::{Ending, Message, Reply, Timing, ToolCall, User};
use crate::types::model::{Delta, Failure, Model, ModelError, Preamble, Request};
use crate::types::outcome::Stop;
use crate::util::sync::Locked;
use crate::util::text::estimate_tokens;

const OVERFLOW_RETRIES: usize = 4;
const REFUSED: &str = "question_refused";

pub struct Step {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The calls that were started while the reply streamed.
    pub started: Started,
}

/// What one reply's stream has brought so far.
#[derive(Default)]
struct Streaming {
    timing: Timing,
    /// Held back because it could be the start of a secret.
    text: String,
    reasoning: String,
    started: Started,
}

impl Turn<'_> {
    pub(super) async fn ask_model(&mut self) -> Result<Step, Stop> {
        let claim = self.cx.claim_step(&self.agent.limits)?;
        let preamble = prompt::preamble(self.agent, &self.session.journal, self.reshaping);
        if preamble != self.session.preamble {
            self.session.record(Record::Preamble(preamble));
        }
        self.fit_window().await?;
        self.cx.emit(Event::Step {
            number: claim.number,
        });
        let mut overflows = 0;
        let (reply, started) = loop {
            match self.stream_reply().await {
                Err(error) if error.kind == Failure::Overflow && overflows < OVERFLOW_RETRIES => {
                    overflows += 1;
                    self.cx.emit(Event::Retry {
                        reason: &self.agent.policy.secrets.redact(&error.message),
                        wait_s: 0.0,
                    });
                    self.fit_after_overflow(error).await?;
                }
                other => break other.inspect_err(|error| self.note_refusal(error))?,
            }
        };
        claim.replied();
        let unreported = reply.usage.input_tokens == 0;
        self.cx.charge(
            reply.usage,
            if unreported {
                self.session.tokens() + estimate_tokens(&reply.text)
            } else {
                0
            },
        );
        self.model = Some(reply.model.clone());
        let (step, ending) = (
            Step {
                text: reply.text.clone(),
                calls: reply.calls.clone(),
                started,
            },
            reply.ending,
        );
        self.session.record(Record::Assistant(reply));
        if ending == Ending::CutOff && step.calls.is_empty() {
            return Err(Stop::Limit(
                "the answer was cut short at the model's output limit; ask for less at once".into(),
            ));
        }
        Ok(step)
    }

    /// A question that is refused for what it says would spoil every later request, so the next one replaces it.
    fn note_refusal(&self, error: &ModelError) {
        if error.kind == Failure::Content
            && self.cx.depth == 0
            && self.session.request().turn().len() == 1
        {
            self.session.journal.set_note(REFUSED, true.into());
        }
    }

    pub(super) fn drop_refused_question(&mut self) {
        if self.session.journal.note(REFUSED) == Some(true.into()) {
            self.session.journal.set_note(REFUSED, false.into());
            if matches!(self.session.messages().last(), Some(Message::User(user)) if !user.from_agent)
            {
                self.session.rewind_turn();
                self.cx
                    .notice("the last question was refused, so it is left out");
            }
        }
    }

    async fn stream_reply(&self) -> Result<(Reply, Started), ModelError> {
        let streaming = Mutex::new(Streaming {
            timing: Timing::start(),
            ..Streaming::default()
        });
        let sink = |delta: Delta| self.on_delta(delta, &mut streaming.locked());
        let reply = self.agent.model.reply(&self.session.request(), &sink).await;
        self.streamed.locked().clear();
        let Streaming {
            timing,
            text,
            started,
            ..
        } = std::mem::take(&mut *streaming.locked());
        if !text.is_empty() && reply.is_ok() {
            self.cx.emit(Event::Text { text: &text });
        }
        Ok((
            Reply {
                timing: timing.stopped(),
                ..reply?
            },
            started,
        ))
    }

    fn on_delta(&self, delta: Delta, streaming: &mut Streaming) {
        let secrets = &self.agent.policy.secrets;
        if streaming.timing.first_token_ms.is_none()
            && matches!(delta, Delta::Text(_) | Delta::Reasoning(_) | Delta::Call(_))
        {
            streaming.timing.first_token_ms = Some(streaming.timing.stopped().ms);
        }
        let release = |pending: &mut String, piece: &str| {
            pending.push_str(piece);
            Some(secrets.release(pending)).filter(|text| !text.is_empty())
        };
        match delta {
            Delta::Text(piece) => {
                self.streamed.locked().push_str(piece);
                release(&mut streaming.text, piece)
                    .inspect(|text| self.cx.emit(Event::Text { text }));
            }
            Delta::Reasoning(piece) => {
                release(&mut streaming.reasoning, piece)
                    .inspect(|text| self.cx.emit(Event::Reasoning { text }));
            }
            Delta::Call(call) => streaming.started.offer(call, self.call_context()),
            Delta::Retry(..) => {
                let retries = Some(streaming.timing.retries.unwrap_or(0) + 1);
                let timing = Timing {
                    retries,
                    first_token_ms: None,
                    ..streaming.timing
                };
                *streaming = Streaming {
                    timing,
                    ..Streaming::default()
                };
                self.streamed.locked().clear();
                self.relay(delta);
            }
            Delta::Notice(_) | Delta::Progress(..) | Delta::Discarded(_) => self.relay(delta),
        }
    }

    fn relay(&self, news: Delta) {
        match news {
            Delta::Discarded(reply) => self.book_aside("discarded", reply.clone(), 0),
            other => self.cx.relay(other, &self.agent.policy.secrets),
        }
    }

    fn book_aside(&self, purpose: &str, reply: Reply, estimated_tokens: usize) {
        self.cx.charge(reply.usage, estimated_tokens);
        self.session.journal.write(Record::Aside {
            purpose: purpose.into(),
            reply,
        });
    }

    /// Asks `model` something beside the conversation, with no tools. It costs tokens but is no step.
    pub(crate) async fn ask_aside(
        &self,
        model: &dyn Model,
        purpose: &str,
        system: &str,
        question: String,
    ) -> Result<String, ModelError> {
        let preamble = Preamble {
            system: system.into(),
            ..Preamble::default()
        };
        let request = Request {
            preamble: &preamble,
            messages: &[Message::User(User::agent_note(question))],
        };
        let timing = Timing::start();
        let reply = model.reply(&request, &|news| self.relay(news)).await?;
        let text = reply.text.clone();
        self.book_aside(
            purpose,
            Reply {
                timing: timing.stopped(),
                ..reply
            },
            request.tokens(),
        );
        Ok(text)
    }
}
