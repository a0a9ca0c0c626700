//! Text with a terminal's colours in it, as logs and `jq -C` have. Their codes stand between a name and its value.

use std::ops::Range;

use memchr::memmem;

use super::words::run_end;

const CODE_START: &str = "\x1b[";

/// What `find` finds in `text`, both as it is and with its codes left out.
pub fn find_through(text: &str, find: impl Fn(&str) -> Vec<Range<usize>>) -> Vec<Range<usize>> {
    let mut found = find(text);
    let mut plain = String::new();
    // For each code, where it would be in `plain`, and how many bytes are left out up to its end.
    let mut gaps: Vec<(usize, usize)> = Vec::new();
    let mut done = 0;
    for start in memmem::find_iter(text.as_bytes(), CODE_START) {
        let letter = run_end(text, start + CODE_START.len(), |byte| {
            byte.is_ascii_digit() || byte == b';'
        });
        if text[letter..].starts_with(['m', 'K']) {
            plain.push_str(&text[done..start]);
            done = letter + 1;
            gaps.push((plain.len(), done - plain.len()));
        }
    }
    if gaps.is_empty() {
        return found;
    }
    plain.push_str(&text[done..]);
    let in_text = |at: usize| {
        let passed = gaps.partition_point(|gap| gap.0 <= at);
        at + gaps[..passed].last().map_or(0, |gap| gap.1)
    };
    for range in find(&plain) {
        if !range.is_empty() {
            found.push(in_text(range.start)..in_text(range.end - 1) + 1);
        }
    }
    found
}
