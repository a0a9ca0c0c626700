//! `[agents.NAME]`.

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoleEntry {
    pub description: Option<String>,
    pub instructions: String,
    pub model: Option<String>,
    pub tools: Option<Vec<String>>,
    /// Files and folders to answer from.
    pub documents: Vec<String>,
}
