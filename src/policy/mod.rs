//! What a call may do: effects, rights, and the one function that compares them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use reqwest::Url;

use crate::sandbox::{Access, Sandbox};
use crate::secrets::Secrets;
use crate::session::Journal;
use crate::types::event::Approval;
use crate::util::sync::Locked;
use crate::workspace::undo::Change;
use crate::workspace::{Workspace, real_path};

/// What a call would do, as its tool declares before it runs.
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Effect {
    /// Nothing beyond its result.
    Harmless,
    /// Reads this file or folder.
    Read(PathBuf),
    /// Replaces a file.
    Write(Change),
    /// Runs a command in the sandbox, perhaps asking for one more right.
    Command { text: String, wants: Option<String> },
    /// Fetches a URL. It differs from the one that was `asked_for` after a redirect.
    Fetch {
        url: Url,
        private: bool,
        asked_for: Url,
    },
    /// Stores this text in long-term memory.
    Remember(String),
    /// Changes only the conversation's own state.
    Bookkeeping,
    /// Runs a sub-agent, whose calls are judged one by one.
    Delegate,
    /// Whatever the user's own tool does. A `group`, such as its MCP server, can be granted as a whole.
    Own {
        read_only: bool,
        group: Option<String>,
    },
}

/// The rights that are not the name of a tool.
pub const GENERAL_RIGHTS: [&str; 4] = ["read", "write", "net", "all"];

/// The rights that were granted, as `--allow` spells them: `read`, `write`, `net`, `all`, or a tool's name.
pub type Rights = BTreeSet<String>;

/// The workspace, the rights and the secrets of an agent and its sub-agents.
pub struct Policy {
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) rights: Mutex<Rights>,
    /// While planning, nothing may change, whatever was granted.
    pub(crate) look_only: bool,
    /// One question at a time, since its answer may settle the next.
    pub(crate) asking: tokio::sync::Mutex<()>,
}

pub enum Verdict {
    /// By default, or by the right that is named.
    Allow(String),
    Ask(Approval),
    Refuse(&'static str),
}

impl Policy {
    /// Commands get `environment`, less its secrets.
    pub fn new(
        workspace: Workspace,
        rights: Rights,
        secrets: Secrets,
        environment: Vec<(String, String)>,
    ) -> Self {
        let workspace = Arc::new(workspace);
        Self {
            sandbox: Arc::new(Sandbox::new(workspace.clone(), environment)),
            workspace,
            secrets: Arc::new(secrets),
            rights: Mutex::new(rights),
            look_only: false,
            asking: Default::default(),
        }
    }

    pub(crate) fn for_looking_only(&self) -> Self {
        Self {
            workspace: self.workspace.clone(),
            sandbox: self.sandbox.clone(),
            secrets: self.secrets.clone(),
            rights: Mutex::new(self.rights.locked().clone()),
            look_only: true,
            asking: Default::default(),
        }
    }

    pub(crate) fn has(&self, right: &str) -> bool {
        let rights = self.rights.locked();
        rights.contains(right) || rights.contains("all")
    }

    /// What a command may do, with one right more for a call that was approved.
    pub(crate) fn access(&self, approved: Option<&str>) -> Access {
        let has = |right| self.has(right) || approved == Some(right) || approved == Some("all");
        let acts = !self.look_only;
        Access {
            read: has("read"),
            write: acts && has("write"),
            net: acts && has("net"),
            all: acts && has("all"),
        }
    }

    /// Whether the call changes nothing, so that it may run beside others, early, and twice.
    pub(crate) fn is_read_only(&self, effect: &Effect) -> bool {
        match effect {
            Effect::Harmless
            | Effect::Read(_)
            | Effect::Fetch { .. }
            | Effect::Own {
                read_only: true, ..
            } => true,
            Effect::Command { text, wants } => {
                let access = self.access(wants.as_deref());
                // Its $TMPDIR is writable, and a later command may count on what an earlier one left there.
                !access.write
                    && !access.net
                    && !text.contains("TMPDIR")
                    && self.sandbox.shortfall(access).is_none()
            }
            _ => false,
        }
    }

