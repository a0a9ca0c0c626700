//! Takes back what a turn changed, makes it again, shows it, or goes back to an earlier question.

mod timeline;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use self::timeline::Timeline;
use self::timeline::{Past, Status};
use super::Session;
use super::record::{Line, Record};
use crate::secrets::Scanned;
use crate::types::message::{Message, User};
use crate::util::text;
use crate::workspace::checkpoints::{
    self, Checkpoints, Conflicts, Direction, FileDiff, OnConflict, Report,
};

/// How many files the model is told by name.
const MOST_NAMED: usize = 20;

/// An undo or a redo that was carried out.
pub struct Reversed {
    pub direction: Direction,
    /// The start of the question whose changes these were, or the name of the batch.
    pub question: Option<String>,
    /// The session that made them.
    pub session: Option<String>,
    pub turn: String,
    pub workspace: PathBuf,
    pub report: Report,
}

/// What going back to an earlier question did.
pub struct Rewound {
    pub question: User,
    /// The latest turn first.
    pub undone: Vec<Reversed>,
}

impl Timeline {
    pub fn undo(&mut self, earlier: bool, on_conflict: OnConflict) -> Result<Reversed> {
        self.reverse(&self.to_undo(earlier)?, Direction::Undo, on_conflict)
    }

    pub fn redo(&mut self, on_conflict: OnConflict) -> Result<Reversed> {
        self.reverse(&self.to_redo()?, Direction::Redo, on_conflict)
    }

    /// The last turn's changes, file by file. `None` if it made none.
    pub fn diff(
        &mut self,
        earlier: bool,
        prefix: &Path,
    ) -> Result<Option<impl Iterator<Item = FileDiff> + use<'_>>> {
        let Some(past) = self.to_show(earlier)? else {
            return Ok(None);
        };
        let id = self.checkpoint_id(&past)?;
        self.history.diff(&id, prefix).map(Some)
    }

    fn reverse(
        &mut self,
        past: &Past,
        direction: Direction,
        on_conflict: OnConflict,
    ) -> Result<Reversed> {
        let turn = self.checkpoint_id(past)?;
        let report = self
            .history
            .reverse(&turn, direction, on_conflict)
            .map_err(|error| explain(error, direction))?;
        let header = &self
            .checkpoint(past)
            .context("the checkpoint is gone")?
            .header;
        Ok(Reversed {
            direction,
            question: past.question.clone().or_else(|| header.name.clone()),
            session: header.session.clone(),
            workspace: header.area.workspace.clone(),
            turn,
            report,
        })
    }
}

/// Adds the ways out to a list of conflicts.
fn explain(error: anyhow::Error, direction: Direction) -> anyhow::Error {
    let Some(conflicts) = error.downcast_ref::<Conflicts>() else {
        return error;
    };
    let (done, opposite) = match direction {
        Direction::Undo => ("undone", "redo"),
        Direction::Redo => ("redone", "undo"),
    };
    anyhow::anyhow!(
        "nothing was {done}.{conflicts}\n--keep keeps your version of these and does the rest. --force does all that it can, and `agent {opposite}` then brings back what it replaced"
    )
}

impl Session {
    /// This session's turns, to undo, redo or show one.
    pub(crate) fn timeline(&self, checkpoints: &Checkpoints) -> Result<Timeline> {
        Timeline::of_session(self.id(), &self.journal.lines()?, checkpoints)
    }

    /// Puts back the files of the last turn that is not undone yet and changed any.
    pub(crate) fn undo_turn(
        &mut self,
        checkpoints: &Checkpoints,
        on_conflict: OnConflict,
    ) -> Result<Reversed> {
        let reversed = self.timeline(checkpoints)?.undo(true, on_conflict)?;
        self.tell_model(&reversed);
        Ok(reversed)
    }

    pub(crate) fn redo_turn(
        &mut self,
        checkpoints: &Checkpoints,
        on_conflict: OnConflict,
    ) -> Result<Reversed> {
        let reversed = self.timeline(checkpoints)?.redo(on_conflict)?;
        self.tell_model(&reversed);
        Ok(reversed)
    }

    /// Otherwise the model would go on as if its changes were still there.
    pub(crate) fn tell_model(&mut self, reversed: &Reversed) {
        let Report {
            put_back,
            removed,
            git,
            ..
        } = &reversed.report;
        let files = put_back.iter().chain(removed);
        let mut names: Vec<String> = files
            .take(MOST_NAMED)
            .map(|file| text::one_line(&file.to_string_lossy(), 200))
            .collect();
        let unnamed = put_back.len() + removed.len() - names.len();
        if unnamed > 0 {
            names.push(text::count(unnamed, "more file"));
        }
        if *git {
            names.push("git's branches, index and stash".into());
        }
        if names.is_empty() {
            return;
        }
        let verb = match reversed.direction {
            Direction::Undo => "undid",
            Direction::Redo => "restored",
        };
        let note = format!("[The user {verb} your changes to {}.]", names.join(", "));
        self.close_open_calls();
        self.record(Record::User(User::agent_note(Scanned::trusted(note))));
    }

