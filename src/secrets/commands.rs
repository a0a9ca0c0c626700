//! Passwords that have no name, and are known by their place in a command or a call.

use std::ops::Range;

use memchr::memmem;

use super::values::{self, is_placeholder, is_plain_name};
use super::words::{ahead, is_blank, is_quote, run_end};

/// A program, and the option that its password follows.
const OPTIONS: &[(&str, &str)] = &[
    // With a space after -p, these would ask for the password, and the word would be a database.
    ("mysql", " -p"),
    ("mariadb", " -p"),
    ("sshpass ", "-p "),
    ("sshpass ", "-p"),
    ("redis-cli ", "-a "),
    (" login ", "-p "),
    ("mongo", " -p "),
    ("sqlcmd ", "-P "),
    ("ldap", " -w "),
    ("mosquitto_", " -P "),
    ("zip ", "-P "),
    ("ipmitool ", "-P "),
    ("IDENTIFIED ", "BY "),
    ("identified ", "by "),
];

/// Calls whose last argument is a password, after the user's name.
const LOGINS: &[&str] = &[
    "login(",
    "uth(",
    "auth=(",
    "redential(",
    "redentials(",
    "getConnection(",
    "WiFi.begin(",
];

pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    for (program, option) in OPTIONS {
        for argument in arguments(text, program, option) {
            let value = &text[argument.clone()];
            let is_quoted = is_quote(text.as_bytes()[argument.start - 1]);
            let is_sql = program.eq_ignore_ascii_case("identified ");
            // `docker run --name mysql -p3306:3306` publishes a port.
            let is_port =
                value.contains(':') && value.bytes().all(|byte| b"0123456789:.".contains(&byte));
            let is_word =
                is_sql && (!is_quoted || *program == "identified " && is_plain_name(value));
            if value.len() >= 4
                && !value.starts_with('-')
                && !is_port
                && !is_word
                && !is_placeholder(value)
            {
                found.push(argument);
            }
        }
    }
    for option in ["-u ", "--user "] {
        for argument in arguments(text, "curl ", option) {
            if let Some((_, password)) = text[argument.clone()].split_once(':')
                && password.len() >= 4
                && !is_placeholder(password)
            {
                found.push(argument.end - password.len()..argument.end);
            }
        }
    }
    for program in ["sqlplus ", "jdbc:oracle:thin:"] {
        for at in memmem::find_iter(text.as_bytes(), program) {
            found.extend(oracle_password(text, at + program.len()));
        }
    }
    for function in LOGINS {
        for at in memmem::find_iter(text.as_bytes(), function) {
            found.extend(last_argument(text, at + function.len()));
        }
    }
    for at in memmem::find_iter(text.as_bytes(), "Bearer ") {
        let start = at + "Bearer ".len();
        let end = run_end(text, start, |byte| {
            byte.is_ascii_alphanumeric() || b"-._~+/=|".contains(&byte)
        });
        let token = text[start..end].trim_end_matches('.');
        if values::looks_random(token) && !is_placeholder(token) {
            found.push(start..start + token.len());
        }
    }
}

/// Oracle writes `user/password@host`.
fn oracle_password(text: &str, start: usize) -> Option<Range<usize>> {
    let (login, _) = text[word_at(text, start)?].rsplit_once('@')?;
    let (user, password) = login.split_once('/')?;
    let from = start + text[start..].find(user)? + user.len() + 1;
    (password.len() >= 4 && !is_placeholder(password)).then_some(from..from + password.len())
}

/// The string that ends a call with several arguments, which begin at `start`.
fn last_argument(text: &str, start: usize) -> Option<Range<usize>> {
    let line = ahead(text, start, 300).split('\n').next()?;
    let end = line.find("\")").or_else(|| line.find("')"))?;
    let opening = line[..end].rfind(&line[end..=end])?;
    let password = &line[opening + 1..end];
    let follows_another =
        line[..opening].trim_end().ends_with(',') && !line[..opening].contains(')');
    let is_password = values::is_distinctive(password)
        && !values::is_worded_name(password)
        && !is_placeholder(password);
    (follows_another && is_password).then_some(start + opening + 1..start + end)
}

/// The word after `option`, in each command that runs `program`.
fn arguments(text: &str, program: &str, option: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for at in memmem::find_iter(text.as_bytes(), program) {
        let start = at + program.len();
        let command = command_from(ahead(text, start, 400));
        let mut places = command
            .match_indices(option)
            .map(|(place, _)| start + place);
        let Some(place) =
            places.find(|place| option.starts_with(' ') || is_blank(text.as_bytes()[place - 1]))
        else {
            continue;
        };
        found.extend(word_at(text, place + option.len()));
        if program == "sshpass " && place != start {
            // A later -p is ssh's port.
            found.pop();
        }
    }
    found
}

/// Up to the end of one command, which may go on over lines that end in a backslash.
fn command_from(text: &str) -> &str {
    for (at, byte) in text.bytes().enumerate() {
        let ends_line = byte == b'\n' && !text[..at].trim_end_matches('\r').ends_with('\\');
        let is_operator = matches!(byte, b'|' | b'&' | b';') && text[at + 1..].starts_with(' ');
        if ends_line || is_operator {
            return &text[..at];
        }
    }
    text
}

fn word_at(text: &str, start: usize) -> Option<Range<usize>> {
    let near = ahead(text, start, 400);
    let first = near.bytes().next()?;
    if is_quote(first) {
        let length = near[1..].find([first as char, '\n'])?;
        return Some(start + 1..start + 1 + length);
    }
    let length = run_end(near, 0, |byte| byte.is_ascii_graphic() && !is_quote(byte));
    Some(start..start + near[..length].trim_end_matches(';').len())
}
