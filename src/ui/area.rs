//! The live area: the few rows under the output that are drawn again as things change.
//! All that is above it was written once, and scrolls away as any program's output does.
//!
//! There is one terminal, so this state is global. That lets any message, even a panic's, clear the area first.

use std::io::{self, Write};
use std::sync::{Mutex, Once};

use super::wrap::visible_width;
use crate::util::sync::Locked;

/// Clears from the cursor's row down. It starts in the second column, since tmux takes clearing from the top left
/// corner as a request to move the screen into its history.
const CLEAR_DOWN: &str = "\r\x1b[C\x1b[J\r\x1b[K";
/// With wrapping off, a row takes one row even if the terminal thinks it wider than we do.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

static DRAWN: Mutex<Frame> = Mutex::new(Frame {
    rows: Vec::new(),
    before_cursor: None,
});

#[derive(Default, PartialEq)]
pub struct Frame {
    /// Each is narrower than the terminal.
    pub rows: Vec<String>,
    /// What stands before the cursor, which is in the last row. With `None` it is at the row's end.
    pub before_cursor: Option<String>,
}

impl Frame {
    /// Moves the cursor up to row `first`, and clears from there.
    fn clear_from(&self, first: usize, columns: usize) -> String {
        let Some((last, above)) = self.rows.split_last() else {
            return String::new();
        };
        // After the window was made narrower, the terminal has wrapped the rows.
        let extra_rows = |row: &str| visible_width(row).saturating_sub(1) / columns;
        let mut up = extra_rows(self.before_cursor.as_ref().unwrap_or(last));
        for row in &above[first..] {
            up += 1 + extra_rows(row);
        }
        if up == 0 {
            return CLEAR_DOWN.to_owned();
        }
        format!("\x1b[{up}A{CLEAR_DOWN}")
    }
}

/// Writes `output`, which is whole lines, and draws `frame` under it.
pub fn draw(output: &str, frame: Frame) {
    let mut drawn = DRAWN.locked();
    if output.is_empty() && *drawn == frame {
        return;
    }
    // Rows that have not changed stay, except the last, which has the cursor.
    let mut kept = 0;
    let most_kept = drawn.rows.len().min(frame.rows.len()).saturating_sub(1);
    while output.is_empty() && kept < most_kept && drawn.rows[kept] == frame.rows[kept] {
        kept += 1;
    }
    let mut bytes = drawn.clear_from(kept, super::size().columns) + output;
    if !frame.rows.is_empty() {
        clear_before_a_panic();
        bytes += WRAP_OFF;
        bytes += &frame.rows[kept..].join("\n");
        // Writing the text again puts the cursor right, whatever width the terminal gives each character.
        if let Some(before_cursor) = &frame.before_cursor {
            bytes += &format!("\r{before_cursor}");
        }
        bytes += WRAP_ON;
    }
    let _ = io::stderr().write_all(bytes.as_bytes());
    *drawn = frame;
}

/// Runs `write` with the area cleared. The next frame draws it again.
pub fn write_above<T>(write: impl FnOnce() -> T) -> T {
    let mut drawn = DRAWN.locked();
    clear(&mut drawn);
    write()
}

fn clear(drawn: &mut Frame) {
    if !drawn.rows.is_empty() {
        let bytes = std::mem::take(drawn).clear_from(0, super::size().columns);
        let _ = io::stderr().write_all(bytes.as_bytes());
    }
}

/// For when others have written to the terminal, so that the area is no longer where we left it.
pub fn forget() {
    *DRAWN.locked() = Frame::default();
}

/// Otherwise the next frame would clear the panic's message.
fn clear_before_a_panic() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            // The thread that panics may hold the lock.
            let mut drawn = DRAWN.try_lock();
            if let Ok(drawn) = &mut drawn {
                clear(drawn);
            }
            report(panic);
        }));
    });
}
