//! Values that a credential's name introduces, in the ways that settings, code, logs and people write them.

use std::ops::Range;

use super::names::{self, Kind};
use super::values::{self, is_code, is_plain_name, looks_random};
use super::words::{
    ahead, is_among, is_blank, is_name_byte, is_quote, line_before, run_end, run_start,
};

/// How far a value is followed. Session tokens, the longest, have a few thousand characters.
const LONGEST_VALUE: usize = 16 << 10;
const LONGEST_NAME: usize = 100;

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// `=`, `:=` or `=>`.
    Equals,
    Colon,
    /// `<password>value</password>`.
    Element,
    /// `setPassword("value")` or `define("PASSWORD", "value")`.
    Argument,
    /// `--password value`, `requirepass value` or "the password is value".
    Space,
}

struct Value {
    range: Range<usize>,
    is_quoted: bool,
}

/// Looks at the name around `at`, adds the secret that it introduces, and returns where to go on.
pub fn find_at(text: &str, at: usize, found: &mut Vec<Range<usize>>) -> usize {
    let name = name_around(text, at);
    let before = &text[..name.start];
    let is_mask = before.ends_with('[') && text[name.start - 1..].starts_with(super::MASK_START);
    // As in `arn:aws:secretsmanager:*:*:secret:name` and `AWS::AppSync::ApiKey`.
    let is_in_a_path = before.ends_with("::") || before.ends_with("*:") || before.ends_with("}:");
    if name.len() > LONGEST_NAME
        || is_mask
        || is_in_a_path
        || &text[name.clone()] == "secret" && line_before(text, name.start).contains("arn:")
    {
        return name.end;
    }
    let Some((link, value_start)) = link_after(text, &name) else {
        return name.end;
    };
    let Some(kind) = names::kind_of(&text[name.clone()]) else {
        return name.end;
    };
    let assignment = Assignment {
        text,
        name: name.clone(),
        kind,
        link,
    };
    let secret = assignment
        .in_a_value_field()
        .or_else(|| assignment.secret_at(value_start));
    match secret {
        Some(secret) => {
            found.push(secret.clone());
            secret.end
        }
        None => name.end,
    }
}

fn name_around(text: &str, at: usize) -> Range<usize> {
    if let Some(word) = names::CHINESE
        .iter()
        .find(|word| text[at..].starts_with(**word))
    {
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
    let closes = |byte| is_quote(byte) || matches!(byte, b'\\' | b']' | b'*');
    let closed = run_end(text, name.end, closes);
    let at = run_end(text, closed, is_blank);
    let rest = &text[at..];
    let is_quoted = text[name.end..closed].bytes().any(is_quote);

    if rest.starts_with("::") || rest.starts_with("==") {
        return None;
    }
    let signs = [
        (":=", Link::Equals),
        ("=>", Link::Equals),
        ("?=", Link::Equals),
        ("=", Link::Equals),
        (":", Link::Colon),
        ("：", Link::Colon),
        ("是", Link::Space),
        ("为", Link::Space),
        ("is ", Link::Space),
        ("is: ", Link::Space),
    ];
    // As in "A temporary password is generated for root@localhost: …".
    if rest.starts_with("for ") || rest.starts_with("is generated for ") {
        let line = ahead(text, at, 60).split('\n').next()?;
        return Some((Link::Space, at + line.find(": ")? + 1));
    }
    for (sign, link) in signs {
        if rest.starts_with(sign) {
            return Some((link, at + sign.len()));
        }
    }
    match rest.bytes().next()? {
        b'>' => Some((Link::Element, at + 1)),
        b'(' if at == name.end => Some((Link::Argument, at + 1)),
        b',' if is_quoted
            && text[..name.start]
                .trim_end_matches(['"', '\''])
                .ends_with('(') =>
        {
            Some((Link::Argument, at + 1))
        }
        b'<' | b'\r' | b'\n' => Some((Link::Space, at)),
        _ if at > closed || !text.is_char_boundary(name.start + 1) => Some((Link::Space, at)),
        _ => None,
    }
}

struct Assignment<'a> {
    text: &'a str,
    name: Range<usize>,
    kind: Kind,
    link: Link,
}

