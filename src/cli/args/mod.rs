//! Reads the command line. Doc comments here are the text of `--help`.

mod words;

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use super::commands::{Command, EXAMPLES};
use super::flags::Common;

/// The general options, which every command accepts, and the commands on which they have no effect.
const IDLE_OPTIONS: &[(&str, &[&str])] = &[
    ("folder", &["init", "completions", "man"]),
    (
        "json",
        &[
            "init",
            "completions",
            "man",
            "command",
            "setup",
            "trust",
            "serve",
            "acp",
        ],
    ),
    (
        "quiet",
        &[
            "init",
            "completions",
            "man",
            "setup",
            "trust",
            "sessions",
            "trace",
            "usage",
            "diff",
        ],
    ),
];
/// The commands for which `--verbose` shows a trace.
const TRACED: &[&str] = &["ask", "run"];

/// An agent for the shell: it answers with tools, inside a sandbox, on any OpenAI-compatible endpoint
#[derive(Parser)]
#[command(name = "agent", version, after_help = EXAMPLES, max_term_width = 110)]
#[command(override_usage = "agent [OPTIONS] [\"A QUESTION\"]\n       agent [OPTIONS] COMMAND")]
pub struct Cli {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    pub(super) ask: super::ask::Flags,
}

/// Ends the program with help or with an error, if that is what the command line comes to.
pub fn parse() -> Cli {
    crate::documents::worker::run_if_asked();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    match try_parse(arguments.clone()) {
        Ok(cli) => cli,
        Err(error) if error.kind() == ErrorKind::DisplayHelp => described()
            .try_get_matches_from(arguments)
            .err()
            .unwrap_or(error)
            .exit(),
        Err(error) => error.exit(),
    }
}

fn try_parse(mut arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut definition = Cli::command();
    let mut matches = match definition.try_get_matches_from_mut(&arguments) {
        Ok(matches) => matches,
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand => {
            return as_question(arguments, error);
        }
        Err(error) => return Err(with_advice_on_quotes(error, &arguments)),
    };
    // Options before a command belong to it: `agent -m x ask` is `agent ask -m x`.
    if let Some(name) = matches.subcommand_name()
        && let Some(at @ 1..) = arguments[1..].iter().position(|word| word == name)
    {
        arguments[1..=at + 1].rotate_right(1);
        matches = definition.try_get_matches_from_mut(arguments)?;
    }
    from_matches(&matches, &definition)
}

fn from_matches(matches: &ArgMatches, definition: &clap::Command) -> Result<Cli, clap::Error> {
    let mut cli = Cli::from_arg_matches(matches)?;
    let Some((name @ ("ask" | "command"), own)) = matches.subcommand() else {
        return Ok(cli);
    };
    let mut question = words::of_question(own);
    if let Some(Command::Ask { prompt, flags }) = &mut cli.command {
        flags.add_files(words::take_files(&mut question, own, &cli.common));
        *prompt = question.iter().map(|word| word.text.clone()).collect();
    }
    if let Some(own_definition) = definition.find_subcommand(name) {
        words::refuse_options_inside(&question, own, own_definition)?;
    }
    Ok(cli)
}

/// `agent "a question"`. One plain word is more likely a misspelt command, and then `error` stands.
fn as_question(mut arguments: Vec<OsString>, mut error: clap::Error) -> Result<Cli, clap::Error> {
    let is_question = |word: &str| !word.is_ascii() || word.contains(char::is_whitespace);
    arguments.insert(1, "ask".into());
    let first_word = error
        .get(ContextKind::InvalidSubcommand)
        .map(ToString::to_string);
    if first_word.is_some_and(|word| is_question(&word)) {
        return try_parse(arguments);
    }
    // The word may be one of the files after `-f`.
    if let Ok(mut cli) = try_parse(arguments)
        && let Some(Command::Ask { prompt, flags }) = cli.command.take()
    {
        match prompt.first() {
            None => return Ok(Cli { ask: flags, ..cli }),
            Some(word) if is_question(word) => {
                cli.command = Some(Command::Ask { prompt, flags });
                return Ok(cli);
            }
            Some(_) => {}
        }
    }
    suggest(
        &mut error,
        "to ask a question, write: agent ask \"a question\"",
    );
    Err(error)
}

fn with_advice_on_quotes(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let takes_words = arguments
        .get(1)
        .is_some_and(|name| name == "ask" || name == "command");
    if takes_words && error.kind() == ErrorKind::UnknownArgument {
        suggest(
            &mut error,
            "if that is part of the question, put the question in quotes",
        );
    }
    error
}

fn suggest(error: &mut clap::Error, tip: &'static str) {
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![tip.into()]),
    );
}

/// The definition for help, completions and the manual: each command has only the general options that apply to it.
pub fn described() -> clap::Command {
    let mut definition = Cli::command();
    // Building hands the general options down to each command.
    definition.build();
    definition.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        hide_idle_options(command, &name)
    })
}

fn hide_idle_options(command: clap::Command, name: &str) -> clap::Command {
    let is_idle = |id: &str| {
        let is_listed = IDLE_OPTIONS
            .iter()
            .any(|(option, commands)| *option == id && commands.contains(&name));
        is_listed || (id == "verbose" && !TRACED.contains(&name))
    };
    command
        .mut_args(|option| {
            if is_idle(option.get_id().as_str()) {
                option.hide(true)
            } else {
                option
            }
        })
        .mut_subcommands(|inner| hide_idle_options(inner, name))
}
