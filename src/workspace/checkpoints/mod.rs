//! Checkpoints of the workspace.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Workspace;

pub struct Checkpoints;

/// A line of the session file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {}

/// What a turn changed.
#[derive(Default, Serialize)]
pub struct Changed {
    pub git: bool,
    /// Relative to the workspace.
    pub paths: Vec<String>,
}

impl Checkpoints {
    pub fn without_saving(self) -> Self {
        self
    }

    pub fn new(_workspace: Arc<Workspace>, _data: Option<PathBuf>) -> Self {
        Self
    }
}
