//! One question from its input to its outcome: the state that the loop carries.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::long_input::LongInput;
use super::repeats::Repeats;
use super::{Agent, Check, checkpoint, side_request};
use crate::secrets::Scanned;
use crate::session::Session;
use crate::session::record::Record;
use crate::session::scope::Scope;
use crate::session::state::Update;
use crate::tool::CallContext;
use crate::types::context::Context;
use crate::types::event::Event;
use crate::types::input::Input;
use crate::types::message::{CallStatus, Message, ToolResult, User};
use crate::types::model::{Preamble, turn_start};
use crate::types::outcome::{CallSummary, Outcome, Stop};
use crate::types::reply::{Ending, Reply, Timing, ToolCall, Usage};
use crate::util::sync::Locked;
use crate::util::text;

/// A question being worked on.
pub struct Turn<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) session: &'a mut Session,
    pub(crate) scope: Scope,
    pub(crate) cx: Context,
    /// What each call's context starts as.
    call_context: CallContext,
    /// The text of the reply that is streaming, to be kept if the run stops.
    pub(super) streamed: Mutex<String>,
    /// The model that replied last.
    pub(super) replied_by: Option<String>,
    /// The last answer was sent back for its shape.
    pub(super) reshaping: bool,
    /// The system prompt as it was last built, and the same once scanned.
    pub(super) system: (String, Scanned),
    pub(super) long_input: LongInput,
    pub(super) repeats: Repeats,
    calls: Vec<CallSummary>,
}

pub async fn time_limit(limit: Option<Duration>) -> Stop {
    let Some(limit) = limit else {
        return std::future::pending().await;
    };
    tokio::time::sleep(limit).await;
    Stop::Timeout(limit)
}

impl<'a> Turn<'a> {
    pub(super) fn new(agent: &'a Agent, session: &'a mut Session, cx: &Context) -> Self {
        let scope = agent.scope(session);
        let call_context = agent.call_context(&scope, cx);
        Self {
            agent,
            session,
            scope,
            cx: call_context.run.clone(),
            call_context,
            streamed: Mutex::default(),
            replied_by: None,
            reshaping: false,
            system: Default::default(),
            long_input: LongInput::default(),
            repeats: Repeats::default(),
            calls: Vec::new(),
        }
    }

    /// The question as the model got it, with any piped input and attachments.
    pub fn question(&self) -> &str {
        match self.messages().first() {
            Some(Message::User(user)) => &user.text,
            _ => "",
        }
    }

