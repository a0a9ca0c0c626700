//! Asks the user for the rights that a call lacks.

use std::fmt;

use super::judge::{Verdict, judge};
use crate::session::scope::Scope;
use crate::types::context::Context;
use crate::types::effect::{Action, Effect, Kind};
use crate::types::event::{Approval, Decision, Reason};
use crate::types::reply::ToolCall;
use crate::types::rights::Rights;

/// The error of a call that lacks a right. Its text is for the model.
#[derive(Debug)]
pub struct Denied(pub String);

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Denied {}

/// Why a call was let through, for the audit record.
pub enum AllowedBy {
    /// These rights, or none if it needs none.
    Rights(Rights),
    User,
}

impl fmt::Display for AllowedBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rights(rights) if rights.is_empty() => f.write_str("default"),
            Self::Rights(rights) => rights.fmt(f),
            Self::User => f.write_str("user"),
        }
    }
}

/// Checks `effect` against the session's rights, and asks the user if need be.
pub async fn permit(
    call: &ToolCall,
    effect: &Effect,
    action: &Action,
    scope: &Scope,
    run: &Context,
) -> Result<AllowedBy, Denied> {
    if let Verdict::Allow(rights) = judge(&call.name, effect, scope, run) {
        return Ok(AllowedBy::Rights(rights));
    }
    let _one_question_at_a_time = scope.asking.lock().await;
    // The answer to an earlier question may have granted the rights meanwhile.
    match judge(&call.name, effect, scope, run) {
        Verdict::Allow(rights) => Ok(AllowedBy::Rights(rights)),
        Verdict::Refuse(why) => Err(Denied(why.into())),
        Verdict::Ask(rights, reason) => {
            let action = action.clone();
            ask(
                &Approval {
                    call: call.clone(),
                    action,
                    rights,
                    reason,
                },
                scope,
                run,
            )
            .await?;
            Ok(AllowedBy::User)
        }
    }
}

/// Puts one approval to the user. The caller holds `scope.asking`.
pub async fn ask(approval: &Approval, scope: &Scope, run: &Context) -> Result<(), Denied> {
    log::debug!(
        "asking for `{}` for {}",
        approval.rights,
        approval.call.name
    );
    match run.frontend.approve(approval).await {
        Decision::Always if approval.can_last() => {
            scope.grant(&approval.rights);
            Ok(())
        }
        Decision::Once | Decision::Always => Ok(()),
        Decision::No(reason) if reason.is_empty() => Err(Denied(
            "the user said no. Do not try another way round".into(),
        )),
        Decision::No(reason) => Err(Denied(format!("the user said no: {reason}"))),
        Decision::Unattended => {
            run.totals().denied = true;
            let mut refusal = format!("not allowed to {}", describe(approval, scope));
            if !approval.rights.is_empty() {
                refusal += &format!("; `--allow {}` grants it", approval.rights);
            }
            run.warn(&refusal);
            Err(Denied(format!(
                "{refusal}, but no one is there to ask. Go on without it, and say what was left undone"
            )))
        }
    }
}

/// What was denied, in a few words for the model and the log.
fn describe(approval: &Approval, scope: &Scope) -> String {
    let path = approval
        .action
        .paths
        .first()
        .map(|path| scope.workspace.relative(path).display().to_string());
    let action = match approval.action.kind {
        Kind::Read => format!("read {}", path.unwrap_or_default()),
        Kind::Edit => format!("write {}", path.unwrap_or_default()),
        Kind::Execute => "run a command".into(),
        Kind::Fetch => "fetch a URL".into(),
        Kind::Remember => "save a memory".into(),
        Kind::Delegate | Kind::Other => format!("call {}", approval.call.name),
    };
    match &approval.reason {
        None => action,
        Some(Reason::ProtectedFile) => format!("{action}, which steers git, a tool or the agent"),
        Some(Reason::PrivateAddress) => "fetch a private address".into(),
        Some(Reason::OutsideContent) => format!("{action} after reading outside content"),
        Some(Reason::WeakSandbox(why) | Reason::NoUndo(why)) => format!("{action} ({why})"),
    }
}
