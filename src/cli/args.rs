//! The command line. Doc comments here are the text of `--help`.
#![allow(
    rustdoc::broken_intra_doc_links,
    reason = "brackets in the help text are no links"
)]

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};

use super::commands::{Command, EXAMPLES};
use super::flags::Common;

/// An agent for the shell: it answers with tools, inside a sandbox, on any OpenAI-compatible endpoint
#[derive(Parser)]
#[command(name = "agent", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    pub(super) ask: super::ask::Flags,
}

pub fn parse() -> Cli {
    crate::documents::worker::run_if_asked();
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let mut command = Cli::command();
    let mut matches = command
        .try_get_matches_from_mut(&words)
        .unwrap_or_else(|mut error| {
            if error.kind() == ErrorKind::InvalidSubcommand
                && error.get(ContextKind::SuggestedSubcommand).is_none()
            {
                let tip = "to ask a question, write: agent ask \"...\"";
                error.insert(
                    ContextKind::Suggested,
                    ContextValue::StyledStrs(vec![tip.into()]),
                );
            }
            error.exit()
        });
    // Options before a subcommand belong to it: `agent -m x ask` is `agent ask -m x`.
    if let Some(at) = matches
        .subcommand_name()
        .and_then(|name| words.iter().skip(1).position(|word| word == name))
        .filter(|at| *at > 0)
    {
        words[1..=at + 1].rotate_right(1);
        matches = command.get_matches_from(words);
    }
    Cli::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
}
