//! What the model knows of its situation. The first lines end the system prompt and stay as they are, so that the
//! provider's cache keeps hitting. A later change rides on the next message instead.

use std::path::Path;

use super::turn::Turn;
use crate::secrets::Scanned;
use crate::session::state::Update;
use crate::sys;
use crate::util::text;

/// With this many steps left, the model is told so.
const FEW_STEPS: usize = 3;

const MASKS: &str = "A secret is shown to you as a mask, [secret-…]. Copy it exactly: it becomes the value again in \
    the file it came from, or in an answer that repeats its line, and nowhere else.";

impl Turn<'_> {
    /// What the model has not been told yet, as a note for the next message.
    pub(super) fn news(&self) -> Option<Scanned> {
        if self.agent.model.info().profile.no_built_in_prompt {
            return None;
        }
        let now = self.situation();
        let told = self.scope.journal.model_state().situation.clone();
        let mut news = Vec::new();
        // With nothing told so far, these lines go into the system prompt.
        if !told.is_empty() {
            news.extend(now.iter().filter(|line| !told.contains(line)).cloned());
        }
        self.scope.journal.update(Update::Situation(now));

        let left = self.cx.steps_left(&self.agent.limits);
        if (1..=FEW_STEPS).contains(&left) && left * 2 <= self.agent.limits.steps {
            news.push(format!(
                "{} left, the final answer included.",
                text::count(left, "step")
            ));
        }
        if news.is_empty() {
            return None;
        }
        Some(Scanned::trusted(format!("[Now: {}]", news.join(" "))))
    }

    /// One line for each fact that can change by itself. It holds no clock and no id.
    fn situation(&self) -> Vec<String> {
        let today = sys::today().strftime("%a %Y-%m-%d");
        let mut lines = vec![format!("Today: {today}. System: {}.", sys::describe())];
        if !self.agent.tools.is_empty() {
            let root = self.scope.workspace.root();
            let branch = git_branch(root)
                .map(|name| format!(" (git branch {name})"))
                .unwrap_or_default();
            lines.push(format!("Folder: {}{branch}.", root.display()));
            lines.push(self.rights_line());
            lines.extend(self.scope.sandbox.situation());
        }
        for check in self.checks() {
            lines.extend(
                check
                    .describe()
                    .map(|line| self.scope.scan(line).into_string()),
            );
        }
        if self.scope.masks.count() > 0 {
            lines.push(MASKS.into());
        }
        lines
    }

    fn rights_line(&self) -> String {
        let rights = self.scope.rights();
        if self.cx.look_only {
            "Rights: look only.".into()
        } else if rights.is_empty() {
            "Rights: read this folder; ask for more by calling.".into()
        } else {
            format!("Rights: {rights}.")
        }
    }
}

/// Read from `HEAD`, since starting git would take longer than all else that a run does.
fn git_branch(folder: &Path) -> Option<String> {
    let dot_git = folder
        .ancestors()
        .map(|above| above.join(".git"))
        .find(|path| path.exists())?;
    // In a worktree or a submodule, `.git` is a file that names the real folder.
    let git_folder = match first_line(&dot_git) {
        Some(link) => dot_git.parent()?.join(link.strip_prefix("gitdir: ")?),
        None => dot_git,
    };
    let head = first_line(&git_folder.join("HEAD"))?;
    Some(text::one_line(head.strip_prefix("ref: refs/heads/")?, 100))
}

/// A command may have put a pipe or a huge file there.
fn first_line(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > 4_096 {
        return None;
    }
    Some(
        std::fs::read_to_string(path)
            .ok()?
            .lines()
            .next()?
            .to_owned(),
    )
}
