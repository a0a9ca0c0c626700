//! `write_file` and `edit_file`. A write is atomic, keeps the file's mode, BOM and line endings, and never
//! replaces a file that changed after the model read it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use memchr::memmem;
use serde_json::{Value, json};

use super::{path_of, regular_file, version};
use crate::secrets::MARK;
use crate::types::effect::Effect;

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{parameters, text};
use crate::types::model::ToolSpec;
use crate::util::disk;
use crate::workspace::change::Change;
use crate::workspace::real_path;

const BOM: &[u8] = "\u{feff}".as_bytes();
const LARGEST: u64 = 64 << 20;

pub struct WriteFile;

#[async_trait]
impl Tool for WriteFile {
    fn spec(&self) -> ToolSpec {
        let properties = parameters(
            json!({"path": "string", "content": "string"}),
            &["path", "content"],
        );
        ToolSpec::new("write_file", "Create or replace a whole file.", properties)
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        declare(arguments, cx, rewritten)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        apply(plan(arguments, cx, rewritten)?, cx)
    }
}

pub struct EditFile;

#[async_trait]
impl Tool for EditFile {
    fn spec(&self) -> ToolSpec {
        let properties = parameters(
            json!({"path": "string", "old": "string", "new": "string"}),
            &["path", "old", "new"],
        );
        ToolSpec::new(
            "edit_file",
            "Change part of a file: `old` must match exactly once.",
            properties,
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        declare(arguments, cx, edited)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        apply(plan(arguments, cx, edited)?, cx)
    }
}

/// A file's new content, from its present one.
type Rewrite = fn(Option<&[u8]>, &Value) -> Result<Vec<u8>>;

fn declare(arguments: &Value, cx: &CallContext, rewrite: Rewrite) -> Result<Effect> {
    let (path, workspace) = (real_path(&path_of(arguments, cx)), cx.workspace());
    let off_limits = (workspace.is_secret(&path) || !workspace.contains(&path))
        && !cx.scope.has(&crate::types::rights::Right::All);
    match plan(arguments, cx, rewrite) {
        // Whether some text occurs in a file that may not be read is itself a secret.
        Err(_) if off_limits => Ok(Effect::Write(Change {
            path,
            before: None,
            after: Vec::new(),
        })),
        planned => planned.map(Effect::Write),
    }
}

fn plan(arguments: &Value, cx: &CallContext, rewrite: Rewrite) -> Result<Change> {
    let path = real_path(&path_of(arguments, cx));
    ensure!(
        !text(arguments, "path")?.ends_with('/'),
        "`path` must name a file; its folders are made as needed"
    );
    let before = path
        .exists()
        .then(|| present_content(&path, cx))
        .transpose()?;
    let after = rewrite(before.as_deref(), arguments)?;
    let marks = |bytes: &[u8]| memmem::find_iter(bytes, MARK).count();
    let old = String::from_utf8_lossy(before.as_deref().unwrap_or_default());
    if marks(&after) > marks(old.as_bytes())
        && (cx.scope.masks.count() > 0 || cx.scope.secrets.found_in(&old))
    {
        bail!(
            "{MARK} stands for a secret, which writing the mark would destroy; edit the text around it, or copy with a command"
        );
    }
    let garbles = matches!(old, std::borrow::Cow::Owned(_))
        && memmem::find(&after, "\u{fffd}".as_bytes()).is_some();
    ensure!(
        !garbles,
        "the file is not UTF-8, and this would destroy the characters that you could not read; convert it first"
    );
    Ok(Change {
        path,
        before,
        after,
    })
}

fn present_content(path: &Path, cx: &CallContext) -> Result<Vec<u8>> {
    let meta = regular_file(path, cx)?;
    ensure!(
        meta.len() <= LARGEST,
        "the file is over {} MB; change it with a command",
        LARGEST >> 20
    );
    ensure!(
        !meta.permissions().readonly(),
        "the file is marked read-only"
    );
    // Noted now if the model never read it, so that a change while the user looks at the diff is noticed too.
    let seen = cx.scope.journal.seen_version(path);
    ensure!(
        seen.is_none_or(|seen| seen == version(&meta)),
        "the file has changed since you read it; read it again first"
    );
    cx.scope.journal.note_seen(path, version(&meta));
    let content = fs::read(path)?;
    ensure!(
        !content.starts_with(&[0xff, 0xfe]) && !content.starts_with(&[0xfe, 0xff]),
        "the file is UTF-16; only UTF-8 can be written"
    );
    Ok(content)
}

fn apply(change: Change, cx: &CallContext) -> Result<Output> {
    let shown = cx.workspace().relative(&change.path).display();
    let written = change
        .path
        .parent()
        .map_or(Ok(()), |folder| Ok(fs::create_dir_all(folder)?))
        .and_then(|()| disk::replace(&change.path, &change.after, disk::ORDINARY));
    written.with_context(|| format!("cannot write {shown}"))?;
    cx.scope
        .journal
        .note_seen(&change.path, version(&change.path.metadata()?));
    let endings = if uses_crlf(&change.after) {
        ", CRLF line endings"
    } else {
        ""
    };
    Ok(format!(
        "{} {shown} ({} bytes{endings})",
        if change.before.is_some() {
            "Changed"
        } else {
            "Created"
        },
        change.after.len()
    )
    .into())
}

fn uses_crlf(content: &[u8]) -> bool {
    memmem::find_iter(content, "\r\n").count() * 2 > memchr::memchr_iter(b'\n', content).count()
}

fn with_endings(text: &str, crlf: bool) -> String {
    let plain = text.replace("\r\n", "\n");
    if crlf {
        plain.replace('\n', "\r\n")
    } else {
        plain
    }
}

fn rewritten(before: Option<&[u8]>, arguments: &Value) -> Result<Vec<u8>> {
    let (before, content) = (before.unwrap_or_default(), text(arguments, "content")?);
    let content = if before.contains(&b'\n') {
        with_endings(content, uses_crlf(before))
    } else {
        content.to_owned()
    };
    let bom = if before.starts_with(BOM) && !content.starts_with('\u{feff}') {
        BOM
    } else {
        b""
    };
    Ok([bom, content.as_bytes()].concat())
}

fn edited(before: Option<&[u8]>, arguments: &Value) -> Result<Vec<u8>> {
    let before = before.context("there is no such file; write_file creates one")?;
    let (old, new) = (text(arguments, "old")?, text(arguments, "new")?);
    ensure!(!old.is_empty(), "`old` is empty; give the text to replace");
    ensure!(
        new.is_ascii() || str::from_utf8(before).is_ok(),
        "the file is not UTF-8, so only ASCII can be put into it"
    );
    // A file may mix both endings, so both spellings are tried, the file's usual one first.
    let usual = uses_crlf(before);
    let spelled = [usual, !usual].map(|crlf| (with_endings(old, crlf), crlf));
    let Some((at, old, crlf)) = spelled
        .iter()
        .find_map(|(old, crlf)| Some((memmem::find(before, old.as_bytes())?, old, *crlf)))
    else {
        bail!("`old` is not in the file. {}", hint(before, old));
    };
    if let Some(next) = memmem::find(&before[at + 1..], old.as_bytes()) {
        let line = |at: usize| memchr::memchr_iter(b'\n', &before[..at]).count() + 1;
        bail!(
            "`old` matches more than once (lines {} and {}); add neighbouring text to make it unique",
            line(at),
            line(at + 1 + next)
        );
    }
    Ok([
        &before[..at],
        with_endings(new, crlf).as_bytes(),
        &before[at + old.len()..],
    ]
    .concat())
}

fn hint(content: &[u8], old: &str) -> String {
    let first = old
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
        .unwrap_or(old);
    match String::from_utf8_lossy(content)
        .lines()
        .position(|line| line.contains(first))
    {
        _ if old.contains(MARK) => {
            format!("{MARK} stands for a secret; match the text beside it instead")
        }
        Some(index) => format!(
            "Its first line is at line {}; read from there and copy the text exactly, spaces included",
            index + 1
        ),
        None => "Read the file again and copy the text exactly".into(),
    }
}
