//! Calls, diffs and plans in the shapes that an editor shows.

use std::path::Path;

use serde_json::{Value, json};

use crate::types::effect::{Action, Kind};
use crate::types::message::CallStatus;
use crate::types::reply::ToolCall;
use crate::util::text;

/// An editor needs an id that is unique in the session, and some providers use the same at every step.
pub fn new_id() -> String {
    format!("call-{:016x}", fastrand::u64(..))
}

/// The fields that a `tool_call` update and a request for permission share.
pub fn describe(id: &str, call: &ToolCall, action: &Action, folder: &Path) -> Value {
    let kind = match action.kind {
        Kind::Read => "read",
        Kind::Edit => "edit",
        Kind::Execute => "execute",
        Kind::Fetch => "fetch",
        Kind::Delegate => "think",
        Kind::Remember | Kind::Other => "other",
    };
    let mut locations = Vec::new();
    for path in &action.paths {
        locations.push(json!({"path": path.to_string_lossy()}));
    }
    json!({
        "toolCallId": id,
        "title": title(call, action, folder),
        "kind": kind,
        "locations": locations,
        "rawInput": call.arguments,
        "content": diffs(action),
    })
}

fn title(call: &ToolCall, action: &Action, folder: &Path) -> String {
    // Whole, since this may be all that the user sees of what they approve.
    if let Some(command) = &action.command {
        return text::printable(command).into_owned();
    }
    let subject = if let Some(url) = &action.url {
        url.clone()
    } else if let Some(path) = action.paths.first() {
        path.strip_prefix(folder)
            .unwrap_or(path)
            .display()
            .to_string()
    } else {
        text::one_line(&call.arguments.to_string(), 100)
    };
    text::printable(format!("{} {subject}", call.name).trim_end()).into_owned()
}

pub fn status(status: CallStatus) -> &'static str {
    match status {
        CallStatus::Ok => "completed",
        CallStatus::Error | CallStatus::Denied => "failed",
    }
}

pub fn text_content(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": text}})
}

/// Output in a code fence, so that the editor does not take it for Markdown and, say, load an image that it names.
pub fn output_content(output: &str) -> Value {
    let longest_run = output.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    text_content(&format!(
        "{fence}\n{}\n{fence}",
        output.trim_end_matches('\n')
    ))
}

/// One diff for each hunk of an edit.
pub fn diffs(action: &Action) -> Vec<Value> {
    let (Some(path), Some(diff)) = (action.paths.first(), &action.diff) else {
        return Vec::new();
    };
    let mut diffs = Vec::new();
    for hunk in hunks(diff) {
        // The protocol marks a new file by having no old text.
        let old = if hunk.old.is_empty() {
            None
        } else {
            Some(hunk.old)
        };
        diffs.push(json!({"type": "diff", "path": path.to_string_lossy(), "oldText": old, "newText": hunk.new}));
    }
    diffs
}

#[derive(Default)]
struct Hunk {
    old: String,
    new: String,
}

/// The text before and after, for each hunk of a unified diff.
fn hunks(diff: &str) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut lines = diff.split_inclusive('\n').peekable();
    while let Some(mut line) = lines.next() {
        if line.starts_with("@@") {
            hunks.push(Hunk::default());
            continue;
        }
        // "\ No newline at end of file" takes back the line break before it.
        if lines.next_if(|next| next.starts_with('\\')).is_some() {
            line = line.strip_suffix('\n').unwrap_or(line);
        }
        let (Some(hunk), Some((sign, text))) = (hunks.last_mut(), line.split_at_checked(1)) else {
            continue;
        };
        if sign != "+" {
            hunk.old.push_str(text);
        }
        if sign != "-" {
            hunk.new.push_str(text);
        }
    }
    hunks
}

/// The entries of a checklist whose lines begin with `[x]`, `[>]` or `[ ]`.
pub fn plan_entries(plan: &str) -> Vec<Value> {
    let mut entries = Vec::new();
    for line in plan.lines() {
        let (status, step) = match line.split_at_checked(3) {
            Some(("[x]" | "[X]", step)) => ("completed", step),
            Some(("[>]", step)) => ("in_progress", step),
            Some(("[ ]", step)) => ("pending", step),
            _ => ("pending", line),
        };
        entries.push(json!({"content": step.trim(), "priority": "medium", "status": status}));
    }
    entries
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn a_hunk_gives_back_both_texts(old in "([-+@ \\\\a好]{0,3}\r?\n){0,4}[a-]{0,2}", new in "([-+@ \\\\a好]{0,3}\r?\n){0,4}[a+]{0,2}") {
            prop_assume!(old != new);
            let diff = similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(9).to_string();
            let hunks = super::hunks(&diff);
            prop_assert_eq!(hunks.len(), 1);
            prop_assert_eq!((&hunks[0].old, &hunks[0].new), (&old, &new));
        }
    }
}
