//! Takes checkpoints around the calls that can change the workspace.

use anyhow::Result;

use crate::session::record::Record;
use crate::session::scope::Scope;
use crate::tool::CallContext;
use crate::types::effect::Effect;
use crate::workspace::checkpoints::Changed;
use crate::workspace::undo::Snapshot;

pub struct Call;

pub async fn before(effect: &Effect, cx: &CallContext) -> Result<Call> {
    if let Effect::Write(change) = effect {
        let mut snapshot = Snapshot::of(change);
        let before = String::from_utf8_lossy(change.before.as_deref().unwrap_or_default());
        if let Some(log) = cx.scope.journal.path()
            && cx.scope.secrets.found_in(&before)
        {
            snapshot.keep_apart(&crate::session::undo::undo_folder(&log))?;
        }
        cx.scope.journal.write(Record::Snapshot(snapshot));
    }
    Ok(Call)
}

pub async fn after(_call: Call, _cx: &CallContext) {}

pub fn end_turn(_scope: &Scope) -> Changed {
    Changed::default()
}
