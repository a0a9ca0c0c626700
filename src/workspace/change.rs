//! A change to one file.

use std::path::PathBuf;

/// What a tool is about to do to a file.
pub struct Change {
    /// The file, with links resolved.
    pub path: PathBuf,
    /// `None` for a new file.
    pub before: Option<Vec<u8>>,
    /// The whole new content.
    pub after: Vec<u8>,
}

impl Change {
    pub(crate) fn diff(&self) -> String {
        let before = String::from_utf8_lossy(self.before.as_deref().unwrap_or_default());
        let after = String::from_utf8_lossy(&self.after);
        let mut settings = similar::TextDiff::configure();
        settings
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&*before, &*after)
            .unified_diff()
            .to_string()
    }
}
