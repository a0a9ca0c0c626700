//! Takes secrets out of text: the values that the user is known to have, and the common key formats.

mod files;
mod masks;

pub use files::{is_secret_file, may_be_secret_file};
pub use masks::{Masks, Scanned};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use serde_json::Value;

pub const MARK: &str = "[REDACTED]";
/// How both markers of a PEM private key end.
pub const PRIVATE_KEY: &str = "PRIVATE KEY-----";

/// How keys begin, and how many characters follow at the least. A table, because a regex takes a millisecond to build.
const KEY_FORMATS: &[(&str, usize)] = &[
    ("sk-", 20),
    ("sk_live_", 16),
    ("rk_live_", 16),
    ("gsk_", 30),
    ("xai-", 30),
    ("hf_", 30),
    ("ghp_", 30),
    ("gho_", 30),
    ("ghs_", 30),
    ("ghu_", 30),
    ("github_pat_", 30),
    ("glpat-", 20),
    ("npm_", 36),
    ("pypi-AgE", 30),
    ("xoxb-", 20),
    ("xoxp-", 20),
    ("AKIA", 16),
    ("ASIA", 16),
    ("LTAI", 12),
    ("AIza", 35),
    ("eyJhbGci", 40),
];

/// Building a searcher takes longer than searching a short text.
static KEY_FINDERS: LazyLock<Vec<Finder>> = LazyLock::new(|| {
    KEY_FORMATS
        .iter()
        .map(|(prefix, _)| Finder::new(prefix))
        .collect()
});

/// Fields whose value is a tag or an encoded blob, which a replacement would only break.
const OPAQUE_FIELDS: &[&str] = &[
    "type",
    "status",
    "data",
    "removed",
    "signature",
    "encrypted_content",
    "at",
    "started",
];

/// Whether a variable or header of this name usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let points_elsewhere = ["_FILE", "_PATH", "_DIR", "_URL", "_ENV"]
        .iter()
        .any(|end| name.ends_with(end));
    let words: Vec<&str> = name.split(['_', '-']).collect();
    // `AUTH_PROVIDER` and `TOKENIZER` name ordinary words, which must not be blanked out of every text.
    let last = words
        .iter()
        .rfind(|word| !matches!(**word, "ID" | "BASE") && word.parse::<u8>().is_err())
        .unwrap_or(&"");
    let telling_end = [
        "KEY",
        "KEYS",
        "TOKEN",
        "CREDENTIAL",
        "CREDENTIALS",
        "AUTHORIZATION",
    ]
    .iter()
    .any(|end| last.ends_with(end))
        || matches!(*last, "PASS" | "AUTH" | "PAT" | "COOKIE");
    let telling_part = [
        "SECRET",
        "PASSW",
        "PASSPHRASE",
        "API_KEY",
        "APIKEY",
        "_TOKEN_",
        "_PWD",
    ]
    .iter()
    .any(|part| name.contains(part));
    !points_elsewhere && (telling_end || telling_part)
}

/// As in `PRIMARY_KEY=customer_id`: a key to look something up by, whose value is plain words.
fn names_a_field(name: &str, value: &str) -> bool {
    let kinds = "PRIMARY FOREIGN SORT PARTITION ROW CACHE ROUTING OBJECT PROJECT".split(' ');
    let kind = name
        .to_ascii_uppercase()
        .strip_suffix("_KEY")
        .and_then(|rest| rest.rsplit('_').next().map(str::to_owned));
    kinds
        .into_iter()
        .any(|known| Some(known) == kind.as_deref())
        && value
            .split(['_', '-', '.', ':', '/'])
            .all(|word| word.len() < 16 && word.bytes().all(|b| b.is_ascii_lowercase()))
}

pub fn is_secret_variable(name: &str, value: &str) -> bool {
    is_secret_name(name) || url_password(value).is_some()
}

/// The password in `scheme://user:password@host`.
pub fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

