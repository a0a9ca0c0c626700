//! Colours a line of code by what most languages share: comments, strings, numbers and the common keywords.
//! A grammar for each language would cost more to load than the rest of the program.

use super::style::{self, Paint};

const KEYWORDS: &str = "and as async await break case catch class const continue def default defer del do done elif else \
    enum esac except export extends false False fi finally fn for from func function if impl import in interface is \
    lambda let loop match mod mut new nil None not null or package pass private pub public raise return self static \
    struct switch then this throw trait true True try type use var void while with yield \
    SELECT FROM WHERE JOIN ON GROUP ORDER BY INSERT INTO UPDATE SET DELETE CREATE TABLE AND OR AS LIMIT VALUES";

pub fn line(code: &str, language: &str, paint: Paint) -> String {
    let comment = match language {
        "" | "text" | "txt" | "markdown" | "md" | "console" => return code.to_owned(),
        "diff" | "patch" => return diff_line(code, paint),
        "python" | "py" | "sh" | "bash" | "zsh" | "shell" | "toml" | "yaml" | "yml" | "ruby"
        | "r" | "perl" | "dockerfile" => "#",
        "sql" | "lua" | "haskell" => "--",
        _ => "//",
    };
    let (mut coloured, mut rest) = (String::new(), code);
    while let Some(first) = rest.chars().next() {
        let word = rest
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(rest.len());
        let (length, style) = match first {
            _ if rest.starts_with(comment)
                && (coloured.is_empty() || coloured.ends_with([' ', '\t'])) =>
            {
                (rest.len(), style::DIM)
            }
            // In Rust a lone quote is mostly a lifetime.
            '"' | '`' | '\'' if first != '\'' || !matches!(language, "rust" | "rs") => {
                (quoted_length(rest, first), style::GOOD)
            }
            '0'..='9' => (word, style::CODE),
            _ if word > 0 && KEYWORDS.split(' ').any(|keyword| keyword == &rest[..word]) => {
                (word, style::ACCENT)
            }
            _ => (word.max(first.len_utf8()), style::PLAIN),
        };
        coloured += &paint.apply(style, &rest[..length]);
        rest = &rest[length..];
    }
    coloured
}

pub fn diff_line(line: &str, paint: Paint) -> String {
    let style = match line.chars().next() {
        Some('+') => style::GOOD,
        Some('-') => style::BAD,
        Some('@') => style::CODE,
        _ => style::PLAIN,
    };
    paint.apply(style, line)
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut escaped = false;
    let closes = |c: char| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    };
    text[1..].find(closes).map_or(text.len(), |end| end + 2)
}
