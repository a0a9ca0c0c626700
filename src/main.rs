//! Parse the command line, run the command, and exit with its status.

use std::process::ExitCode;

use agent::cli;

fn main() -> ExitCode {
    let command = cli::args::parse();
    // One thread is enough to wait on a model, and starts fastest. Blocking work goes to others as it comes.
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return cli::report(&error.into()).into(),
    };
    let status = runtime.block_on(cli::run(command));
    // A thread may still be blocked on input that never comes.
    runtime.shutdown_background();
    status.into()
}
