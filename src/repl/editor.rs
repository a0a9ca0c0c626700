//! The prompt, on rustyline: history that lasts, completion, and input of several lines.

use std::fs::OpenOptions;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{
    Behavior, Cmd, CompletionType, ConditionalEventHandler, Config, Editor, EventContext,
    EventHandler, KeyCode, KeyEvent, Modifiers,
};
use tokio::sync::Notify;

use super::completion::Completer;
use crate::config::Settings;
use crate::secrets::Secrets;
use crate::sys::signals;
use crate::sys::terminal::{Device, Mode, Switch};
use crate::ui;
use crate::ui::terminal::Terminal;
use crate::ui::tty::Tty;
use crate::util::sync::Locked;
use crate::util::{disk, text};

const PROMPT: &str = "> ";

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Nothing,
    End,
}

pub struct LineEditor {
    editor: Arc<Mutex<Editor<Helper, FileHistory>>>,
    history: Option<PathBuf>,
    terminal: Arc<Terminal>,
    /// Told of each key.
    pub typing: Arc<Notify>,
    /// A signal can end us while rustyline has changed the terminal's modes.
    modes: Option<Switch>,
    is_reading: bool,
    pressed: Pressed,
}

impl LineEditor {
    pub fn new(completer: Completer, settings: &Settings, terminal: Arc<Terminal>) -> Result<Self> {
        // On the terminal itself, since standard output may go to a file.
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .completion_type(CompletionType::List)
            .max_history_size(2_000)?
            .build();
        let mut editor = Editor::with_config(config)?;
        let typing = Arc::new(Notify::new());
        editor.set_helper(Some(Helper {
            completer,
            typing: typing.clone(),
        }));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let pressed = Pressed::default();
        for (letter, key) in [('O', SpecialKey::LastResult), ('Z', SpecialKey::Suspend)] {
            let handler = Box::new(EndPrompt(key, pressed.clone()));
            editor.bind_sequence(KeyEvent::ctrl(letter), EventHandler::Conditional(handler));
        }

        let mut history = None;
        if !settings.options.no_session {
            let path = settings.paths.data.join("history");
            // History is a comfort: the REPL works without it.
            let _ = disk::open_private(&path, OpenOptions::new().append(true));
            let _ = editor.load_history(&path);
            history = Some(path);
        }
        Ok(Self {
            editor: Arc::new(Mutex::new(editor)),
            history,
            terminal,
            typing,
            modes: Device::open().and_then(|device| device.switch(Mode::Unchanged)),
            is_reading: false,
            pressed,
        })
    }

    /// The next line: one that was entered while the agent worked, or else one from the prompt.
    pub async fn read(&mut self, secrets: &Secrets) -> Result<Typed> {
        let typed_ahead = Tty::open()
            .map(|tty| tty.take_typed_ahead())
            .unwrap_or_default();
        let (sent, entered) = self.terminal.with_keyboard(|keyboard| {
            keyboard.feed_typed_ahead(&typed_ahead);
            (
                std::mem::take(&mut keyboard.sent),
                keyboard.entered.pop_front(),
            )
        });
        for line in sent {
            self.remember(&line, secrets)?;
        }
        let typed = match entered {
            Some(line) => {
                ui::write_err(&format!("{PROMPT}{}\n", text::printable(&line)));
                Typed::Line(line)
            }
            None => self.prompt().await?,
        };
        if let Typed::Line(line) = &typed {
            self.remember(line, secrets)?;
        }
        Ok(typed)
    }

    /// Reads on another thread, so that connections and servers stay alive meanwhile.
    async fn prompt(&mut self) -> Result<Typed> {
        let draft = self
            .terminal
            .with_keyboard(|keyboard| keyboard.draft.take());
        let editor = self.editor.clone();
        let read = move || {
            editor
                .locked()
                .readline_with_initial(PROMPT, (&text::printable(&draft), ""))
        };
        self.is_reading = true;
        let line = tokio::task::spawn_blocking(read).await?;
        self.is_reading = false;
        match line {
            Ok(line) => Ok(Typed::Line(line.replace("\\\n", "\n"))),
            Err(ReadlineError::Interrupted) => Ok(self.after_interruption()),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                ui::error("that was not UTF-8; check the terminal's encoding");
                Ok(Typed::Line(String::new()))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// rustyline reports a special key as it does Ctrl-C.
    fn after_interruption(&self) -> Typed {
        let Some((key, draft)) = self.pressed.locked().take() else {
            return Typed::Nothing;
        };
        self.terminal
            .with_keyboard(|keyboard| keyboard.set_draft(&draft));
        match key {
            SpecialKey::LastResult => {
                ui::write_err(&self.terminal.result_in_full(1).unwrap_or_default())
            }
            SpecialKey::Suspend => signals::suspend_job(),
        }
        Typed::Line(String::new())
    }

    fn remember(&self, line: &str, secrets: &Secrets) -> Result<()> {
        let mut editor = self.editor.locked();
        if editor.add_history_entry(secrets.scrub(line))?
            && let Some(path) = &self.history
        {
            let _ = editor.append_history(path);
        }
        Ok(())
    }
}

impl Drop for LineEditor {
    fn drop(&mut self) {
        self.modes = None;
        if self.is_reading
            && let Some(tty) = Tty::open()
        {
            tty.show(&format!("{}\n", ui::keyboard::STOP_MARKING_PASTES));
        }
    }
}

/// A key whose work cannot be done under rustyline's prompt.
#[derive(Clone, Copy)]
enum SpecialKey {
    LastResult,
    /// rustyline's own Ctrl-Z works only on the main thread. On another, it sets its modes again before we stop.
    Suspend,
}

/// The special key that ended the prompt, and what had been typed by then.
type Pressed = Arc<Mutex<Option<(SpecialKey, String)>>>;

struct EndPrompt(SpecialKey, Pressed);

impl ConditionalEventHandler for EndPrompt {
    fn handle(
        &self,
        _: &rustyline::Event,
        _: rustyline::RepeatCount,
        _: bool,
        cx: &EventContext,
    ) -> Option<Cmd> {
        *self.1.locked() = Some((self.0, cx.line().to_owned()));
        Some(Cmd::Interrupt)
    }
}

struct Helper {
    completer: Completer,
    typing: Arc<Notify>,
}

impl rustyline::completion::Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.completer.complete(&line[..cursor]))
    }
}

impl Validator for Helper {
    fn validate(&self, typed: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        if typed.input().ends_with('\\') {
            return Ok(ValidationResult::Incomplete);
        }
        Ok(ValidationResult::Valid(None))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;

    /// It gives no hint. This is just the one method that rustyline calls after each key.
    fn hint(&self, _: &str, _: usize, _: &rustyline::Context) -> Option<String> {
        self.typing.notify_one();
        None
    }
}

impl rustyline::highlight::Highlighter for Helper {}

impl rustyline::Helper for Helper {}
