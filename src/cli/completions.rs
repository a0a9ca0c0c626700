//! `agent completions`.

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;

use crate::config::providers::PROVIDERS;
use crate::types::rights::GENERAL_RIGHTS;

pub fn script(shell: Shell, mut agent: Command) -> String {
    agent.build();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_usual_values(agent), "agent", &mut script);
    let script = String::from_utf8_lossy(&script);
    // bash completes a file by itself, spaces and folders too, when it is offered nothing. So it is offered no
    // files, and no options until the word has begun.
    script
        .replace(r#"COMPREPLY=($(compgen -f "${cur}"))"#, "COMPREPLY=()")
        .replace(
            r#"compgen -W "${opts}""#,
            r#"compgen -X "${cur:+begun}-*" -W "${opts}""#,
        )
}

/// These options take other values too, so only the completions list any.
fn with_usual_values(command: Command) -> Command {
    let usual = |option: Arg| match option.get_long() {
        Some("provider") => option.value_parser(PossibleValuesParser::new(
            PROVIDERS.iter().map(|provider| provider.name),
        )),
        Some("allow") => option.value_parser(GENERAL_RIGHTS),
        _ => option,
    };
    command.mut_args(usual).mut_subcommands(with_usual_values)
}
