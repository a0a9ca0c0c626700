//! `edit_file`. An exact match shows that the model knows the text, whoever changed the rest of the file.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use memchr::memmem;
use serde_json::{Value, json};

use super::commit::{self, IfChanged};
use super::encoding::{self, Form, with_endings};
use super::near_miss::{self, line_of};
use super::seen;
use crate::secrets::Masks;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{parameters, text};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::workspace::change::Change;

/// How much on each side of the matches is scanned for a secret that one of them is a part of.
const CONTEXT: usize = 16 << 10;

pub struct EditFile;

#[async_trait]
impl Tool for EditFile {
    fn spec(&self) -> ToolSpec {
        let properties =
            json!({"path": "string", "old": "string", "new": "string", "all": "boolean"});
        ToolSpec::new(
            "edit_file",
            "Change part of a file: `old` must match once, unless `all`.",
            parameters(properties, &["path", "old", "new"]),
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
        let committed = commit::commit(change, IfChanged::KeepBoth, cx).await?;
        // An edit shows the model nothing of what others changed, so a later rewrite must still read first.
        let version = if committed.was_seen {
            committed.version
        } else {
            seen::UNSEEN.to_owned()
        };
        cx.scope.journal.note_seen(&change.path, version);
        Ok(committed.report.into())
    }
}

fn plan(path: &Path, arguments: &Value, cx: &CallContext) -> Result<Change> {
    let masks = &cx.scope.masks;
    let (_, before) = commit::present_content(path, cx)?;
    commit::ensure_no_document(path, &before)?;
    let (form, content) = Form::decode(&before, encoding::named(arguments)?)?;
    let asked_old = text(arguments, "old")?;
    let asked_new = text(arguments, "new")?;
    ensure!(
        !asked_old.is_empty(),
        "`old` is empty; give the text to replace"
    );
    ensure!(
        !form.is_unknown() || (asked_old.is_ascii() && asked_new.is_ascii()),
        "the file is not UTF-8, so nothing was written; {}",
        encoding::NAME_IT
    );
    let old = masks.restore_to_match(asked_old, &content);
    let new = masks.restore_file(asked_new, &content)?;

    // A file may mix both endings, so both spellings are tried, the file's usual one first.
    let mut crlf = encoding::uses_crlf(content.as_bytes());
    let mut places = matches(&content, &with_endings(&old, crlf), masks);
    if places.is_empty() && old.contains('\n') {
        crlf = !crlf;
        places = matches(&content, &with_endings(&old, crlf), masks);
    }
    if places.is_empty() {
        let shown = masks.scan(content);
        bail!(
            "`old` is not in the file. {}",
            near_miss::explain(&shown, asked_old)
        );
    }
    if arguments["all"] != true {
        ensure_unique(&content, &places)?;
    }
    // In GBK and its like, the second byte of a character may look like ASCII.
    let splits_a_character = |place: &Range<usize>| {
        let unread = content[..place.start]
            .chars()
            .rev()
            .take_while(|c| !c.is_ascii());
        unread.count() % 2 == 1 && content.as_bytes()[place.start] >= b'@'
    };
    ensure!(
        !form.is_unknown() || !places.iter().any(splits_a_character),
        "the file is not UTF-8, and `old` may begin inside a character; {}",
        encoding::NAME_IT
    );

    let edited = replaced(&content, &places, &with_endings(&new, crlf));
    masks.ensure_no_stand_in(&edited, &content)?;
    Ok(Change {
        path: path.to_owned(),
        after: form.encode(&edited)?,
        before: Some(before),
    })
}

/// Where `old` is. A match that cuts into a secret does not count: the model saw a mask there.
fn matches(content: &str, old: &str, masks: &Masks) -> Vec<Range<usize>> {
    let mut places: Vec<Range<usize>> = memmem::find_iter(content.as_bytes(), old)
        .map(|at| at..at + old.len())
        .collect();
    let (Some(first), Some(last)) = (places.first(), places.last()) else {
        return places;
    };
    let start = content.floor_char_boundary(first.start.saturating_sub(CONTEXT));
    let end = content.ceil_char_boundary(last.end + CONTEXT);
    let secrets = masks.find(&content[start..end]);
    let is_inside = |at: usize| {
        let next = secrets.partition_point(|secret| start + secret.end <= at);
        secrets
            .get(next)
            .is_some_and(|secret| start + secret.start < at)
    };
    places.retain(|place| !is_inside(place.start) && !is_inside(place.end));
    places
}

fn ensure_unique(content: &str, places: &[Range<usize>]) -> Result<()> {
    let first = &places[0];
    // `aa` is twice in `aaa`, though only one of the two could be replaced.
    let from = content.ceil_char_boundary(first.start + 1);
    let overlap = &content[from..content
        .floor_char_boundary(first.end + first.len() - 1)
        .max(from)];
    let overlapping = overlap.find(&content[first.clone()]).map(|at| from + at);
    let Some(second) = overlapping.or(places.get(1).map(|place| place.start)) else {
        return Ok(());
    };
    bail!(
        "`old` matches {} times (lines {} and {}{}); add neighbouring text to make it unique, or set `all`",
        places.len().max(2),
        line_of(content, first.start),
        line_of(content, second),
        if places.len() > 2 { " first" } else { "" }
    )
}

fn replaced(content: &str, places: &[Range<usize>], new: &str) -> String {
    let mut edited = String::with_capacity(content.len() + new.len());
    let mut done = 0;
    for place in places {
        edited += &content[done..place.start];
        edited += new;
        done = place.end;
    }
    edited + &content[done..]
}
