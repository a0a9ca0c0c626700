//! The REPL: reads a line, runs the same loop as `ask`, and shows what it cost.

mod commands;
mod editor;
pub mod first_run;
mod input;

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use editor::{LineEditor, Typed};
use rustix::termios::LocalModes;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Options;
use crate::session::Session;
use crate::session::store::Store;
use crate::setup::App;
use crate::sys::signals;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::model::ASSUMED_WINDOW;
use crate::types::outcome::Status;
use crate::types::reply::Usage;
use crate::ui;
use crate::ui::style::{self, Paint};
use crate::ui::terminal::{Terminal, Verbosity};
use crate::ui::tty::Tty;
use crate::util::text;

pub struct Repl {
    app: App,
    terminal: Arc<Terminal>,
    /// `None` when nothing is to be saved.
    store: Option<Store>,
    session: Session,
    /// Attachments and command output that go with the next question.
    pending: Input,
    spent: Usage,
    /// The options as `/model` last changed them.
    model_options: Options,
    /// Set to leave with this status.
    exit: Option<u8>,
}

fn remark(text: &str) {
    ui::write_err(&format!(
        "{}\n",
        Paint::for_stderr().apply(style::DIM, &ui::fitted(text))
    ));
}

impl Repl {
    pub fn new(
        app: App,
        terminal: Arc<Terminal>,
        store: Option<Store>,
        session: Session,
        pending: Input,
    ) -> Self {
        Self {
            model_options: app.settings.options.clone(),
            app,
            terminal,
            store,
            session,
            pending,
            spent: Usage::NOTHING,
            exit: None,
        }
    }

    pub async fn run(mut self) -> Result<u8> {
        // A signal can end us while the line editor has the terminal in raw mode.
        let _modes = Tty::open().and_then(|tty| tty.save_modes());
        let mut editor =
            LineEditor::new(self.completions(), &self.app.settings, self.store.clone())?;
        remark(&format!(
            "agent {} · {} · /help for commands, Ctrl-D to leave",
            env!("CARGO_PKG_VERSION"),
            self.app.agent.model().info().name
        ));
        self.recap();
        while self.exit.is_none() {
            // Connect, or load the embedded model, while the user types.
            let (model, typing) = (self.app.agent.model().clone(), editor.typing.clone());
            let preparing = AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    let model = model.clone();
                    // A task of its own, which ends its work even if the question comes first.
                    let _ = tokio::spawn(async move { model.prepare().await }).await;
                    typing.notified().await;
                }
            }));
            let typed = signals::unless_stopped(editor.read(&self.app.agent.secrets())).await;
            drop(preparing);
            match typed {
                Ok(Ok(Typed::Line(line))) => self
                    .handle(line.trim())
                    .await
                    .unwrap_or_else(|error| ui::error(&format!("{error:#}"))),
                Ok(Ok(Typed::Nothing)) => remark("Ctrl-D or `exit` leaves"),
                Ok(Ok(Typed::End)) => self.exit = Some(0),
                Ok(Err(error)) => return Err(error),
                Err(status) => self.exit = Some(status),
            }
        }
        self.app.close().await;
        Ok(self.exit.unwrap_or(0))
    }

    async fn handle(&mut self, line: &str) -> Result<()> {
        let (word, rest) = line
            .split_once(char::is_whitespace)
            .map_or((line, ""), |(word, rest)| (word, rest.trim()));
        match word.strip_prefix(['/', '／']) {
            _ if line.is_empty() => {}
            _ if matches!(line, "exit" | "quit") => self.exit = Some(0),
            // A question may begin with a path.
            Some(name) if !name.contains(['/', '.', '*']) => self.command(name, rest).await?,
            _ if line.starts_with('!') && !line.contains('\n') => {
                self.run_own_command(&line[1..]).await?
            }
            _ => self.ask_line(line).await?,
        }
        Ok(())
    }

    async fn ask_line(&mut self, line: &str) -> Result<()> {
        let input = self.compose(line)?;
        self.ask(false, input).await;
        Ok(())
    }

    /// Runs one question, and offers to go on at each bound.
    async fn ask(&mut self, look_only: bool, mut input: Input) -> Status {
        let mut settings = self.app.settings.clone();
        settings.options = self.model_options.clone();
        crate::setup::resume::save_options(&settings, &self.session);
        loop {
            let (cx, started) = (Context::new(self.terminal.clone()), Instant::now());
            let cx = if look_only { cx.looking_only() } else { cx };
            // An echoed `^C` would wrap the spinner's line, which could then not be cleared.
            let modes =
                Tty::open().and_then(|tty| tty.switch(LocalModes::ECHOCTL, LocalModes::empty()));
            let running = self.app.run(
                &self.app.agent,
                &mut self.session,
                std::mem::take(&mut input),
                &cx,
            );
            let (outcome, signal) = signals::cancelling(running, || cx.cancel()).await;
            drop(modes);
            self.after_signal(signal);
            if self.terminal.verbosity == Verbosity::Verbose {
                ui::write_err(&ui::timeline::of_last_turn(&self.session).unwrap_or_default());
            }
            match &outcome.error {
                Some(_) if outcome.status == Status::Interrupted => remark("interrupted"),
                Some(error) => ui::error(error),
                None => {}
            }
            if outcome.steps > 0 {
                self.spent += outcome.usage;
            }
            if outcome.steps > 0 && self.terminal.verbosity != Verbosity::Quiet {
                remark(&format!(
                    "{} · {} · {}",
                    ui::usage(outcome.usage),
                    ui::duration(started.elapsed().as_secs_f64() * 1e3),
                    self.meter()
                ));
            }
            if outcome.status != Status::Limit || !self.confirm("Go on?").await {
                return outcome.status;
            }
            if matches!(
                self.session.messages().last(),
                Some(crate::types::message::Message::Assistant(_))
            ) {
                input = Input::typed("Go on.");
            }
        }
    }

    async fn confirm(&mut self, question: &str) -> bool {
        let Some(tty) = Tty::open() else { return false };
        let answer = self.stoppable(tty.ask(&format!("{question} [y/N] "))).await;
        let answer = answer.flatten().unwrap_or_default();
        if !(answer.is_empty() || text::is_yes(&answer) || text::is_no(&answer)) {
            remark("taken as no; say what to change as your next message");
        }
        text::is_yes(&answer)
    }

    /// Ctrl-C stops only what was running; any other signal also ends the REPL.
    fn after_signal(&mut self, status: Option<u8>) {
        self.exit = status.filter(|status| *status != signals::INTERRUPTED);
    }

    /// A signal drops `work`.
    async fn stoppable<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let ended = signals::unless_stopped(work).await;
        self.terminal.clear();
        ended
            .inspect_err(|status| self.after_signal(Some(*status)))
            .ok()
    }

    fn meter(&self) -> String {
        let window = self
            .app
            .agent
            .model()
            .info()
            .window
            .unwrap_or(ASSUMED_WINDOW);
        format!(
            "context {}% of {}k",
            (self.session.tokens() * 100).div_ceil(window),
            window / 1_000
        )
    }

    /// Reminds the user where a resumed conversation stood.
    fn recap(&self) {
        let messages = self.session.messages();
        if let Some(crate::types::message::Message::User(question)) =
            crate::types::model::turn_start(messages).map(|start| &messages[start])
        {
            let id = self.session.id().unwrap_or_default();
            remark(&format!(
                "resumed {id}, {}; last asked: {}",
                text::count(messages.len(), "message"),
                text::one_line(&question.text, 60)
            ));
        }
    }
}
