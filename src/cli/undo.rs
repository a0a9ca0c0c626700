//! `agent diff`, `agent undo` and `agent redo`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::flags::Common;
use super::sessions::saved::Stores;
use crate::session::store::Store;
use crate::session::undo::{self, Reversed, Timeline};

use crate::ui::changes;
use crate::workspace::Workspace;
use crate::workspace::checkpoints::{Checkpoints, OnConflict};

/// An open REPL holds its session for as long as it runs.
const SESSION_WAIT: Duration = Duration::from_millis(300);

#[derive(Args)]
pub struct UndoFlags {
    /// The session [default: whatever ran here last]
    id: Option<String>,
    /// If the last turn changed no file, take the latest that did
    #[arg(long)]
    earlier: bool,
    #[command(flatten)]
    conflicts: ConflictFlags,
}

#[derive(Args)]
pub struct RedoFlags {
    /// The session [default: whatever was undone here last]
    id: Option<String>,
    #[command(flatten)]
    conflicts: ConflictFlags,
}

#[derive(Args)]
pub struct DiffFlags {
    /// The session [default: whatever ran here last]
    id: Option<String>,
    /// If the last turn changed no file, show the latest that did
    #[arg(long)]
    earlier: bool,
}

#[derive(Args)]
struct ConflictFlags {
    /// Replace files that you changed too; the opposite command brings them back
    #[arg(long)]
    force: bool,
    /// Keep your version of files that you changed too, and do the rest
    #[arg(long, conflicts_with = "force")]
    keep: bool,
}

impl ConflictFlags {
    fn choice(&self) -> OnConflict {
        if self.force {
            OnConflict::Force
        } else if self.keep {
            OnConflict::Keep
        } else {
            OnConflict::Refuse
        }
    }
}

pub async fn undo(flags: UndoFlags, common: &Common) -> Result<()> {
    let (store, _, mut timeline) = open(flags.id, common)?;
    let reversed = timeline.undo(flags.earlier, flags.conflicts.choice())?;
    report(reversed, &store, common).await
}

pub async fn redo(flags: RedoFlags, common: &Common) -> Result<()> {
    let (store, _, mut timeline) = open(flags.id, common)?;
    let reversed = timeline.redo(flags.conflicts.choice())?;
    report(reversed, &store, common).await
}

pub async fn diff(flags: DiffFlags, common: &Common) -> Result<()> {
    let (_, checkpoints, timeline) = open(flags.id, common)?;
    changes::diff(timeline, &checkpoints, flags.earlier, common.json)
}

/// The turns of the session `id`, or with none all that has run in the working folder.
fn open(id: Option<String>, common: &Common) -> Result<(Store, Checkpoints, Timeline)> {
    let settings = common.settings()?;
    let stores = Stores::new(&settings);
    let is_named = id.is_some();
    let (store, id) = if is_named {
        let saved = stores.find(id)?;
        (saved.store.clone(), Some(saved.name))
    } else {
        (stores.own.clone(), stores.own.latest(false))
    };
    let lines = match &id {
        Some(id) => store.read(id)?,
        None => Vec::new(),
    };
    let folder = match undo::workspace_of(&lines) {
        Some(folder) if is_named => folder,
        _ => &settings.folder,
    };
    let checkpoints = Checkpoints::new(
        Arc::new(Workspace::new(folder)?),
        Some(settings.paths.data.clone()),
    );
    let mut timeline = Timeline::of_session(id, &lines, &checkpoints)?;
    if !is_named {
        timeline.add_other_runs();
    }
    Ok((store, checkpoints, timeline))
}

async fn report(mut reversed: Reversed, store: &Store, common: &Common) -> Result<()> {
    if let (Some(id), None) = (&reversed.session, &reversed.question) {
        reversed.question = undo::question_of(&store.read(id).unwrap_or_default(), &reversed.turn);
    }
    // A session that does not have the question is another user's of the same name.
    if let (Some(id), Some(_)) = (&reversed.session, &reversed.question) {
        match tokio::time::timeout(SESSION_WAIT, store.resume(id, || {})).await {
            Ok(Ok(mut session)) => session.tell_model(&reversed),
            _ => log::debug!("the session {id} is in use or gone, so its model is not told"),
        }
    }
    changes::undone(&reversed, &store.folder, common.json)
}
