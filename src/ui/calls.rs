//! Puts a tool call and its result into words, from the call's data.

use std::collections::VecDeque;
use std::path::Path;

use anstyle::Style;

use super::highlight;
use super::style::{self, Paint};
use super::wrap::{self, visible_width};
use crate::types::effect::{Action, Kind};
use crate::types::message::{CallStatus, ToolResult};
use crate::types::reply::ToolCall;
use crate::util::{json, text};

/// What stands before each line of a call's output.
pub const GUTTER: &str = "  │ ";
const SUCCESS_LINES: usize = 3;
const FAILURE_LINES: usize = 10;
const DIFF_LINES: usize = 12;
/// One line of output takes at most this many rows.
const ROWS_PER_LINE: usize = 3;
const LONGEST_ARGUMENTS: usize = 160;
const KEPT_RESULTS: usize = 20;

/// What a call does, such as `$ cargo test` or `edit src/main.rs`. A command is never shortened.
pub fn title(call: &ToolCall, action: &Action, folder: &Path) -> String {
    let words = match (action.kind, &action.command, &action.url) {
        (_, Some(command), _) => format!("$ {}", command.trim()),
        (_, _, Some(url)) => format!("fetch {url}"),
        (Kind::Edit, ..) => format!("edit {}", paths(action, folder)),
        _ => text::one_line(
            &format!("{} {}", call.name, values(call)),
            LONGEST_ARGUMENTS,
        ),
    };
    text::printable(&words).into_owned()
}

fn values(call: &ToolCall) -> String {
    let Some(arguments) = call.arguments.as_object() else {
        return String::new();
    };
    let values: Vec<_> = arguments.values().map(json::plain).collect();
    values.join(", ")
}

/// The files of `action`. Those in `folder` are named from there.
pub fn paths(action: &Action, folder: &Path) -> String {
    let mut names = Vec::new();
    for path in &action.paths {
        let name = path
            .strip_prefix(folder)
            .unwrap_or(path)
            .display()
            .to_string();
        names.push(if name.is_empty() {
            ".".into()
        } else {
            name.replace('\n', "␊")
        });
    }
    names.join(", ")
}

/// `title` after `mark`, wrapped so that it stays clear of the mark's column.
pub fn title_rows(mark: &str, title: &str, width: usize, paint: Paint) -> Vec<String> {
    let margin = visible_width(mark);
    let mut rows = Vec::new();
    for line in title.lines() {
        let spans = [(style::BOLD, line.to_owned())];
        for row in wrap::strict_rows(&spans, width.saturating_sub(margin + 2), paint) {
            let start = if rows.is_empty() {
                mark.to_owned()
            } else {
                " ".repeat(margin + 2)
            };
            rows.push(start + &row);
        }
    }
    rows
}

/// The lines of a program's output as a terminal would leave them, less their colours.
pub fn output_lines(output: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in output.trim_end().lines() {
        // A progress bar goes back to the start of its line, and writes over it.
        let last_written = line.trim_end().rsplit('\r').next().unwrap_or_default();
        let mut parts = last_written.split("\x1b[");
        let mut plain = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            plain += part
                .split_once(|c: char| c.is_ascii_alphabetic())
                .unwrap_or_default()
                .1;
        }
        lines.push(text::printable(&plain).into_owned());
    }
    lines
}

/// Such as `+3 -1`.
pub fn diff_size(diff: &str) -> String {
    let count = |mark| diff.lines().filter(|line| line.starts_with(mark)).count();
    format!("+{} -{}", count('+'), count('-'))
}

/// A call that has ended.
pub struct Finished {
    title: String,
    kind: Kind,
    status: CallStatus,
    text: String,
    diff: Option<String>,
    ms: f64,
    depth: usize,
}

impl Finished {
    pub fn new(title: String, action: &Action, result: &ToolResult, depth: usize) -> Self {
        let was_made = result.status == CallStatus::Ok;
        Self {
            title,
            kind: action.kind,
            status: result.status,
            text: result.text.to_string(),
            diff: if was_made { action.diff.clone() } else { None },
            ms: result.timing.ms,
            depth,
        }
    }

    /// The title, and the part of the result that matters most: the start of a diff, or the end of a command's output.
    /// A failure is always shown.
    pub fn in_brief(&self, shows_body: bool, width: usize, paint: Paint) -> String {
        let mut lines = output_lines(&self.text);
        let mut note = String::new();
        let mut body = Vec::new();
        if let Some(diff) = &self.diff {
            note = diff_size(diff);
            body = first_lines(changed_lines(diff, paint), DIFF_LINES, paint);
        } else if self.status != CallStatus::Ok && self.kind == Kind::Execute {
            body = last_lines(&lines, FAILURE_LINES, style::PLAIN, paint);
        } else if self.status != CallStatus::Ok {
            body = first_lines(lines, SUCCESS_LINES, paint);
        } else if self.kind == Kind::Execute {
            // The tick says as much.
            lines.pop_if(|line| line == "[exit status 0]");
            body = last_lines(&lines, SUCCESS_LINES, style::DIM, paint);
        } else if matches!(self.kind, Kind::Read | Kind::Fetch) {
            note = format!("→ {}", text::count(lines.len(), "line"));
        } else {
            let room = width.saturating_sub(visible_width(&self.title) + 8);
            let room = if room < 20 {
                width.saturating_sub(8)
            } else {
                room
            };
            note = format!("→ {}", text::one_line(&self.text, room));
        }
        if !shows_body && self.status == CallStatus::Ok {
            body.clear();
        }
        let mut rows = self.heading(note, width, paint);
        for line in body {
            rows.extend(self.body_rows(&line, width, paint));
        }
        rows.join("\n") + "\n"
    }

