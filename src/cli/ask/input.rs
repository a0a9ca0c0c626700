//! Standard input, as a part of a question.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;

use crate::config::Settings;
use crate::documents;
use crate::sys::terminal;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::ui::attach;

const STDIN_PATIENCE: Duration = Duration::from_secs(2);

pub async fn piped(has_prompt: bool, settings: &Settings, cx: &Context) -> Result<Input> {
    if io::stdin().is_terminal() {
        return Ok(Input::default());
    }
    let encoding = settings.options.encoding;
    let cx = cx.clone();
    let read = move || {
        if has_prompt && !terminal::has_input(io::stdin(), STDIN_PATIENCE) {
            cx.notice("waiting for standard input; add -n if there is none");
        }
        let bytes = documents::read_bytes(io::stdin(), "standard input")?;
        let mut input = Input::default();
        attach::add_piped(&mut input, bytes, encoding, &cx)?;
        Ok(input)
    };
    // A file or /dev/null cannot keep us waiting, so it needs no thread.
    if terminal::is_pipe(io::stdin()) {
        tokio::task::spawn_blocking(read).await?
    } else {
        read()
    }
}
