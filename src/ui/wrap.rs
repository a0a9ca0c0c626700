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
}

impl Wrapper {
    pub fn new(paint: Paint, width: usize, indent: (String, usize)) -> Self {
        Self { paint, width, column: indent.1, indent, spaces: 0, word: Vec::new(), word_width: 0, after_wide: false }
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
            if may_break || self.indent.1 + self.word_width + width > self.width {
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
        out.extend(self.word.drain(..).map(|(style, text)| self.paint.apply(style, &text)));
        self.column += std::mem::take(&mut self.spaces) + std::mem::take(&mut self.word_width);
    }
}

/// The columns that styled text takes up.
pub fn visible_width(styled: &str) -> usize {
    let mut parts = styled.split('\x1b');
    let visible =
        parts.next().into_iter().chain(parts.map(|part| part.split_once('m').map_or(part, |(_, after)| after)));
    visible.flat_map(str::chars).map(|c| c.width().unwrap_or(0)).sum()
}
