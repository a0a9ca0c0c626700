//! The REPL: reads a line, and either carries out a command or runs the same loop as `ask`.

mod changes;
mod commands;
mod completion;
mod conversations;
mod editor;
pub mod first_run;
mod input;
mod jobs;
mod model;
mod own_command;
pub mod skills;
mod turn;

use std::sync::Arc;

use anyhow::Result;
use editor::{LineEditor, Typed};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::config::{Options, Settings};
use crate::session::Session;
use crate::session::store::Store;
use crate::setup::{self, App, Purpose};
use crate::sys::signals;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::model::Model;
use crate::types::reply::Usage;
use crate::ui;
use crate::ui::attach::Attachments;
use crate::ui::style::{self, Paint};
use crate::ui::terminal::Terminal;

pub struct Repl {
    app: App,
    terminal: Arc<Terminal>,
    /// `None` when nothing is to be saved.
    store: Option<Store>,
    session: Session,
    /// Attachments and command output that go with the next question.
    pending: Input,
    /// The last answer as it was shown. The session has it with its secrets masked.
    answer: Option<String>,
    spent: Usage,
    /// The options as the command line gave them, before a resumed session added its own.
    given_options: Options,
    /// The options as `/model` last changed them.
    model_options: Options,
    /// The conversations that `/resume` has just listed, for the user to pick by number.
    listed: Vec<String>,
    /// Set to leave with this status.
    exit: Option<u8>,
}

fn remark(text: &str) {
    let line = Paint::for_stderr().apply(style::DIM, &ui::fitted(text));
    ui::write_err(&format!("{line}\n"));
}

/// The name after the slash, and the words after that.
fn slash_command(line: &str) -> Option<(&str, &str)> {
    let command = line.trim().strip_prefix(['/', '／'])?;
    let (name, words) = command
        .split_once(char::is_whitespace)
        .unwrap_or((command, ""));
    Some((name, words.trim()))
}

impl Repl {
    pub async fn new(
        mut settings: Settings,
        terminal: Arc<Terminal>,
        mut session: Session,
        attached: Attachments,
    ) -> Result<Self> {
        let given_options = settings.options.clone();
        setup::resume::keep_options(&mut settings, &session);
        let cx = Context::new(terminal.clone());
        let app = App::new(settings, Purpose::Questions, &cx).await?;
        terminal.settings.get_or_init(|| app.settings.clone());
        let mut pending = Input::default();
        attached.add_to(&mut pending, &app.agent, &mut session, &cx);
        let saves = !given_options.no_session;
        Ok(Self {
            store: saves.then(|| setup::session_store(&app.settings, true)),
            model_options: app.settings.options.clone(),
            given_options,
            app,
            terminal,
            session,
            pending,
            answer: None,
            spent: Usage::NOTHING,
            listed: Vec::new(),
            exit: None,
        })
    }

    pub async fn run(mut self) -> Result<u8> {
        let mut editor =
            LineEditor::new(self.completer(), &self.app.settings, self.terminal.clone())?;
        remark(&format!(
            "agent {} · {} · /help for commands, Ctrl-D to leave",
            env!("CARGO_PKG_VERSION"),
            self.app.agent.model().info().name
        ));
        self.show_last_exchange();
        while self.exit.is_none() {
            let model = self.app.agent.model().clone();
            let preparing = tokio::spawn(prepare_while_typing(model, editor.typing.clone()));
            let preparing = AbortOnDropHandle::new(preparing);
            let typed = signals::unless_stopped(editor.read(self.app.agent.secrets())).await;
            drop(preparing);
            match typed {
                Ok(Ok(Typed::Line(line))) => {
                    if let Err(error) = self.handle(line.trim()).await {
                        ui::error(&self.app.agent.secrets().scrub(&format!("{error:#}")));
                    }
                }
                Ok(Ok(Typed::Nothing)) => remark("Ctrl-D or `exit` leaves"),
                Ok(Ok(Typed::End)) => self.exit = Some(0),
                Ok(Err(error)) => return Err(error),
                Err(status) => self.exit = Some(status),
            }
        }
        drop(editor);
        self.app.close().await;
        Ok(self.exit.unwrap_or(0))
    }

    async fn handle(&mut self, line: &str) -> Result<()> {
        if line.is_empty() {
            return Ok(());
        }
        let listed = std::mem::take(&mut self.listed);
        if let Some(id) = conversations::pick(line, &listed) {
            return self.resume(id).await;
        }
        if !ui::keyboard::is_command(line) {
            return self.ask_line(line).await;
        }
        if let Some(script) = line.strip_prefix('!') {
            return self.run_own_command(script).await;
        }
        // What is left without a slash is `exit` or `quit`.
        let (name, words) = slash_command(line).unwrap_or((line, ""));
        self.command(name, words).await
    }

    /// Ctrl-C stops only what was running; any other signal also ends the REPL.
    fn after_signal(&mut self, signal: Option<u8>) {
        if signal != Some(signals::INTERRUPTED) {
            self.exit = signal;
        }
    }

    /// A signal drops `work`.
    async fn stoppable<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let ended = signals::unless_stopped(work).await;
        self.terminal.clear();
        match ended {
            Ok(result) => Some(result),
            Err(signal) => {
                self.after_signal(Some(signal));
                None
            }
        }
    }
}

/// Connects, or loads the embedded model, so that the question need not wait for it.
async fn prepare_while_typing(model: Arc<dyn Model>, typing: Arc<Notify>) {
    loop {
        let model = model.clone();
        // A task of its own, which ends its work even if the question comes first.
        let _ = tokio::spawn(async move { model.prepare().await }).await;
        typing.notified().await;
    }
}
