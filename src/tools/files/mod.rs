//! The file tools. Each declares the path that it touches; the policy decides whether it may.

mod read;
mod search;
mod write;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use read::ReadFile;
pub use search::{ListFiles, SearchFiles};
use serde_json::Value;
pub use write::{EditFile, WriteFile};

use crate::tool::CallContext;

/// The `path` argument, made absolute. It is the workspace if left out.
fn path_of(arguments: &Value, cx: &CallContext) -> PathBuf {
    cx.workspace()
        .absolute(super::optional_text(arguments, "path").unwrap_or("."))
}

/// Opening a pipe or a device could block for ever.
fn regular_file(path: &Path, cx: &CallContext) -> Result<Metadata> {
    let shown = cx.workspace().relative(path).display();
    let meta = path
        .metadata()
        .with_context(|| format!("cannot open {shown}"))?;
    ensure!(!meta.is_dir(), "{shown} is a folder; use list_files");
    ensure!(meta.is_file(), "{shown} is not a regular file");
    Ok(meta)
}

fn version(meta: &Metadata) -> String {
    format!("{}:{}.{}", meta.len(), meta.mtime(), meta.mtime_nsec())
}
