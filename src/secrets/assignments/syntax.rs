//! Reads `name = value` in any language, without knowing which.

use std::ops::Range;

use crate::secrets::names::CHINESE;
use crate::secrets::words::{
    ahead, is_blank, is_name_byte, is_quote, line_before, run_end, run_start,
};

/// How far a value is followed. Session tokens, the longest, have a few thousand characters.
pub const LONGEST_VALUE: usize = 16 << 10;

const LONGEST_PASSWORD: usize = 128;

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// `=`, `:=` or `=>`.
    Equals,
    Colon,
    /// `<password>value</password>`.
    Element,
    /// `setPassword("value")` or `define("PASSWORD", "value")`.
    Argument,
    /// `--password value`, `requirepass value` or "the password is value".
    Space,
    /// The name ends a field of JSON, and the next field may hold its value.
    NextField,
}

const SIGNS: &[(&str, Link)] = &[
    (":=", Link::Equals),
    ("=>", Link::Equals),
    ("?=", Link::Equals),
    ("<- ", Link::Equals),
    ("=", Link::Equals),
    (":", Link::Colon),
    ("：", Link::Colon),
    ("是", Link::Space),
    ("为", Link::Space),
    ("is: ", Link::Space),
];

pub struct Assignment<'a> {
    pub text: &'a str,
    pub name: Range<usize>,
    pub link: Link,
    /// Where the link ends.
    rest: usize,
}

pub struct Value {
    /// Without its quotes.
    pub range: Range<usize>,
    pub is_quoted: bool,
}

pub fn name_around(text: &str, at: usize) -> Range<usize> {
    if let Some(word) = CHINESE.iter().find(|word| text[at..].starts_with(**word)) {
        return at..at + word.len();
    }
    let mut start = run_start(text, at, is_name_byte);
    // In an escaped line break, the `n` is no part of the name.
    if text[..start].ends_with('\\') && start < at {
        start += 1;
    }
    start..run_end(text, at, is_name_byte)
}

/// How the name is tied to what follows, and where that begins.
fn link_after(text: &str, name: &Range<usize>) -> Option<(Link, usize)> {
    let closed = run_end(text, name.end, |byte| {
        is_quote(byte) || b"\\]*".contains(&byte)
    });
    let at = run_end(text, closed, is_blank);
    let rest = &text[at..];
    if rest.starts_with("::") || rest.starts_with("==") {
        return None;
    }
    if let Some((sign, link)) = SIGNS.iter().find(|(sign, _)| rest.starts_with(sign)) {
        return Some((*link, at + sign.len()));
    }
    // As in "A temporary password is generated for root@localhost: …".
    if rest.starts_with("for ") || rest.starts_with("is generated for ") {
        let line = ahead(text, at, 60).split('\n').next()?;
        return Some((Link::Space, at + line.find(": ")? + 1));
    }
    // As in `<password encoding="base64">`.
    if text[..name.start].ends_with('<') && at > name.end {
        return Some((Link::Element, at + ahead(text, at, 100).find('>')? + 1));
    }
    // As in "Unseal Key 1: …".
    if let [b'0'..=b'9', b':', b' ', ..] = rest.as_bytes() {
        return Some((Link::Colon, at + 2));
    }
    if rest.starts_with("is ") {
        return Some((Link::Space, at + "is ".len()));
    }
    let is_first_argument = text[..name.start]
        .trim_end_matches(['"', '\''])
        .ends_with('(')
        && closed > name.end;
    let is_chinese = !text[name.clone()].is_ascii();
    match rest.bytes().next()? {
        b'>' => Some((Link::Element, at + 1)),
        b'(' if at == name.end => Some((Link::Argument, at + 1)),
        b',' if is_first_argument => Some((Link::Argument, at + 1)),
        b',' if closed > name.end => Some((Link::NextField, at + 1)),
        // A row of a table.
        b'|' if text[..name.start].trim_end_matches(' ').ends_with('|') => {
            Some((Link::Space, at + 1))
        }
        b'<' | b'\r' | b'\n' => Some((Link::Space, at)),
        _ if at > closed || is_chinese => Some((Link::Space, at)),
        _ => None,
    }
}

impl<'a> Assignment<'a> {
    pub fn after(text: &'a str, name: Range<usize>) -> Option<Self> {
        let (link, rest) = link_after(text, &name)?;
        Some(Self {
            text,
            name,
            link,
            rest,
        })
    }

