//! Line editing on rustyline: history that lasts, completion, and input of several lines.

use std::fs::OpenOptions;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Cmd, CompletionType, Config, Editor, KeyCode, KeyEvent, Modifiers};

use crate::disk;
use crate::redact::Secrets;
use crate::sync::Locked;

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Nothing,
    End,
}

pub struct LineEditor {
    editor: Arc<Mutex<Editor<Helper, FileHistory>>>,
    history: Option<PathBuf>,
}

impl LineEditor {
    pub fn new(commands: Vec<String>, folder: PathBuf, history: Option<PathBuf>) -> Result<Self> {
        let config = Config::builder().completion_type(CompletionType::List).max_history_size(2_000)?.build();
        let mut editor = Editor::with_config(config)?;
        editor.set_helper(Some(Helper { commands, folder }));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        if let Some(path) = &history {
            // History is a comfort: the REPL works without it.
            let _ = disk::open_private(path, OpenOptions::new().append(true));
            let _ = editor.load_history(path);
        }
        Ok(Self { editor: Arc::new(Mutex::new(editor)), history })
    }

    /// Reads on another thread, so that connections and servers stay alive meanwhile.
    pub async fn read(&mut self, secrets: &Secrets) -> Result<Typed> {
        let editor = self.editor.clone();
        let line = match tokio::task::spawn_blocking(move || editor.locked().readline("> ")).await? {
            Ok(line) => line.replace("\\\n", "\n"),
            Err(ReadlineError::Interrupted) => return Ok(Typed::Nothing),
            Err(ReadlineError::Eof) => return Ok(Typed::End),
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                crate::ui::error("that was not UTF-8; check the terminal's encoding");
                return Ok(Typed::Line(String::new()));
            }
            Err(error) => return Err(error.into()),
        };
        let mut editor = self.editor.locked();
        if editor.add_history_entry(secrets.redact(&line))? {
            let _ = self.history.as_ref().map(|path| editor.append_history(path));
        }
        Ok(Typed::Line(line))
    }
}

struct Helper {
    commands: Vec<String>,
    folder: PathBuf,
}

impl Helper {
    fn paths(&self, begun: &str) -> Vec<String> {
        let (folder, start) = begun.split_at(begun.rfind('/').map_or(0, |slash| slash + 1));
        let entries = std::fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
        let named = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path().is_dir())));
        let shown =
            named.filter(|(name, _)| name.starts_with(start) && (start.starts_with('.') || !name.starts_with('.')));
        let safe = shown.filter(|(name, _)| crate::text::printable(name) == *name);
        safe.map(|(name, is_dir)| format!("{folder}{}{}", name.replace(' ', "\\ "), if is_dir { "/" } else { "" }))
            .collect()
    }
}

fn programs(start: &str) -> Vec<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let entries =
        std::env::split_paths(&path).flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten());
    entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| name.starts_with(start)).collect()
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        let word = line[..cursor].rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_first = word.len() == cursor;
        let (begun, mut candidates) = match (word.rsplit_once('@'), word.strip_prefix('!').filter(|_| is_first)) {
            _ if is_first && word.starts_with('/') => {
                (word, self.commands.iter().filter(|name| name.starts_with(word)).cloned().collect())
            }
            (Some((_, path)), _) => (path, self.paths(path)),
            (_, Some(program)) if !program.contains('/') => (program, programs(program)),
            (_, program) if line.starts_with('!') => (program.unwrap_or(word), self.paths(program.unwrap_or(word))),
            _ => (word, Vec::new()),
        };
        candidates.sort();
        candidates.dedup();
        Ok((cursor - begun.len(), candidates))
    }
}

impl Validator for Helper {
    fn validate(&self, typed: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if typed.input().ends_with('\\') { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Helper {}

impl rustyline::Helper for Helper {}
