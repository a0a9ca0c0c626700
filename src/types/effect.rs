//! What a call would do. The gate judges the `Effect`, and front ends show the `Action`.

use std::path::PathBuf;

use reqwest::Url;
use serde::Serialize;

use super::rights::Right;
use crate::secrets::Secrets;
use crate::workspace::change::Change;
use crate::workspace::real_path;

/// What a call would do, as its tool declares before it runs.
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Effect {
    /// Nothing beyond its result.
    Harmless,
    /// Reads this file or folder.
    Read(PathBuf),
    /// Replaces a file.
    Write(Change),
    /// Runs a command in the sandbox. It `wants` these rights beside those that were granted.
    Command {
        text: String,
        wants: Vec<Right>,
        background: bool,
    },
    /// Fetches a URL. It differs from the one that was `asked_for` after a redirect.
    Fetch {
        url: Url,
        private: bool,
        asked_for: Url,
    },
    /// Stores this text in long-term memory.
    Remember(String),
    /// Changes only the session's own state.
    Bookkeeping,
    /// Runs a sub-agent, whose calls are judged one by one.
    Delegate,
    /// Whatever the user's own tool does. A `group`, such as its MCP server, can be granted as a whole.
    Own {
        read_only: bool,
        group: Option<String>,
    },
}

impl Effect {
    /// A command that runs to its end, with the rights that were granted.
    pub(crate) fn command(text: &str) -> Self {
        Self::Command {
            text: text.to_owned(),
            wants: Vec::new(),
            background: false,
        }
    }

    /// Whether the result is text that the user did not write, and that could be steering the model.
    pub(crate) fn brings_outside_content(&self) -> bool {
        matches!(
            self,
            Self::Read(_) | Self::Command { .. } | Self::Fetch { .. } | Self::Own { .. }
        )
    }
}

/// An effect as data for a front end to put into words. It holds no secret.
#[derive(Clone, Default, Serialize)]
pub struct Action {
    /// The sort of call.
    pub kind: Kind,
    /// The files that it reads or writes, as absolute paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathBuf>,
    /// The hunks of an edit, as in a unified diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The whole command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The address that it fetches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// For one of the user's own tools, what it says of itself.
    #[serde(skip)]
    pub description: Option<String>,
}

/// The sorts of call that a front end may show in different ways.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say what they are")]
pub enum Kind {
    Read,
    Edit,
    Execute,
    Fetch,
    Remember,
    Delegate,
    #[default]
    Other,
}

impl Action {
    pub(crate) fn of(effect: &Effect, secrets: &Secrets) -> Self {
        let scrubbed = |text: &str| Some(secrets.scrub(text).into_owned());
        let mut action = Self::default();
        match effect {
            Effect::Read(path) => {
                action.kind = Kind::Read;
                action.paths.push(real_path(path));
            }
            Effect::Write(change) => {
                action.kind = Kind::Edit;
                action.paths.push(change.path.clone());
                action.diff = scrubbed(&change.diff());
            }
            // A command and a URL are the model's own words, and the user must see all that they approve.
            Effect::Command { text, .. } => {
                action.kind = Kind::Execute;
                action.command = Some(text.clone());
            }
            Effect::Fetch { url, .. } => {
                action.kind = Kind::Fetch;
                action.url = Some(url.to_string());
            }
            Effect::Remember(_) => action.kind = Kind::Remember,
            Effect::Delegate => action.kind = Kind::Delegate,
            Effect::Harmless | Effect::Bookkeeping | Effect::Own { .. } => {}
        }
        action
    }
}
