//! Parse the command line, run the command, and exit with its status.

use std::process::ExitCode;

use agent::cli;

fn main() -> ExitCode {
    cli::run(cli::args::parse()).into()
}
