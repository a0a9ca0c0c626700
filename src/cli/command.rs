//! `agent command`: writes one shell command, or explains why one failed. The model has no tools, so nothing is run.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;

use super::exit::{self, SUCCESS, misuse};
use super::flags::{Common, ModelFlags};
use crate::config::{Options, Settings};
use crate::session::Session;
use crate::setup::{App, Purpose};
use crate::sys::signals;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::ui;
use crate::ui::terminal::{Live, Terminal};
use crate::util::text;

const WRITE: &str = "Turn the user's words into one command for their shell and system. \
    Reply with that command alone, in one code block, with no explanation. Join several steps with && or a pipe. \
    Prefer the usual programs and the least destructive way.";

const EXPLAIN: &str = "The user gives a command that they ran, and its exit status. Its output is not available. \
    In a few lines, say what the status means for this command and the most likely cause, and give a corrected \
    command if there is one. If you cannot tell, say what to check. Write in the language of the locale.";

#[derive(Args)]
#[command(after_help = "Examples:
  agent command \"the ten largest files here\"
  agent command --explain 127 \"gti status\"

`agent init` puts both on keys.")]
pub struct Flags {
    /// What the command should do
    #[arg(value_name = "TEXT", required = true)]
    prompt: Vec<String>,
    /// TEXT is a command that ended with this exit status: explain why
    #[arg(long, value_name = "STATUS")]
    explain: Option<u32>,
    /// The shell that the command is for [default: $SHELL]
    #[arg(long, value_name = "NAME")]
    shell: Option<String>,
    #[command(flatten)]
    model: ModelFlags,
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let words = flags.prompt.join(" ");
    if words.trim().is_empty() {
        return Err(misuse(anyhow!("say what the command should do")));
    }
    let settings = Settings::load(Options {
        tools: Some(Vec::new()),

        ..flags.model.options(common)
    })
    .map_err(misuse)?;
    let system = describe_system(flags.shell.as_deref(), &settings);
    let (task, question) = match flags.explain {
        Some(status) => (EXPLAIN, format!("Command: {words}\nExit status: {status}")),
        None => (WRITE, words.clone()),
    };
    let is_rendered = flags.explain.is_some() && *ui::stdout::IS_TERMINAL;
    let live = if is_rendered {
        Live::Markdown
    } else {
        Live::Nothing
    };
    let terminal = Arc::new(Terminal::new(live, common.verbosity()));
    let cx = Context::new(terminal.clone());
    let app = App::new(settings, Purpose::Strangers, &cx)
        .await
        .map_err(misuse)?;
    // The instructions of whatever folder the user is in have no say in what lands on their prompt line.
    let agent = app
        .agent
        .with_only_instructions(&format!("{task}\n\n{system}"));
    if let Some(status) = flags.explain {
        terminal.notice(&format!(
            "`{}` ended with status {status}",
            text::one_line(&words, 200)
        ));
    }

    let typing_hidden = terminal.hide_typing();
    let mut session = Session::default();
    let running = app.run(&agent, &mut session, Input::typed(&question), &cx);
    let (outcome, signal) = signals::cancelling(running, || cx.cancel()).await;
    drop(typing_hidden);
    app.close().await;
    if let Some(status) = signal {
        return Ok(status);
    }
    let Some(answer) = &outcome.answer else {
        ui::error(outcome.error.as_deref().unwrap_or("there is no answer"));
        return Ok(exit::status_of(&outcome));
    };
    if flags.explain.is_none() {
        ui::print(&command_in(answer)?)?;
    } else if !is_rendered {
        ui::print(answer)?;
    }
    Ok(SUCCESS)
}

fn describe_system(shell: Option<&str>, settings: &Settings) -> String {
    let environment = &settings.environment;
    let shell = shell.or(environment.get("SHELL")).unwrap_or("sh");
    let shell = Path::new(shell).file_name().unwrap_or_default().display();
    let locale = ["LC_ALL", "LC_MESSAGES", "LANG"]
        .iter()
        .find_map(|name| environment.get(name));
    // Which Linux it is decides the package manager.
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let release = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    format!(
        "The command is for this shell, whichever is named further down.\nShell: {shell}\nSystem: {} {}\nLocale: {}",
        std::env::consts::OS,
        release.unwrap_or_default().trim_matches('"'),
        locale.unwrap_or("C")
    )
}

/// The command in the model's answer. It goes onto a prompt line, so it must be all that it seems.
fn command_in(answer: &str) -> Result<String> {
    let answer = answer.trim();
    let command = match ui::first_code_block(answer) {
        Some(block) => block,
        None if answer.contains('\n') => bail!("the model wrote no command, but this:\n{answer}"),
        None => without_backticks(answer).to_owned(),
    };
    let command = command.trim();
    let command = command.strip_prefix("$ ").unwrap_or(command);
    ensure!(!command.is_empty(), "the model wrote no command");
    ensure!(
        text::printable(command) == command,
        "the model's command holds control characters: {command}"
    );
    Ok(command.to_owned())
}

fn without_backticks(line: &str) -> &str {
    let inside = line.trim_matches('`');
    if line.starts_with('`') && line.ends_with('`') && !inside.contains('`') {
        inside
    } else {
        line
    }
}
