//! Masks.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{MARK, Secrets};

/// Text that has passed the scanner.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Scanned(String);

impl Scanned {
    /// For the program's or the model's own words, and pieces of scanned text.
    pub fn trusted(text: impl Into<String>) -> Self {
        Self(text.into())
    }
    /// The text.
    pub fn into_string(self) -> String {
        self.0
    }
}
impl std::ops::Deref for Scanned {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}
impl std::fmt::Display for Scanned {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Masks(Arc<Secrets>, AtomicUsize);

impl Masks {
    pub fn new(secrets: Arc<Secrets>, _salt: u64, _reveal: bool) -> Self {
        Self(secrets, 0.into())
    }
    pub fn scan(&self, text: String) -> Scanned {
        match self.0.scrub(&text) {
            Cow::Owned(masked) => {
                self.1.fetch_add(1, Relaxed);
                Scanned(masked)
            }
            Cow::Borrowed(_) => Scanned(text),
        }
    }
    pub fn scan_input(&self, text: String) -> Scanned {
        self.scan(text)
    }
    pub fn restore_answer<'a>(&self, answer: &'a str) -> Cow<'a, str> {
        answer.into()
    }
    pub fn mask_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        (self.count() > 0 && text.contains(MARK)).then_some(MARK)
    }
    pub fn count(&self) -> usize {
        self.1.load(Relaxed)
    }
}

impl<'a> From<&'a Scanned> for Cow<'a, str> {
    fn from(text: &'a Scanned) -> Self {
        Cow::Borrowed(text)
    }
}
