//! What the user sees. With the front ends above it, this is the only code that prints.
//!
//! To follow a run onto the screen, begin with `terminal`, which takes its events, and go on to `screen`.

mod activity;
mod approval;
mod area;
pub mod attach;
pub mod background;
pub mod calls;
pub mod changes;
mod draft;
mod excerpt;
mod highlight;
pub mod keyboard;
mod keys;
pub mod listings;
mod markdown;
mod question;
mod screen;
pub mod stdout;
mod stream;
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
pub use markdown::syntax::first_code_block;
use style::Paint;

use crate::sys;
use crate::sys::terminal::Size;
use crate::types::reply::Usage;
use crate::util::text;

const NARROWEST: usize = 10;

/// Writes text that is safe already. A reader that has gone away, as `head` does, is no error.
pub fn write_out(text: &str) -> Result<()> {
    still_read(stdout::write_styled(text)).map(drop)
}

/// False if the reader of standard output has gone away.
pub fn still_read(written: io::Result<()>) -> Result<bool> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error).context("cannot write to standard output"),
    }
}

/// Prints a result and one closing newline.
pub fn print(result: &str) -> Result<()> {
    let line = format!("{}\n", result.trim_end_matches(['\n', '\r']));
    still_read(stdout::write_text(&line)).map(drop)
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
    let listing = table::columns(rows, io::stderr().is_terminal().then(width));
    write_err(&text::printable(&listing));
}

/// Markdown, rendered for a terminal and as it is for anything else.
pub fn print_markdown(markdown: &str) -> Result<()> {
    if !*stdout::IS_TERMINAL {
        return print(markdown);
    }
    write_out(&rendered(markdown, Paint::for_stdout()))
}

pub fn rendered(markdown: &str, paint: Paint) -> String {
    let mut renderer = markdown::Renderer::new(paint, width());
    renderer.push(markdown) + &renderer.finish()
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
    let _ = area::write_above(|| io::stderr().write_all(text.as_bytes()));
}

pub fn error(message: &str) {
    const LABEL: &str = "error:";
    let whole = fitted(&format!("{LABEL} {message}"));
    let label = Paint::for_stderr().apply(style::BAD, LABEL);
    write_err(&format!("{label}{}\n", &whole[LABEL.len()..]));
}

pub fn retry(reason: &str, wait_s: f64) -> String {
    if wait_s > 0.0 {
        format!("{reason}; trying again in {wait_s:.1} s")
    } else {
        reason.to_owned()
    }
}

fn size() -> Size {
    let known = sys::terminal::size(io::stdout()).or_else(|| sys::terminal::size(io::stderr()));
    let mut size = known.unwrap_or(Size {
        columns: 100,
        rows: 24,
    });
    size.columns = size.columns.max(NARROWEST);
    size
}

/// The columns that a line may fill. The terminal's last one stays free, since terminals disagree about where the
/// cursor is after it.
pub fn width() -> usize {
    size().columns - 1
}

/// A bar on standard error, hidden unless that is a terminal.
pub fn progress_bar(total: Option<u64>, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = total.map_or_else(ProgressBar::new_spinner, ProgressBar::new);
    bar.set_style(style.progress_chars("━╸ "));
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

/// Such as `1294 in (646 cached), 37 out · $0.0002`. A cost that is not known is left out.
pub fn usage(usage: Usage) -> String {
    let mut words = format!("{} in", usage.input_tokens);
    if usage.cached_tokens > 0 {
        words += &format!(" ({} cached)", usage.cached_tokens);
    }
    words += &format!(", {} out", usage.output_tokens);
    if usage.cost_usd.is_some() {
        let about = if usage.cost_is_estimate { "~" } else { "" };
        words += &format!(" · {about}{}", cost(usage.cost_usd));
    }
    words
}
