//! The slash commands.

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;

use super::completion::Completer;
use super::{Repl, remark, skills};
use crate::memory::{Memory, Method, Query};
use crate::types::context::Context;
use crate::types::message::Message;
use crate::types::model::Delta;
use crate::ui::{self, listings};
use crate::util::text;

/// Each command as it is typed, and what it does.
const COMMANDS: &[(&str, &str)] = &[
    ("help", "show this"),
    ("new", "start a new conversation"),
    (
        "resume [N]",
        "list the latest conversations, or go on with one",
    ),
    ("retry", "ask the last question again"),
    ("fork", "go on in a copy of this conversation"),
    (
        "plan [TASK]",
        "look and propose before acting; alone, show the checklist",
    ),
    ("last [N]", "show the last result in full, or the Nth last"),
    (
        "copy [all]",
        "copy the answer's first block of code, or all of it",
    ),
    ("diff", "show the last changes to files"),
    (
        "undo [--force]",
        "take them back; --keep spares files changed since",
    ),
    ("redo [--force]", "make them again"),
    (
        "rewind [N]",
        "list the questions, or go back to one, with its files",
    ),
    ("jobs [stop N]", "show the background jobs, or stop one"),
    (
        "rights [revoke]",
        "show what is granted, or take it all back",
    ),
    ("model [NAME]", "show or change the model"),
    ("tools", "list the tools"),
    (
        "memory [TEXT]",
        "list or search memories; also add TEXT, rm ID",
    ),
    ("compact", "summarise the conversation to make room"),
    ("usage", "show tokens, cost and how full the context is"),
    ("trace", "show the last answer step by step"),
    ("edit [TEXT]", "write the question in $EDITOR"),
    ("exit", "leave"),
];

const OTHER_INPUT: &[(&str, &str)] = &[
    ("@path", "attach a file, a folder/ or a URL; Tab completes"),
    (
        "!command",
        "run it yourself, and send its output along; !! sends nothing",
    ),
    ("Alt-Enter", "begin a new line, as \\ Enter does"),
    (
        "Enter",
        "while it works: the model gets your line at its next step",
    ),
    ("Esc, Ctrl-C", "stop the answer"),
    ("Ctrl-O", "the same as /last"),
];

/// Terminals drop a longer copy without a word.
const LONGEST_COPY: usize = 100_000;

fn command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS
        .iter()
        .filter_map(|(usage, _)| usage.split(' ').next())
}

impl Repl {
    pub(super) fn completer(&self) -> Completer {
        let mut commands: Vec<String> = command_names().map(|name| format!("/{name}")).collect();
        commands.extend([
            "/rights revoke".into(),
            "/copy all".into(),
            "/jobs stop".into(),
        ]);
        commands.extend(
            self.app
                .skills
                .iter()
                .map(|skill| format!("/{}", skill.name)),
        );
        commands.extend(
            self.model_names()
                .iter()
                .map(|name| format!("/model {name}")),
        );
        let settings = &self.app.settings;
        Completer {
            commands,
            folder: settings.folder.clone(),
            path: settings
                .environment
                .get("PATH")
                .unwrap_or_default()
                .to_owned(),
            store: self.store.clone(),
        }
    }

    pub(super) async fn command(&mut self, name: &str, words: &str) -> Result<()> {
        let stands_alone = COMMANDS.iter().any(|(usage, _)| *usage == name);
        ensure!(
            words.is_empty() || !stands_alone,
            "/{name} takes nothing after it"
        );
        match name {
            "help" | "?" | "" => self.help()?,
            "exit" | "quit" => self.exit = Some(0),
            "new" => self.start_anew(),
            "resume" => self.list_or_resume(words).await?,
            "retry" => self.retry().await?,
            "fork" => self.fork()?,
            "plan" => self.plan(words).await?,
            "last" => self.show_result(words)?,
            "copy" => self.copy(words)?,
            "diff" => self.diff()?,
            "undo" => self.undo(words)?,
            "redo" => self.redo(words)?,
            "rewind" => self.rewind(words)?,
            "jobs" => self.jobs(words).await?,
            "rights" => self.rights(words)?,
            "model" if words.is_empty() => self.show_model().await?,
            "model" => self.change_model(words).await?,
            "tools" => listings::tools(&self.app.agent, false)?,
            "memory" => self.memory(words).await?,
            "compact" => self.compact().await?,
            "usage" => ui::print(&format!("{} · {}", ui::usage(self.spent), self.meter()))?,
            "trace" => self.trace()?,
            "edit" => self.edit(words).await?,
            _ => self.run_skill(name, words).await?,
        }
        Ok(())
    }

    fn help(&self) -> Result<()> {
        let mut rows = Vec::new();
        for (usage, meaning) in COMMANDS {
            rows.push(vec![format!("/{usage}"), meaning.to_string()]);
        }
        for skill in &self.app.skills {
            rows.push(vec![
                format!("/{}", skill.name),
                text::one_line(&skill.description, 70),
            ]);
        }
        for (keys, meaning) in OTHER_INPUT {
            rows.push(vec![keys.to_string(), meaning.to_string()]);
        }
        ui::print_rows(rows, "")
    }

