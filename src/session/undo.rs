//! Takes back what a turn changed.

use anyhow::{Context, Result, ensure};

use super::Session;
use super::record::Record;
use crate::secrets::Scanned;
use crate::types::message::User;
use crate::util::text;
use crate::workspace::undo::{self, Snapshot};

#[derive(serde::Serialize)]
pub(crate) struct Undone {
    /// The start of the question whose changes these were.
    pub question: String,
    pub files: Vec<std::path::PathBuf>,
}

impl Session {
    /// Puts back the files of the last turn that was not undone yet, or with `earlier` of the last that changed any.
    pub(crate) fn undo(&mut self, earlier: bool) -> Result<Undone> {
        let mut turns = vec![(String::new(), Vec::new())];
        for line in self.journal.lines()? {
            match line.record {
                Record::User(user) if user.starts_turn() && line.parent.is_none() => {
                    turns.push((text::one_line(&user.text, 60), Vec::new()))
                }
                Record::Snapshot(snapshot) => turns
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, changes)| changes.push(snapshot.clone())),
                Record::Undone => drop(last_with_changes(&mut turns)),
                _ => {}
            }
        }
        let is_latest = turns.last().is_some_and(|(_, changes)| !changes.is_empty());
        let (question, changes) = last_with_changes(&mut turns).context(
            "nothing to undo: no file tool has a change left in this session, and commands are not undone. `agent undo ID` takes another session",
        )?;
        ensure!(
            earlier || is_latest,
            "the last turn changed no file. `agent undo --earlier` puts back the changes for: {question}"
        );
        let files = undo::restore(&changes)?;
        self.close_open_calls();
        self.record(Record::Undone);
        let names: Vec<_> = files
            .iter()
            .map(|file| file.display().to_string())
            .collect();
        self.record(Record::User(User::agent_note(Scanned::trusted(format!(
            "[The user undid your changes to {}.]",
            names.join(", ")
        )))));
        Ok(Undone { question, files })
    }
}

/// Takes it off `turns`, with the turns after it.
fn last_with_changes(turns: &mut Vec<(String, Vec<Snapshot>)>) -> Option<(String, Vec<Snapshot>)> {
    std::iter::from_fn(|| turns.pop()).find(|(_, changes)| !changes.is_empty())
}

pub fn undo_folder(log: &std::path::Path) -> std::path::PathBuf {
    log.with_extension("undo")
}
