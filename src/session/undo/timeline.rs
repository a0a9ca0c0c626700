//! Decides which turn an undo, a redo or a diff is about. An earlier turn is never taken in place of the last
//! unless the user asks for that.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use crate::session::record::{Line, Record};
use crate::util::text;
use crate::workspace::checkpoints::{self, Checkpoints, History};
use crate::workspace::undo::Snapshot;

const NOTHING_TO_UNDO: &str =
    "nothing to undo: no turn has a change left here. `agent undo ID` takes another session";

/// Something that happened in the workspace: a question, a batch, or a run with no checkpoint.
#[derive(Clone)]
pub struct Past {
    pub at: Timestamp,
    /// The start of its question, if it is one of the session's.
    pub question: Option<String>,
    /// The id of its checkpoint.
    pub turn: Option<String>,
    /// The records that stand for a checkpoint in a session of format 1.
    snapshots: Vec<Snapshot>,
    /// Format 1 noted an undo in the session.
    is_undone: bool,
    /// It may have changed files, and has no checkpoint.
    is_gap: bool,
}

impl Past {
    fn new(at: Timestamp, question: Option<String>, turn: Option<String>) -> Self {
        Self {
            at,
            question,
            turn,
            snapshots: Vec::new(),
            is_undone: false,
            is_gap: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Unchanged,
    Changed,
    Undone,
    Pruned,
    NoCheckpoint,
}

pub struct Timeline {
    pub history: History,
    session: Option<String>,
    /// The oldest first.
    pub past: Vec<Past>,
}

impl Timeline {
    /// The turns of the session that has these lines.
    pub fn of_session(
        session: Option<String>,
        lines: &[Line],
        checkpoints: &Checkpoints,
    ) -> Result<Self> {
        let mut past: Vec<Past> = Vec::new();
        for line in lines {
            match &line.record {
                Record::User(user) if user.starts_turn() && line.parent.is_none() => {
                    past.push(Past::new(
                        line.at,
                        Some(text::one_line(&user.text, 60)),
                        None,
                    ));
                }
                Record::Checkpoint(entry) if entry.workspace == checkpoints.workspace() => {
                    // A question that was told to go on has a checkpoint for each part.
                    let question = past.last().and_then(|last| last.question.clone());
                    past.pop_if(|last| last.turn.is_none());
                    past.push(Past::new(line.at, question, Some(entry.turn.clone())));
                }
                Record::Snapshot(snapshot) => {
                    if let Some(last) = past.last_mut() {
                        last.turn = Some(format!("format-1-{}", last.at.as_microsecond()));
                        last.snapshots.push(snapshot.clone());
                    }
                }
                Record::Undone => {
                    let is_left = |turn: &&mut Past| !turn.snapshots.is_empty() && !turn.is_undone;
                    if let Some(last) = past.iter_mut().rfind(is_left) {
                        last.is_undone = true;
                    }
                }
                _ => {}
            }
        }
        Ok(Self {
            history: checkpoints.history()?,
            session,
            past,
        })
    }

    /// Adds all else that has changed the workspace: other sessions, batches, and runs that saved nothing.
    pub fn add_other_runs(&mut self) {
        let own: HashSet<String> = self
            .past
            .iter()
            .filter_map(|past| past.turn.clone())
            .collect();
        for turn in self.history.turns.values() {
            if !own.contains(&turn.id) {
                self.past
                    .push(Past::new(turn.header.at, None, Some(turn.id.clone())));
            }
        }
        if let Some(at) = self.history.last_gap() {
            self.past.push(Past {
                is_gap: true,
                ..Past::new(at, None, None)
            });
        }
        // Runs that started together did not write in the order in which they started.
        let turns = &self.history.turns;
        self.past.sort_by_key(|past| {
            let turn = past.turn.as_ref().and_then(|id| turns.get(id));
            turn.and_then(|turn| turn.last_write).unwrap_or(past.at)
        });
    }

    pub fn checkpoint(&self, past: &Past) -> Option<&checkpoints::Turn> {
        self.history.turns.get(past.turn.as_ref()?)
    }

    pub fn status(&self, past: &Past) -> Status {
        match self.checkpoint(past) {
            Some(turn) if turn.is_wholly_undone() => Status::Undone,
            Some(turn) if turn.has_changes() => Status::Changed,
            Some(_) => Status::Unchanged,
            None if past.is_undone => Status::Undone,
            None if past.is_gap => Status::NoCheckpoint,
            None if !past.snapshots.is_empty() => Status::Changed,
            None if past.turn.is_some() => Status::Pruned,
            None => Status::Unchanged,
        }
    }

    /// The last turn that is not undone yet, or with `earlier` the last such turn that changed something.
    pub fn to_undo(&self, earlier: bool) -> Result<Past> {
        // Why the next turn with changes would not be the last turn.
        let mut in_the_way: Option<String> = None;
        let mut undone: Option<&Past> = None;
        for past in self.past.iter().rev() {
            match self.status(past) {
                Status::Undone => {
                    in_the_way = None;
                    undone = Some(past);
                }
                Status::Unchanged => {
                    in_the_way = in_the_way.or_else(|| Some(self.changed_nothing(past)))
                }
                Status::NoCheckpoint => {
                    in_the_way =
                        Some("the last run had no checkpoint, so it cannot be undone".into())
                }
                Status::Pruned => bail!(
                    "the checkpoint of {} is no longer kept",
                    self.describe(past)
                ),
                Status::Changed => {
                    if undone.is_some_and(|undone| !self.are_of_one_session(undone, past)) {
                        in_the_way = Some("nothing to undo in the last session".into());
                    }
                    match in_the_way {
                        Some(why) if !earlier => {
                            bail!(
                                "{why}. `agent undo --earlier` takes back {}",
                                self.describe(past)
                            )
                        }
                        _ => return Ok(past.clone()),
                    }
                }
            }
        }
        match self.past.last() {
            Some(last) if self.status(last) == Status::Unchanged => {
                bail!("nothing to undo: {}", self.changed_nothing(last))
            }
            Some(last) if last.is_gap => bail!("nothing to undo: the last run had no checkpoint"),
            _ => bail!(NOTHING_TO_UNDO),
        }
    }

    /// The turn that was undone last.
    pub fn to_redo(&self) -> Result<Past> {
        let undone = self
            .past
            .iter()
            .filter_map(|past| Some((self.checkpoint(past)?.undone_at()?, past)));
        let (_, past) = undone
            .max_by_key(|(at, _)| *at)
            .context("nothing to redo: no turn here is undone")?;
        Ok(past.clone())
    }

    /// The last turn, or with `earlier` the last that changed something. `None` if it changed nothing.
    pub fn to_show(&self, earlier: bool) -> Result<Option<Past>> {
        for past in self.past.iter().rev() {
            match self.status(past) {
                // Format 1 kept too little to show a turn once it is undone.
                Status::Undone if past.is_undone => {}
                Status::Changed | Status::Undone => return Ok(Some(past.clone())),
                Status::Pruned => bail!(
                    "the checkpoint of {} is no longer kept",
                    self.describe(past)
                ),
                Status::NoCheckpoint if !earlier => {
                    bail!("the last run had no checkpoint, so its changes are not known")
                }
                Status::Unchanged if !earlier => break,
                Status::Unchanged | Status::NoCheckpoint => {}
            }
        }
        Ok(None)
    }

    /// The id of the turn's checkpoint, which is made now for a turn of format 1.
    pub fn checkpoint_id(&mut self, past: &Past) -> Result<String> {
        let id = past.turn.clone().context(NOTHING_TO_UNDO)?;
        if !self.history.turns.contains_key(&id) {
            self.history
                .import(&id, past.at, self.session.clone(), &past.snapshots)?;
        }
        Ok(id)
    }

    fn are_of_one_session(&self, one: &Past, other: &Past) -> bool {
        let session = |past| self.checkpoint(past)?.header.session.as_ref();
        let are_in_this_session = one.question.is_some() && other.question.is_some();
        are_in_this_session || session(one).is_some() && session(one) == session(other)
    }

    fn changed_nothing(&self, past: &Past) -> String {
        let rebuilt = self
            .checkpoint(past)
            .map(checkpoints::changed_rebuilt_folders)
            .unwrap_or_default();
        if rebuilt.is_empty() {
            return "the last turn changed no file".into();
        }
        let names: Vec<_> = rebuilt
            .iter()
            .map(|folder| folder.to_string_lossy())
            .collect();
        format!(
            "the last turn changed only {}, which no checkpoint covers, since a tool rebuilds it",
            names.join(", ")
        )
    }

    fn describe(&self, past: &Past) -> String {
        let header = self.checkpoint(past).map(|turn| &turn.header);
        if let Some(question) = &past.question {
            format!("the turn for: {question}")
        } else if let Some(name) = header.and_then(|header| header.name.as_ref()) {
            format!("the turn for: {name}")
        } else if let Some(session) = header.and_then(|header| header.session.as_ref()) {
            format!("a turn of the session {session}")
        } else {
            "an earlier run".into()
        }
    }
}