    /// The questions that one can go back to, the oldest first. Those that a summary has replaced are not among them.
    pub(crate) fn questions(&self) -> Vec<&User> {
        self.question_positions()
            .map(|(_, question)| question)
            .collect()
    }

    fn question_positions(&self) -> impl Iterator<Item = (usize, &User)> {
        self.messages
            .iter()
            .enumerate()
            .filter_map(|(position, message)| match message {
                Message::User(user) if user.starts_turn() => Some((position, user)),
                _ => None,
            })
    }

    /// Goes back to just before `questions()[index]`, in the conversation and in the files. On an error, both stay as they are.
    pub(crate) fn rewind_to(
        &mut self,
        index: usize,
        checkpoints: &Checkpoints,
        on_conflict: OnConflict,
    ) -> Result<Rewound> {
        let (to, question) = self
            .question_positions()
            .nth(index)
            .context("there is no such question")?;
        let question = question.clone();
        let mut undone = Vec::new();
        if checkpoints.is_saving() {
            let lines = self.journal.lines()?;
            let asked_at = *question_lines(&lines)
                .get(index)
                .context("that question was not saved")?;
            let mut timeline = Timeline::of_session(self.id(), &lines[asked_at..], checkpoints)?;
            undone = undo_all(&mut timeline, on_conflict)?;
        }
        self.record(Record::Rewind { to });
        Ok(Rewound { question, undone })
    }
}

/// For each question that is still in the conversation, the position of its line.
fn question_lines(lines: &[Line]) -> Vec<usize> {
    let mut session = Session::default();
    let mut positions = Vec::new();
    for (position, line) in lines.iter().enumerate() {
        if line.parent.is_some() {
            continue;
        }
        session.apply(line.record.clone());
        match &line.record {
            Record::User(user) if user.starts_turn() => positions.push(position),
            Record::Rewind { .. } => positions.truncate(session.questions().len()),
            Record::Summary { .. } => {
                positions =
                    positions.split_off(positions.len().saturating_sub(session.questions().len()))
            }
            _ => {}
        }
    }
    positions
}

/// Undoes every turn, the latest first. If one cannot be undone, those before it are redone.
fn undo_all(timeline: &mut Timeline, on_conflict: OnConflict) -> Result<Vec<Reversed>> {
    let mut turns = timeline.past.clone();
    if turns
        .iter()
        .any(|past| timeline.status(past) == Status::Pruned)
    {
        bail!("the checkpoints since that question are no longer kept");
    }
    turns.retain(|past| timeline.status(past) == Status::Changed);
    let mut undone: Vec<Reversed> = Vec::new();
    for past in turns.iter().rev() {
        match timeline.reverse(past, Direction::Undo, on_conflict) {
            Ok(reversed) => undone.push(reversed),
            Err(error) => {
                for reversed in undone.iter().rev() {
                    timeline.history.reverse(
                        &reversed.turn,
                        Direction::Redo,
                        OnConflict::Refuse,
                    )?;
                }
                return Err(error);
            }
        }
    }
    Ok(undone)
}

/// The start of the question that a session asked for this checkpoint.
pub fn question_of(lines: &[Line], turn: &str) -> Option<String> {
    let is_its_entry =
        |line: &Line| matches!(&line.record, Record::Checkpoint(entry) if entry.turn == turn);
    let before = &lines[..lines.iter().position(is_its_entry)?];
    before.iter().rev().find_map(|line| match &line.record {
        Record::User(user) if user.starts_turn() && line.parent.is_none() => {
            Some(text::one_line(&user.text, 60))
        }
        _ => None,
    })
}

/// The folder in which a session last changed files, or else the one in which it began.
pub fn workspace_of(lines: &[Line]) -> Option<&Path> {
    lines.iter().rev().find_map(|line| match &line.record {
        Record::Checkpoint(entry) => Some(entry.workspace.as_path()),
        Record::Session(header) => Some(header.folder.as_path()),
        _ => None,
    })
}

/// Removes what is kept to undo the session whose file is `log`.
pub fn forget(log: &Path) {
    let _ = std::fs::remove_dir_all(undo_folder(log));
    let bytes = std::fs::read(log).unwrap_or_default();
    let mut entries = Vec::new();
    for line in super::record::parse(&bytes).unwrap_or_default() {
        if let Record::Checkpoint(entry) = line.record {
            entries.push(entry);
        }
    }
    checkpoints::forget(log, &entries);
}

/// Where a session of format 1 kept the undo records that held a secret.
fn undo_folder(log: &Path) -> PathBuf {
    log.with_extension("undo")
}
