//! Wraps styled text as it arrives: between words, and between Chinese characters.

use anstyle::Style;
use unicode_width::UnicodeWidthChar;

use super::style::Paint;

/// Punctuation that must not begin a line.
const CLINGS: &str = "，。、；：！？）》」』】…”’";

pub type Span = (Style, String);

pub struct Wrapper {
    paint: Paint,
    width: usize,
    column: usize,
    /// What begins each continued line, and its width.
    indent: (String, usize),
    spaces: usize,
    word: Vec<Span>,
    word_width: usize,
    after_wide: bool,
    /// Otherwise a word that is wider than a line is left to the terminal, so that a URL can be copied whole.
    cuts_words: bool,
}

impl Wrapper {
    pub fn new(paint: Paint, width: usize, indent: (String, usize)) -> Self {
        let (spaces, word, word_width, after_wide, cuts_words) = Default::default();
        Self {
            paint,
            width,
            column: indent.1,
            indent,
            spaces,
            word,
            word_width,
            after_wide,
            cuts_words,
        }
    }

    pub fn for_cell(paint: Paint, width: usize) -> Self {
        Self {
            cuts_words: true,
            ..Self::new(paint, width, Default::default())
        }
    }

    pub fn push(&mut self, style: Style, text: &str, out: &mut String) {
        for c in text.chars() {
            if c == ' ' || c == '\t' {
                self.flush(out);
                self.spaces += 1;
                continue;
            }
            let width = c.width().unwrap_or(0);
            let may_break = (width == 2 || self.after_wide) && width > 0 && !CLINGS.contains(c);
            if may_break || (self.cuts_words && self.word_width + width > self.width) {
                self.flush(out);
            }
            match self.word.last_mut() {
                Some((last, word)) if *last == style => word.push(c),
                _ => self.word.push((style, c.into())),
            }
            self.word_width += width;
            self.after_wide = width == 2;
        }
    }

    pub fn flush(&mut self, out: &mut String) {
        if self.word.is_empty() {
            return;
        }
        if self.column + self.spaces + self.word_width > self.width && self.column > self.indent.1 {
            out.push('\n');
            out.push_str(&self.indent.0);
            (self.column, self.spaces) = (self.indent.1, 0);
        }
        out.extend(std::iter::repeat_n(' ', self.spaces));
        out.extend(
            self.word
                .drain(..)
                .map(|(style, text)| self.paint.apply(style, &text)),
        );
        self.column += std::mem::take(&mut self.spaces) + std::mem::take(&mut self.word_width);
        if self.column > self.width {
            self.column = (self.column - 1) % self.width.max(1) + 1;
        }
    }
}

/// Wraps text that begins in column `indent`, and keeps its later lines there.
pub fn plain(text: &str, indent: usize, width: usize) -> String {
    let margin = " ".repeat(indent);
    let wrapped = |line: &str| {
        let (mut wrapper, mut out) = (
            Wrapper::new(Paint(false), width, (margin.clone(), indent)),
            String::new(),
        );
        wrapper.push(Style::new(), line, &mut out);
        wrapper.flush(&mut out);
        out
    };
    text.split('\n')
        .map(wrapped)
        .collect::<Vec<_>>()
        .join(&format!("\n{margin}"))
}

/// The columns that styled text takes up.
pub fn visible_width(styled: &str) -> usize {
    let mut parts = styled.split('\x1b');
    let visible = parts
        .next()
        .into_iter()
        .chain(parts.map(|part| part.split_once('m').map_or(part, |(_, after)| after)));
    visible
        .flat_map(str::chars)
        .map(|c| c.width().unwrap_or(0))
        .sum()
}
