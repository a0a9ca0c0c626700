//! Colours. Only the terminal's own palette is used, so light and dark themes both work.

use std::io::{self, IsTerminal};

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const CODE: Style = AnsiColor::Cyan.on_default();
pub const ACCENT: Style = AnsiColor::Magenta.on_default();

/// Whether styles are written at all.
#[derive(Clone, Copy)]
pub struct Paint(pub bool);

impl Paint {
    pub fn for_stdout() -> Self {
        Self::for_terminal(*super::stdout::IS_TERMINAL)
    }

    pub fn for_stderr() -> Self {
        Self::for_terminal(io::stderr().is_terminal())
    }

    pub fn for_terminal(is_terminal: bool) -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        Self(is_terminal && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb")
    }

    pub fn apply(self, style: Style, text: &str) -> String {
        if self.0 && style != PLAIN && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    }
}