    /// The results of this question's calls in order, less those that were folded.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.messages().iter().filter_map(Message::as_result)
    }

    /// The question and all that came after it.
    pub fn messages(&self) -> &[Message] {
        let all = self.session.messages();
        &all[turn_start(all).unwrap_or(0)..]
    }

    pub(crate) fn call_context(&self) -> CallContext {
        // The model's window may have become known since the turn began.
        CallContext {
            result_limit: self.agent.result_limit(),
            ..self.call_context.clone()
        }
    }

    /// None while planning, since a plan is not the answer that they expect.
    pub(super) fn checks(&self) -> &'a [Arc<dyn Check>] {
        if self.cx.look_only {
            &[]
        } else {
            &self.agent.checks
        }
    }

    pub(super) async fn begin(&mut self, input: Input) -> Result<(), Stop> {
        for check in self.checks() {
            check.can_run(&self.call_context)?;
        }
        self.session.close_open_calls();
        if input.is_empty() {
            return Ok(());
        }
        self.drop_refused_question();
        if self.cx.depth == 0 {
            // A secret comes back only in the answer to the input that held it.
            self.scope.masks.forget_inputs();
        }
        let mut question = self.scanned(input);
        for source in &self.agent.recall {
            if let Some(memories) = source.recall(&question.text, self.session, &self.cx).await {
                question.add_background(&self.scope.scan(memories));
            }
        }
        if let Some(news) = self.news() {
            question.add_background(&news);
        }
        self.session.record(Record::User(question));
        Ok(())
    }

    /// `input` as a message. Where its text came from is noted, since permissions depend on it.
    fn scanned(&self, input: Input) -> User {
        let journal = &self.scope.journal;
        journal.allow_urls_in(&input.typed);
        if input.has_outside_content() {
            journal.update(Update::ReadOutsideContent);
        }
        let (text, images) = input.into_parts();
        let masked_before = self.scope.masks.count();
        let text = if self.cx.depth == 0 {
            self.scope.scan_input(text)
        } else {
            self.scope.scan(text)
        };
        let masked = self.scope.masks.count() - masked_before;
        if masked > 0 {
            self.cx.notice(&format!(
                "{} in the input masked for the model",
                text::count(masked, "secret")
            ));
        }
        User {
            text,
            images,
            ..User::default()
        }
    }

    /// Adds what the user has typed while the agent worked.
    pub(super) fn take_typed_messages(&mut self) {
        if self.cx.depth > 0 {
            return;
        }
        for typed in self.cx.frontend.take_messages() {
            let message = User {
                mid_turn: true,
                ..self.scanned(Input::typed(&typed))
            };
            self.session.record(Record::User(message));
        }
    }

    /// A question that was refused for what it says would spoil every later request, so the next one replaces it.
    fn drop_refused_question(&mut self) {
        if !self.scope.journal.state().question_refused {
            return;
        }
        self.scope.journal.update(Update::QuestionRefused(false));
        if matches!(self.session.messages().last(), Some(Message::User(user)) if user.starts_turn())
        {
            self.session.rewind_turn();
            self.cx
                .notice("the last question was refused, so it is left out");
        }
    }

    /// Has the model try again, with a check's feedback.
    pub(super) fn send_back(&mut self, feedback: String) {
        let feedback = self.scope.scan(feedback);
        self.cx.notice(&format!(
            "the answer was sent back: {}",
            text::one_line(&feedback, 120)
        ));
        let mut note = User::agent_note(feedback);
        if let Some(news) = self.news() {
            note.add_background(&news);
        }
        self.session.record(Record::User(note));
    }

    pub(super) fn set_preamble(&mut self, preamble: Preamble) {
        if preamble != self.session.preamble {
            self.session.record(Record::Preamble(preamble));
        }
    }

    pub(super) fn note_call(&mut self, call: &ToolCall, status: CallStatus) {
        self.calls.push(CallSummary {
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            status,
        });
    }

    pub(super) async fn finish(mut self, ending: Result<String, Stop>) -> Outcome {
        let model = self
            .replied_by
            .take()
            .unwrap_or_else(|| self.agent.model.info().name);
        self.close_conversation(&model);
        let mut outcome = Outcome::of(ending);
        if let Some(error) = &mut outcome.error {
            *error = self.scope.secrets.scrub(error).into_owned();
        }
        // A sub-agent's answer goes to a model, and its changes are part of its parent's turn.
        let is_for_user = self.cx.depth == 0;
        if is_for_user {
            outcome.answer = outcome.answer.map(|answer| self.unmasked(answer));
            outcome.changed = self.report_changes();
        }
        self.session.record(Record::Done {
            status: outcome.status,
            error: outcome.error.clone(),
        });
        if let Some(failure) = self.scope.journal.take_failure() {
            self.cx.warn(&failure);
        }

        outcome.model = model;
        outcome.session = self.session.id();
        outcome.tool_calls = std::mem::take(&mut self.calls);
        self.cx.add_totals_to(&mut outcome);
        if is_for_user {
            for hook in &self.agent.hooks {
                hook.done(&outcome, &self.call_context).await;
            }
            // A hook may have had something to warn of.
            self.cx.add_totals_to(&mut outcome);
        }
        self.cx.emit(Event::Done(&outcome));
        outcome
    }

    /// Leaves the session valid after a stop: half a reply is kept as such, and each call has a result.
    fn close_conversation(&mut self, model: &str) {
        let text = std::mem::take(&mut *self.streamed.locked());
        if !text.is_empty() {
            let mut reply = Reply {
                text,
                ending: Ending::Interrupted,
                model: model.to_owned(),
                timing: Timing::start(),
                ..Reply::default()
            };
            self.charge_estimate(&mut reply);
            self.session.record(Record::Assistant(reply));
        }
        for call in self.session.close_open_calls() {
            self.note_call(&call, CallStatus::Error);
        }
    }

    /// A provider counts tokens at a reply's end, and bills a reply that was stopped all the same. Left uncharged,
    /// hanging up would be a way round a budget.
    fn charge_estimate(&self, reply: &mut Reply) {
        let estimate = self.agent.model.priced(Usage {
            input_tokens: self.session.tokens() as u64,
            output_tokens: text::estimate_tokens(&reply.text) as u64,
            cost_is_estimate: true,
            ..Usage::default()
        });
        if estimate.cost_usd.is_some() {
            reply.usage = estimate;
            side_request::charge(reply, 0, &self.scope, &self.cx);
        }
    }

    fn unmasked(&self, answer: String) -> String {
        let restored = self.scope.masks.restore_answer(&answer).into_owned();
        if restored != answer {
            self.cx.warn("the answer holds a secret from the input, which was put back; the model never saw it");
        }
        if let Some(mask) = self.scope.masks.mask_in(&restored) {
            self.cx.warn(&format!("the answer holds {mask} in the place of a secret; `--allow secrets` lets the model see it"));
        } else if self.scope.masks.may_be_miscopied_in(&restored) {
            self.cx.warn("the answer holds a mask that the model copied wrongly, so its secret could not be put back");
        }
        restored
    }

    fn report_changes(&self) -> Vec<String> {
        let changed = checkpoint::end_turn(&self.scope);
        if !changed.paths.is_empty() || changed.git {
            self.cx.emit(Event::Changed(&changed));
        }
        changed.paths
    }
}