    pub fn name(&self) -> &'a str {
        &self.text[self.name.clone()]
    }

    pub fn line_before(&self) -> &'a str {
        line_before(self.text, self.name.start)
    }

    pub fn after_name(&self) -> &'a str {
        &self.text[self.name.end..]
    }

    pub fn value(&self) -> Option<Value> {
        let start = self.value_start();
        match self.opening_quote(start) {
            Some(quote) => self.quoted_value(start, quote),
            None => self.bare_value_at(start),
        }
    }

    /// The string in `SecretStr("…")`, `[]byte("…")` or `ConvertTo-SecureString "…"`.
    pub fn wrapped_value(&self) -> Option<Value> {
        if !matches!(self.link, Link::Equals | Link::Colon) {
            return None;
        }
        let start = self.value_start();
        let near = ahead(self.text, start, 50);
        let near = near.strip_prefix("new ").unwrap_or(near);
        let wrapper = &near[..run_end(near, 0, |byte| {
            byte.is_ascii_alphabetic() || b"[]:_.-".contains(&byte)
        })];
        let is_call = near[wrapper.len()..].starts_with('(') || wrapper == "ConvertTo-SecureString";
        if wrapper.is_empty() || !is_call {
            return None;
        }
        let argument = start + self.text[start..].find(wrapper)? + wrapper.len() + 1;
        let quote = self.opening_quote(argument.min(self.text.len()))?;
        self.quoted_value(argument, quote)
    }

    /// Passes over what may stand before the value: a type, a YAML block's sign, or a shell default's dash.
    fn value_start(&self) -> usize {
        let text = self.text;
        if self.is_a_shell_default() {
            return self.rest + usize::from(text[self.rest..].starts_with(['-', '=']));
        }
        // `PASSWORD= command` sets nothing.
        if self.is_in_capitals() && self.after_name().starts_with("= ") && !self.starts_its_line() {
            return self.rest;
        }
        let mut at = run_end(text, self.rest, is_blank);
        // Markdown's bold may end after the colon.
        if text[at..].starts_with("** ") {
            at += "** ".len();
        }
        let near = ahead(text, at, 40);
        let line = near.split('\n').next().unwrap_or_default();
        if let Some((declared, _)) = line.split_once(" = ")
            && matches!(self.link, Link::Colon | Link::Space)
            && declared
                .bytes()
                .all(|byte| byte.is_ascii_alphabetic() || b" &'[]<>|?".contains(&byte))
        {
            return at + declared.len() + " = ".len();
        }
        if self.link == Link::Colon && matches!(line.trim_end(), "|" | "|-" | ">" | ">-") {
            return run_end(text, at + line.len(), |byte| byte.is_ascii_whitespace());
        }
        if near.starts_with("<![CDATA[") {
            return at + "<![CDATA[".len();
        }
        at
    }

    /// It may follow Python's `b` or `r`, C#'s `@`, or a backslash, where the text is inside JSON.
    fn opening_quote(&self, start: usize) -> Option<usize> {
        let bytes = self.text.as_bytes();
        let prefix = bytes
            .get(start..)?
            .iter()
            .take(4)
            .take_while(|byte| b"bru@\\".contains(byte));
        let quote = start + prefix.count();
        is_quote(*bytes.get(quote)?).then_some(quote)
    }

    fn quoted_value(&self, start: usize, opening: usize) -> Option<Value> {
        let bytes = self.text.as_bytes();
        let quote = bytes[opening];
        if start == opening && self.ends_a_string(opening) {
            return None;
        }
        let is_escaped = bytes[start..opening].ends_with(b"\\");
        let inside = ahead(self.text, opening + 1, LONGEST_VALUE).as_bytes();
        let mut length = 0;
        loop {
            match *inside.get(length)? {
                b'\n' => return None,
                b'\\' if is_escaped && inside[length..].starts_with(&bytes[start..=opening]) => {
                    break;
                }
                b'\\' if quote == b'"' => length += 2,
                byte if byte == quote => break,
                _ => length += 1,
            }
        }
        Some(Value {
            range: opening + 1..opening + 1 + length,
            is_quoted: true,
        })
    }

    /// In `input("Password: ")`, the quote at `at` ends the string that the name is in.
    fn ends_a_string(&self, at: usize) -> bool {
        let bytes = self.text.as_bytes();
        let quotes_before = self
            .line_before()
            .bytes()
            .filter(|byte| *byte == bytes[at])
            .count();
        let is_open = quotes_before % 2 == 1 && !bytes[self.name.end..at].contains(&bytes[at]);
        is_open
            && bytes
                .get(at + 1)
                .is_none_or(|next| b" ,)+.;%]}".contains(next))
    }

    pub fn bare_value_at(&self, start: usize) -> Option<Value> {
        let near = ahead(self.text, start, reach(self.text, start));
        let in_query = self.is_in_a_query();
        let in_braces = self.is_a_shell_default();
        let has_its_line = self.is_a_variable() && self.starts_its_line();
        let is_inside_a_word = |at: usize| {
            let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
            near[..at].ends_with(is_alphanumeric) && near[at + 1..].starts_with(is_alphanumeric)
        };
        let ends_at = |(at, byte): &(usize, u8)| match byte {
            b'&' | b'#' if in_query => true,
            b'}' => in_braces,
            b';' | b'&' | b',' => starts_another_setting(&near[at + 1..]),
            b'<' => self.link == Link::Element || near[*at..].starts_with("</"),
            b']' => near[*at..].starts_with("]]>"),
            b'\\' => near[at + 1..].starts_with(['n', 'r', '"']),
            _ if is_quote(*byte) => !(has_its_line && is_inside_a_word(*at)),
            _ => !byte.is_ascii_graphic(),
        };
        let length = near
            .bytes()
            .enumerate()
            .find(ends_at)
            .map_or(near.len(), |(at, _)| at);
        let mut value = &near[..length];
        // Where a variable has its line to itself, every character is part of the value.
        if !(has_its_line && is_line_end(&near[length..])) {
            value = without_closing_signs(value);
        }
        (!value.is_empty()).then_some(Value {
            range: start..start + value.len(),
            is_quoted: false,
        })
    }

    pub fn is_in_capitals(&self) -> bool {
        !self.name().contains(|c: char| c.is_ascii_lowercase())
    }

    /// `name=value`, with no space.
    pub fn is_tight(&self) -> bool {
        self.after_name().starts_with('=') && !self.after_name().starts_with("= ")
    }

    /// As the shell and `.env` write it: `NAME=value`.
    pub fn is_a_variable(&self) -> bool {
        self.is_in_capitals() && self.is_tight()
    }

    /// `${NAME:-value}`, or Spring's `${NAME:value}`.
    pub fn is_a_shell_default(&self) -> bool {
        self.link == Link::Colon && self.text[..self.name.start].ends_with("${")
    }

    pub fn is_in_a_query(&self) -> bool {
        self.text[..self.name.start].ends_with(['?', '&']) && self.is_tight()
    }

    /// Whether only indentation, or what diff, grep or `cat -n` put there, is before the name.
    pub fn starts_its_line(&self) -> bool {
        let before = self
            .line_before()
            .trim_end()
            .trim_end_matches("export")
            .trim_end();
        let mark = before.trim_end_matches([':', '-', '+', ' ']).trim_start();
        let is_a_place = before.ends_with(':') || mark.ends_with(|c: char| c.is_ascii_digit());
        mark.is_empty() || mark == "#" || (is_a_place && !mark.contains(' '))
    }
}

