//! What goes with the words of a question: standard input, and the files after `-f`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;

use super::options::Flags;
use crate::cli::flags::Common;
use crate::sys::terminal;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::ui::attach;

const STDIN_PATIENCE: Duration = Duration::from_secs(2);

pub async fn piped(has_prompt: bool, flags: &Flags, cx: &Context) -> Result<Input> {
    let mut input = Input::default();
    if !flags.no_stdin && !io::stdin().is_terminal() {
        let bytes = read_stdin(has_prompt, cx.clone()).await?;
        attach::add_bytes(&mut input, bytes, None, &|text| cx.warn(text))?;
    }
    Ok(input)
}

async fn read_stdin(has_prompt: bool, cx: Context) -> Result<Vec<u8>> {
    let read = move || {
        if has_prompt && !terminal::has_input(io::stdin(), STDIN_PATIENCE) {
            cx.notice("waiting for standard input; add -n if there is none");
        }
        attach::read_within_limit(io::stdin(), "standard input")
    };
    // A file or /dev/null cannot keep us waiting, so it needs no thread.
    if terminal::is_pipe(io::stdin()) {
        tokio::task::spawn_blocking(read).await?
    } else {
        read()
    }
}

pub fn attached(flags: &Flags, common: &Common, cx: &Context) -> Result<Input> {
    let mut input = Input::default();
    for path in &flags.files {
        let label = path.to_string_lossy();
        attach::add_file(&mut input, &common.path(path), &label, &|text| {
            cx.warn(text)
        })?;
    }
    Ok(input)
}
