//! What the user sees. With the front ends above it, this is the only code that prints.

pub mod attach;
pub mod background;
pub mod changes;
mod highlight;
pub mod listings;
mod markdown;
pub mod stdout;
pub mod style;
mod table;
pub mod terminal;
pub mod timeline;
pub mod transcript;
pub mod tty;
mod wrap;

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use style::Paint;

use crate::types::reply::Usage;
use crate::util::text;

/// Writes text that is safe already. A reader that has gone away, as `head` does, is no error.
pub fn write_out(text: &str) -> Result<()> {
    still_read(stdout::write_styled(text)).map(drop)
}

/// False if the reader of standard output has gone away.
pub fn still_read(written: io::Result<()>) -> Result<bool> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        other => other
            .map(|()| true)
            .context("cannot write to standard output"),
    }
}

/// Prints a result and one closing newline.
pub fn print(result: &str) -> Result<()> {
    still_read(stdout::write_text(&format!(
        "{}\n",
        result.trim_end_matches(['\n', '\r'])
    )))
    .map(drop)
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string(value)?)
}

/// Prints rows in aligned columns, or `if_none` on standard error.
pub fn print_rows(rows: Vec<Vec<String>>, if_none: &str) -> Result<()> {
    if rows.is_empty() {
        tell(if_none);
        return Ok(());
    }
    print(&table::columns(&rows, stdout::IS_TERMINAL.then(width)))
}

pub fn tell_rows(rows: &[Vec<String>]) {
    write_err(&text::printable(&table::columns(
        rows,
        io::stderr().is_terminal().then(width),
    )));
}

/// Markdown, rendered for a terminal and as it is for anything else.
pub fn print_markdown(markdown: &str) -> Result<()> {
    if !*stdout::IS_TERMINAL {
        return print(markdown);
    }
    let mut renderer = markdown::Renderer::new(Paint::for_stdout(), width());
    write_out(&(renderer.push(markdown) + &renderer.finish()))
}

/// Says something on standard error.
pub fn tell(message: &str) {
    write_err(&(fitted(message) + "\n"));
}

/// A message made safe for standard error, and wrapped if that is a terminal.
pub fn fitted(message: &str) -> String {
    let message = text::printable(message);
    if io::stderr().is_terminal() {
        wrap::plain(&message, 0, width())
    } else {
        message.into_owned()
    }
}

/// For text that is safe already.
pub fn write_err(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn error(message: &str) {
    const LABEL: &str = "error:";
    let whole = fitted(&format!("{LABEL} {message}"));
    write_err(&format!(
        "{}{}\n",
        Paint::for_stderr().apply(style::BAD, LABEL),
        &whole[LABEL.len()..]
    ));
}

pub fn retry(reason: &str, wait_s: f64) -> String {
    if wait_s > 0.0 {
        format!("{reason}; trying again in {wait_s:.1} s")
    } else {
        reason.to_owned()
    }
}

pub fn width() -> usize {
    let size = rustix::termios::tcgetwinsize(io::stdout())
        .or_else(|_| rustix::termios::tcgetwinsize(io::stderr()));
    size.ok()
        .map(|size| usize::from(size.ws_col))
        .filter(|columns| *columns >= 20)
        .unwrap_or(100)
}

/// A bar on standard error, hidden unless that is a terminal.
pub fn progress_bar(total: Option<u64>, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = total
        .map_or_else(ProgressBar::new_spinner, ProgressBar::new)
        .with_style(style.progress_chars("━╸ "));
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(100));
    }
    bar
}

pub fn duration(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.1} ms"),
        ..1_000.0 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1_000.0),
    }
}

pub fn cost(usd: Option<f64>) -> String {
    usd.map_or("cost unknown".into(), |usd| format!("${usd:.4}"))
}

pub fn usage(usage: Usage) -> String {
    let cached = if usage.cached_tokens > 0 {
        format!(" ({} cached)", usage.cached_tokens)
    } else {
        String::new()
    };
    format!(
        "{} in{cached}, {} out · {}",
        usage.input_tokens,
        usage.output_tokens,
        cost(usage.cost_usd)
    )
}
