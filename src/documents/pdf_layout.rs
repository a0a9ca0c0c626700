//! Puts a PDF page's glyphs back into words and lines. A PDF has neither, only positions.
//!
//! Text is kept in the order in which it was drawn, which is the reading order of prose, also in columns. Forms are
//! the exception: their labels are drawn first and their values later, so pieces that stand alone join their line.
//! All distances are in ems, the size of the font.

use std::collections::HashMap;

use hayro_interpret::kurbo::{Point, Vec2};

use crate::util::text::is_cjk;

const WORD_GAP: f64 = 0.15;
/// Justified Chinese spreads its characters, and has no spaces.
const CHINESE_WORD_GAP: f64 = 0.7;
const COLUMN_GAP: f64 = 1.2;
/// Superscripts are nearer to their line than this.
const SAME_LINE: f64 = 0.55;
/// The lines of a paragraph are nearer to each other than this.
const LINE_SPACING: f64 = 1.55;
/// Two pieces side by side that are both wider than this are columns of prose.
const PROSE_WIDTH: f64 = 16.0;

/// One glyph on the page, whose y grows downward.
pub struct Placed {
    pub text: String,
    pub start: Point,
    /// Of the baseline, with length 1.
    pub direction: Vec2,
    pub width: f64,
    pub size: f64,
}

/// Glyphs that follow each other with no large gap. Its coordinates are turned so that it runs from left to right.
struct Piece {
    text: String,
    direction: Vec2,
    left: f64,
    right: f64,
    baseline: f64,
    size: f64,
}

#[derive(Default)]
pub struct Layout {
    pieces: Vec<Piece>,
    /// Where each run of text was last drawn.
    drawn: HashMap<String, Point>,
}

impl Layout {
    pub fn add_run(&mut self, glyphs: Vec<Placed>) {
        let Some(first) = glyphs.first() else {
            return;
        };
        // Bold is often imitated by drawing the same text again, a hair to one side.
        let text: String = glyphs.iter().map(|glyph| glyph.text.as_str()).collect();
        if let Some(before) = self.drawn.insert(text, first.start)
            && before.distance(first.start) < (first.size * 0.1).min(first.width / 2.0)
        {
            return;
        }
        for glyph in glyphs {
            self.add(glyph);
        }
    }

    fn add(&mut self, glyph: Placed) {
        let left = glyph.direction.dot(glyph.start.to_vec2());
        let baseline = glyph.direction.cross(glyph.start.to_vec2());
        if !(left + baseline + glyph.size + glyph.width).is_finite() {
            return;
        }
        let next = Piece {
            text: glyph.text,
            direction: glyph.direction,
            left,
            right: left + glyph.width,
            baseline,
            size: glyph.size,
        };
        match self.pieces.last_mut() {
            Some(last) if last.is_level_with(&next) && last.is_continued_by(&next) => {
                last.append(next);
            }
            _ if next.text.trim().is_empty() => {}
            _ => self.pieces.push(next),
        }
    }

    pub fn into_text(self) -> String {
        let mut text = String::new();
        for mut line in lines_of(self.pieces) {
            line.sort_by(|a, b| a.left.total_cmp(&b.left));
            let mut pieces = line.into_iter();
            let Some(mut whole) = pieces.next() else {
                continue;
            };
            for piece in pieces {
                whole.append(piece);
            }
            text.push_str(whole.text.trim_end());
            text.push('\n');
        }
        without_ligatures(text)
    }
}

impl Piece {
    fn is_level_with(&self, other: &Self) -> bool {
        let distance = (self.baseline - other.baseline).abs();
        self.direction.dot(other.direction) > 0.99
            && distance < SAME_LINE * self.size.max(other.size)
    }

    /// An accent is drawn by stepping back over its letter.
    fn is_continued_by(&self, next: &Self) -> bool {
        (-1.0..COLUMN_GAP).contains(&((next.left - self.right) / self.size))
    }

    fn is_just_above(&self, next: &Self) -> bool {
        let overlap = self.left < next.right && next.left < self.right;
        let drop = (next.baseline - self.baseline) / self.size;
        overlap && (SAME_LINE..LINE_SPACING).contains(&drop)
    }

    fn is_wide(&self) -> bool {
        self.right - self.left > PROSE_WIDTH * self.size
    }

    fn append(&mut self, next: Self) {
        let gap = (next.left - self.right) / self.size.max(next.size);
        let is_chinese =
            |c: char| is_cjk(c) || matches!(c, '\u{3000}'..='\u{303f}' | '\u{ff00}'..='\u{ffef}');
        let by_chinese = self.text.ends_with(is_chinese) || next.text.starts_with(is_chinese);
        let word_gap = if by_chinese {
            CHINESE_WORD_GAP
        } else {
            WORD_GAP
        };
        // Without a mark, a price of 25 with footnote 1 would read as 251.
        let is_raised =
            next.size < self.size * 0.85 && self.baseline - next.baseline > self.size * 0.2;
        let is_digit = |c: char| c.is_ascii_digit();
        if gap >= COLUMN_GAP {
            self.text.truncate(self.text.trim_end().len());
            self.text.push('\t');
        } else if gap > word_gap && !self.text.ends_with(' ') && !next.text.starts_with(' ') {
            self.text.push(' ');
        } else if is_raised && self.text.ends_with(is_digit) && next.text.starts_with(is_digit) {
            self.text.push('^');
        }
        self.text.push_str(&next.text);
        self.right = next.right;
        self.baseline = next.baseline;
        self.size = next.size;
    }
}

/// The pieces, grouped into lines.
fn lines_of(pieces: Vec<Piece>) -> Vec<Vec<Piece>> {
    let mut stands_alone = vec![true; pieces.len()];
    for (index, pair) in pieces.windows(2).enumerate() {
        if pair[0].is_just_above(&pair[1]) {
            stands_alone[index] = false;
            stands_alone[index + 1] = false;
        }
    }
    let mut lines: Vec<Vec<Piece>> = Vec::new();
    // The lines that a piece drawn later may join, by their rounded baselines.
    let mut open: HashMap<i64, usize> = HashMap::new();
    let mut current = 0;
    for (piece, alone) in pieces.into_iter().zip(stands_alone) {
        let height = piece.baseline.round() as i64;
        let is_level = |index: usize| lines[index][0].is_level_with(&piece);
        let may_join =
            |index: &usize| is_level(*index) && !(lines[*index][0].is_wide() && piece.is_wide());
        let nearby = [0, -1, 1, -2, 2, -3, 3].map(|step| height.saturating_add(step));
        let earlier = nearby
            .iter()
            .filter_map(|height| open.get(height).copied())
            .find(may_join);
        if !lines.is_empty() && is_level(current) {
            // It goes on with the line that is being drawn.
        } else if let (true, Some(index)) = (alone, earlier) {
            current = index;
        } else {
            current = lines.len();
            lines.push(Vec::new());
            if alone {
                open.insert(height, current);
            }
        }
        lines[current].push(piece);
    }
    lines
}

/// So that a search for "file" finds "ﬁle". Word's bullet, too, has a code of its own.
fn without_ligatures(mut text: String) -> String {
    let ligatures = [
        ('ﬀ', "ff"),
        ('ﬁ', "fi"),
        ('ﬂ', "fl"),
        ('ﬃ', "ffi"),
        ('ﬄ', "ffl"),
        ('\u{f0b7}', "•"),
    ];
    for (ligature, letters) in ligatures {
        if text.contains(ligature) {
            text = text.replace(ligature, letters);
        }
    }
    text
}
