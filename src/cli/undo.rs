//! `agent diff`, `agent undo` and `agent redo`.

use anyhow::{Result, bail};
use clap::Args;

use super::flags::Common;
use super::sessions::{given_or_latest, store};
use crate::ui::{self, changes};

#[derive(Args)]
pub struct UndoFlags {
    /// The session [default: the last one here]
    id: Option<String>,
    /// If the last turn changed no file, take the latest that did
    #[arg(long)]
    earlier: bool,
}

#[derive(Args)]
pub struct RedoFlags {}

#[derive(Args)]
pub struct DiffFlags {}

pub async fn redo(_: RedoFlags, _: &Common) -> Result<()> {
    bail!("not built")
}

pub async fn diff(_: DiffFlags, _: &Common) -> Result<()> {
    bail!("not built")
}

pub async fn undo(UndoFlags { id, earlier }: UndoFlags, common: &Common) -> Result<()> {
    let store = store(common)?;
    let mut session = store
        .resume(&given_or_latest(id, &store)?, || {
            ui::tell("waiting for the run that is using the session")
        })
        .await?;
    changes::undone(&session.undo(earlier)?, &store.folder, common.json)
}
