//! The commands, one file each.
#![allow(missing_docs, reason = "public only so that the binary can call it")]

mod acp;
pub mod args;
mod ask;
mod batch;
mod command;
mod commands;
mod completions;
mod debug_log;
mod doctor;
mod eval;
mod exit;
mod flags;
mod init;
mod manual;
mod mcp;
mod memory;
mod models;
mod run;
mod serve;
mod sessions;
mod tools;
mod trust;
mod undo;
mod usage;

use args::Cli;
use exit::report;

use crate::sys::signals;

/// Runs a command to its end, and returns its exit status.
pub fn run(cli: Cli) -> u8 {
    let Cli {
        command,
        common,
        ask,
    } = cli;
    debug_log::start_if_asked();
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
            Some(command) => commands::dispatch(command, &common, args::described).await,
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