/// How far a value without quotes may go. Only one unbroken token is longer than a password, so a long line
/// full of names is not read again for each of them.
fn reach(text: &str, start: usize) -> usize {
    let is_in_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+/%~".contains(&byte);
    run_end(ahead(text, start, LONGEST_VALUE), 0, is_in_token) + LONGEST_PASSWORD
}

/// Whether `rest` begins with `name=`, as the next part of a query or a connection string does.
fn starts_another_setting(rest: &str) -> bool {
    let near = ahead(rest, 0, 40);
    let name_end = run_end(near, 0, |byte| {
        byte.is_ascii_alphabetic() || b"_ ".contains(&byte)
    });
    name_end >= 3 && near[name_end..].starts_with('=')
}

/// `value` without the punctuation of the sentence or the code around it.
fn without_closing_signs(value: &str) -> &str {
    let mut closing = vec![',', ';', '.', ':'];
    for (open, close) in [('(', ')'), ('[', ']'), ('{', '}')] {
        if !value.contains(open) {
            closing.push(close);
        }
    }
    value.trim_end_matches(closing.as_slice())
}

pub fn is_line_end(rest: &str) -> bool {
    let after_blanks = rest.trim_start_matches([' ', '\t']);
    let is_comment = after_blanks.starts_with('#') && after_blanks.len() < rest.len();
    after_blanks.is_empty() || after_blanks.starts_with(['\r', '\n', '\x1b']) || is_comment
}
