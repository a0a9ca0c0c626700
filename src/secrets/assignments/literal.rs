//! Whether a value is given where it stands. `password: hunter` is one in YAML, `password: str` is a type,
//! `password = other` is a variable, and "the password expired" is a sentence.

use super::syntax::{Assignment, Link, Value, is_line_end};
use crate::secrets::names::Kind;
use crate::secrets::values::{is_code, is_distinctive, is_plain_name, looks_random};
use crate::secrets::words::{is_among, words};

/// A value in its place.
struct Site<'a> {
    assignment: &'a Assignment<'a>,
    value: &'a str,
    is_quoted: bool,
    before: &'a str,
    after: &'a str,
}

pub fn is_literal(assignment: &Assignment, value: &Value, kind: Kind) -> bool {
    let text = assignment.text;
    let site = Site {
        assignment,
        value: &text[value.range.clone()],
        is_quoted: value.is_quoted,
        before: &text[..value.range.start],
        after: &text[value.range.end + usize::from(value.is_quoted)..],
    };
    match assignment.link {
        Link::NextField => false,
        Link::Element => site.in_an_element(),
        Link::Argument => site.as_an_argument(),
        Link::Space => site.after_a_space(kind),
        Link::Equals | Link::Colon => value.is_quoted || site.without_quotes(),
    }
}

impl Site<'_> {
    /// Letters with nothing but separators between them.
    fn is_words(&self) -> bool {
        let is_in_words = |byte: u8| byte.is_ascii_alphabetic() || b"-_. :/".contains(&byte);
        self.value.bytes().all(is_in_words) && !looks_random(self.value)
    }

    fn has_digit(&self) -> bool {
        self.value.contains(|c: char| c.is_ascii_digit())
    }

    fn has_its_own_line(&self) -> bool {
        self.assignment.starts_its_line() && is_line_end(self.after)
    }

    fn in_an_element(&self) -> bool {
        let is_closed = self.after.starts_with(['<', ']']);
        let is_the_tag = self.assignment.line_before().ends_with('<');
        is_closed && (is_the_tag || !self.is_words()) && !is_code(self.value)
    }

    fn as_an_argument(&self) -> bool {
        let line = self.assignment.line_before();
        let function = match line.trim_end_matches(['"', '\'']).strip_suffix('(') {
            Some(call) if !self.assignment.after_name().starts_with('(') => call,
            _ => self.assignment.name(),
        };
        let function = function.rsplit(['.', ' ', '>']).next().unwrap_or_default();
        let stores = words(function)
            .first()
            .is_some_and(|verb| is_among(verb, "set put define setdefault putenv setenv"));
        self.is_quoted && (stores || (!self.is_words() && is_distinctive(self.value)))
    }

    fn without_quotes(&self) -> bool {
        if self.assignment.is_a_variable() && self.assignment.starts_its_line() {
            // Only a keyword argument on a line of its own could be code.
            let never_closes = !self.value.contains([')', ']'])
                && !self.value.ends_with(['(', '[', '{', ','])
                && is_line_end(self.after);
            return never_closes || !(is_code(self.value) && self.value.contains(['(', '[']));
        }
        if is_code(self.value) || self.is_in_a_statement() {
            return false;
        }
        if self.is_words() || is_plain_name(self.value.trim_start_matches(['&', '*', '!'])) {
            return self.is_a_word_in_settings();
        }
        true
    }

    /// As in `password: Sha256Key,` or `secret = k2;`. Settings and logs do not space their signs and go on so.
    fn is_in_a_statement(&self) -> bool {
        let after = self.after.trim_start_matches(' ');
        let is_a_type = self.assignment.link == Link::Colon && after.starts_with("= ");
        let is_a_call = self.value.ends_with(')') && after.starts_with(';');
        if is_a_type || is_a_call {
            return true;
        }
        let goes_on = after.starts_with([',', ';', ')', '=', '{', '|', '`', '\''])
            || self.value.ends_with(['(', '<']);
        let could_be_a_name =
            self.value.contains('_') || !self.has_digit() || !is_distinctive(self.value);
        self.before.ends_with(' ') && goes_on && could_be_a_name && !looks_random(self.value)
    }

    /// A bare word is a value in a file of settings, and a variable or a type in code.
    fn is_a_word_in_settings(&self) -> bool {
        let assignment = self.assignment;
        if assignment.is_a_shell_default() || !assignment.name().is_ascii() {
            return true;
        }
        let is_an_argument = [")", ", ", ",\n", ",\r"]
            .iter()
            .any(|end| self.after.starts_with(end));
        let is_an_option = assignment.name().starts_with('-') && assignment.is_tight();
        if assignment.is_a_variable() || is_an_option || assignment.is_in_a_query() {
            // A help text writes `--password=WORD`.
            return !is_an_argument && self.value.contains(|c: char| c.is_ascii_lowercase());
        }
        let is_styled_as_code = self
            .value
            .contains(|c: char| c == '_' || c.is_ascii_uppercase())
            && !self.has_digit();
        if self.value.starts_with(['&', '*']) || (is_styled_as_code && !self.could_be_chosen()) {
            return false;
        }
        if assignment.is_tight() {
            return !is_an_argument
                && (self.value.len() >= 7 || assignment.line_before().is_empty());
        }
        let is_indented =
            assignment.line_before().ends_with("  ") || assignment.line_before().ends_with('\t');
        let is_a_statement = assignment.link == Link::Equals && is_indented && !self.has_digit();
        self.has_its_own_line() && !is_a_statement
    }

    /// `BlueHarborLantern` may be a password. The names of types and variables say what they hold.
    fn could_be_chosen(&self) -> bool {
        let telling = "password passwd pass pwd secret key token str string bytes type optional any text value field \
            credential credentials auth data buffer";
        let words = words(self.value);
        self.value.len() >= 12 && !words.iter().any(|word| is_among(word, telling))
    }

    fn after_a_space(&self, kind: Kind) -> bool {
        let name = self.assignment.name();
        let line = self.assignment.line_before().trim();
        if !self.is_quoted
            && (is_code(self.value) || self.value.starts_with(['(', '[', '{', '=', '-']))
        {
            return false;
        }
        let is_a_directive = is_among(name, "requirepass masterauth auth_pass rootpw bindpw")
            || line.starts_with("machine ")
            || line == "ENV";
        let takes_a_string = name == "PASSWORD"
            || name.starts_with('-')
            || line == "#define"
            || self.has_its_own_line();
        if is_a_directive || (self.is_quoted && takes_a_string) {
            return true;
        }
        let after_name = self.assignment.after_name();
        let is_announced = name.starts_with('-')
            || !name.is_ascii()
            || after_name.starts_with(" is")
            || after_name.starts_with(" for");
        if is_announced && kind == Kind::Password {
            return self.has_digit() && self.value.len() >= 6;
        }
        if looks_random(self.value) {
            return kind != Kind::Key || name.starts_with('-');
        }
        let is_no_word =
            self.has_digit() && is_distinctive(self.value) && !self.value.contains(['/', '=', '(']);
        is_no_word && (self.has_its_own_line() || is_announced || is_among(name, "password passwd"))
    }
}
