//! Words a request for approval, and reads the answer.

use std::path::Path;

use super::style::{self, Paint};
use super::{calls, highlight, wrap};
use crate::types::effect::Kind;
use crate::types::event::{Approval, Decision, Reason};
use crate::util::text;

pub enum Answer {
    Decided(Decision),
    /// Always, and in later runs too.
    Saved,
}

/// All that the call would do. Nothing is shortened, since this is what the user agrees to.
pub fn details(approval: &Approval, folder: &Path, width: usize, paint: Paint) -> String {
    let action = &approval.action;
    let wish = format!("The agent wants to {}", wish(approval, folder));
    let mut lines = vec![bold(&wish, width, paint)];
    if let Some(description) = &action.description {
        lines.push(wrap::plain(&text::one_line(description, 100), 0, width));
    }
    if let Some(diff) = &action.diff {
        for line in text::printable(diff).lines() {
            lines.push(format!("  {}", highlight::diff_line(line, paint)));
        }
    } else if action.paths.is_empty() {
        let arguments = format!("{:#}", approval.call.arguments);
        let detail = action
            .command
            .as_ref()
            .or(action.url.as_ref())
            .unwrap_or(&arguments);
        for line in text::printable(detail).lines() {
            lines.push(format!("  {line}"));
        }
    }
    if let Some(reason) = &approval.reason {
        let reason = text::printable(&explain(reason)).into_owned();
        lines.push(paint.apply(style::BAD, &wrap::plain(&reason, 0, width)));
    }
    // The first line may have scrolled away by now.
    lines.push(bold(&reminder(approval, folder), width, paint));
    lines.join("\n") + "\n"
}

fn bold(words: &str, width: usize, paint: Paint) -> String {
    let spans = [(style::BOLD, text::printable(words).into_owned())];
    wrap::rows(&spans, width, paint).join("\n")
}

fn wish(approval: &Approval, folder: &Path) -> String {
    let paths = calls::paths(&approval.action, folder);
    match approval.action.kind {
        Kind::Read => format!("read {paths}"),
        Kind::Edit => format!("write {paths}"),
        Kind::Execute if approval.rights.is_empty() => "run a command".to_owned(),
        Kind::Execute => format!("run a command with the right `{}`", approval.rights),
        Kind::Fetch => "fetch a page".to_owned(),
        Kind::Remember => "save a memory".to_owned(),
        Kind::Delegate | Kind::Other => format!("call {}", approval.call.name),
    }
}

fn reminder(approval: &Approval, folder: &Path) -> String {
    let action = &approval.action;
    let wish = wish(approval, folder);
    if let Some(diff) = &action.diff {
        return format!("May it {wish} ({})?", calls::diff_size(diff));
    }
    match action
        .command
        .as_ref()
        .map(|command| command.lines().count())
    {
        Some(lines @ 2..) => format!("May it {wish} ({lines} lines)?"),
        _ => format!("May it {wish}?"),
    }
}

fn explain(reason: &Reason) -> String {
    match reason {
        Reason::ProtectedFile => "This file steers git, a tool or the agent itself.".into(),
        Reason::WeakSandbox(cause) => format!("The sandbox cannot hold it here: {cause}"),
        Reason::PrivateAddress => "The address is on this machine or its network.".into(),
        Reason::OutsideContent => "The model has read text that you did not write.".into(),
        Reason::NoUndo(cause) => format!("This could not be undone: {cause}"),
    }
}

pub fn choices(approval: &Approval) -> String {
    if !approval.can_last() {
        return "[y]es, [n]o, or say why not:".into();
    }
    format!(
        "[y]es, [a]lways allow `{}` this session, [s]ave that for this folder,\n[n]o, or say why not:",
        approval.rights
    )
}

/// `None` if `reply` is a slip, and the question has to be asked again.
pub fn read(reply: &str, approval: &Approval) -> Option<Answer> {
    let word = reply.to_lowercase();
    let decision = match word.as_str() {
        "a" | "always" if approval.can_last() => Decision::Always,
        "s" | "save" if approval.can_last() => return Some(Answer::Saved),
        word if text::is_yes(word) => Decision::Once,
        word if text::is_no(word) => Decision::No(String::new()),
        word if word.len() <= 1 || word == "always" || word == "save" => return None,
        _ => Decision::No(reply.to_owned()),
    };
    Some(Answer::Decided(decision))
}
