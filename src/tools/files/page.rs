//! One page of a text of any size, in bounded memory. The pages together are the whole text, with its secrets masked.

use std::io::{BufRead, Read};

use anyhow::{Result, bail};

use crate::secrets::Masks;

const LONGEST_HEADER: usize = 1_000;
/// How much on each side of a page is scanned with it. A page may begin inside a private key, or after the name
/// that shows a value to be a password.
const CONTEXT: usize = 16 << 10;
/// By how much masks may make a page longer than was asked for.
const SLACK: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    /// From 1.
    pub line: usize,
    /// Within the line. The model hears of it only when a line is longer than a page.
    pub byte: usize,
}

pub struct Request {
    pub start: Position,
    pub most_lines: usize,
    pub most_bytes: usize,
}

pub struct Page {
    pub text: String,
    /// Whether some bytes were not UTF-8.
    pub is_lossy: bool,
    /// Where the next page begins, if there is one.
    pub next: Option<Position>,
}

impl Request {
    pub fn read(&self, mut reader: impl BufRead, masks: &Masks) -> Result<Page> {
        let mut start = Vec::new();
        reader
            .by_ref()
            .take(LONGEST_HEADER as u64)
            .read_until(b'\n', &mut start)?;
        let header = first_line(&start);
        let mut reader = start.as_slice().chain(reader);
        let mut behind = Vec::new();
        let lines = skip_lines(&mut reader, self.start.line - 1, &mut behind)?;
        skip_bytes(&mut reader, self.start.byte, &mut behind)?;
        // In a table, only the header shows that a column holds passwords. It takes the place of the line that is cut.
        if behind.len() == CONTEXT {
            behind = [header, &behind[first_line(&behind).len()..]].concat();
        }
        let mut bytes = Vec::new();
        reader
            .take((self.most_bytes + CONTEXT) as u64)
            .read_to_end(&mut bytes)?;
        if bytes.is_empty() && self.start.line > 1 {
            let has_open_line = behind.last().is_some_and(|byte| *byte != b'\n');
            bail!(
                "the file ends at line {}",
                lines + usize::from(has_open_line)
            );
        }

        let mut room = self.most_bytes;
        loop {
            let page = self.page(&behind, &bytes, room, masks);
            if page.text.len() <= self.most_bytes + SLACK {
                return Ok(page);
            }
            room = room * 2 / 3;
        }
    }

    fn page(&self, behind: &[u8], bytes: &[u8], room: usize, masks: &Masks) -> Page {
        let mut length = self.length_of_page(bytes, room);
        let mut window = String::from_utf8_lossy(behind).into_owned();
        let start = window.len();
        window += &String::from_utf8_lossy(&bytes[..length]);
        let mut end = window.len();
        window += &String::from_utf8_lossy(&bytes[length..]);

        let secrets = masks.find(&window);
        // A secret is on one page, not half on each.
        if let Some(cut) = secrets
            .iter()
            .find(|secret| secret.start < end && end < secret.end)
        {
            length = bytes.len().min(length + cut.end - end);
            end = cut.end;
        }
        Page {
            text: masks.mask_part(&window, &secrets, start..end).into_string(),
            is_lossy: str::from_utf8(&bytes[..length]).is_err(),
            next: (length < bytes.len()).then(|| self.position_after(&bytes[..length])),
        }
    }

    /// Whole lines if one fits, and else whole characters.
    fn length_of_page(&self, bytes: &[u8], room: usize) -> usize {
        let fitting = &bytes[..bytes.len().min(room)];
        if let Some(end) = memchr::memchr_iter(b'\n', fitting).nth(self.most_lines - 1) {
            return end + 1;
        }
        if bytes.len() <= room {
            return bytes.len();
        }
        if let Some(end) = memchr::memrchr(b'\n', fitting) {
            return end + 1;
        }
        let begins_a_character = |at: &usize| bytes[*at] & 0xc0 != 0x80;
        (room.saturating_sub(3).max(1)..=room)
            .rfind(begins_a_character)
            .unwrap_or(room)
    }

    fn position_after(&self, page: &[u8]) -> Position {
        match memchr::memrchr(b'\n', page) {
            Some(last) => Position {
                line: self.start.line + memchr::memchr_iter(b'\n', page).count(),
                byte: page.len() - last - 1,
            },
            None => Position {
                line: self.start.line,
                byte: self.start.byte + page.len(),
            },
        }
    }
}

/// With its line break. It is empty if there is none near.
fn first_line(bytes: &[u8]) -> &[u8] {
    let end = memchr::memchr(b'\n', &bytes[..bytes.len().min(LONGEST_HEADER)]);
    &bytes[..end.map_or(0, |end| end + 1)]
}

/// Returns how many lines there were to skip.
fn skip_lines(reader: &mut impl BufRead, lines: usize, behind: &mut Vec<u8>) -> Result<usize> {
    let mut skipped = 0;
    while skipped < lines {
        let block = reader.fill_buf()?;
        if block.is_empty() {
            break;
        }
        let left = lines - skipped;
        let found = memchr::memchr_iter(b'\n', block).count();
        let mut used = block.len();
        if found >= left {
            used = memchr::memchr_iter(b'\n', block)
                .nth(left - 1)
                .map_or(used, |end| end + 1);
        }
        skipped += found.min(left);
        keep_end(behind, &block[..used]);
        reader.consume(used);
    }
    Ok(skipped)
}

fn skip_bytes(reader: &mut impl BufRead, mut left: usize, behind: &mut Vec<u8>) -> Result<()> {
    while left > 0 {
        let block = reader.fill_buf()?;
        if block.is_empty() {
            break;
        }
        let used = block.len().min(left);
        keep_end(behind, &block[..used]);
        reader.consume(used);
        left -= used;
    }
    Ok(())
}

/// Adds `skipped` to `behind`, which keeps the last `CONTEXT` bytes.
fn keep_end(behind: &mut Vec<u8>, skipped: &[u8]) {
    let new = &skipped[skipped.len().saturating_sub(CONTEXT)..];
    behind.drain(..(behind.len() + new.len()).saturating_sub(CONTEXT));
    behind.extend_from_slice(new);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;

    fn piece() -> impl Strategy<Value = String> {
        prop_oneof![
            "[a-z 杭é\t]{0,90}",
            "(\n|\r\n){1,2}",
            " ghp_[A-Za-z0-9]{36} ",
            "\npassword: \"[a-z]{3}[0-9]{4}\"\n",
            "\n-----BEGIN PRIVATE KEY-----\n([A-Z]{32}[a-z0-9]{32}\n){1,4}-----END PRIVATE KEY-----\n",
        ]
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn the_pages_together_are_the_masked_text(
            pieces in prop::collection::vec(piece(), 0..12),
            most_lines in 1..6_usize,
            most_bytes in 8..200_usize,
            buffer in 1..64_usize,
        ) {
            let text = pieces.concat();
            let new_masks = || Masks::new(Arc::default(), 1, false);
            let mut joined = String::new();
            let mut next = Some(Position { line: 1, byte: 0 });
            while let Some(start) = next {
                // New masks for each page, as after a resume: no page depends on an earlier one.
                let reader = std::io::BufReader::with_capacity(buffer, text.as_bytes());
                let page = Request { start, most_lines, most_bytes }.read(reader, &new_masks()).unwrap();
                prop_assert!(page.text.lines().count() <= most_lines && !page.is_lossy);
                prop_assert_ne!(page.next, next);
                joined += &page.text;
                next = page.next;
            }
            prop_assert_eq!(joined, new_masks().scan(text).into_string());
        }
    }
}