    pub(crate) fn judge(
        &self,
        tool: &str,
        arguments: &serde_json::Value,
        effect: &Effect,
        journal: &Journal,
    ) -> Verdict {
        let changes = match effect {
            Effect::Command { wants, .. } => wants.as_ref().is_some_and(|right| right != "read"),
            Effect::Write(_)
            | Effect::Remember(_)
            | Effect::Own {
                read_only: false, ..
            } => true,
            _ => false,
        };
        if self.look_only && changes {
            return Verdict::Refuse(
                "nothing may be changed while planning; propose the change instead",
            );
        }
        let Some(right) = self.right_needed(tool, effect, journal) else {
            return Verdict::Allow("default".into());
        };
        if self.has(&right) {
            return Verdict::Allow(right);
        }
        let shown = |path: &Path| self.workspace.relative(path).display().to_string();
        let (action, detail) = match effect {
            Effect::Read(path) => (format!("read {}", shown(&real_path(path))), String::new()),
            Effect::Write(change) => {
                let why = if self.workspace.is_protected(&change.path) {
                    ", which steers git, a tool or the agent"
                } else {
                    ""
                };
                (format!("write {}{why}", shown(&change.path)), change.diff())
            }
            Effect::Command { text, wants } => {
                let shortfall = self.sandbox.shortfall(self.access(wants.as_deref()));
                let more = wants
                    .as_ref()
                    .map_or_else(String::new, |right| format!(" with the right `{right}`"));
                (
                    format!(
                        "run a command{more}{}",
                        shortfall.map_or_else(String::new, |why| format!(" ({why})"))
                    ),
                    text.clone(),
                )
            }
            Effect::Fetch { url, private, .. } => (
                if *private {
                    "fetch a private address"
                } else {
                    "fetch a URL"
                }
                .into(),
                url.to_string(),
            ),
            Effect::Remember(text) => (
                "save a memory after reading outside content".into(),
                text.clone(),
            ),
            _ => (format!("call {tool}"), format!("{arguments:#}")),
        };
        Verdict::Ask(Approval {
            action,
            detail: self.secrets.without_known(&detail).into_owned(),
            right,
        })
    }

    fn right_needed(&self, tool: &str, effect: &Effect, journal: &Journal) -> Option<String> {
        let workspace = &self.workspace;
        let right = match effect {
            Effect::Harmless
            | Effect::Bookkeeping
            | Effect::Delegate
            | Effect::Own {
                read_only: true, ..
            } => {
                return None;
            }
            Effect::Read(written) => match real_path(written) {
                path if workspace.is_scratch(&path) => return None,
                _ if workspace.leads_to_secret(written) => "all",
                path if workspace.contains(&path) || workspace.is_public(&path) => return None,
                _ => "read",
            },
            Effect::Write(Change { path, .. }) => {
                let ordinary = workspace.contains(path)
                    && !workspace.is_secret(path)
                    && !workspace.is_protected(path);
                if ordinary { "write" } else { "all" }
            }
            Effect::Command { wants, .. } => {
                let falls_short = self
                    .sandbox
                    .shortfall(self.access(wants.as_deref()))
                    .is_some();
                match wants.as_deref().filter(|right| !self.has(right)) {
                    Some(right) => right,
                    None if falls_short => tool,
                    None => return None,
                }
            }
            Effect::Fetch {
                url,
                private,
                asked_for: first,
            } => {
                // The model had no say in where a typed URL redirects, but a server may not steer us inward.
                match (journal.was_typed(first), *private) {
                    (true, false) => return None,
                    (true, true) if url.origin() == first.origin() || journal.was_typed(url) => {
                        return None;
                    }
                    (_, true) => "all",
                    (false, false) => "net",
                }
            }
            Effect::Remember(_) if journal.has_read_outside_content() => tool,
            Effect::Remember(_) => return None,
            Effect::Own { group, .. } => group
                .as_deref()
                .filter(|group| self.rights.locked().contains(*group))
                .unwrap_or(tool),
        };
        Some(right.to_owned())
    }
}
