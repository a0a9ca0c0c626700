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
    #[cfg(test)]
    pub const ON: Self = Self(true);
    pub const OFF: Self = Self(false);

    pub fn for_stdout() -> Self {
        Self::for_terminal(io::stdout().is_terminal())
    }

    pub fn for_stderr() -> Self {
        Self::for_terminal(io::stderr().is_terminal())
    }

    pub fn for_terminal(is_terminal: bool) -> Self {
        let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self(is_terminal && !no_color && !is_dumb_terminal())
    }

    pub fn is_on(self) -> bool {
        self.0
    }

    pub fn apply(self, style: Style, text: &str) -> String {
        if self.0 && style != PLAIN && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    }

    pub fn spans(self, spans: &[(Style, String)]) -> String {
        spans
            .iter()
            .map(|(style, text)| self.apply(*style, text))
            .collect()
    }
}

/// Whether the terminal, such as the one in Emacs's shell mode, understands no escape sequences.
pub fn is_dumb_terminal() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}