    fn heading(&self, mut note: String, width: usize, paint: Paint) -> Vec<String> {
        let mark = match self.status {
            CallStatus::Ok => paint.apply(style::GOOD, "✓"),
            CallStatus::Error => paint.apply(style::BAD, "✗"),
            CallStatus::Denied => paint.apply(style::BAD, "⊘"),
        };
        let indent = "  ".repeat(self.depth);
        let mut rows = title_rows(&format!("{indent}{mark} "), &self.title, width, paint);
        if self.ms >= 1_000.0 {
            note = format!("{note} ({})", super::duration(self.ms));
        }
        let note = paint.apply(style::DIM, note.trim());
        match rows.last_mut() {
            _ if note.is_empty() => {}
            Some(last) if visible_width(last) + visible_width(&note) < width => {
                *last += &format!(" {note}")
            }
            _ => rows.push(format!("{indent}    {note}")),
        }
        rows
    }

    fn body_rows(&self, line: &str, width: usize, paint: Paint) -> Vec<String> {
        let gutter = "  ".repeat(self.depth) + &paint.apply(style::DIM, GUTTER);
        let room = width.saturating_sub(visible_width(&gutter));
        let shortened = wrap::cut(line, room.saturating_sub(1) * ROWS_PER_LINE);
        let rows = wrap::hard_rows(&shortened, room);
        rows.iter().map(|row| format!("{gutter}{row}")).collect()
    }

    fn in_full(&self, paint: Paint) -> String {
        let mut rows = self.heading(String::new(), super::width(), paint);
        for line in text::printable(self.diff.as_deref().unwrap_or_default()).lines() {
            rows.push(highlight::diff_line(line, paint));
        }
        rows.extend(output_lines(&self.text));
        rows.join("\n") + "\n"
    }
}

/// The lines that a diff adds and removes, with their numbers and one line on each side.
fn changed_lines(diff: &str, paint: Paint) -> Vec<String> {
    let diff = text::printable(diff);
    let lines: Vec<&str> = diff.lines().collect();
    let is_change = |index: usize| {
        lines
            .get(index)
            .is_some_and(|line| line.starts_with(['+', '-']))
    };
    let mut kept = Vec::new();
    let mut old_number = 1;
    let mut new_number = 1;
    for (index, line) in lines.iter().enumerate() {
        let number = if line.starts_with('-') {
            old_number
        } else {
            new_number
        };
        let is_beside_change = is_change(index + 1) || is_change(index.wrapping_sub(1));
        if line.starts_with("@@") {
            old_number = first_number(line, '-');
            new_number = first_number(line, '+');
        } else if is_change(index) || (line.starts_with(' ') && is_beside_change) {
            let number = paint.apply(style::DIM, &format!("{number:>2}"));
            kept.push(format!("{number} {}", highlight::diff_line(line, paint)));
        }
        old_number += usize::from(line.starts_with([' ', '-']));
        new_number += usize::from(line.starts_with([' ', '+']));
    }
    kept
}

/// The number after `sign` in a header such as `@@ -12,4 +12,5 @@`.
fn first_number(header: &str, sign: char) -> usize {
    let after = header.split_once(sign).unwrap_or_default().1;
    let digits = after.split([',', ' ']).next().unwrap_or_default();
    digits.parse().unwrap_or(1)
}

fn first_lines(mut lines: Vec<String>, most: usize, paint: Paint) -> Vec<String> {
    // A note in place of one line would save nothing.
    if lines.len() > most + 1 {
        let note = format!("… {} more lines", lines.len() - most);
        lines.truncate(most);
        lines.push(paint.apply(style::DIM, &note));
    }
    lines
}

/// Blank lines and rules such as `-----` are passed over, to leave the room to lines that say something.
fn last_lines(lines: &[String], most: usize, style: Style, paint: Paint) -> Vec<String> {
    let mut kept = Vec::new();
    for (index, line) in lines.iter().enumerate().rev() {
        if line.trim_matches([' ', '-', '=', '_', '^', '~']).is_empty() {
            continue;
        }
        // A note in place of one line would save nothing.
        if kept.len() == most && index > 0 {
            kept.push(paint.apply(style::DIM, &format!("… {} earlier lines", index + 1)));
            break;
        }
        kept.push(paint.apply(style, line));
    }
    kept.reverse();
    kept
}

/// The latest results, newest first.
#[derive(Default)]
pub struct LastResults(VecDeque<Finished>);

impl LastResults {
    pub fn add(&mut self, finished: Finished) {
        self.0.push_front(finished);
        self.0.truncate(KEPT_RESULTS);
    }

    /// Number 1 is the newest.
    pub fn in_full(&self, number: usize, paint: Paint) -> Option<String> {
        Some(self.0.get(number.checked_sub(1)?)?.in_full(paint))
    }
}
