//! The one way to standard output.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use super::area;
use crate::sys::{signals, terminal};
use crate::util::text;

/// How long a reader gets to take more, once a signal has asked us to stop.
const LAST_CHANCE: Duration = Duration::from_millis(200);

pub static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());

static IS_PIPE: LazyLock<bool> = LazyLock::new(|| terminal::is_pipe(io::stdout()));

/// Writes text from anywhere. On a terminal, its control characters are made harmless.
pub fn write_text(text: &str) -> io::Result<()> {
    if *IS_TERMINAL {
        write_styled(&text::printable(text))
    } else {
        write_styled(text)
    }
}

/// Writes text whose control characters are our own.
pub fn write_styled(text: &str) -> io::Result<()> {
    write_bytes(text.as_bytes())
}

/// For what need not be UTF-8, such as a patch. It must be safe for a terminal already.
pub fn write_bytes(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !*IS_PIPE {
        return area::write_above(|| out.write_all(bytes).and_then(|()| out.flush()));
    }
    // A write that blocks would keep signals from being heard.
    for chunk in bytes.chunks(terminal::PIPE_CHUNK) {
        while !terminal::has_room(&out, LAST_CHANCE) {
            if signals::received().is_some() {
                return Err(io::Error::other("stopped while waiting for its reader"));
            }
        }
        out.write_all(chunk)?;
        out.flush()?;
    }
    Ok(())
}
