//! Whether the model knows a file as it is now. If not, replacing it would lose someone's work.

use std::fs::Metadata;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::sys;
use crate::tool::CallContext;

/// Stands in the journal for a version that the model has not seen.
pub const UNSEEN: &str = "unseen";

pub fn ensure_seen(path: &Path, metadata: &Metadata, cx: &CallContext) -> Result<()> {
    if let Some(seen) = cx.scope.journal.seen_version(path) {
        ensure!(
            seen == sys::files::version(metadata),
            "the file has changed since you read it; read it again first"
        );
        return Ok(());
    }
    // A file that the model never read may still be one that it knows, from `cat` or from its own command.
    let mut session_began = cx.scope.started;
    if let Some(log) = cx.scope.journal.path()
        && let Ok(created) = log.metadata().and_then(|log| log.created())
    {
        session_began = session_began.min(created);
    }
    let modified = metadata.modified()?;
    // A time in the future is another machine's clock, and says nothing of this session.
    let is_recent = session_began < modified && modified.elapsed().is_ok();
    ensure!(
        !is_recent || cx.scope.checkpoints.is_as_a_call_left_it(path),
        "the file has changed since this session began; read it with read_file first"
    );
    Ok(())
}