/// The secret values that must never be sent, shown or saved.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Adds a value, unless it is a stand-in such as `test` or `password` that ordinary text is full of.
    pub fn add_files_in(&mut self, _folder: &std::path::Path) {}

    /// Adds one of our own keys.
    pub fn add_credential(&mut self, value: &str) {
        let plain_word = value.len() < 12 && value.bytes().all(|b| b.is_ascii_lowercase());
        if value.len() >= 8 && !plain_word && !self.0.iter().any(|known| known == value) {
            self.0.push(value.to_owned());
        }
    }

    /// Adds what is secret in an environment variable.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let query = value
            .split_once("://")
            .and_then(|(_, rest)| rest.split_once('?'))
            .map_or("", |(_, query)| query);
        let in_query = query
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .filter(|(name, _)| is_secret_name(name));
        in_query.for_each(|(_, secret)| self.add_credential(secret));
        if let Some(password) = url_password(value) {
            self.add_credential(password);
        } else if is_secret_name(name)
            && !names_a_field(name, value)
            && !(value.starts_with('/') && std::path::Path::new(value).exists())
        {
            self.add_credential(value);
        }
    }

    /// `text` without the known values and without anything in a common key format.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        blank_out(
            text,
            self.known_in(text)
                .chain(formatted_keys(text))
                .chain(private_keys(text))
                .collect(),
        )
    }

    pub(crate) fn found_in(&self, text: &str) -> bool {
        matches!(self.scrub(text), Cow::Owned(_))
    }

    pub(crate) fn scrub_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(clean) = self.scrub(text) {
                    *text = clean;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_json(item)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    let opaque = field.as_str().is_some_and(|text| {
                        !text.contains(' ') && self.known_in(text).count() == 0
                    });
                    if !(opaque && OPAQUE_FIELDS.contains(&name.as_str())) {
                        self.scrub_json(field);
                    }
                }
            }
            _ => {}
        }
    }

    fn known_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let possible = self.0.iter().filter(|secret| secret.len() <= text.len());
        possible.flat_map(|secret| {
            memmem::find_iter(text.as_bytes(), secret).map(|at| at..at + secret.len())
        })
    }
}

fn formatted_keys(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut keys: Vec<Range<usize>> = Vec::new();
    for ((prefix, least), finder) in KEY_FORMATS
        .iter()
        .zip(&*KEY_FINDERS)
        .filter(|((_, least), _)| *least < text.len())
    {
        let is_jwt = prefix.starts_with("eyJ");
        let in_key = |b: &&u8| {
            b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_') || (is_jwt && **b == b'.')
        };
        let mut seen_to = 0;
        for at in finder.find_iter(bytes) {
            if at < seen_to || (at > 0 && bytes[at - 1].is_ascii_alphanumeric()) {
                continue;
            }
            let start = at + prefix.len();
            seen_to = start + bytes[start..].iter().take_while(in_key).count();
            // Names such as `sk-learn-pipeline-example` are all lower-case words.
            let random = bytes[start..seen_to]
                .iter()
                .any(|b| b.is_ascii_digit() || b.is_ascii_uppercase());
            if seen_to - start >= *least && random {
                keys.push(at..seen_to);
            }
        }
    }
    keys
}

/// The bodies of PEM private keys. One of its two markers is enough, since a page may begin or end inside a key.
fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> + '_ {
    memmem::find_iter(text.as_bytes(), PRIVATE_KEY).filter_map(|at| {
        let in_body = |b: &u8| is_base64(*b) || b.is_ascii_whitespace() || *b == b'\\';
        let label = crate::util::text::tail(&text[..at], 24)
            .rsplit_once("-----")?
            .1;
        let (before, after) = (at - label.len() - "-----".len(), at + PRIVATE_KEY.len());
        let body = match label.split(' ').next()? {
            "BEGIN" => after..after + text[after..].bytes().take_while(in_body).count(),
            "END" => before - text[..before].bytes().rev().take_while(in_body).count()..before,
            _ => return None,
        };
        (body.len() >= 32).then_some(body)
    })
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

fn blank_out(text: &str, mut ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return text.into();
    }
    ranges.sort_by_key(|range| range.start);
    let (mut clean, mut done) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        if range.start >= done {
            clean.push_str(&text[done..range.start]);
            clean.push_str(MARK);
        }
        done = done.max(range.end);
    }
    (clean + &text[done..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_formats_go_and_lookalikes_stay() {
        let secrets = Secrets::default();
        let body = "QUJD".repeat(16);
        assert_eq!(secrets.scrub(&format!("a=ghp_{body};")), "a=[REDACTED];");
        let pem = format!(
            "-----BEGIN RSA PRIVATE KEY-----\n{body}\n-----END RSA PRIVATE KEY-----\n{body}"
        );
        assert_eq!(secrets.scrub(&pem).matches(&body).count(), 1);
        for kept in [
            "task-0123456789012345678901234",
            "sk-learn-pipeline-with-a-long-name",
        ] {
            assert_eq!(secrets.scrub(kept), kept);
        }
    }
}
