//! Turns the bytes that a terminal sends into keys.

const ESCAPE: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    /// A character to insert. A newline that was pasted, or typed with Alt, is one too.
    Char(char),
    /// A letter that was pressed with Ctrl, in lower case.
    Ctrl(char),
    Enter,
    Escape,
    Backspace,
    Delete,
    Left,
    Right,
    Up,
    Home,
    End,
}

#[derive(Default)]
pub struct Decoder {
    /// The start of a character or an escape sequence whose rest has not come yet.
    unfinished: Vec<u8>,
    is_pasting: bool,
}

impl Decoder {
    /// The keys in bytes that arrived together.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Key> {
        let mut waiting = std::mem::take(&mut self.unfinished);
        waiting.extend(bytes);
        let mut rest = &waiting[..];
        let mut keys = Vec::new();
        while let Some(length) = key_length(rest) {
            let (key, after) = rest.split_at(length);
            keys.extend(self.decode(key, after));
            rest = after;
        }
        self.unfinished = rest.to_vec();
        keys
    }

    /// Whether the last byte is either the Esc key or the start of another key. Only time can tell.
    pub fn may_be_escape(&self) -> bool {
        self.unfinished.iter().all(|byte| *byte == ESCAPE)
            && !self.unfinished.is_empty()
            && !self.is_pasting
    }

    /// Nothing has followed that byte, so it was the key.
    pub fn take_escape(&mut self) -> Key {
        self.unfinished.clear();
        Key::Escape
    }

    fn decode(&mut self, key: &[u8], after: &[u8]) -> Option<Key> {
        match key {
            PASTE_START | PASTE_END => {
                self.is_pasting = key == PASTE_START;
                None
            }
            // Nobody types on within an instant of Enter: this is a paste that the terminal did not mark.
            b"\r" | b"\n" | b"\r\n" if self.is_pasting || !after.is_empty() => {
                Some(Key::Char('\n'))
            }
            b"\r" | b"\n" | b"\r\n" => Some(Key::Enter),
            b"\t" => Some(Key::Char('\t')),
            [..0x20 | 0x7f, ..] if self.is_pasting => None,
            [0x7f | 0x08] => Some(Key::Backspace),
            [ESCAPE] => Some(Key::Escape),
            [ESCAPE, b'\r' | b'\n'] => Some(Key::Char('\n')),
            [ESCAPE, b'[' | b'O', name @ ..] => named_key(name),
            [control @ 1..=26] => Some(Key::Ctrl(char::from(b'a' + control - 1))),
            _ => {
                let c = str::from_utf8(key).ok()?.chars().next()?;
                (!c.is_control()).then_some(Key::Char(c))
            }
        }
    }
}

fn named_key(name: &[u8]) -> Option<Key> {
    match name {
        b"A" => Some(Key::Up),
        b"C" => Some(Key::Right),
        b"D" => Some(Key::Left),
        b"H" | b"1~" | b"7~" => Some(Key::Home),
        b"F" | b"4~" | b"8~" => Some(Key::End),
        b"3~" => Some(Key::Delete),
        _ => None,
    }
}

/// The length of the key that `bytes` begins with, if all of it is there.
fn key_length(bytes: &[u8]) -> Option<usize> {
    let length = match bytes {
        [] | [ESCAPE] => return None,
        [ESCAPE, b'[', rest @ ..] => {
            3 + rest.iter().position(|byte| !(0x20..0x40).contains(byte))?
        }
        [ESCAPE, b'O', ..] => 3,
        [ESCAPE, ESCAPE | 0x80.., ..] => 1,
        [ESCAPE, ..] | [b'\r', b'\n', ..] => 2,
        [first @ 0xc0..0xf8, rest @ ..] => {
            let expected = first.leading_ones() as usize;
            // A character that is broken off ends where the next one begins.
            let broken_at = rest
                .iter()
                .take(expected - 1)
                .position(|byte| byte & 0xc0 != 0x80);
            broken_at.map_or(expected, |at| at + 1)
        }
        _ => 1,
    };
    (length <= bytes.len()).then_some(length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn enter_sends_a_line_unless_it_was_pasted() {
        let keys = |bytes: &str| Decoder::default().push(bytes.as_bytes());
        let two_lines = [Key::Char('a'), Key::Char('\n'), Key::Char('b')];
        assert_eq!(keys("a\r"), [Key::Char('a'), Key::Enter]);
        assert_eq!(keys("a\rb"), two_lines);
        assert_eq!(keys("\x1b[200~a\r\n\x04b\x1b[201~"), two_lines);
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn keys_do_not_depend_on_how_their_bytes_are_split(
            keys in prop::collection::vec(prop::sample::select(&["a", "停", "😀", "\x1b[A", "\x1bOD", "\x1b[1;5C", "\x7f", "\x15"][..]), 0..12),
            size in 1..5_usize,
        ) {
            let bytes = keys.concat().into_bytes();
            let mut decoder = Decoder::default();
            let in_pieces: Vec<_> = bytes.chunks(size).flat_map(|piece| decoder.push(piece)).collect();
            prop_assert_eq!(in_pieces, Decoder::default().push(&bytes));
        }

        #[test]
        fn no_bytes_insert_a_control_character(bytes: Vec<u8>) {
            for key in Decoder::default().push(&bytes) {
                let is_control = matches!(key, Key::Char(c) if c.is_control() && c != '\n' && c != '\t');
                prop_assert!(!is_control);
            }
        }
    }
}
