//! `/diff`, `/undo`, `/redo` and `/rewind`: seeing what turns changed, and taking it back.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{Repl, remark};
use crate::ui::{self, changes};
use crate::util::text;
use crate::workspace::checkpoints::{Checkpoints, OnConflict};

/// What to do with a file that was changed again after the turn.
fn on_conflict(option: &str) -> Result<OnConflict> {
    match option.trim() {
        "" => Ok(OnConflict::Refuse),
        "--force" => Ok(OnConflict::Force),
        "--keep" => Ok(OnConflict::Keep),
        other => bail!("`{other}` is neither --force nor --keep"),
    }
}

impl Repl {
    fn checkpoints(&mut self) -> Arc<Checkpoints> {
        self.app.agent.scope(&mut self.session).checkpoints.clone()
    }

    pub(super) fn diff(&mut self) -> Result<()> {
        let checkpoints = self.checkpoints();
        changes::diff(
            self.session.timeline(&checkpoints)?,
            &checkpoints,
            true,
            false,
        )
    }

    pub(super) fn undo(&mut self, option: &str) -> Result<()> {
        let checkpoints = self.checkpoints();
        let undone = self.session.undo_turn(&checkpoints, on_conflict(option)?)?;
        changes::undone(&undone, &self.app.settings.folder, false)
    }

    pub(super) fn redo(&mut self, option: &str) -> Result<()> {
        let checkpoints = self.checkpoints();
        let redone = self.session.redo_turn(&checkpoints, on_conflict(option)?)?;
        changes::undone(&redone, &self.app.settings.folder, false)
    }

    /// Goes back to just before a question, and leaves that at the prompt.
    pub(super) fn rewind(&mut self, words: &str) -> Result<()> {
        if words.is_empty() {
            return self.list_questions();
        }
        let (number, option) = words.split_once(' ').unwrap_or((words, ""));
        let count = self.session.questions().len();
        let number = number
            .parse()
            .ok()
            .filter(|number| (1..=count).contains(number));
        let number: usize = number.context("there is no such question; /rewind lists them")?;
        let checkpoints = self.checkpoints();
        let rewound = self
            .session
            .rewind_to(number - 1, &checkpoints, on_conflict(option)?)?;
        self.answer = None;
        changes::rewound(&rewound, &checkpoints)?;
        // What was attached to it, or piped, must not come back as if the user had typed it.
        let words = rewound
            .question
            .text
            .split("\n\n")
            .next()
            .unwrap_or_default();
        self.terminal
            .with_keyboard(|keyboard| keyboard.set_draft(text::head(words, 2_000)));
        Ok(())
    }

    fn list_questions(&self) -> Result<()> {
        let mut rows = Vec::new();
        for (index, question) in self.session.questions().iter().enumerate() {
            let words = text::one_line(&question.text, ui::width() - 4);
            rows.push(vec![format!("{:>2}", index + 1), words]);
        }
        let has_any = !rows.is_empty();
        ui::print_rows(rows, "nothing was asked yet")?;
        if has_any {
            remark("/rewind N goes back to before that question, with the files as they were");
        }
        Ok(())
    }
}
