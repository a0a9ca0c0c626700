//! `list_files`.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use ignore::DirEntry;
use serde_json::{Value, json};

use super::paths::path_of;
use super::walk::{Visit, Walk};
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{optional_text, parameters};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

pub struct ListFiles;

#[async_trait]
impl Tool for ListFiles {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "list_files",
            "List a folder, or find files under it by a glob.",
            parameters(json!({"path": "string", "glob": "string"}), &[]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        Ok(Effect::Read(path_of(arguments, cx)))
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let has_glob = optional_text(arguments, "glob").is_some();
        let depth = if has_glob { None } else { Some(1) };
        let walk = Walk::new(arguments, cx)?;
        Ok(walk.run(depth, "No files found", || line_for).await?.into())
    }
}

fn line_for(entry: &DirEntry, shown: &Path) -> Visit {
    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
    if is_folder && entry.depth() == 0 {
        return Visit::default();
    }
    Visit {
        lines: format!("{}{}\n", shown.display(), if is_folder { "/" } else { "" }),
        skip: None,
    }
}
