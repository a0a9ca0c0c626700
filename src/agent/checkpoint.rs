//! Takes checkpoints around the calls that can change the workspace. With no checkpoint, a call runs only if the
//! user says so.

use std::path::PathBuf;

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::policy;
use crate::sandbox::JobState;
use crate::session::record::Record;
use crate::session::scope::Scope;
use crate::tool::CallContext;
use crate::types::effect::{Action, Effect};
use crate::types::event::{Approval, Reason};
use crate::types::rights::{Right, Rights};
use crate::workspace::checkpoints::{Changed, Jobs, LARGEST_FILE, Reach, TooMuch, Watch};

/// Each is a mount in the sandbox, and many would make commands slow.
const MOST_READ_ONLY: usize = 200;

/// Call this once `effect` is approved, and `after` once the call has ended, however it did.
pub async fn before(effect: &Effect, cx: &CallContext) -> Result<Option<Watch>> {
    // The sandbox holds a command to the workspace. It does not hold one under `all`, nor the user's own tools.
    let (reach, is_sandboxed) = match effect {
        Effect::Write(change) if cx.scope.sandbox.is_scratch(&change.path) => return Ok(None),
        Effect::Write(change) => (Reach::File(change.path.clone()), false),
        Effect::Command { wants, .. } if cx.access(wants).write => {
            (Reach::Workspace, !cx.access(wants).all)
        }
        Effect::Own {
            read_only: false, ..
        } => (Reach::Workspace, false),
        _ => return Ok(None),
    };
    let watch = match take(&reach, cx).await {
        Ok(watch) => watch,
        Err(error) => {
            go_on_without(&error, is_sandboxed, effect, cx).await?;
            take(&reach, cx).await?
        }
    };
    if let Some(entry) = cx.scope.checkpoints.new_entry() {
        cx.scope.journal.write(Record::Checkpoint(entry));
    }
    if matches!(reach, Reach::Workspace)
        && let Err(refusal) = guard_large_files(is_sandboxed, effect, cx).await
    {
        after(watch, cx).await;
        return Err(refusal);
    }
    Ok(watch)
}

pub async fn after(watch: Option<Watch>, cx: &CallContext) {
    let Some(watch) = watch else {
        return;
    };
    let jobs = jobs(&cx.scope);
    if let Ok(Err(error)) = spawn_blocking(move || watch.finish(jobs)).await {
        // The checkpoint from before the call is whole, so a later scan or the undo itself finds the changes.
        log::debug!("what the call changed is not noted yet: {error:#}");
    }
}

pub fn end_turn(scope: &Scope) -> Changed {
    scope.checkpoints.end_turn_beside(jobs(scope))
}

fn jobs(scope: &Scope) -> Jobs {
    let all = scope.sandbox.jobs();
    Jobs {
        can_write: scope.sandbox.has_writing_job(),
        stopped: all
            .iter()
            .filter(|job| job.state == JobState::Stopped)
            .count(),
    }
}

async fn take(reach: &Reach, cx: &CallContext) -> Result<Option<Watch>> {
    let checkpoints = cx.scope.checkpoints.clone();
    let reach = reach.clone();
    let session = cx.scope.journal.session_id();
    let jobs = jobs(&cx.scope);
    let cancel = CancellationToken::new();
    // Ctrl-C drops this future, which then stops a long scan.
    let _cancel_on_drop = cancel.clone().drop_guard();
    spawn_blocking(move || checkpoints.before_call(&reach, session, jobs, &cancel)).await?
}

async fn go_on_without(
    error: &anyhow::Error,
    is_sandboxed: bool,
    effect: &Effect,
    cx: &CallContext,
) -> Result<()> {
    let _one_question_at_a_time = cx.scope.asking.lock().await;
    // A call with no sandbox can change far more than the workspace, and cron runs it from a large home folder.
    let is_out_of_reach = error.is::<TooMuch>() && !is_sandboxed;
    // Without `write`, the user's own tools are there for other work, such as calling a service.
    let is_not_for_writing = matches!(effect, Effect::Own { .. }) && !cx.scope.has(&Right::Write);
    if is_out_of_reach || is_not_for_writing {
        cx.warn(&format!(
            "this turn has no checkpoint, so it cannot be undone: {error:#}"
        ));
    } else {
        let why = format!(
            "no checkpoint could be saved for undo: {error:#}; --no-session runs without one"
        );
        ask(Rights::default(), why, effect, cx).await?;
    }
    cx.scope.checkpoints.waive();
    Ok(())
}

/// Files that are too large to keep stay read-only until the user approves.
async fn guard_large_files(is_sandboxed: bool, effect: &Effect, cx: &CallContext) -> Result<()> {
    let Scope {
        checkpoints,
        sandbox,
        ..
    } = &cx.scope;
    let files = checkpoints.large_files();
    let was_approved =
        matches!(effect, Effect::Command { wants, .. } if wants.contains(&Right::Large));
    if files.is_empty() || was_approved || cx.scope.rights().names(&Right::Large) {
        sandbox.keep_read_only(Vec::new());
        return Ok(());
    }
    if is_sandboxed && files.len() <= MOST_READ_ONLY && sandbox.can_keep_read_only() {
        sandbox.keep_read_only(files);
        return Ok(());
    }
    let why = not_kept(&files, cx);
    if is_sandboxed {
        let _one_question_at_a_time = cx.scope.asking.lock().await;
        ask(Rights::from_iter([Right::Large]), why, effect, cx).await?;
        checkpoints.accept_large_files();
        sandbox.keep_read_only(Vec::new());
    } else {
        cx.warn(&why);
    }
    Ok(())
}

fn not_kept(files: &[PathBuf], cx: &CallContext) -> String {
    let first = cx.workspace().relative(&files[0]).display();
    let names = match files.len() {
        1 => first.to_string(),
        count => format!("{first} and {} more", count - 1),
    };
    format!(
        "a change to {names} could not be undone, as a checkpoint keeps no file over {} MB",
        LARGEST_FILE >> 20
    )
}

async fn ask(rights: Rights, why: String, effect: &Effect, cx: &CallContext) -> Result<()> {
    let approval = Approval {
        call: (*cx.call).clone(),
        action: Action::of(effect, &cx.scope.secrets),
        rights,
        reason: Some(Reason::NoUndo(why)),
    };
    Ok(policy::ask(&approval, &cx.scope, &cx.run).await?)
}
