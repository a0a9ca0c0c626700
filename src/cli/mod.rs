//! The commands, one file each, and the one place where endings become exit statuses.
#![allow(missing_docs, reason = "public only so that the binary can call it")]

pub mod args;
mod ask;
mod batch;
mod completions;
mod doctor;
mod eval;
mod manual;
mod mcp;
mod memory;
mod models;
mod serve;
mod sessions;
mod tools;
mod trust;

use anyhow::Result;
use args::{Cli, Command, Common};
use clap::CommandFactory;

use crate::config::{Options, Settings};
use crate::secrets::Secrets;
use crate::setup::{App, Purpose};
use crate::sys::signals;
use crate::types::outcome::{Outcome, Status};
use crate::ui;
use crate::ui::terminal::{Live, Terminal};

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const MISUSE: u8 = 2;
const BOUND_HIT: u8 = 3;
const DENIED: u8 = 4;

/// Marks an error as wrong usage or settings.
#[derive(Debug)]
struct Misuse(anyhow::Error);

impl std::fmt::Display for Misuse {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Misuse {}

fn misuse(error: anyhow::Error) -> anyhow::Error {
    Misuse(error).into()
}

/// Runs a command to its end, and returns its exit status.
pub fn run(
    Cli {
        command,
        common,
        ask,
    }: Cli,
) -> u8 {
    signals::ignore_file_size_limit();
    // One thread is enough to wait on a model, and starts fastest. Blocking work goes to others as it comes.
    let runtime = match tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    {
        Ok(runtime) => runtime,
        Err(error) => return report(&error.into()),
    };
    let ended = runtime.block_on(async {
        match command {
            None => ask::run(None, ask, &common).await,
            Some(command) => dispatch(command, &common).await,
        }
    });
    // A thread may still be blocked on input that never comes.
    runtime.shutdown_background();
    let status = ended.unwrap_or_else(|error| {
        let status = report(&error);
        signals::received().unwrap_or(status)
    });
    if status == signals::INTERRUPTED {
        signals::die_of_ctrl_c();
    }
    status
}

/// Runs a command that a signal simply ends. It is dropped first, so that it cleans up.
async fn stoppable(command: impl Future<Output = Result<u8>>) -> Result<u8> {
    signals::unless_stopped(Box::pin(command))
        .await
        .unwrap_or_else(Ok)
}

async fn dispatch(command: Command, common: &Common) -> Result<u8> {
    let succeeded = |()| SUCCESS;
    match command {
        Command::Ask { prompt, flags } => ask::run(Some(prompt), flags, common).await,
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
        Command::Undo { id, earlier } => sessions::undo(id, earlier, common).await.map(succeeded),
        Command::Memory(flags) => memory::run(flags, common).await.map(succeeded),
        Command::Trust { revoke } => trust::run(revoke, common).map(succeeded),
        Command::Setup => crate::repl::first_run::set_up(&common.settings()?)
            .await
            .map_err(misuse)
            .map(succeeded),
        Command::Doctor(flags) => stoppable(doctor::run(flags, common)).await,
        Command::Completions { shell } => {
            ui::write_out(&completions::script(shell, Cli::command())).map(succeeded)
        }
        Command::Man => ui::write_out(&manual::page(Cli::command())).map(succeeded),
    }
}

/// A key may have been pasted into a setting that the error names.
fn describe(error: &anyhow::Error) -> String {
    Secrets::default()
        .redact(&format!("{error:#}"))
        .into_owned()
}

/// Shows an error, and returns its exit status.
fn report(error: &anyhow::Error) -> u8 {
    ui::error(&describe(error));
    if error.is::<Misuse>() {
        MISUSE
    } else {
        FAILURE
    }
}

fn status_of(outcome: &Outcome) -> u8 {
    match outcome.status {
        Status::Ok if outcome.unattended_denial => DENIED,
        Status::Ok => SUCCESS,
        Status::Limit => BOUND_HIT,
        Status::Error => FAILURE,
        Status::Interrupted => signals::INTERRUPTED,
    }
}

/// An app for a command that shows no single run, with its notices on standard error.
async fn open_app(options: Options, purpose: Purpose, common: &Common) -> Result<App> {
    let notices = Terminal::new(Live::Nothing, common.verbosity());
    App::new(Settings::load(options).map_err(misuse)?, purpose, &notices)
        .await
        .map_err(misuse)
}
