//! The commands, and which code runs each. Doc comments here are the text of `--help`.
#![allow(
    rustdoc::broken_intra_doc_links,
    reason = "brackets in the help text are no links"
)]

use anyhow::Result;
use clap::Subcommand;

use super::exit::{SUCCESS, misuse};
use super::flags::{Common, ModelFlags};
use super::{
    acp, ask, batch, command, completions, doctor, eval, init, manual, mcp, memory, models, run,
    serve, sessions, tools, trust, undo, usage,
};
use crate::sys::signals;
use crate::ui;

pub const EXAMPLES: &str = "Examples:
  agent                                     talk in the REPL
  agent --local \"What is 123*456?\"          one answer; no key needed
  git diff | agent ask \"Write a commit message\"
  agent ask --allow write --check \"cargo test\" \"Fix the failing test\"
  agent ask --schema 'name, age int' \"Ada is 36\"
  agent batch tickets.csv --template \"Classify: {text}\" -o classes.jsonl

Exit status: 0 a complete answer, 1 failure, 2 wrong usage or settings, 3 a bound was hit, \
4 answered, but a call was denied because no one was there to ask.";

// Only the chosen command's options are built.
#[derive(Subcommand)]
#[command(defer = true)]
#[allow(
    clippy::enum_variant_names,
    reason = "one of the commands is called `command`"
)]
pub enum Command {
    /// Answer one question, from the arguments and standard input
    #[command(after_help = EXAMPLES)]
    Ask {
        /// The question
        prompt: Vec<String>,
        #[command(flatten)]
        flags: ask::Flags,
    },
    /// Answer a prompt that is saved in a file
    Run(run::Flags),
    /// Write a shell command for this system, and never run it
    Command(command::Flags),
    /// Print the keys that put `agent command` on a shell's prompt line
    Init(init::Flags),
    /// Answer a prompt for each line, JSON line or CSV row
    Batch(batch::Flags),
    /// Score a set of test cases
    Eval(eval::Flags),
    /// Serve the agent over HTTP, as an OpenAI-compatible endpoint and a webhook
    Serve(serve::Flags),
    /// Work inside an editor, over the Agent Client Protocol
    Acp(acp::Flags),
    /// List the models that the settings and the endpoint offer
    Models(ModelFlags),
    /// List, try and declare tools
    Tools(tools::Flags),
    /// List and manage MCP servers, or be one
    Mcp(mcp::Flags),
    /// List, show, search and remove saved conversations
    Sessions(sessions::Flags),
    /// Show what happened in a session, step by step
    Trace(sessions::TraceFlags),
    /// Show what the last turn changed, as a patch
    Diff(undo::DiffFlags),
    /// Take back what the last turn changed
    Undo(undo::UndoFlags),
    /// Put back what `undo` took back
    Redo(undo::RedoFlags),
    /// Show tokens and cost by day and model
    Usage(usage::Flags),
    /// List, add, search and remove long-term memories
    Memory(memory::Flags),
    /// Accept the present content of this folder's .env, .agent/config.toml and .mcp.json
    Trust {
        /// Take back the trust, and the rights saved for this folder
        #[arg(long)]
        revoke: bool,
    },
    /// Choose a provider and enter its key, or take the embedded model
    Setup,
    /// Check the settings, the endpoint, the sandbox and the MCP servers
    Doctor(ModelFlags),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

/// Runs a command that a signal simply ends. It is dropped first, so that it cleans up.
async fn stoppable(command: impl Future<Output = Result<u8>>) -> Result<u8> {
    signals::unless_stopped(Box::pin(command))
        .await
        .unwrap_or_else(Ok)
}

/// `definition` makes the whole command line, for the commands that describe it.
pub async fn dispatch(
    command: Command,
    common: &Common,
    definition: fn() -> clap::Command,
) -> Result<u8> {
    let succeeded = |()| SUCCESS;
    match command {
        Command::Ask { prompt, flags } => ask::run(Some(prompt), flags, common).await,
        Command::Run(flags) => run::run(flags, common).await,
        Command::Command(flags) => command::run(flags, common).await,
        Command::Init(flags) => init::run(flags).map(succeeded),
        Command::Serve(flags) => serve::run(flags, common).await,
        Command::Batch(flags) => stoppable(batch::run(flags, common)).await,
        Command::Eval(flags) => stoppable(eval::run(flags, common)).await,
        Command::Models(flags) => models::run(flags, common).await.map(succeeded),
        Command::Tools(flags) => stoppable(tools::run(flags, common)).await,
        Command::Mcp(flags) => {
            stoppable(async { mcp::run(flags, common).await.map(succeeded) }).await
        }
        Command::Sessions(flags) => sessions::run(flags, common).map(succeeded),
        Command::Trace(flags) => sessions::trace(flags, common).map(succeeded),
        Command::Diff(flags) => undo::diff(flags, common).await.map(succeeded),
        Command::Undo(flags) => undo::undo(flags, common).await.map(succeeded),
        Command::Redo(flags) => undo::redo(flags, common).await.map(succeeded),
        Command::Usage(flags) => usage::run(flags, common).map(succeeded),
        Command::Acp(flags) => acp::run(flags, common).await,
        Command::Memory(flags) => memory::run(flags, common).await.map(succeeded),
        Command::Trust { revoke } => trust::run(revoke, common).map(succeeded),
        Command::Setup => crate::repl::first_run::set_up(&common.settings()?)
            .await
            .map_err(misuse)
            .map(succeeded),
        Command::Doctor(flags) => stoppable(doctor::run(flags, common)).await,
        Command::Completions { shell } => {
            ui::write_out(&completions::script(shell, definition())).map(succeeded)
        }
        Command::Man => ui::write_out(&manual::page(definition())).map(succeeded),
    }
}
