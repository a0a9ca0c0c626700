//! Colours a line of code by what most languages share: comments, strings, numbers and the common keywords.
//! A grammar for each language would cost more to load than the rest of the program.

use anstyle::Style;

use super::style::{self, Paint};

const KEYWORDS: &str = "and as async await break case catch class const continue def default defer del do done elif else \
    enum esac except export extends false False fi finally fn for from func function if impl import in interface is \
    lambda let loop match mod mut new nil None not null or package pass private pub public raise return self static \
    struct switch then this throw trait true True try type use var void while with yield \
    SELECT FROM WHERE JOIN ON GROUP ORDER BY INSERT INTO UPDATE SET DELETE CREATE TABLE AND OR AS LIMIT VALUES";

pub fn line(code: &str, language: &str, paint: Paint) -> String {
    match language {
        "" | "text" | "txt" | "markdown" | "md" | "console" => return code.to_owned(),
        "diff" | "patch" => return diff_line(code, paint),
        _ => {}
    }
    let mut coloured = String::new();
    let mut rest = code;
    while !rest.is_empty() {
        let follows_space = coloured.is_empty() || coloured.ends_with([' ', '\t']);
        if follows_space && rest.starts_with(comment_mark(language)) {
            return coloured + &paint.apply(style::DIM, rest);
        }
        let (token, style) = first_token(rest, language);
        coloured += &paint.apply(style, token);
        rest = &rest[token.len()..];
    }
    coloured
}

fn comment_mark(language: &str) -> &'static str {
    match language {
        "python" | "py" | "sh" | "bash" | "zsh" | "fish" | "shell" | "toml" | "yaml" | "yml"
        | "ruby" | "r" | "perl" | "dockerfile" => "#",
        "sql" | "lua" | "haskell" => "--",
        _ => "//",
    }
}

/// The string, word or single character that `code` begins with.
fn first_token<'a>(code: &'a str, language: &str) -> (&'a str, Style) {
    let first = code.chars().next().unwrap_or_default();
    // In Rust a lone quote is mostly a lifetime.
    let is_rust = matches!(language, "rust" | "rs");
    if first == '"' || first == '`' || (first == '\'' && !is_rust) {
        return (&code[..quoted_length(code, first)], style::GOOD);
    }
    let word = code
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
        .unwrap_or_default();
    if word.is_empty() {
        (&code[..first.len_utf8()], style::PLAIN)
    } else if first.is_ascii_digit() {
        (word, style::CODE)
    } else if KEYWORDS.split(' ').any(|keyword| keyword == word) {
        (word, style::ACCENT)
    } else {
        (word, style::PLAIN)
    }
}

pub fn diff_line(line: &str, paint: Paint) -> String {
    paint.apply(diff_style(line), line)
}

pub fn diff_style(line: &str) -> Style {
    match line.chars().next() {
        Some('+') => style::GOOD,
        Some('-') => style::BAD,
        Some('@') => style::CODE,
        _ => style::PLAIN,
    }
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == quote && !is_escaped {
            return at + 1;
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}
