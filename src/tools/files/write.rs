//! `write_file`. It keeps a file's encoding and line endings, and never replaces work that the model has not seen.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::{Value, json};

use super::commit::{self, IfChanged};
use super::encoding::{self, Form};
use super::seen::ensure_seen;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{parameters, text};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::workspace::change::Change;

pub struct WriteFile;

#[async_trait]
impl Tool for WriteFile {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"path": "string", "content": "string"});
        ToolSpec::new(
            "write_file",
            "Create or replace a whole file.",
            parameters(properties, &["path", "content"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        commit::declare(plan, arguments, cx)
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let change = commit::approved(plan, arguments, cx)?;
        let committed = commit::commit(change, IfChanged::Refuse, cx).await?;
        cx.scope.journal.note_seen(&change.path, committed.version);
        let mut report = committed.report;
        if let Some(encoding) = encoding::named(arguments)? {
            report += &format!(". Its encoding is {}", encoding.name());
        }
        Ok(report.into())
    }
}

fn plan(path: &Path, arguments: &Value, cx: &CallContext) -> Result<Change> {
    let mut before = None;
    if path.exists() {
        let (metadata, content) = commit::present_content(path, cx)?;
        ensure_seen(path, &metadata, cx)?;
        before = Some(content);
    }
    let named = encoding::named(arguments)?;
    let old_bytes = before.as_deref().unwrap_or_default();
    commit::ensure_no_document(path, old_bytes)?;
    let (old_form, old) = Form::decode(old_bytes, named)?;

    let mut content = cx
        .scope
        .masks
        .restore_file(text(arguments, "content")?, &old)?
        .into_owned();
    cx.scope.masks.ensure_no_stand_in(&content, &old)?;
    if old.contains('\n') {
        content = encoding::with_endings(&content, encoding::uses_crlf(old.as_bytes()));
    }
    let form = new_form(old_form, named, &content)?;
    if form.has_bom {
        content = content.trim_start_matches('\u{feff}').to_owned();
    }

    Ok(Change {
        path: path.to_owned(),
        before,
        after: form.encode(&content)?,
    })
}

/// The old file's form, unless the call names another encoding.
fn new_form(old: Form, named: Option<&'static Encoding>, content: &str) -> Result<Form> {
    ensure!(
        old.encoding == UTF_8 || !content.contains('\u{fffd}'),
        "the file is not UTF-8, and this would destroy the characters that you could not read; to read them, {}",
        encoding::NAME_IT
    );
    match named {
        Some(encoding) if encoding != old.encoding => Ok(Form {
            encoding,
            has_bom: encoding == UTF_16LE || encoding == UTF_16BE,
        }),
        None if old.is_unknown() => bail!(
            "the file is not UTF-8, so nothing was written. To keep its encoding, {}; \"utf-8\" converts it",
            encoding::NAME_IT
        ),
        _ => Ok(old),
    }
}
