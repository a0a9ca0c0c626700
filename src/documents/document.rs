//! What the readers return, and the words that they share for a file that cannot be read.

use serde::{Deserialize, Serialize};

use super::sheet::Sheet;

pub const LOCKED: &str = "it is locked with a password; save a copy without one";
pub const BROKEN: &str = "it is broken or cut short";

/// What was read from a file.
#[derive(Default, Serialize, Deserialize)]
pub struct Document {
    /// A PDF has a `[Page N]` line before each page. A workbook is CSV, with a `[Sheet …]` line before each sheet.
    pub text: String,
    /// The cells of a workbook. Empty for anything else.
    pub sheets: Vec<Sheet>,
    /// What the user should know was left out or replaced. Each names the file.
    pub warnings: Vec<String>,
    /// Stray bytes were replaced with U+FFFD.
    pub lossy: bool,
}

impl Document {
    pub fn of_text(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}
