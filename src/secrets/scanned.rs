//! The type that keeps unscanned text out of a request.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// Text that has passed the scanner. [`Masks::scan`](super::Masks::scan) makes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scanned(String);

impl Scanned {
    /// For the program's or the model's own words, and for pieces of text that was scanned.
    pub fn trusted(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text, with its masks.
    pub fn into_string(self) -> String {
        self.0
    }
}

impl Deref for Scanned {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Scanned {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<'a> From<&'a Scanned> for Cow<'a, str> {
    fn from(text: &'a Scanned) -> Self {
        Cow::Borrowed(&text.0)
    }
}
