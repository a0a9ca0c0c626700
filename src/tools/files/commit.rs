//! What `write_file` and `edit_file` share: working out a change, and making exactly the one that was approved.
//!
//! Writers that meet lose nothing. Each holds a lock on the file's folder while it compares the file with what its
//! change was worked out from, and replaces it.

use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::encoding::{self, uses_crlf};
use super::paths::{path_of, regular_file};
use super::seen::ensure_seen;
use crate::documents;
use crate::policy::{self, Verdict};
use crate::sys;
use crate::tool::CallContext;
use crate::tools::text;
use crate::types::effect::Effect;
use crate::util::disk::{self, Draft};
use crate::workspace::change::Change;
use crate::workspace::real_path;

const LARGEST: u64 = 64 << 20;

/// Works out the change to the file at this path that the arguments ask for.
pub type Plan = fn(&Path, &Value, &CallContext) -> Result<Change>;

pub fn declare(plan: Plan, arguments: &Value, cx: &CallContext) -> Result<Effect> {
    ensure!(
        !text(arguments, "path")?.ends_with('/'),
        "`path` must name a file; its folders are made as needed"
    );
    let path = real_path(&path_of(arguments, cx));
    let reading = policy::judge("read_file", &Effect::Read(path.clone()), &cx.scope, &cx.run);
    match plan(&path, arguments, cx) {
        Ok(change) => Ok(Effect::Write(change)),
        Err(error) if matches!(reading, Verdict::Allow(_)) => Err(error),
        // Whether some text occurs in a file that may not be read is itself a secret. The error waits for approval.
        Err(_) => Ok(Effect::Write(Change {
            path,
            before: None,
            after: Vec::new(),
        })),
    }
}

/// The change that was approved, or the error that `declare` held back.
pub fn approved<'a>(plan: Plan, arguments: &Value, cx: &'a CallContext) -> Result<&'a Change> {
    let Effect::Write(change) = &*cx.effect else {
        bail!("no change was approved");
    };
    if change.before.is_none() && change.after.is_empty() {
        let planned = plan(&change.path, arguments, cx)?;
        ensure!(
            planned.before.is_none() && planned.after.is_empty(),
            CHANGED
        );
    }
    Ok(change)
}

/// The content of a file that is to be changed.
pub fn present_content(path: &Path, cx: &CallContext) -> Result<(Metadata, Vec<u8>)> {
    let metadata = regular_file(path, cx)?;
    ensure!(
        metadata.len() <= LARGEST,
        "the file is over {} MB; change it with a command",
        LARGEST >> 20
    );
    ensure!(
        !metadata.permissions().readonly(),
        "the file is marked read-only"
    );
    Ok((metadata, fs::read(path)?))
}

/// `read_file` shows these as text, but text cannot be put back into them.
pub fn ensure_no_document(path: &Path, content: &[u8]) -> Result<()> {
    let is_packed =
        content.starts_with(b"%PDF") || encoding::is_binary(&content[..content.len().min(8 << 10)]);
    ensure!(
        !(is_packed && documents::is_document(&path.to_string_lossy(), content)),
        "this is a PDF, Word or Excel file, which text would destroy; change it with a script"
    );
    Ok(())
}

const CHANGED: &str =
    "someone changed the file just now, so nothing was written; read it again first";

/// What to do if the file is no longer as the change found it.
#[derive(Clone, Copy, PartialEq)]
pub enum IfChanged {
    Refuse,
    /// Change the same lines, if nobody else has touched them.
    KeepBoth,
}

pub struct Committed {
    /// For the model.
    pub report: String,
    /// Whether the model knew the content that was replaced.
    pub was_seen: bool,
    pub version: String,
}

pub async fn commit(change: &Change, if_changed: IfChanged, cx: &CallContext) -> Result<Committed> {
    let path = &change.path;
    let shown = cx.workspace().relative(path).display();
    let cannot_write = || format!("cannot write {shown}");
    // A link that was made after the approval would lead the write elsewhere.
    ensure!(real_path(path) == *path, CHANGED);
    let folder = path.parent().with_context(cannot_write)?;
    fs::create_dir_all(folder).with_context(cannot_write)?;
    let _lock = lock(folder).await;

    let mut old = None;
    let mut present = None;
    if path.exists() {
        let (metadata, content) = present_content(path, cx)?;
        old = Some(metadata);
        present = Some(content);
    }
    let was_seen = old
        .as_ref()
        .is_none_or(|old| ensure_seen(path, old, cx).is_ok());
    let merged;
    let content = if present == change.before {
        &change.after
    } else {
        log::debug!("{shown} changed between the plan and the write");
        ensure!(if_changed == IfChanged::KeepBoth, CHANGED);
        merged = present
            .and_then(|present| change.applied_to(&present))
            .context(CHANGED)?;
        &merged
    };
    replace(path, content, old.as_ref()).with_context(cannot_write)?;

    let verb = if old.is_some() { "Changed" } else { "Created" };
    let endings = if uses_crlf(content) {
        ", CRLF line endings"
    } else {
        ""
    };
    let mut report = format!("{verb} {shown} ({} bytes{endings})", content.len());
    // Writing through the link could change a file outside the workspace, such as one in pnpm's store.
    if old.as_ref().is_some_and(sys::files::has_other_names) {
        let note = format!("{shown} was a hard link; its other names keep the old content");
        cx.warn(&note);
        report += &format!(". {note}");
    }
    Ok(Committed {
        report,
        was_seen,
        version: sys::files::version(&path.metadata()?),
    })
}

/// Waits for other writers, until the gate's timeout. Where a folder cannot be locked, the comparison alone protects.
async fn lock(folder: &Path) -> Option<File> {
    let file = File::open(folder).ok()?;
    loop {
        match file.try_lock() {
            Ok(()) => return Some(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(2)).await,
            Err(TryLockError::Error(error)) => {
                log::debug!("cannot lock {}: {error}", folder.display());
                return None;
            }
        }
    }
}

/// In one step, unless that cannot be done for a file that is there: it belongs to someone else, its folder is
/// read-only, or it is mounted into a container.
fn replace(path: &Path, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    let may_overwrite = old.is_some_and(|old| !sys::files::has_other_names(old));
    let published = match Draft::new(path, content, disk::ORDINARY) {
        Ok(draft) if !draft.has_same_owner && may_overwrite => return overwrite(path, content),
        Ok(draft) => {
            // Writing the draft took time, and the user's editor takes no lock.
            let now = path.metadata().ok();
            if now.as_ref().map(sys::files::version) != old.map(sys::files::version) {
                return Err(io::Error::other(CHANGED));
            }
            draft.publish()
        }
        Err(error) => Err(error),
    };
    match published {
        Err(error)
            if may_overwrite
                && matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
                ) =>
        {
            overwrite(path, content)
        }
        published => published,
    }
}

fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    log::debug!(
        "{} cannot be replaced, so it is written in place",
        path.display()
    );
    let mut file = OpenOptions::new().write(true).open(path)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.sync_data()
}
