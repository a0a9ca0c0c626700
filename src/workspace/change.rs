//! A change to one file.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::Duration;

use memchr::memmem;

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
        let before = as_text(self.before.as_deref().unwrap_or_default());
        let after = as_text(&self.after);
        similar::TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(&*before, &*after)
            .unified_diff()
            .to_string()
    }

    /// The same change to `present`, in which someone has changed other lines. `None` if these lines are not
    /// there as they were, once.
    pub(crate) fn applied_to(&self, present: &[u8]) -> Option<Vec<u8>> {
        let before = self.before.as_deref()?;
        let after = self.after.as_slice();
        let same_start = before.iter().zip(after).take_while(|(a, b)| a == b).count();
        let from_the_end = before[same_start..]
            .iter()
            .rev()
            .zip(after[same_start..].iter().rev());
        let same_end = from_the_end.take_while(|(a, b)| a == b).count();

        // Whole lines, with the line break on each side.
        let start = memchr::memrchr(b'\n', &before[..same_start]).unwrap_or(0);
        let kept = &before[before.len() - same_end..];
        let kept = memchr::memchr(b'\n', kept).map_or(0, |end| same_end - end - 1);
        let old_lines = &before[start..before.len() - kept];
        let new_lines = &after[start..after.len() - kept];

        let at = only_place(old_lines, present)?;
        only_place(old_lines, before)?;
        let end = at + old_lines.len();
        let begins_a_line = at == 0 || old_lines.starts_with(b"\n");
        let ends_a_line = end == present.len() || old_lines.ends_with(b"\n");
        (begins_a_line && ends_a_line)
            .then(|| [&present[..at], new_lines, &present[end..]].concat())
    }
}

fn only_place(part: &[u8], content: &[u8]) -> Option<usize> {
    let at = memmem::find(content, part)?;
    (memmem::rfind(content, part) == Some(at)).then_some(at)
}

/// UTF-8, unless a byte order mark says otherwise.
fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

#[cfg(test)]
mod tests {
    use super::Change;

    #[test]
    fn a_change_is_carried_over_only_to_lines_that_are_as_they_were() {
        let change = Change {
            path: "list".into(),
            before: Some(b"a\nb 1\nc\n".to_vec()),
            after: b"a\nb 2\nc\n".to_vec(),
        };
        for (present, merged) in [
            ("new\nA\nb 1\nC\n", Some("new\nA\nb 2\nC\n")),
            ("a\nb 1 and more\nc\n", None),
            ("a\n# b 1\nc\n", None),
            ("a\nb 1\nb 1\nc\n", None),
            ("", None),
        ] {
            assert_eq!(
                change.applied_to(present.as_bytes()).as_deref(),
                merged.map(str::as_bytes),
                "{present:?}"
            );
        }
    }
}
