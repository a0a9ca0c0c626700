//! Fits text to the terminal's width. Wide characters count as two columns, and styles as none.

use anstyle::Style;
use unicode_width::UnicodeWidthChar;

use super::style::{self, Paint};

/// Punctuation that must not begin a row.
const CLOSING_PUNCTUATION: &str = "，。、；：！？）》」』】…”’";
const TAB: &str = "    ";

pub type Span = (Style, String);

/// Text that is never broken between rows.
#[derive(Default)]
struct Word {
    spaces_before: usize,
    spans: Vec<Span>,
    width: usize,
}

/// Splits at spaces and between Chinese characters. A word that would be wider than `widest` is split too.
fn words(spans: &[Span], widest: usize) -> Vec<Word> {
    let mut words = Vec::new();
    let mut word = Word::default();
    let mut follows_wide = false;
    for (style, text) in spans {
        for c in text.chars() {
            let width = c.width().unwrap_or(0);
            let is_space = c == ' ' || c == '\t';
            let is_chinese_break =
                (width == 2 || follows_wide) && width > 0 && !CLOSING_PUNCTUATION.contains(c);
            if (is_space || is_chinese_break || word.width + width > widest) && word.width > 0 {
                words.push(std::mem::take(&mut word));
            }
            if is_space {
                word.spaces_before += 1;
                continue;
            }
            match word.spans.last_mut() {
                Some((last_style, letters)) if last_style == style => letters.push(c),
                _ => word.spans.push((*style, c.into())),
            }
            word.width += width;
            follows_wide = width == 2;
        }
    }
    if !word.spans.is_empty() {
        words.push(word);
    }
    words
}

fn fill(words: Vec<Word>, width: usize, paint: Paint) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row: Vec<Span> = Vec::new();
    let mut used = 0;
    for mut word in words {
        if used > 0 && used + word.spaces_before + word.width > width {
            rows.push(paint.spans(&std::mem::take(&mut row)));
            used = 0;
            word.spaces_before = 0;
        }
        used += word.spaces_before + word.width;
        let mut spaces = " ".repeat(word.spaces_before);
        for (style, text) in word.spans {
            match row.last_mut() {
                Some((last_style, joined)) if *last_style == style => *joined += &(spaces + &text),
                _ => row.extend([(style::PLAIN, spaces), (style, text)]),
            }
            spaces = String::new();
        }
    }
    rows.push(paint.spans(&row));
    rows
}

/// Wraps between words. A word that is wider than a row is left to the terminal, so that a URL can be copied whole.
pub fn rows(spans: &[Span], width: usize, paint: Paint) -> Vec<String> {
    fill(words(spans, usize::MAX), width, paint)
}

/// Wraps between words, and inside those that are too wide.
pub fn strict_rows(spans: &[Span], width: usize, paint: Paint) -> Vec<String> {
    fill(words(spans, width), width, paint)
}

/// Wraps text that begins in column `indent`, and keeps its later rows there.
pub fn plain(text: &str, indent: usize, width: usize) -> String {
    let mut all = Vec::new();
    for line in text.split('\n') {
        let spans = [(style::PLAIN, line.to_owned())];
        all.extend(rows(&spans, width.saturating_sub(indent), Paint::OFF));
    }
    all.join(&format!("\n{}", " ".repeat(indent)))
}

/// Breaks a styled line exactly at `width`, as a terminal would. Each row stands alone, with its own styles.
pub fn hard_rows(styled: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut used = 0;
    let mut open_styles = String::new();
    let styled = styled.replace('\t', TAB);
    for (escape, text) in pieces(&styled) {
        row += escape;
        open_styles += escape;
        if escape == RESET {
            open_styles.clear();
        }
        for c in text.chars() {
            let columns = c.width().unwrap_or(0);
            if used + columns > width && used > 0 {
                if !open_styles.is_empty() {
                    row += RESET;
                }
                rows.push(std::mem::replace(&mut row, open_styles.clone()));
                used = 0;
            }
            row.push(c);
            used += columns;
        }
    }
    rows.push(row);
    rows
}

/// The start of a styled line, with `…` if the rest does not fit.
pub fn cut(styled: &str, width: usize) -> String {
    let line = styled.replace('\t', TAB);
    if visible_width(&line) <= width {
        return line;
    }
    hard_rows(&line, width.saturating_sub(1)).swap_remove(0) + "…"
}

const RESET: &str = "\x1b[0m";

/// Styled text as pairs: an escape sequence (none in the first pair), and the text after it.
fn pieces(styled: &str) -> Vec<(&str, &str)> {
    let mut pieces = Vec::new();
    let mut rest = styled;
    while !rest.is_empty() {
        let mut escape_length = 0;
        if rest.starts_with('\x1b') {
            escape_length = rest.find('m').map_or(rest.len(), |end| end + 1);
        }
        let (escape, after) = rest.split_at(escape_length);
        let (text, after) = after.split_at(after.find('\x1b').unwrap_or(after.len()));
        pieces.push((escape, text));
        rest = after;
    }
    pieces
}

pub fn unstyled(styled: &str) -> String {
    pieces(styled).into_iter().map(|(_, text)| text).collect()
}

pub fn visible_width(styled: &str) -> usize {
    unstyled(styled)
        .chars()
        .map(|c| c.width().unwrap_or(0))
        .sum()
}
