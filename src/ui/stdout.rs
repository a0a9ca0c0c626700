//! The one way to standard output.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::fs::FileType;

use super::tty::is_ready;
use crate::sys::signals;
use crate::util::text;

/// How long a reader gets to take more, once a signal has asked us to stop.
const LAST_CHANCE: Duration = Duration::from_millis(200);

pub static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());

static HAS_READER: LazyLock<bool> = LazyLock::new(|| {
    let kind = rustix::fs::fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
});

/// Writes text from anywhere. On a terminal, its control characters are made harmless.
pub fn write_text(text: &str) -> io::Result<()> {
    write_styled(&if *IS_TERMINAL {
        text::printable(text)
    } else {
        text.into()
    })
}

/// Writes text whose control characters are our own.
pub fn write_styled(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    // A write that blocks would keep signals from being heard. A pipe that is ready takes PIPE_BUF bytes at once.
    for part in text.as_bytes().chunks(if *HAS_READER {
        libc::PIPE_BUF
    } else {
        usize::MAX
    }) {
        while *HAS_READER && !is_ready(&out, PollFlags::OUT, LAST_CHANCE) {
            if signals::received().is_some() {
                return Err(io::Error::other("stopped while waiting for its reader"));
            }
        }
        out.write_all(part)?;
        out.flush()?;
    }
    Ok(())
}
