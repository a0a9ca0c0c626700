//! Line editing on rustyline: history that lasts, completion, and input of several lines.

use std::fs::OpenOptions;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, Cmd, CompletionType, Config, Editor, KeyCode, KeyEvent, Modifiers};
use tokio::sync::Notify;

use crate::config::Settings;
use crate::secrets::Secrets;
use crate::session::store::Store;
use crate::ui;
use crate::ui::tty::{self, Tty};
use crate::util::sync::Locked;
use crate::util::{disk, text};

const PROMPT: &str = "> ";
const MOST_WORDS: usize = 60;

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Nothing,
    End,
}

pub struct LineEditor {
    editor: Arc<Mutex<Editor<Helper, FileHistory>>>,
    history: Option<PathBuf>,
    /// Told of each key.
    pub typing: Arc<Notify>,
}

impl LineEditor {
    /// With no `store`, no history is kept either.
    pub fn new(commands: Vec<String>, settings: &Settings, store: Option<Store>) -> Result<Self> {
        let (history, typing) = (
            store.as_ref().map(|_| settings.paths.data.join("history")),
            Arc::<Notify>::default(),
        );
        let (folder, path) = (
            settings.folder.clone(),
            settings
                .environment
                .get("PATH")
                .unwrap_or_default()
                .to_owned(),
        );
        // On the terminal itself, since standard output may go to a file.
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .completion_type(CompletionType::List);
        let config = config.max_history_size(2_000)?.build();
        let mut editor = Editor::with_config(config)?;
        editor.set_helper(Some(Helper {
            commands,
            folder,
            path,
            store,
            typing: typing.clone(),
        }));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        if let Some(path) = &history {
            // History is a comfort: the REPL works without it.
            let _ = disk::open_private(path, OpenOptions::new().append(true));
            let _ = editor.load_history(path);
        }
        Ok(Self {
            editor: Arc::new(Mutex::new(editor)),
            history,
            typing,
        })
    }

    /// Reads on another thread, so that connections and servers stay alive meanwhile.
    pub async fn read(&mut self, secrets: &Secrets) -> Result<Typed> {
        let editor = self.editor.clone();
        let read = move || {
            let ahead = Tty::open().map_or_else(String::new, |tty| tty.take_typed_ahead());
            // Ctrl-D arrives as one of these.
            let (ahead, ends) = ahead
                .split_once(['\0', '\x04'])
                .map_or((&*ahead, false), |(before, _)| (before, true));
            let (ahead, is_cut) = (
                text::printable(ahead),
                ahead
                    .lines()
                    .any(|line| line.len() + 1 >= tty::LONGEST_LINE),
            );
            if is_cut {
                super::remark(
                    "the terminal cut what was pasted during the answer; Ctrl-C clears it, then paste it again",
                );
            }
            match ahead.split_once('\n') {
                None if ends && ahead.is_empty() => Err(ReadlineError::Eof),
                Some((line, "")) if !is_cut => {
                    ui::write_err(&format!("{PROMPT}{line}\n"));
                    Ok(line.to_owned())
                }
                // Several lines are a paste, and none of them is a command. They wait for Enter.
                _ => editor
                    .locked()
                    .readline_with_initial(PROMPT, (ahead.trim_end_matches('\n'), "")),
            }
        };
        let line = match tokio::task::spawn_blocking(read).await? {
            Ok(line) => line.replace("\\\n", "\n"),
            Err(ReadlineError::Interrupted) => return Ok(Typed::Nothing),
            Err(ReadlineError::Eof) => return Ok(Typed::End),
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                ui::error("that was not UTF-8; check the terminal's encoding");
                return Ok(Typed::Line(String::new()));
            }
            Err(error) => return Err(error.into()),
        };
        let mut editor = self.editor.locked();
        if editor.add_history_entry(secrets.scrub(&line))? {
            let _ = self
                .history
                .as_ref()
                .map(|path| editor.append_history(path));
        }
        Ok(Typed::Line(line))
    }
}

struct Helper {
    commands: Vec<String>,
    folder: PathBuf,
    /// Where programs are.
    path: String,
    store: Option<Store>,
    typing: Arc<Notify>,
}

impl Helper {
    fn paths(&self, begun: &str) -> Vec<String> {
        let (folder, start) = begun.split_at(begun.rfind('/').map_or(0, |slash| slash + 1));
        let entries = std::fs::read_dir(self.folder.join(folder))
            .into_iter()
            .flatten()
            .flatten();
        let named = entries.filter_map(|entry| {
            Some((entry.file_name().into_string().ok()?, entry.path().is_dir()))
        });
        let shown = named.filter(|(name, _)| {
            name.starts_with(start) && (start.starts_with('.') || !name.starts_with('.'))
        });
        let safe = shown.filter(|(name, _)| text::printable(name) == *name);
        safe.map(|(name, is_dir)| {
            format!(
                "{folder}{}{}",
                name.replace(' ', "\\ "),
                if is_dir { "/" } else { "" }
            )
        })
        .collect()
    }

    fn programs(&self, start: &str) -> Vec<String> {
        let entries = std::env::split_paths(&self.path)
            .flat_map(std::fs::read_dir)
            .flatten()
            .flatten();
        entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| name.starts_with(start))
            .collect()
    }

    /// The words that could end a slash command, whose last word `begun` follows `before`.
    fn command_words(&self, before: &str, begun: &str) -> Vec<String> {
        let sessions = self
            .store
            .iter()
            .filter(|_| before == "/resume ")
            .flat_map(Store::newest_first);
        let words = self
            .commands
            .iter()
            .filter_map(|command| command.strip_prefix(before)?.split(' ').next());
        let all = words.map(str::to_owned).chain(sessions.map(|(_, id)| id));
        all.filter(|word| word.starts_with(begun))
            .take(MOST_WORDS)
            .collect()
    }
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let word = line[..cursor]
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        let is_first = word.len() == cursor;
        let (begun, mut candidates) = match (
            word.rsplit_once('@'),
            word.strip_prefix('!').filter(|_| is_first),
        ) {
            (None, _) if line.starts_with('/') => {
                (word, self.command_words(&line[..cursor - word.len()], word))
            }
            (Some((_, path)), _) => (path, self.paths(path)),
            (_, Some(program)) if !program.contains('/') => (program, self.programs(program)),
            (_, program) if line.starts_with('!') => {
                (program.unwrap_or(word), self.paths(program.unwrap_or(word)))
            }
            _ => (word, Vec::new()),
        };
        candidates.sort();
        candidates.dedup();
        Ok((cursor - begun.len(), candidates))
    }
}

impl Validator for Helper {
    fn validate(&self, typed: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if typed.input().ends_with('\\') {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;

    fn hint(&self, _: &str, _: usize, _: &rustyline::Context) -> Option<String> {
        self.typing.notify_one();
        None
    }
}

impl rustyline::highlight::Highlighter for Helper {}

impl rustyline::Helper for Helper {}
