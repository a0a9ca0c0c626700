//! Small steps over text that the rules share. All stop at ASCII bytes, so every index is between characters.

/// Where the run of bytes that pass `test` ends, going forward from `from`.
pub fn run_end(text: &str, from: usize, test: impl Fn(u8) -> bool) -> usize {
    let rest = &text.as_bytes()[from..];
    from + rest.iter().take_while(|byte| test(**byte)).count()
}

/// Where the run of bytes that pass `test` starts, going back from `from`.
pub fn run_start(text: &str, from: usize, test: impl Fn(u8) -> bool) -> usize {
    let before = text.as_bytes()[..from].iter().rev();
    from - before.take_while(|byte| test(**byte)).count()
}

pub fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// A byte of a setting's name, such as `spring.datasource.password` or `--api-key`.
pub const fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// At most `bytes` of the text from `from` on. Looking no further keeps a scan linear in a very long line.
pub fn ahead(text: &str, from: usize, bytes: usize) -> &str {
    &text[from..text.floor_char_boundary(from + bytes)]
}

/// What stands before `at` on its line, up to 300 bytes of it.
pub fn line_before(text: &str, at: usize) -> &str {
    let near = &text[text.ceil_char_boundary(at.saturating_sub(300))..at];
    near.rsplit('\n').next().unwrap_or(near)
}

/// Whether `word` is in a list that spaces separate, in any letter case.
pub fn is_among(word: &str, list: &str) -> bool {
    let mut entries = list.as_bytes().split(|byte| *byte == b' ');
    entries.any(|entry| entry.eq_ignore_ascii_case(word.as_bytes()))
}

/// The words and numbers in a name: `db.APIKey2` has `db`, `API`, `Key` and `2`.
pub fn words(name: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for part in name.split(|c: char| !c.is_ascii_alphanumeric()) {
        let mut start = 0;
        for at in 1..=part.len() {
            if at == part.len() || starts_a_word(part.as_bytes(), at) {
                found.push(&part[start..at]);
                start = at;
            }
        }
    }
    found
}

/// Whether a new word begins at `at`, where letters or digits stand on both sides.
pub fn starts_a_word(bytes: &[u8], at: usize) -> bool {
    let before = bytes[at - 1];
    let here = bytes[at];
    if before.is_ascii_digit() != here.is_ascii_digit() {
        return true;
    }
    let lower_follows = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
    here.is_ascii_uppercase() && (before.is_ascii_lowercase() || lower_follows)
}
