//! Renders Markdown as it streams, and never repaints. Prose appears word by word, code line by line, and a table
//! when it ends. Emphasis is read more loosely than CommonMark does, so that `**注意：**这是` works.

use anstyle::Style;

use super::style::{self, Paint};
use super::wrap::{Span, Wrapper, visible_width};
use super::{highlight, table};
use crate::util::text;

/// How far ahead the end of emphasis or a link is looked for.
const LOOK_AHEAD: usize = 600;

pub struct Renderer {
    paint: Paint,
    /// A change counts from the next line on.
    pub width: usize,
    /// The part of the current line that has not been shown.
    pending: String,
    /// The last character of the line that has been shown.
    previous: char,
    /// Once the line's kind is known, its style and its wrapping.
    prose: Option<(Style, Wrapper)>,
    /// The marker and language of an open code fence.
    fence: Option<(String, String)>,
    table: Vec<String>,
}

impl Renderer {
    pub fn new(paint: Paint, width: usize) -> Self {
        Self {
            paint,
            width,
            pending: String::new(),
            previous: ' ',
            prose: None,
            fence: None,
            table: Vec::new(),
        }
    }

    pub fn push(&mut self, piece: &str) -> String {
        let mut out = String::new();
        for part in text::printable(&piece.replace('\r', "")).split_inclusive('\n') {
            self.pending.push_str(part.trim_end_matches('\n'));
            self.advance(part.ends_with('\n'), &mut out);
        }
        out
    }

    /// What is left, ending with a newline.
    pub fn finish(&mut self) -> String {
        let mut out = String::new();
        if !self.pending.is_empty() || self.prose.is_some() {
            self.advance(true, &mut out);
        }
        self.end_table(&mut out);
        self.fence = None;
        out
    }

    fn advance(&mut self, line_ended: bool, out: &mut String) {
        if self.prose.is_none() {
            let start = self.pending.trim_start();
            let undecided = text::head(start, 200)
                .chars()
                .all(|c| "#>-*_+`~=.)$ ".contains(c) || c.is_ascii_digit());
            let needs_whole_line = self.fence.is_some()
                || undecided
                || start.starts_with('|')
                || fence_marker(start).is_some();
            if (needs_whole_line && !line_ended) || self.whole_line(out) {
                return;
            }
            self.begin_prose(out);
        }
        let Some((style, wrapper)) = &mut self.prose else {
            return;
        };
        let (spans, used) = inline(self.previous, &self.pending, *style, line_ended, self.paint);
        spans
            .iter()
            .for_each(|(style, text)| wrapper.push(*style, text, out));
        self.previous = self
            .pending
            .drain(..used)
            .next_back()
            .unwrap_or(self.previous);
        if line_ended {
            wrapper.flush(out);
            out.push('\n');
            (self.prose, self.previous) = (None, ' ');
        }
    }

    /// Shows the pending line if it is anything but prose.
    fn whole_line(&mut self, out: &mut String) -> bool {
        let line = std::mem::take(&mut self.pending);
        let trimmed = line.trim();
        if self.fence.is_none() && trimmed.starts_with('|') {
            self.table.push(line);
            return true;
        }
        self.end_table(out);
        let shown = match (&self.fence, fence_marker(trimmed)) {
            (Some((open, _)), Some(marker))
                if marker == trimmed && marker.starts_with(open.as_str()) =>
            {
                self.fence = None;
                self.paint.apply(style::DIM, &line)
            }
            (Some((_, language)), _) => highlight::line(&line, language, self.paint),
            (None, Some(marker)) => {
                self.fence = Some((
                    marker.into(),
                    trimmed
                        .split_once(marker)
                        .unwrap_or_default()
                        .1
                        .trim()
                        .to_lowercase(),
                ));
                self.paint.apply(style::DIM, &line)
            }
            _ if matches!(trimmed, "---" | "***" | "___") => self
                .paint
                .apply(style::DIM, &"─".repeat(self.width.min(40))),
            _ => {
                self.pending = line;
                return false;
            }
        };
        out.extend([shown.as_str(), "\n"]);
        true
    }

