//! The line that is being typed while the agent works. It takes one row, and scrolls sideways.

use unicode_width::UnicodeWidthChar;

use super::keys::Key;
use crate::util::text;

#[derive(Default)]
pub struct Draft {
    pub text: String,
    /// In bytes.
    cursor: usize,
}

/// The part of a draft that fits on the screen.
pub struct Visible {
    pub before_cursor: String,
    pub after_cursor: String,
}

impl Draft {
    pub fn with(text: String) -> Self {
        let cursor = text.len();
        Self { text, cursor }
    }

    pub fn take(&mut self) -> String {
        std::mem::take(self).text
    }

    /// Edits as readline does.
    pub fn press(&mut self, key: Key) {
        let before = &self.text[..self.cursor];
        let previous = before.char_indices().next_back().map_or(0, |(at, _)| at);
        let next = self.text.ceil_char_boundary(self.cursor + 1);
        match key {
            Key::Char(c) => {
                self.text.insert(self.cursor, c);
                self.cursor += c.len_utf8();
            }
            Key::Left | Key::Ctrl('b') => self.cursor = previous,
            Key::Right | Key::Ctrl('f') => self.cursor = next,
            Key::Home | Key::Ctrl('a') => self.cursor = 0,
            Key::End | Key::Ctrl('e') => self.cursor = self.text.len(),
            Key::Backspace => self.remove(previous, self.cursor),
            Key::Delete | Key::Ctrl('d') => self.remove(self.cursor, next),
            Key::Ctrl('u') => self.remove(0, self.cursor),
            Key::Ctrl('k') => self.remove(self.cursor, self.text.len()),
            Key::Ctrl('w') => {
                let kept = before
                    .trim_end()
                    .trim_end_matches(|c: char| !c.is_whitespace());
                self.remove(kept.len(), self.cursor);
            }
            _ => {}
        }
    }

    fn remove(&mut self, start: usize, end: usize) {
        self.text.replace_range(start..end, "");
        self.cursor = start;
    }

    pub fn visible(&self, columns: usize) -> Visible {
        let (before, after) = self.text.split_at(self.cursor);
        let mut room = columns;
        let backwards = take_columns(before.chars().rev(), &mut room);
        let after_cursor = take_columns(after.chars(), &mut room);
        let before_cursor: String = backwards.chars().rev().collect();
        Visible {
            before_cursor: text::printable(&before_cursor).into_owned(),
            after_cursor: text::printable(&after_cursor).into_owned(),
        }
    }
}

fn take_columns(chars: impl Iterator<Item = char>, room: &mut usize) -> String {
    let mut taken = String::new();
    for c in chars {
        let shown = match c {
            '\n' => '↵',
            '\t' => ' ',
            c => c,
        };
        let Some(left) = room.checked_sub(shown.width().unwrap_or(0)) else {
            break;
        };
        *room = left;
        taken.push(shown);
    }
    taken
}
