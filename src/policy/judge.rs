//! The one place that compares an effect with the rights.

use std::path::Path;

use reqwest::Url;

use crate::sandbox::Access;
use crate::session::scope::Scope;
use crate::types::context::Context;
use crate::types::effect::Effect;
use crate::types::event::Reason;
use crate::types::rights::{Host, Right, Rights};
use crate::workspace::real_path;

pub enum Verdict {
    /// It needs these rights, perhaps none, and has them.
    Allow(Rights),
    /// It lacks these rights.
    Ask(Rights, Option<Reason>),
    Refuse(&'static str),
}

/// What a command may do, with the rights that it was `approved` beside the session's.
pub fn access(approved: &[Right], scope: &Scope, run: &Context) -> Access {
    let mut rights = scope.rights();
    rights.extend(approved.iter().cloned());
    let acts = !run.look_only;
    Access {
        read: rights.has(&Right::Read),
        write: acts && rights.has(&Right::Write),
        net: acts && rights.has(&Right::Net),
        all: acts && rights.has(&Right::All),
    }
}

/// Whether the call changes nothing, so that it may run beside others, early, and twice.
pub fn is_read_only(effect: &Effect, scope: &Scope, run: &Context) -> bool {
    match effect {
        Effect::Harmless | Effect::Read(_) | Effect::Fetch { .. } => true,
        Effect::Own { read_only, .. } => *read_only,
        Effect::Command {
            text,
            wants,
            background,
        } => {
            let access = access(wants, scope, run);
            // Its $TMPDIR is writable, and a later command may count on what an earlier one left there.
            !access.write
                && !access.net
                && !background
                && !text.contains("TMPDIR")
                && scope.sandbox.shortfall(access).is_none()
        }
        Effect::Write(_) | Effect::Remember(_) | Effect::Bookkeeping | Effect::Delegate => false,
    }
}

pub fn judge(tool: &str, effect: &Effect, scope: &Scope, run: &Context) -> Verdict {
    if run.look_only && changes_something(effect) {
        return Verdict::Refuse(
            "nothing may be changed while planning; propose the change instead",
        );
    }
    let (needed, reason) = rights_needed(tool, effect, scope, run);
    let lacking: Rights = needed
        .iter()
        .filter(|right| !scope.has(right))
        .cloned()
        .collect();
    if lacking.is_empty() {
        Verdict::Allow(needed.into_iter().collect())
    } else {
        Verdict::Ask(lacking, reason)
    }
}

fn changes_something(effect: &Effect) -> bool {
    match effect {
        Effect::Command { wants, .. } => wants.iter().any(|right| *right != Right::Read),
        Effect::Own { read_only, .. } => !read_only,
        Effect::Write(_) | Effect::Remember(_) => true,
        _ => false,
    }
}

type Needs = (Vec<Right>, Option<Reason>);

const NOTHING: Needs = (Vec::new(), None);

fn rights_needed(tool: &str, effect: &Effect, scope: &Scope, run: &Context) -> Needs {
    let the_tool = Right::Tool(tool.to_owned());
    match effect {
        Effect::Harmless | Effect::Bookkeeping | Effect::Delegate => NOTHING,
        Effect::Read(path) => to_read(path, scope),
        Effect::Write(change) => to_write(&change.path, scope),
        Effect::Fetch {
            url,
            private,
            asked_for,
        } => to_fetch(url, *private, asked_for, scope),
        Effect::Command { wants, .. } => match scope.sandbox.shortfall(access(wants, scope, run)) {
            Some(why) => (
                [wants.as_slice(), &[the_tool]].concat(),
                Some(Reason::WeakSandbox(why.into())),
            ),
            None => (wants.clone(), None),
        },
        Effect::Remember(_) if scope.journal.state().has_read_outside_content => {
            (vec![the_tool], Some(Reason::OutsideContent))
        }
        Effect::Remember(_)
        | Effect::Own {
            read_only: true, ..
        } => NOTHING,
        Effect::Own { group, .. } => match group.clone().map(Right::Tool) {
            Some(the_group) if scope.rights().names(&the_group) => (vec![the_group], None),
            _ => (vec![the_tool], None),
        },
    }
}

fn to_read(written: &Path, scope: &Scope) -> Needs {
    let workspace = &scope.workspace;
    let path = real_path(written);
    if scope.sandbox.is_scratch(&path) {
        NOTHING
    } else if workspace.leads_to_secret(written) {
        (vec![Right::All], None)
    } else if workspace.contains(&path) || workspace.is_public(&path) {
        NOTHING
    } else {
        (vec![Right::Read], None)
    }
}

fn to_write(path: &Path, scope: &Scope) -> Needs {
    let workspace = &scope.workspace;
    if workspace.is_protected(path) {
        (vec![Right::All], Some(Reason::ProtectedFile))
    } else if workspace.contains(path) && !workspace.is_secret(path) {
        (vec![Right::Write], None)
    } else {
        (vec![Right::All], None)
    }
}

fn to_fetch(url: &Url, private: bool, asked_for: &Url, scope: &Scope) -> Needs {
    let state = scope.journal.state();
    // The model has no say in where a typed URL redirects, but a server may not steer us inward.
    let stays_where_named = url.origin() == asked_for.origin() || state.allows(url);
    if state.allows(asked_for) && (!private || stays_where_named) {
        return NOTHING;
    }
    let host = Host {
        name: url.host_str().unwrap_or_default().to_owned(),
        port: url.port_or_known_default(),
    };
    if scope.rights().hosts().any(|granted| granted.covers(&host)) {
        (vec![Right::Host(host)], None)
    } else if private {
        (vec![Right::All], Some(Reason::PrivateAddress))
    } else {
        (vec![Right::Net], None)
    }
}