    fn begin_prose(&mut self, out: &mut String) {
        let start = self.pending.trim_start();
        let margin = " ".repeat((self.pending.len() - start.len()).min(self.width / 2));
        let (marker, after) = start.split_once(' ').unwrap_or(if start == ">" {
            (start, "")
        } else {
            ("", start)
        });
        let is_number = marker
            .strip_suffix(['.', ')'])
            .is_some_and(|digits| digits.parse::<u16>().is_ok());
        let (style, lead, rest) = match marker {
            "#" | "##" | "###" | "####" | "#####" | "######" if self.paint.0 => {
                (style::ACCENT.bold(), String::new(), after)
            }
            "-" | "*" | "+" => (style::PLAIN, "• ".into(), after),
            ">" => (style::PLAIN, self.paint.apply(style::DIM, "│ "), after),
            _ if is_number => (style::PLAIN, format!("{marker} "), after),
            _ => (style::PLAIN, String::new(), start),
        };
        let first = margin + &lead;
        let width = visible_width(&first);
        out.push_str(&first);
        self.prose = Some((
            style,
            Wrapper::new(
                self.paint,
                self.width,
                (
                    if marker == ">" {
                        first
                    } else {
                        " ".repeat(width)
                    },
                    width,
                ),
            ),
        ));
        self.pending = rest.to_owned();
    }

    fn end_table(&mut self, out: &mut String) {
        let lines = std::mem::take(&mut self.table);
        let cells = |line: &String| {
            let line = line.trim().replace("\\|", "\0");
            line.strip_suffix('|')
                .unwrap_or(&line)
                .split('|')
                .skip(1)
                .map(|cell| cell.trim().replace('\0', "|").replace("<br>", " "))
                .collect::<Vec<_>>()
        };
        let Some(rule) = lines
            .get(1)
            .filter(|rule| rule.chars().all(|c| "|-: ".contains(c)))
        else {
            return out.extend(lines.iter().flat_map(|line| [line.as_str(), "\n"]));
        };
        let right_aligned: Vec<bool> = cells(rule)
            .iter()
            .map(|cell| cell.ends_with(':') && !cell.starts_with(':'))
            .collect();
        let row = |(index, line)| {
            cells(line)
                .iter()
                .map(|cell| {
                    inline(
                        ' ',
                        cell,
                        if index == 0 {
                            style::BOLD
                        } else {
                            style::PLAIN
                        },
                        true,
                        self.paint,
                    )
                    .0
                })
                .collect()
        };
        let rows: Vec<Vec<_>> = lines
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != 1)
            .map(row)
            .collect();
        out.push_str(&table::ruled(&rows, &right_aligned, self.paint, self.width));
    }
}

/// The marks of a fence, which may follow those of a list.
fn fence_marker(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(|c: char| "-*+.) ".contains(c) || c.is_ascii_digit());
    if line == "$$" {
        return Some(line);
    }
    let marker = &line[..line.len() - line.trim_start_matches(['`', '~']).len()];
    (marker.len() >= 3 && !line[marker.len()..].contains('`')).then_some(marker)
}