    fn show_result(&self, words: &str) -> Result<()> {
        let mut number = 1;
        if !words.is_empty() {
            number = words
                .parse()
                .ok()
                .context("write /last, or a number such as /last 2")?;
        }
        let result = self.terminal.result_in_full(number);
        ui::write_err(
            &result.context("there is no such result; /trace lists the last turn's calls")?,
        );
        Ok(())
    }

    /// Asks the terminal to fill the clipboard (OSC 52), which works over ssh too.
    fn copy(&self, words: &str) -> Result<()> {
        ensure!(matches!(words, "" | "all"), "write /copy, or /copy all");
        let answer = self.answer.clone().or_else(|| self.last_reply());
        let answer = answer.context("there is no answer to copy")?;
        let (what, copied) = match ui::first_code_block(&answer) {
            Some(code) if words.is_empty() => ("the code", code),
            _ => ("the answer", answer),
        };
        // A closing newline would run a command as soon as it is pasted.
        let copied = text::printable(copied.trim_end());
        ensure!(
            copied.len() <= LONGEST_COPY,
            "that is too long for a terminal to copy; `agent sessions show` prints it"
        );
        let encoded = base64::engine::general_purpose::STANDARD.encode(copied.as_bytes());
        let tty = ui::tty::Tty::open().context("there is no terminal to copy through")?;
        tty.show(&format!("\x1b]52;c;{encoded}\x07"));
        let size = text::count(copied.lines().count(), "line");
        remark(&format!("sent {what} ({size}) to the terminal's clipboard"));
        Ok(())
    }

    fn last_reply(&self) -> Option<String> {
        self.session
            .messages()
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::Assistant(reply) if !reply.text.trim().is_empty() => {
                    Some(reply.text.to_string())
                }
                _ => None,
            })
    }

    fn rights(&mut self, action: &str) -> Result<()> {
        ensure!(
            matches!(action, "" | "revoke"),
            "write /rights, or /rights revoke"
        );
        let scope = self.app.agent.scope(&mut self.session);
        if action == "revoke" {
            scope.revoke_all();
            self.app.agent = self.app.agent.with_rights(Default::default());
            self.app.settings.save_folder_rights(Vec::clear)?;
        }
        let granted: Vec<_> = scope.rights().iter().map(ToString::to_string).collect();
        if granted.is_empty() {
            return ui::print("nothing is granted beyond the defaults");
        }
        ui::print(&format!("granted: {}", granted.join(", ")))
    }

    async fn memory(&mut self, words: &str) -> Result<()> {
        let memory = self.app.memory.clone().context("memory is off")?;
        let cx = Context::new(self.terminal.clone()).hiding(self.app.agent.secrets());
        let done = self.stoppable(memory_command(&memory, words, &cx)).await;
        done.unwrap_or(Ok(()))
    }

    fn trace(&self) -> Result<()> {
        let timeline = ui::timeline::of_last_turn(&self.session)?;
        ensure!(!timeline.is_empty(), "nothing was asked yet");
        ui::write_err(&timeline);
        Ok(())
    }

    async fn edit(&mut self, draft: &str) -> Result<()> {
        let question = self.write_in_editor(draft).await?;
        if question.is_empty() {
            remark("nothing was written");
            return Ok(());
        }
        remark(&question);
        self.ask_line(&question).await
    }

    async fn run_skill(&mut self, name: &str, words: &str) -> Result<()> {
        let Some(question) = skills::question(&format!("/{name} {words}"), &self.app.skills)?
        else {
            let mut known: Vec<&str> = self
                .app
                .skills
                .iter()
                .map(|skill| skill.name.as_str())
                .collect();
            known.extend(command_names().collect::<Vec<_>>());
            let nearest = text::did_you_mean(name, known);
            bail!("there is no command /{name}.{nearest} /help lists them");
        };
        self.ask_with(question).await
    }
}

async fn memory_command(memory: &Memory, words: &str, cx: &Context) -> Result<()> {
    let sink = |news: Delta| cx.relay(news);
    match words.split_once(' ').unwrap_or((words, "")) {
        ("", _) => listings::memories(&memory.newest(30)?, false),
        ("add", fact) => {
            let (id, _) = memory.add(fact, "user", false, &sink).await?;
            ui::print(&format!("remembered as {id}"))
        }
        ("rm", id) => {
            memory.remove(id.trim().parse().ok().context("write /memory rm ID")?)?;
            ui::print("removed")
        }
        _ => {
            let query = Query {
                text: words.trim_start_matches("search "),
                limit: 10,
                method: Method::Both,
                strict: false,
            };
            listings::memories(&memory.search(query, &sink).await?, false)
        }
    }
}
