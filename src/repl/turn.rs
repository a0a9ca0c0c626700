//! Asking a question in the REPL: the run itself, what it cost, and whether to go on.

use std::time::Instant;

use anyhow::{Context as _, Result, bail};
use tokio_util::sync::CancellationToken;

use super::{Repl, remark};
use crate::setup;
use crate::sys::signals;
use crate::types::context::Context;
use crate::types::event::Frontend;
use crate::types::input::Input;
use crate::types::message::Message;
use crate::types::outcome::{Outcome, Status, Stop};
use crate::types::reply::Usage;
use crate::ui;
use crate::ui::terminal::Verbosity;
use crate::util::text;

const PLAN_FIRST: &str =
    "Do not change anything yet. Look at what you need, then propose a short plan for my approval.";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Act,
    /// Nothing can be changed, whatever was granted.
    LookOnly,
}

/// The user's answer to a question of the REPL's own.
enum Reply {
    Yes,
    No,
    Words(String),
}

impl Repl {
    pub(super) async fn ask_line(&mut self, line: &str) -> Result<()> {
        self.ask_with(Input::typed(line)).await
    }

    /// Asks `question`, with the files that it names and whatever was waiting.
    pub(super) async fn ask_with(&mut self, question: Input) -> Result<()> {
        let question = self.compose(question).await?;
        self.ask(Mode::Act, question).await?;
        Ok(())
    }

    /// Runs one question, and offers to go on at each bound.
    async fn ask(&mut self, mode: Mode, mut question: Input) -> Result<Status> {
        loop {
            let started = Instant::now();
            let outcome = self.run_turn(mode, question).await;
            self.report(&outcome, started);
            if outcome.status != Status::Limit {
                return Ok(outcome.status);
            }
            let was_cut_short =
                matches!(self.session.messages().last(), Some(Message::Assistant(_)));
            question = match self.confirm("Go on? [y/N]").await {
                Reply::Yes if was_cut_short => Input::typed("Go on."),
                Reply::Yes => Input::default(),
                Reply::Words(words) => self.compose(Input::typed(&words)).await?,
                Reply::No => return Ok(outcome.status),
            };
        }
    }

    async fn run_turn(&mut self, mode: Mode, question: Input) -> Outcome {
        let mut settings = self.app.settings.clone();
        settings.options = self.model_options.clone();
        setup::resume::save_options(&settings, &self.session);

        let stop = CancellationToken::new();
        let mut cx = Context::new(self.terminal.clone()).stopped_by(&stop);
        if mode == Mode::LookOnly {
            cx = cx.looking_only();
        }
        self.terminal.set_off();
        let keyboard = self.terminal.take_keyboard(&stop);
        let running = self
            .app
            .run(&self.app.agent, &mut self.session, question, &cx);
        let (outcome, signal) = signals::cancelling(running, || cx.cancel()).await;
        drop(keyboard);
        self.after_signal(signal);
        self.answer.clone_from(&outcome.answer);
        // What was entered during the turn counted on its success.
        if matches!(outcome.status, Status::Interrupted | Status::Error) {
            self.terminal
                .with_keyboard(|keyboard| keyboard.take_back_entered());
        }
        outcome
    }

    fn report(&mut self, outcome: &Outcome, started: Instant) {
        if self.terminal.verbosity == Verbosity::Verbose {
            ui::write_err(&ui::timeline::of_last_turn(&self.session).unwrap_or_default());
        }
        if outcome.status == Status::Interrupted {
            remark("interrupted");
        } else if let Some(error) = &outcome.error {
            ui::error(error);
        }
        if outcome.steps == 0 {
            return;
        }
        self.spent += outcome.usage;
        if self.terminal.verbosity != Verbosity::Quiet {
            let time = ui::duration(started.elapsed().as_secs_f64() * 1e3);
            remark(&format!(
                "{} · {time} · {}\n",
                ui::usage(outcome.usage),
                self.meter()
            ));
        }
    }

    async fn confirm(&mut self, question: &str) -> Reply {
        let terminal = self.terminal.clone();
        // A line that came too late for the model is what the user has to say. It never counts as a yes.
        let waiting = terminal.take_messages();
        if !waiting.is_empty() {
            return Reply::Words(waiting.join("\n"));
        }
        let _keyboard = terminal.take_keyboard(&CancellationToken::new());
        let answer = self.stoppable(terminal.ask(question)).await;
        let answer = answer.flatten().unwrap_or_default();
        if ui::keyboard::is_command(&answer) {
            terminal.with_keyboard(|keyboard| keyboard.entered.push_front(answer));
            Reply::No
        } else if text::is_yes(&answer) {
            Reply::Yes
        } else if answer.is_empty() || text::is_no(&answer) {
            Reply::No
        } else {
            Reply::Words(answer)
        }
    }

    pub(super) async fn plan(&mut self, task: &str) -> Result<()> {
        if task.is_empty() {
            let checklist = self.session.journal.state().plan.clone();
            return ui::print(
                &checklist.context("there is no checklist; /plan TASK proposes a plan")?,
            );
        }
        let question = self.request_for_a_plan(task).await?;
        self.propose(question).await
    }

    async fn request_for_a_plan(&mut self, task: &str) -> Result<Input> {
        self.compose(Input::typed(&format!("{task}\n\n{PLAN_FIRST}")))
            .await
    }

    /// Has the plan revised until the user takes it or leaves it.
    async fn propose(&mut self, mut question: Input) -> Result<()> {
        while self.ask(Mode::LookOnly, question).await? == Status::Ok {
            match self
                .confirm("Carry out this plan? Or say what to change.\n[y/N]")
                .await
            {
                Reply::Yes => return self.ask_line("Carry out the plan.").await,
                Reply::Words(change) => question = self.request_for_a_plan(&change).await?,
                Reply::No => break,
            }
        }
        Ok(())
    }

    pub(super) async fn retry(&mut self) -> Result<()> {
        let is_result = |message: &Message| matches!(message, Message::Tool(_));
        if self.session.request().turn().iter().any(is_result) {
            remark("what the last try did stays; /undo puts its files back");
        }
        let last = self
            .session
            .rewind_turn()
            .context("there is no question to ask again")?;
        let question = Input {
            images: last.images,
            ..Input::untrusted(&last.text)
        };
        if last.text.contains(PLAN_FIRST) {
            return self.propose(question).await;
        }
        self.ask(Mode::Act, question).await?;
        Ok(())
    }

    pub(super) async fn compact(&mut self) -> Result<()> {
        let stop = CancellationToken::new();
        let cx = Context::new(self.terminal.clone());
        let keyboard = self.terminal.take_keyboard(&stop);
        let compacting = stop.run_until_cancelled(self.app.agent.compact(&mut self.session, &cx));
        let ended = signals::unless_stopped(compacting).await;
        drop(keyboard);
        self.spent += cx.totals().usage.unwrap_or(Usage::NOTHING);
        match ended {
            Ok(Some(Err(Stop::Error(why) | Stop::Account(why)))) => bail!("{why}"),
            Err(signal) => self.after_signal(Some(signal)),
            Ok(_) => {}
        }
        ui::print(&self.meter())
    }

    /// How full the model's window is.
    pub(super) fn meter(&self) -> String {
        let window = self.app.agent.window();
        let percent = (self.session.tokens() * 100).div_ceil(window);
        format!("context {percent}% of {}k", window / 1_000)
    }
}
