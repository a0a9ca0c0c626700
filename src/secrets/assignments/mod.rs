//! Values that a credential's name introduces, in the ways that settings, code, logs and people write them.
//!
//! `syntax` reads the name, what links it to its value, and the value. `literal` tells a value from a variable.

mod literal;
mod syntax;

use std::ops::Range;

use syntax::{Assignment, Link, Value};

use super::names::{self, Kind};
use super::values::{self, is_code, is_distinctive, is_placeholder, is_plain_name, looks_random};
use super::words::{ahead, is_among, is_base64, is_quote, line_before, run_end};

const LONGEST_NAME: usize = 100;

/// Looks at the name around `at`, adds the secret that it introduces, and returns where to go on.
pub fn find_at(text: &str, at: usize, found: &mut Vec<Range<usize>>) -> usize {
    let name = syntax::name_around(text, at);
    match secret_after(text, name.clone()) {
        Some(secret) => {
            found.push(secret.clone());
            secret.end
        }
        None => name.end,
    }
}

fn secret_after(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    if name.len() > LONGEST_NAME || is_part_of_an_id(text, &name) {
        return None;
    }
    let assignment = Assignment::after(text, name)?;
    let kind = names::kind_of(assignment.name())?;
    in_a_value_field(&assignment, kind).or_else(|| secret_in(&assignment, kind))
}

/// As in one of our masks, in `AWS::AppSync::ApiKey`, and in `arn:aws:secretsmanager:…:secret:name`.
fn is_part_of_an_id(text: &str, name: &Range<usize>) -> bool {
    let before = &text[..name.start];
    if before.ends_with('[') {
        return text[name.start - 1..].starts_with(super::MASK_START);
    }
    let is_between_colons = before.ends_with(':') && text[name.end..].starts_with(':');
    before.ends_with("::") || (is_between_colons && line_before(text, name.start).contains("arn:"))
}

/// Kubernetes, Terraform, Hadoop and .NET give the name in one field and the secret in the next.
fn in_a_value_field(named: &Assignment, kind: Kind) -> Option<Range<usize>> {
    let after = ahead(named.text, named.name.end, 200);
    let is_filling = |byte: u8| byte.is_ascii_whitespace() || b"\"'\\,:{+-<>/".contains(&byte);
    let mut at = 0;
    for _ in 0..4 {
        let start = run_end(after, at, is_filling);
        at = run_end(after, start, |byte| byte.is_ascii_alphabetic());
        let field = &after[start..at];
        if is_among(field, "value default ParameterValue") {
            let field = Assignment::after(named.text, named.name.end + start..named.name.end + at)?;
            if !matches!(field.link, Link::Equals | Link::Colon | Link::Element) {
                return None;
            }
            let secret = secret_in(&field, kind)?;
            return values::is_secret(kind, named.name(), &named.text[secret.clone()])
                .then_some(secret);
        }
        let closes_the_name = after[..start].ends_with("</");
        if is_among(field, "type sensitive description") {
            at += after[at..].find('\n')?;
        } else if !closes_the_name && field != "android" {
            return None;
        }
    }
    None
}

fn secret_in(assignment: &Assignment, mut kind: Kind) -> Option<Range<usize>> {
    if let Some(value) = assignment.wrapped_value() {
        // In `getenv("…")` and its like, the string is a name.
        let literal = &assignment.text[value.range.clone()];
        let is_a_name = !is_distinctive(literal) || values::is_worded_name(literal);
        return (!is_a_name && values::is_secret(kind, assignment.name(), literal))
            .then_some(value.range);
    }
    let value = assignment.value()?;
    let literal = &assignment.text[value.range.clone()];
    if is_among(assignment.name(), "cookie set-cookie") && assignment.link == Link::Colon {
        return cookies(assignment, &value);
    }
    if let Some(start) = after_a_scheme(assignment.text, &value) {
        let token = assignment.bare_value_at(start)?.range;
        let text = &assignment.text[token.clone()];
        let is_token =
            is_distinctive(text) && !is_placeholder(text) && !is_code(text) && !is_plain_name(text);
        return is_token.then_some(token);
    }
    if has_another_meaning(assignment, literal) {
        return None;
    }
    // No parser's token is exported to the environment.
    if kind == Kind::Token && assignment.is_a_variable() && literal.len() >= 8 {
        kind = Kind::Password;
    }
    let is_secret = literal::is_literal(assignment, &value, kind)
        && values::is_secret(kind, assignment.name(), literal);
    is_secret.then_some(value.range)
}

/// Where the credential of an Authorization header begins.
fn after_a_scheme(text: &str, value: &Value) -> Option<usize> {
    let end = run_end(text, value.range.start, |byte| byte.is_ascii_alphabetic());
    let is_scheme = is_among(
        &text[value.range.start..end],
        "Bearer Basic Token Bot ApiKey Key",
    );
    (is_scheme && text[end..].starts_with(' ')).then_some(end + 1)
}

fn has_another_meaning(assignment: &Assignment, value: &str) -> bool {
    match assignment.name() {
        // Test runners print `PASS: name`.
        "PASS" | "Pass" => !matches!(assignment.link, Link::Equals | Link::Element),
        // In a sentence it is a verb.
        "pass" => assignment.link == Link::Space,
        // Test vectors, hashes, ids and paths stand after a bare `key` far more often than credentials do.
        name if is_among(name, "key keys") && !assignment.is_in_a_query() => {
            let is_base64 =
                value.ends_with('=') || (value.len() == 44 && value.bytes().all(is_base64));
            (value.contains('/') && !is_base64)
                || value
                    .bytes()
                    .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        }
        _ => false,
    }
}

/// A Cookie header is one credential, however many pairs it has.
fn cookies(assignment: &Assignment, value: &Value) -> Option<Range<usize>> {
    let start = value.range.start;
    let near = ahead(assignment.text, start, syntax::LONGEST_VALUE);
    let is_in_header = |byte: u8| (b' '..=b'~').contains(&byte) && !is_quote(byte) && byte != b'\\';
    let mut pairs = &near[..run_end(near, 0, is_in_header)];
    if assignment.name().eq_ignore_ascii_case("set-cookie") {
        // The rest is attributes.
        pairs = pairs.split(';').next()?;
    }
    let mut cookies = pairs.split(';').filter_map(|pair| pair.split_once('='));
    let has_secret = cookies.any(|(_, value)| looks_random(value.trim()));
    has_secret.then_some(start..start + pairs.trim_end().len())
}