/// The styled spans of `text`, and how much of it they cover. Unless `complete`, it stops where more text is needed.
fn inline(
    previous: char,
    text: &str,
    base: Style,
    complete: bool,
    paint: Paint,
) -> (Vec<Span>, usize) {
    let (mut spans, mut at) = (Vec::<Span>::new(), 0);
    while let Some(found) = text[at..]
        .find(['*', '`', '[', '~', '\\'])
        .filter(|_| paint.0)
    {
        let (start, rest) = (at + found, text::head(&text[at + found..], LOOK_AHEAD));
        let run = if rest.starts_with(['[', '\\']) {
            1
        } else {
            rest.len() - rest.trim_start_matches(&rest[..1]).len()
        };
        let (marker, after) = rest.split_at(run);
        let before = text[..start].chars().next_back().unwrap_or(previous);
        let closed = match marker {
            "[" if follows_operand(before) => Some(None),
            "[" => after
                .find(']')
                .and_then(|label| match after[label..].strip_prefix("](") {
                    Some(target) => target.find(')').map(|end| Some(label + 2 + end)),
                    None => (after.len() > label + 1).then_some(None),
                }),
            _ if marker.starts_with('*')
                && !after
                    .chars()
                    .next()
                    .is_none_or(|next| opens(before, marker, next)) =>
            {
                Some(None)
            }
            "~" | "\\" => (!after.is_empty()).then_some(None),
            _ if marker.starts_with('*') => closing_stars(after, marker, complete),
            _ => after.find(marker).map(Some),
        };
        spans.push((base, text[at..start].into()));
        if closed.is_none() && !complete && rest.len() < LOOK_AHEAD - 4 {
            return (spans, start);
        }
        let Some(end) = closed.flatten() else {
            let escapes = marker == "\\" && after.starts_with(['*', '`']);
            spans.push((base, if escapes { &after[..1] } else { marker }.into()));
            at = start + run + usize::from(escapes);
            continue;
        };
        let inner = &after[..end];
        match (marker, inner.split_once("](")) {
            ("[", Some((label, target))) if label == target => {
                spans.push((base.underline(), label.into()))
            }
            ("[", Some((label, target))) => spans.extend([
                (base.underline(), label.into()),
                (style::DIM, format!(" ({target})")),
            ]),
            _ if marker.starts_with('`') => spans.push((style::CODE, inner.into())),
            ("*", _) => spans.extend(inline(' ', inner, base.italic(), true, paint).0),
            ("~~", _) => spans.extend(inline(' ', inner, base.strikethrough(), true, paint).0),
            _ => spans.extend(inline(' ', inner, base.bold(), true, paint).0),
        }
        at = start + run + end + run;
    }
    spans.push((base, text[at..].into()));
    (spans, text.len())
}

fn follows_operand(before: char) -> bool {
    before.is_ascii_alphanumeric() || ")]/".contains(before)
}

/// Stars that are left in are harmless, and stars that are taken out of `单价*数量`, `x**2` or `COUNT(*)` are not.
fn opens(before: char, stars: &str, next: char) -> bool {
    match stars {
        "*" => (before.is_whitespace() || "，。：；".contains(before)) && next.is_alphabetic(),
        _ => !follows_operand(before) && !" ,)，。、）".contains(next),
    }
}

/// Where the emphasis ends; `Some(None)` if these stars open none, and `None` if more text is needed to tell.
fn closing_stars(text: &str, stars: &str, complete: bool) -> Option<Option<usize>> {
    let is_whole_run = |end: &usize| {
        let (before, after) = (&text[..*end], &text[end + stars.len()..]);
        !before.ends_with(['\\', '*'])
            && (stars != "*" || !after.starts_with('*') && (complete || !after.is_empty()))
    };
    let end = text
        .match_indices(stars)
        .map(|(end, _)| end)
        .find(is_whole_run)?;
    // After a space they open emphasis of their own, as the second do in `**kwargs and **this**`.
    Some((!text[..end].ends_with(' ')).then_some(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(pieces: impl Iterator<Item = String>) -> String {
        let mut renderer = Renderer::new(Paint(true), 30);
        pieces
            .map(|piece| renderer.push(&piece))
            .collect::<String>()
            + &renderer.finish()
    }

    #[test]
    fn the_result_does_not_depend_on_how_the_text_is_split() {
        let parts = [
            "**注意：**",
            "这是",
            "word ",
            "`a*b`",
            "\n",
            "- ",
            "# ",
            "[x](y)",
            "2*3",
            "| a | 杭 |\n|-|-:|\n",
            "```rs\n",
            "*",
            "~~",
            "[",
            "\\",
            "\x1b",
        ];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..1000 {
            let text: String = (0..12).map(|_| random.choice(parts).unwrap()).collect();
            let chars: Vec<char> = text.chars().collect();
            let in_pieces = rendered(chars.chunks(random.usize(1..6)).map(String::from_iter));
            assert_eq!(in_pieces, rendered([text.clone()].into_iter()), "{text:?}");
        }
    }
}