impl Assignment<'_> {
    fn name(&self) -> &str {
        &self.text[self.name.clone()]
    }

    fn line_before(&self) -> &str {
        line_before(self.text, self.name.start)
    }

    /// Kubernetes, ECS, Spring, Terraform and .NET give the name in one field and the secret in the next.
    fn in_a_value_field(&self) -> Option<Range<usize>> {
        let after = ahead(self.text, self.name.end, 200);
        let is_filling = |byte: u8| byte.is_ascii_whitespace() || b"\"'\\,:{+->".contains(&byte);
        let mut at = run_end(after, 0, is_filling);
        // A field or two may come first, as `type = string` does in Terraform.
        for _ in 0..3 {
            let field_end = run_end(after, at, |byte| byte.is_ascii_alphabetic());
            let field = &after[at..field_end];
            if is_among(field, "value default ParameterValue") {
                let field = self.name.end + at..self.name.end + field_end;
                let (link, start) = link_after(self.text, &field)?;
                let is_assigned = matches!(link, Link::Equals | Link::Colon | Link::Element);
                let inner = Assignment {
                    name: field,
                    link,
                    ..*self
                };
                let secret = inner.secret_at(start).filter(|_| is_assigned)?;
                let value = &self.text[secret.clone()];
                return values::is_secret(self.kind, self.name(), value).then_some(secret);
            }
            if !is_among(field, "type sensitive description") {
                return None;
            }
            at = run_end(after, at + after[at..].find('\n')?, is_filling);
        }
        None
    }

    fn secret_at(&self, start: usize) -> Option<Range<usize>> {
        let start = self.skip_to_value(start);
        let mut value = self.value_at(start)?;
        let mut kind = self.kind;
        let literal = &self.text[value.range.clone()];

        if is_among(self.name(), "cookie set-cookie") && self.link == Link::Colon {
            return self.cookies(&value);
        }
        // The credential of an Authorization header comes after its scheme.
        let scheme_end = run_end(self.text, value.range.start, |byte| {
            byte.is_ascii_alphabetic()
        });
        let scheme = &self.text[value.range.start..scheme_end];
        if is_among(scheme, "Bearer Basic Token Bot ApiKey Key")
            && self.text[scheme_end..].starts_with(' ')
        {
            value = self.bare_value_at(scheme_end + 1)?;
            let token = &self.text[value.range.clone()];
            let is_token = values::is_distinctive(token) && !values::is_placeholder(token);
            return (is_token && !is_code(token) && !is_plain_name(token)).then_some(value.range);
        }
        if self.link == Link::Space && self.name().starts_with('-') && literal.starts_with('-') {
            return None;
        }
        // Test runners print `PASS: name`, and in a sentence it is a verb.
        let is_verb = self.link == Link::Space && self.name() == "pass";
        if is_verb || self.link != Link::Equals && matches!(self.name(), "PASS" | "Pass") {
            return None;
        }
        // Test vectors, hashes and ids stand after a bare `key` far more often than credentials do.
        let is_hex = literal
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        if is_among(self.name(), "key keys")
            && !self.is_in_a_query()
            && (is_hex || literal.contains('/'))
        {
            return None;
        }
        if kind == Kind::Token && self.is_a_variable() && literal.len() >= 8 {
            kind = Kind::Password;
        }
        let is_secret = self.is_literal(&value) && values::is_secret(kind, self.name(), literal);
        is_secret.then_some(value.range)
    }

    /// Passes over what may stand before the value: a type, a YAML block's sign, or a shell default's dash.
    fn skip_to_value(&self, start: usize) -> usize {
        let text = self.text;
        if self.link == Link::Colon && self.line_before().ends_with("${") {
            return run_end(text, start, |byte| byte == b'-').min(start + 1);
        }
        let mut at = run_end(text, start, is_blank);
        if self.link == Link::Equals
            && at > start
            && start == self.name.end + 1
            && self.is_in_capitals()
        {
            // `PASSWORD= command` sets nothing.
            return start;
        }
        if text[at..].starts_with("** ") {
            at += 3;
        }
        let near = ahead(text, at, 40);
        if let Some((declared, _)) = near.split_once("= ")
            && matches!(self.link, Link::Colon | Link::Space)
            && declared
                .bytes()
                .all(|byte| byte.is_ascii_alphabetic() || b" &'[]<>|?".contains(&byte))
            && declared.ends_with(' ')
        {
            return at + declared.len() + 2;
        }
        let first_line = near.split('\n').next().unwrap_or_default();
        if self.link == Link::Colon && matches!(first_line.trim_end(), "|" | "|-" | ">" | ">-") {
            return run_end(text, at + first_line.len(), |byte| {
                byte.is_ascii_whitespace()
            });
        }
        if near.starts_with("<![CDATA[") {
            return at + "<![CDATA[".len();
        }
        at
    }

    fn value_at(&self, start: usize) -> Option<Value> {
        let text = self.text;
        // Python's b"…" and r"…", C#'s @"…", and a quote that is escaped because the text is inside JSON.
        let opening = run_end(text, start, |byte| b"bru@\\".contains(&byte));
        let prefix = &text[start..opening];
        let quote = text.as_bytes().get(opening).copied()?;
        if !is_quote(quote) || prefix.len() > 3 {
            return self.bare_value_at(start);
        }
        // In `input("Password: ")` the quote ends the string that the name is in.
        let quotes_before = self
            .line_before()
            .bytes()
            .filter(|byte| *byte == quote)
            .count();
        let is_closed = text[self.name.end..start].as_bytes().contains(&quote);
        let after_quote = text.as_bytes().get(opening + 1).copied()?;
        if quotes_before % 2 == 1
            && !is_closed
            && prefix.is_empty()
            && b" ,)+.;%]}".contains(&after_quote)
        {
            return None;
        }
        let is_escaped = prefix.ends_with('\\');
        let inside = ahead(text, opening + 1, LONGEST_VALUE).as_bytes();
        let mut length = 0;
        loop {
            match *inside.get(length)? {
                b'\n' => return None,
                b'\\'
                    if is_escaped
                        && inside[length..].starts_with(&text.as_bytes()[start..=opening]) =>
                {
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

    fn bare_value_at(&self, start: usize) -> Option<Value> {
        let near = ahead(self.text, start, LONGEST_VALUE);
        let in_query = self.is_in_a_query();
        let in_braces = self.line_before().ends_with("${");
        let mut length = 0;
        for (at, byte) in near.bytes().enumerate() {
            let ends = match byte {
                b'&' | b'#' if in_query => true,
                b'}' => in_braces,
                b';' | b'&' | b',' => starts_another_setting(&near[at + 1..]),
                b'<' => self.link == Link::Element || near[at..].starts_with("</"),
                b']' => near[at..].starts_with("]]>"),
                b'\\' => near[at + 1..].starts_with(['n', 'r', '"']),
                _ => is_quote(byte) || !byte.is_ascii_graphic(),
            };
            if ends {
                break;
            }
            length = at + 1;
        }
        let mut value = &near[..length];
        // Where a setting has its line to itself, every character is part of the value.
        if !(self.is_a_variable() && self.starts_its_line() && is_line_end(&near[length..])) {
            value = without_closing_signs(value);
        }
        (!value.is_empty()).then_some(Value {
            range: start..start + value.len(),
            is_quoted: false,
        })
    }

    /// Whether the value is given here, and is neither a variable of a program nor the next word of a sentence.
    fn is_literal(&self, value: &Value) -> bool {
        let literal = &self.text[value.range.clone()];
        let after = &self.text[value.range.end..];
        let is_wordy = literal
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic() || b"-_. :/".contains(&byte));
        let is_wordy = is_wordy && !looks_random(literal);
        match self.link {
            Link::Element => {
                let is_opening_tag =
                    self.line_before().ends_with('<') || self.name().eq_ignore_ascii_case("value");
                (is_opening_tag || !is_wordy) && after.starts_with(['<', ']']) && !is_code(literal)
            }
            Link::Argument => {
                let sets = self.name().contains("set")
                    || self.is_in_capitals() && self.line_before().contains("define(");
                value.is_quoted && (sets || !is_wordy && values::is_distinctive(literal))
            }
            Link::Space => self.follows_a_space(value, is_wordy),
            _ if value.is_quoted => true,
            _ if self.is_a_variable() && self.starts_its_line() => {
                !is_code(literal) || !literal.contains(['(', '['])
            }
            _ if is_code(literal) || self.is_in_a_statement(value) => false,
            _ if is_wordy || is_plain_name(literal.trim_start_matches(['&', '*', '!'])) => {
                self.is_a_setting(literal, after)
            }
            _ => !literal.starts_with(['(', '[', '{']) || looks_random(literal),
        }
    }

    /// As in `password: Sha256Key,` or `secret = k2;`. Settings and logs do not space their signs and go on so.
    fn is_in_a_statement(&self, value: &Value) -> bool {
        let literal = &self.text[value.range.clone()];
        let after = self.text[value.range.end..].trim_start_matches(' ');
        let is_spaced = self.text[..value.range.start].ends_with(' ');
        let goes_on = after.starts_with([',', ';', ')', '=', '{', '|', '`', '\''])
            || literal.ends_with(['(', '<']);
        let is_name = literal.contains('_')
            || !literal.contains(|c: char| c.is_ascii_digit())
            || !values::is_distinctive(literal);
        let is_a_type = self.link == Link::Colon && after.starts_with("= ");
        let is_a_call = literal.ends_with(')') && after.starts_with(';');
        is_a_type || is_a_call || (is_spaced && goes_on && is_name && !looks_random(literal))
    }

    /// A bare word is a value in a file of settings, and a variable or a type in code.
    fn is_a_setting(&self, word: &str, after: &str) -> bool {
        let before = self.line_before();
        if before.ends_with("${") || self.name().starts_with("-D") || !self.name().is_ascii() {
            return true;
        }
        let is_tight = self.text[self.name.end..].starts_with('=')
            && !self.text[self.name.end..].starts_with("= ");
        if self.is_a_variable()
            || self.name().starts_with("--")
            || self.is_in_a_query()
            || before.ends_with([';', '{']) && is_tight
        {
            return !after.starts_with([',', ')'])
                && !word.eq_ignore_ascii_case(self.name().trim_start_matches('-'))
                && word.contains(|c: char| !c.is_ascii_uppercase());
        }
        let names_a_credential = word.contains(|c: char| c == '_' || c.is_ascii_uppercase())
            && !word.ends_with(|c: char| c.is_ascii_digit());
        if names_a_credential || word.starts_with(['&', '*']) {
            return false;
        }
        if is_tight
            && word.ends_with(|c: char| c.is_ascii_digit())
            && !after.starts_with([',', ')'])
        {
            return true;
        }
        let is_indented = before.ends_with("  ") || before.ends_with('\t');
        let is_statement = self.link == Link::Equals
            && is_indented
            && !word.ends_with(|c: char| c.is_ascii_digit());
        self.starts_its_line() && is_line_end(after) && !is_statement
    }

    fn follows_a_space(&self, value: &Value, is_wordy: bool) -> bool {
        let literal = &self.text[value.range.clone()];
        let name = self.name();
        let line = self.line_before();
        if !value.is_quoted && (is_code(literal) || literal.starts_with(['(', '[', '{', '='])) {
            return false;
        }
        let is_directive = is_among(name, "requirepass masterauth auth_pass rootpw bindpw")
            || line.trim_start().starts_with("machine ")
            || line.trim() == "ENV";
        let is_sql = name == "PASSWORD" && value.is_quoted;
        if is_directive || is_sql || (name.starts_with("--") && value.is_quoted) {
            return true;
        }
        let has_digit = literal.contains(|c: char| c.is_ascii_digit());
        let is_number = literal.bytes().all(|byte| byte.is_ascii_digit());
        let is_announced = name.starts_with("--")
            || !name.is_ascii()
            || [" is", " for"]
                .iter()
                .any(|word| self.text[self.name.end..].starts_with(word));
        if is_announced && self.kind == Kind::Password {
            return !is_wordy
                && has_digit
                && literal.len() >= 6
                && (!is_number || !name.starts_with("pass"));
        }
        let stands_alone = self.starts_its_line()
            && is_line_end(&self.text[value.range.end + usize::from(value.is_quoted)..]);
        let is_odd =
            has_digit && values::is_distinctive(literal) && !literal.contains(['/', '=', '(']);
        looks_random(literal) && self.kind != Kind::Key
            || is_odd && (stands_alone || is_among(name, "password passwd"))
    }

    /// A Cookie header is one credential, however many pairs it has.
    fn cookies(&self, value: &Value) -> Option<Range<usize>> {
        let start = value.range.start;
        let near = ahead(self.text, start, LONGEST_VALUE);
        let mut pairs = &near[..run_end(near, 0, |byte| {
            !is_quote(byte) && (b' '..=b'~').contains(&byte) && byte != b'\\'
        })];
        if self.name().len() > "cookie".len() {
            // The rest of a Set-Cookie header is attributes.
            pairs = pairs.split(';').next()?;
        }
        let mut cookie_values = pairs.split(';').filter_map(|pair| pair.split_once('='));
        let has_secret = cookie_values.any(|(_, value)| looks_random(value.trim()));
        has_secret.then_some(start..start + pairs.trim_end().len())
    }

    fn is_in_capitals(&self) -> bool {
        !self.name().contains(|c: char| c.is_ascii_lowercase())
    }

    /// As the shell and `.env` write it: `NAME=value`.
    fn is_a_variable(&self) -> bool {
        let after = &self.text[self.name.end..];
        self.is_in_capitals() && after.starts_with('=') && !after.starts_with("= ")
    }

    fn is_in_a_query(&self) -> bool {
        self.text[..self.name.start].ends_with(['?', '&'])
            && self.text[self.name.end..].starts_with('=')
    }

    /// Whether only indentation, or what diff, grep or `cat -n` put there, is before the name.
    fn starts_its_line(&self) -> bool {
        let before = self
            .line_before()
            .trim_end()
            .trim_end_matches("export")
            .trim_end();
        let mark = before.trim_end_matches([':', '-', '+', ' ']);
        mark.is_empty()
            || mark == "#"
            || mark.ends_with(|c: char| c.is_ascii_digit()) && !mark.trim_start().contains(' ')
    }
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
fn without_closing_signs(mut value: &str) -> &str {
    loop {
        let opening = match value.bytes().last() {
            Some(b',' | b';' | b'.' | b':') => None,
            Some(b')') => Some('('),
            Some(b']') => Some('['),
            Some(b'}') => Some('{'),
            _ => return value,
        };
        if opening.is_some_and(|opening| value.contains(opening)) {
            return value;
        }
        value = &value[..value.len() - 1];
    }
}

fn is_line_end(rest: &str) -> bool {
    let after_blanks = rest.trim_start_matches([' ', '\t']);
    let is_comment = after_blanks.starts_with('#') && after_blanks.len() < rest.len();
    after_blanks.is_empty() || after_blanks.starts_with(['\r', '\n', '\x1b']) || is_comment
}
