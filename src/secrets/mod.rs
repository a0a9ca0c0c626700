//! Keeps secrets from the model, and leaves all other text as it is.
//!
//! One scanner finds them. [`Masks`] gives each a mask that can be turned back, where text enters a
//! conversation, and [`Scanned`] is the proof that it did. [`Secrets::scrub`] removes them for good from errors
//! and traces. The rules are in one file each: `formats`, `private_keys`, `assignments`, `tables`, `urls` and
//! `commands`.

mod assignments;
mod colours;
mod commands;
mod files;
mod formats;
mod masks;
mod names;
mod places;
mod private_keys;
mod scanned;
mod scanner;
mod tables;
mod urls;
mod values;
mod words;

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use files::{is_secret_file, may_be_secret_file};
pub use masks::Masks;
use names::Kind;
pub use scanned::Scanned;
use serde_json::Value;

/// What [`Secrets::scrub`] leaves in a secret's place.
pub const MARK: &str = "[REDACTED]";
/// How every mask begins.
const MASK_START: &str = "[secret-";

/// The secrets that this process knows of by their value.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The agent's own keys and tokens.
    credentials: Vec<String>,
    /// From the user's environment and settings.
    variables: Vec<String>,
    folders: Vec<Arc<Folder>>,
}

struct Folder {
    path: PathBuf,
    values: OnceLock<Vec<String>>,
}

impl Secrets {
    /// Adds one of the agent's own keys or tokens. These are masked even under `--allow secrets`.
    pub fn add_credential(&mut self, value: &str) {
        let value = value.trim();
        // Local servers take stand-ins such as `ollama` or `not-needed`, which ordinary text holds too.
        let is_real = values::is_distinctive(value) || value.len() >= 12;
        if is_real && !self.credentials.iter().any(|known| known == value) {
            self.credentials.push(value.to_owned());
        }
    }

    /// Adds what is secret in a variable, a header or a URL.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        for secret in secrets_in_variable(name, value.trim()) {
            self.add_value(secret);
        }
    }

    /// Adds a secret of the user's, unless it could be an ordinary word, number, name or path.
    pub fn add_value(&mut self, value: &str) {
        let is_new = !self.variables.iter().any(|known| known == value);
        let is_ordinary = !values::is_distinctive(value) || values::is_location(value);
        if is_new && !is_ordinary && !values::is_placeholder(value) {
            self.variables.push(value.to_owned());
        }
    }

    /// Adds the credentials in a folder's secret files, which are read when a text first could hold one.
    pub fn add_files_in(&mut self, folder: &Path) {
        self.folders.push(Arc::new(Folder {
            path: folder.to_owned(),
            values: OnceLock::new(),
        }));
    }

    /// `text` with its secrets removed for good: for errors, traces and history.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.find(text);
        if found.is_empty() {
            return text.into();
        }
        scanner::replaced(text, &found, |_| MARK.to_owned()).into()
    }

    /// [`scrub`](Self::scrub) for each string in `value`. A field's name counts as it does in text.
    pub fn scrub_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(clean) = self.scrub(text) {
                    *text = clean;
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.scrub_json(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    match (field.as_str(), names::kind_of(name)) {
                        (Some(text), Some(kind)) if values::is_secret(kind, name, text) => {
                            *field = MARK.into()
                        }
                        _ => self.scrub_json(field),
                    }
                }
            }
            _ => {}
        }
    }

    /// Whether `text` holds a secret.
    pub fn found_in(&self, text: &str) -> bool {
        !self.find(text).is_empty()
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = scanner::by_shape(text);
        found.extend(scanner::by_value(text, &self.known_values(text)));
        scanner::merged(found)
    }

    /// The values to look for in `text`.
    fn known_values(&self, text: &str) -> Vec<&str> {
        let mut known: Vec<&String> = self.credentials.iter().chain(&self.variables).collect();
        // A plain question has no word that could be a secret, and so it opens no file.
        if text.len() > 4_000 || text.split_whitespace().any(values::is_distinctive) {
            for folder in &self.folders {
                known.extend(
                    folder
                        .values
                        .get_or_init(|| files::values_under(&folder.path)),
                );
            }
        }
        known.into_iter().map(String::as_str).collect()
    }
}

/// Whether commands must not get this variable.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    !secrets_in_variable(name, value.trim()).is_empty()
}

fn secrets_in_variable<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut found: Vec<&str> = scanner::by_shape(value)
        .into_iter()
        .map(|range| &value[range])
        .collect();
    let is_switch = words::is_among(value, "0 1 true false yes no on off") || value.is_empty();
    let is_secret = match names::kind_of(name) {
        None => false,
        Some(Kind::Key) => {
            values::is_distinctive(value) && value.contains(|c: char| c.is_ascii_digit())
                || values::looks_random(value)
        }
        Some(_) => !is_switch,
    };
    // `GOOGLE_APPLICATION_CREDENTIALS` names a file, and `TOKEN_SERVICE` a server.
    let says_where = value.contains("://") || value.starts_with('/') && Path::new(value).exists();
    if is_secret && !says_where {
        // A header's value may begin with its scheme.
        found.push(
            value
                .strip_prefix("Bearer ")
                .or(value.strip_prefix("Basic "))
                .unwrap_or(value),
        );
    }
    found
}
