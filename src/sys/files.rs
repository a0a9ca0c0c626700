//! Files: their modes, owners and links.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// Whether the file was removed after it was opened.
pub fn is_removed(metadata: &Metadata) -> bool {
    metadata.nlink() == 0
}
