//! `config.toml`: its shape, and errors that name the place but never quote a value.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use super::sections::hooks::Hooks;
use super::sections::mcp::ServerEntry;
use super::sections::model::ModelEntry;
use super::sections::reworded;
use super::sections::role::RoleEntry;
use super::sections::search::Search;
use super::sections::serve::Serve;
use super::sections::tool::ToolEntry;
use crate::types::rights::GENERAL_RIGHTS;
use crate::util::disk;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub version: Option<u32>,
    pub model: Option<String>,
    pub small_model: Option<String>,
    pub embedding_model: Option<String>,
    pub fallback: Option<Vec<String>>,
    /// False to keep old steps whole until the window is full.
    pub fold: Option<bool>,
    pub allow: Vec<String>,
    pub models: BTreeMap<String, ModelEntry>,
    pub tools: BTreeMap<String, ToolEntry>,
    pub mcp: BTreeMap<String, ServerEntry>,
    pub agents: BTreeMap<String, RoleEntry>,
    pub hooks: Hooks,
    pub serve: Serve,
    pub search: Search,
    /// Rights for one folder, as "always" at an approval saves them.
    pub folders: BTreeMap<String, FolderEntry>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FolderEntry {
    pub allow: Vec<String>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        match disk::read_optional(path)? {
            Some(source) => Self::parse(path, &source),
            None => Ok(Self::default()),
        }
    }

    pub fn parse(path: &Path, source: &str) -> Result<Self> {
        let place = |offset: usize| {
            let before = &source[..source.floor_char_boundary(offset)];
            format!(
                "{} line {}",
                path.display(),
                before.matches('\n').count() + 1
            )
        };
        let mut file: Self = toml::from_str(source).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            anyhow!("{}: {}", place(offset), reworded(error.message()))
        })?;
        ensure!(
            file.version.unwrap_or(1) == 1,
            "{} is for a newer agent; upgrade to read it",
            path.display()
        );

        let at = |table: &str| {
            let offset = source.find(&format!("{table}]")).unwrap_or(0);
            format!("{}: [{table}]", place(offset))
        };
        for (name, tool) in &mut file.tools {
            tool.check(name)
                .with_context(|| at(&format!("tools.{name}")))?;
        }
        for (name, server) in &file.mcp {
            let place = || at(&format!("mcp.{name}"));
            ensure!(
                !GENERAL_RIGHTS.contains(&name.as_str()),
                "{}: `{name}` is the name of a right; choose another",
                place()
            );
            server.check().with_context(place)?;
        }
        for (name, model) in &file.models {
            model
                .check()
                .with_context(|| at(&format!("models.{name}")))?;
        }
        file.hooks.check().with_context(|| at("hooks"))?;
        file.serve.check().with_context(|| at("serve"))?;
        file.search.check().with_context(|| at("search"))?;
        Ok(file)
    }

    /// Lays `nearer` over these settings.
    pub fn overlay(&mut self, nearer: Self) {
        self.model = nearer.model.or(self.model.take());
        self.small_model = nearer.small_model.or(self.small_model.take());
        self.embedding_model = nearer.embedding_model.or(self.embedding_model.take());
        self.fallback = nearer.fallback.or(self.fallback.take());
        self.fold = nearer.fold.or(self.fold);
        self.allow.extend(nearer.allow);
        self.models.extend(nearer.models);
        self.tools.extend(nearer.tools);
        self.mcp.extend(nearer.mcp);
        self.agents.extend(nearer.agents);
        self.hooks.overlay(nearer.hooks);
        self.serve.overlay(nearer.serve);
        self.search.overlay(nearer.search);
    }
}
