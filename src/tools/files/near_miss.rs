//! Why the `old` of an edit is not in the file: the line, and the first character that differs.

use crate::util::text;

/// How much of `old` must match before its place is worth naming.
const SHORTEST_START: usize = 12;

/// The number of the line that holds the byte `at`.
pub fn line_of(content: &str, at: usize) -> usize {
    memchr::memchr_iter(b'\n', &content.as_bytes()[..at]).count() + 1
}

pub fn explain(content: &str, old: &str) -> String {
    let Some(start) = nearest_start(content, old) else {
        return "Read the file again and copy the text exactly".into();
    };
    let mut in_file = content[start..].char_indices().filter(|(_, c)| *c != '\r');
    for wanted in old
        .trim_start_matches(is_blank)
        .chars()
        .filter(|c| *c != '\r')
    {
        match in_file.next() {
            Some((_, found)) if found == wanted => {}
            Some((at, found)) => {
                let difference =
                    format!("has {} where `old` has {}", name_of(found), name_of(wanted));
                return about_line(content, start + at, &difference);
            }
            None => {
                return about_line(content, content.len(), "ends the file, where `old` goes on");
            }
        }
    }
    about_line(
        content,
        start,
        "has other spaces, tabs or empty lines before it than `old`",
    )
}

fn about_line(content: &str, at: usize, what: &str) -> String {
    let line_start = content[..at].rfind('\n').map_or(0, |end| end + 1);
    let from = content.ceil_char_boundary(line_start.max(at.saturating_sub(100)));
    let line = content[from..].lines().next().unwrap_or_default();
    format!(
        "The nearest text, at line {}, {what}:\n{}",
        line_of(content, at),
        text::head(line, 300)
    )
}

/// Where the longest start of `old` is, if spaces, letter case and typography are set aside.
fn nearest_start(content: &str, old: &str) -> Option<usize> {
    let haystack: String = content.chars().filter_map(folded).collect();
    let needle: String = old.chars().filter_map(folded).collect();
    let ends: Vec<usize> = needle
        .char_indices()
        .map(|(at, c)| at + c.len_utf8())
        .collect();
    let matching = ends.partition_point(|end| haystack.contains(&needle[..*end]));
    let first_line = old.lines().find(|line| !line.chars().all(is_blank))?;
    let enough = SHORTEST_START.min(first_line.chars().filter_map(folded).count());
    if matching < enough.min(ends.len().div_ceil(2)).max(1) {
        return None;
    }
    let place = haystack.find(&needle[..ends[matching - 1]])?;
    let skipped = haystack[..place].chars().count();
    let (start, _) = content
        .char_indices()
        .filter(|(_, c)| folded(*c).is_some())
        .nth(skipped)?;
    Some(start)
}

fn is_blank(c: char) -> bool {
    c.is_whitespace()
        || matches!(
            c,
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
        )
}

fn folded(c: char) -> Option<char> {
    match c {
        _ if is_blank(c) => None,
        '‘' | '’' | '“' | '”' | '"' | '`' => Some('\''),
        '\u{2010}'..='\u{2015}' | '−' => Some('-'),
        '。' => Some('.'),
        // Full-width forms, as Chinese text has them.
        '！'..='～' => char::from_u32(c as u32 - 0xfee0),
        _ => Some(c.to_ascii_lowercase()),
    }
}

fn name_of(c: char) -> String {
    let kind = match c {
        ' ' => return "a space".into(),
        '\t' => return "a tab".into(),
        '\n' => return "a line break".into(),
        _ if c.is_ascii_graphic() => return format!("`{c}`"),
        '\u{a0}' | '\u{202f}' => "a no-break space".into(),
        '\u{3000}' => "a full-width space".into(),
        _ if c.is_whitespace() => "another kind of space".into(),
        _ if is_blank(c) || c.is_control() => "an invisible character".into(),
        '‘' | '’' | '“' | '”' => format!("the curly quote {c}"),
        '！'..='～' => format!("the full-width {c}"),
        _ => c.to_string(),
    };
    format!("{kind} (U+{:04X})", c as u32)
}

#[cfg(test)]
mod tests {
    use super::explain;

    #[test]
    fn the_line_and_the_cause_are_named() {
        let content = "# Plan\r\n\r\nShip the\u{a0}parser.\r\nsay(“hi”)\r\nif a {\r\n\tgo();\r\n}\r\n你好，世界\r\nlet total = price * 2;";
        for (old, said) in [
            (
                "Ship the parser.",
                "line 3, has a no-break space (U+00A0) where `old` has a space",
            ),
            (
                "say(\"hi\")",
                "line 4, has the curly quote “ (U+201C) where `old` has `\"`",
            ),
            (
                "if a {\n    go();",
                "line 6, has a tab where `old` has a space",
            ),
            ("    go();", "line 6, has other spaces"),
            ("你好,世界", "line 8, has the full-width ， (U+FF0C)"),
            (
                "let total = price + 2;",
                "line 9, has `*` where `old` has `+`",
            ),
            ("price * 2;\n", "line 9, ends the file"),
            ("zebra crossing", "Read the file again"),
            (" \n", "Read the file again"),
        ] {
            let explained = explain(content, old);
            assert!(explained.contains(said), "{old}: {explained}");
        }
    }
}
