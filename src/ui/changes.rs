//! What a turn changed, as one line or as a patch, and what an undo or a redo did.

use std::path::{Path, PathBuf};

use anstyle::Style;
use anyhow::{Result, bail};
use serde_json::json;

use super::style::{BAD, BOLD, CODE, GOOD, PLAIN, Paint};
use crate::session::undo::{Reversed, Rewound, Timeline};
use crate::util::text;
use crate::workspace::checkpoints::{Changed, Checkpoints, Direction};

/// How many files of one sort are listed. `--json` has all.
const MOST_LISTED: usize = 40;

/// The line that ends a turn, such as `changed 2 files (+10 -3)`. `None` if it changed nothing.
pub fn summary(changed: &Changed) -> Option<String> {
    let mut parts = Vec::new();
    if !changed.paths.is_empty() {
        let files = text::count(changed.paths.len(), "file");
        parts.push(match changed.lines {
            Some((added, removed)) => format!("{files} (+{added} -{removed})"),
            None => files,
        });
    }
    if changed.git {
        parts.push("git's state".to_owned());
    }
    if parts.is_empty() {
        return None;
    }
    let caveat = if changed.can_undo {
        ""
    } else {
        ", with no checkpoint"
    };
    Some(format!("changed {}{caveat}", parts.join(" and ")))
}

/// Prints the last turn's changes. Into a pipe they go byte for byte, so that `git apply` takes them.
pub fn diff(
    mut timeline: Timeline,
    checkpoints: &Checkpoints,
    earlier: bool,
    as_json: bool,
) -> Result<()> {
    let files = timeline.diff(earlier, checkpoints.patch_prefix())?;
    if files.is_none() {
        super::tell("the last turn changed no file");
    }
    let paint = Paint::for_stdout();
    let mut listed = Vec::new();
    let mut missing = Vec::new();
    for file in files.into_iter().flatten() {
        let path = file.path.to_string_lossy();
        match file.patch {
            Err(error) => missing.push(format!("{path}: {error:#}")),
            Ok(patch) if as_json => {
                listed.push(json!({"path": path, "patch": String::from_utf8_lossy(&patch)}))
            }
            Ok(patch) => {
                let written = if *super::stdout::IS_TERMINAL {
                    super::stdout::write_styled(&for_terminal(&patch, paint))
                } else {
                    super::stdout::write_bytes(&patch)
                };
                if !super::still_read(written)? {
                    return Ok(());
                }
            }
        }
    }
    if as_json {
        super::print_json(&listed)?;
    }
    if !missing.is_empty() {
        bail!("the patch leaves out:\n  {}", missing.join("\n  "));
    }
    Ok(())
}

/// One file's patch in colour, with control characters made visible and binary data left out.
fn for_terminal(patch: &[u8], paint: Paint) -> String {
    let mut shown = String::new();
    let mut is_in_header = true;
    for line in String::from_utf8_lossy(patch).lines() {
        if line == "GIT binary patch" {
            return shown + "a binary file changed\n";
        }
        if line.starts_with("diff ") {
            is_in_header = true;
        } else if line.starts_with("@@") {
            is_in_header = false;
        }
        let style = if is_in_header { BOLD } else { hunk_style(line) };
        shown += &paint.apply(style, &text::printable(line));
        shown.push('\n');
    }
    shown
}

fn hunk_style(line: &str) -> Style {
    match line.bytes().next() {
        Some(b'@') => CODE,
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        _ => PLAIN,
    }
}

/// Prints what an undo or a redo did. Paths are given from `here`.
pub fn undone(reversed: &Reversed, here: &Path, as_json: bool) -> Result<()> {
    let report = &reversed.report;
    if as_json {
        let absolute = |paths: &[PathBuf]| -> Vec<String> {
            paths
                .iter()
                .map(|path| reversed.workspace.join(path).to_string_lossy().into_owned())
                .collect()
        };
        let mut files = [absolute(&report.put_back), absolute(&report.removed)].concat();
        files.sort();
        return super::print_json(&json!({
            "question": reversed.question,
            "files": files,
            "git": report.git,
            "left": absolute(&report.left),
            "rebuilt": absolute(&report.rebuilt),
        }));
    }
    let mut lines = what_was_done(reversed, here);
    if let Some(question) = &reversed.question {
        lines.push(format!("These were the changes for: {question}"));
    }
    lines.push(match reversed.direction {
        Direction::Undo => "`agent redo` makes them again.".into(),
        Direction::Redo => "`agent undo` takes them back again.".into(),
    });
    super::print(&lines.join("\n"))
}

/// Prints what going back to an earlier question did to the files.
pub fn rewound(rewound: &Rewound, checkpoints: &Checkpoints) -> Result<()> {
    let mut lines = Vec::new();
    for reversed in &rewound.undone {
        lines.extend(what_was_done(reversed, checkpoints.workspace()));
    }
    if !checkpoints.is_saving() {
        lines.push(
            "The files stay as they are: there are no checkpoints under --no-session.".into(),
        );
    }
    lines.push(format!(
        "Back before: {}",
        text::one_line(&rewound.question.text, 60)
    ));
    super::print(&lines.join("\n"))
}

fn what_was_done(reversed: &Reversed, here: &Path) -> Vec<String> {
    let report = &reversed.report;
    let mut lines = Vec::new();
    let mut list = |verb: &str, paths: &[PathBuf], reason: &str| {
        for path in paths.iter().take(MOST_LISTED) {
            let path = reversed.workspace.join(path);
            let name = path.strip_prefix(here).unwrap_or(&path).to_string_lossy();
            lines.push(format!(
                "{verb} {}{reason}",
                text::printable(&name).replace('\n', "␊")
            ));
        }
        if paths.len() > MOST_LISTED {
            lines.push(format!("{verb} {} more", paths.len() - MOST_LISTED));
        }
    };
    list("put back", &report.put_back, "");
    list("removed", &report.removed, "");
    list("left", &report.left, " as it is");
    list(
        "left",
        &report.rebuilt,
        " changed: no checkpoint covers it, so rebuild it with its tool",
    );
    if report.git {
        lines.push("put back git's branches, index and stash".into());
    }
    lines
}
