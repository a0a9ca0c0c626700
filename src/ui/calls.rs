//! Puts a tool call and its result into words, from the call's data.

use std::collections::VecDeque;
use std::path::Path;

use super::excerpt::{self, Line};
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
const ERROR_LINES: usize = 3;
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

    /// The title, and if wanted the part of the result that matters most. A failure always has that.
    pub fn in_brief(&self, shows_excerpt: bool, width: usize, paint: Paint) -> String {
        let mut rows = self.heading(self.note(width), width, paint);
        if shows_excerpt || self.status != CallStatus::Ok {
            let gutter = "  ".repeat(self.depth) + &paint.apply(style::DIM, GUTTER);
            let room = width.saturating_sub(visible_width(&gutter));
            for line in self.excerpt() {
                rows.extend(
                    line.rows(room, paint)
                        .iter()
                        .map(|row| format!("{gutter}{row}")),
                );
            }
        }
        rows.join("\n") + "\n"
    }

    /// What stands beside the title.
    fn note(&self, width: usize) -> String {
        if let Some(diff) = &self.diff {
            return diff_size(diff);
        }
        if self.status != CallStatus::Ok || self.kind == Kind::Execute {
            return String::new();
        }
        if matches!(self.kind, Kind::Read | Kind::Fetch) {
            return format!("→ {}", text::count(self.text.lines().count(), "line"));
        }
        let own_row = width.saturating_sub(8);
        let beside_title = own_row.saturating_sub(visible_width(&self.title));
        let room = if beside_title < 20 {
            own_row
        } else {
            beside_title
        };
        format!("→ {}", text::one_line(&self.text, room))
    }

    /// The start of a diff or of an error, or the end of a command's output.
    fn excerpt(&self) -> Vec<Line> {
        if let Some(diff) = &self.diff {
            return excerpt::first(excerpt::of_diff(diff), DIFF_LINES);
        }
        let mut lines = output_lines(&self.text);
        // The tick or the cross says as much.
        lines.retain(|line| line != "[exit status 0]" && line != "Error: the command failed");
        match (self.kind, self.status) {
            (Kind::Execute, CallStatus::Ok) => excerpt::last(&lines, SUCCESS_LINES, style::DIM),
            (Kind::Execute, _) => excerpt::last(&lines, FAILURE_LINES, style::PLAIN),
            (_, CallStatus::Ok) => Vec::new(),
            _ => {
                let lines = lines.iter().map(|line| Line::new(style::PLAIN, line));
                excerpt::first(lines.collect(), ERROR_LINES)
            }
        }
    }

    fn heading(&self, mut note: String, width: usize, paint: Paint) -> Vec<String> {
        let mark = match self.status {
            CallStatus::Ok => paint.apply(style::GOOD, "✓"),
            CallStatus::Error => paint.apply(style::BAD, "✗"),
            CallStatus::Denied => paint.apply(style::BAD, "⊘"),
        };
        let indent = "  ".repeat(self.depth);
        let mut rows = title_rows(&format!("{indent}{mark} "), &self.title, width, paint);
        // The time of a denied call is the user's.
        if self.ms >= 1_000.0 && self.status != CallStatus::Denied {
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

    fn in_full(&self, paint: Paint) -> String {
        let mut rows = self.heading(String::new(), super::width(), paint);
        for line in text::printable(self.diff.as_deref().unwrap_or_default()).lines() {
            rows.push(highlight::diff_line(line, paint));
        }
        rows.extend(output_lines(&self.text));
        rows.join("\n") + "\n"
    }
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
