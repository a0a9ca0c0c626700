//! A folder is often someone else's clone. Its settings count once the user has accepted their present content.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::paths::Paths;
use crate::util::{disk, text};

pub const DOTENV: &str = ".env";
pub const FOLDER_CONFIG: &str = ".agent/config.toml";
pub const MCP_JSON: &str = ".mcp.json";

#[derive(Default, Serialize, Deserialize)]
struct Accepted {
    version: u32,
    folder: String,
    sha256: BTreeMap<String, String>,
}

pub struct Trust<'a> {
    pub paths: &'a Paths,
    pub folder: &'a Path,
}

impl Trust<'_> {
    fn file(&self) -> PathBuf {
        self.paths
            .data
            .join("trust")
            .join(text::fingerprint(self.folder.as_os_str().as_encoded_bytes()) + ".json")
    }

    fn accepted(&self) -> Accepted {
        std::fs::read(self.file())
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn covers(&self, name: &str, content: &str) -> bool {
        self.accepted().sha256.get(name) == Some(&text::sha256(content))
    }

    pub fn accept(&self, name: &str, content: &str) -> Result<()> {
        let mut accepted = Accepted {
            version: 1,
            folder: self.folder.display().to_string(),
            ..self.accepted()
        };
        accepted
            .sha256
            .insert(name.to_owned(), text::sha256(content));
        disk::save_private(&self.file(), &serde_json::to_vec_pretty(&accepted)?)
    }

    pub fn revoke(&self) -> Result<()> {
        if self.file().exists() {
            std::fs::remove_file(self.file())?;
        }
        Ok(())
    }
}
