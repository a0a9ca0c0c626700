//! The few lines of a result that are shown under its call.

use anstyle::Style;

use super::highlight;
use super::style::{self, Paint};
use super::wrap;
use crate::util::text;

/// One line takes at most this many rows.
const ROWS_PER_LINE: usize = 3;

pub struct Line {
    /// What stands before its first row: in a diff, its number and its sign.
    label: String,
    style: Style,
    text: String,
}

impl Line {
    pub fn new(style: Style, text: &str) -> Self {
        Self {
            label: String::new(),
            style,
            text: text.to_owned(),
        }
    }

    pub fn rows(&self, width: usize, paint: Paint) -> Vec<String> {
        let room = width.saturating_sub(self.label.len()).max(2);
        let shortened = wrap::cut(&self.text, (room - 1) * ROWS_PER_LINE);
        let mut margin = paint.apply(self.style, &self.label);
        let mut rows = Vec::new();
        for row in wrap::strict_rows(&[(self.style, shortened)], room, paint) {
            rows.push(margin + &row);
            margin = " ".repeat(self.label.len());
        }
        rows
    }
}

pub fn first(mut lines: Vec<Line>, most: usize) -> Vec<Line> {
    // A note in place of one line would save nothing.
    if lines.len() > most + 1 {
        let note = format!("… {} more lines", lines.len() - most);
        lines.truncate(most);
        lines.push(Line::new(style::DIM, &note));
    }
    lines
}

/// Blank lines and rules such as `-----` are passed over, to leave the room to lines that say something.
pub fn last(lines: &[String], most: usize, style: Style) -> Vec<Line> {
    let mut kept = Vec::new();
    for (index, line) in lines.iter().enumerate().rev() {
        if line.trim_matches([' ', '-', '=', '_', '^', '~']).is_empty() {
            continue;
        }
        if kept.len() == most && index > 0 {
            kept.push(Line::new(
                style::DIM,
                &format!("… {} earlier lines", index + 1),
            ));
            break;
        }
        kept.push(Line::new(style, line));
    }
    kept.reverse();
    kept
}

/// The lines that a diff adds and removes, with their numbers and one line on each side.
pub fn of_diff(diff: &str) -> Vec<Line> {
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
        let is_beside_change = is_change(index + 1) || is_change(index.saturating_sub(1));
        if line.starts_with("@@") {
            old_number = first_number(line, '-');
            new_number = first_number(line, '+');
        } else if is_change(index) || (line.starts_with(' ') && is_beside_change) {
            let (sign, text) = line.split_at(1);
            let number = if sign == "-" { old_number } else { new_number };
            kept.push(Line {
                label: format!("{number:>2} {sign}"),
                ..Line::new(highlight::diff_style(line), text)
            });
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
