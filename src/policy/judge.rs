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
    let access = access_from(&rights);
    if !run.look_only {
        return access;
    }
    Access {
        read: access.read,
        secrets: access.secrets,
        ..Access::default()
    }
}

fn access_from(rights: &Rights) -> Access {
    let mut access = Access {
        read: rights.has(&Right::Read),
        write: rights.has(&Right::Write),
        net: rights.has(&Right::Net),
        hosts: Vec::new(),
        // `all` opens secret files, but the variables stay out unless `secrets` is named too.
        secrets: rights.names(&Right::Secrets),
        all: rights.has(&Right::All),
    };
    if !access.net {
        access.hosts.extend(rights.hosts().cloned());
    }
    access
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
            let reaches_out = access.net || !access.hosts.is_empty();
            // It can still write temporary files or call a job's server, and a later command may count on that.
            let shares_state = text.contains("TMPDIR")
                || text.contains("/tmp")
                || *background
                || !scope.sandbox.jobs().is_empty();
            !access.write
                && !reaches_out
                && !shares_state
                && scope.sandbox.limitation(&access).is_none()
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
        Effect::Command { wants, .. } => wants
            .iter()
            .any(|right| !matches!(right, Right::Read | Right::Secrets)),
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
        Effect::Command {
            wants, background, ..
        } => {
            let access = access(wants, scope, run);
            let limitation = if *background {
                scope.sandbox.job_limitation(&access)
            } else {
                scope.sandbox.limitation(&access)
            };
            let mut needed = wants.clone();
            if limitation.is_some() {
                needed.push(the_tool);
            }
            (
                needed,
                limitation.map(|why| Reason::WeakSandbox(why.to_string())),
            )
        }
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
    // A file in the commands' own /tmp, unless the machine has one of that name too.
    let is_temporary = || !path.exists() && scope.sandbox.open_temporary(written).is_some();
    if scope.sandbox.is_scratch(&path) || is_temporary() {
        NOTHING
    } else if path.starts_with(workspace.scratch_parent()) {
        // Another session's, and perhaps another user's.
        (vec![Right::All], None)
    } else if workspace.leads_to_secret(written) {
        let is_projects = workspace.is_project_secret(&path);
        (
            vec![if is_projects {
                Right::Secrets
            } else {
                Right::All
            }],
            None,
        )
    } else if workspace.is_in_project(&path) || workspace.is_public(&path) {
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
    // A search result may be fetched, but it must not open a private address.
    if state.was_found(asked_for) && !private {
        return NOTHING;
    }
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
