//! The tools by name, and which of them a request offers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::tool::{Exposure, Tool};
use crate::types::model::ToolSpec;
use crate::util::schema::Validator;
use crate::util::sync::Locked;

/// Past either of these, the user's tools stay behind the finder.
const OWN_TOOLS: usize = 20;
const OWN_BYTES: usize = 10_000;
const FOUND_TOOLS: usize = 40;
const SMALL_MODEL_TOOLS: usize = 8;

/// Clones share the same tools, so one that is registered during a run is there at the next step.
#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<HashMap<String, Arc<Entry>>>>);

pub struct Entry {
    pub tool: Arc<dyn Tool>,
    pub spec: Arc<ToolSpec>,
    /// What supplied it, if that may replace its tools later.
    source: Option<String>,
    validator: OnceLock<Option<Validator>>,
}

impl Entry {
    /// `None` for a schema that we cannot read, such as an MCP server's. That server checks its own input.
    pub fn validator(&self) -> Option<&Validator> {
        self.validator
            .get_or_init(|| Validator::new(&self.spec.parameters).ok())
            .as_ref()
    }
}

impl Registry {
    pub fn insert(&self, tool: Arc<dyn Tool>) {
        self.insert_from(None, tool);
    }

    pub fn insert_from(&self, source: Option<&str>, tool: Arc<dyn Tool>) {
        let (spec, source) = (Arc::new(tool.spec()), source.map(str::to_owned));
        self.0.locked().insert(
            spec.name.clone(),
            Arc::new(Entry {
                tool,
                spec,
                source,
                validator: OnceLock::new(),
            }),
        );
    }

    /// Removes the tools of `source`, and returns their names.
    pub fn remove_from(&self, source: &str) -> Vec<String> {
        self.0
            .locked()
            .extract_if(|_, entry| entry.source.as_deref() == Some(source))
            .map(|(name, _)| name)
            .collect()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.0.locked().get(name).cloned()
    }

    /// In a fixed order, so that requests begin with the same bytes.
    pub fn all(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = self.0.locked().values().cloned().collect();
        entries.sort_by(|a, b| {
            (a.tool.exposure(), &a.spec.name).cmp(&(b.tool.exposure(), &b.spec.name))
        });
        entries
    }

    /// A registry of its own with the tools that `keep` accepts.
    pub fn subset(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut entries = self.0.locked().clone();
        entries.retain(|name, _| keep(name));
        Self(Arc::new(Mutex::new(entries)))
    }

    /// The tools for the next request. `found` are those that the finder has turned up, the newest last.
    pub fn offer(&self, small_model: bool, found: &[String]) -> Vec<Arc<ToolSpec>> {
        let entries = self.all();
        let of = |exposure| {
            entries
                .iter()
                .filter(move |e| e.tool.exposure() == exposure)
                .map(|e| e.spec.clone())
        };
        let crowded = small_model && entries.len() > SMALL_MODEL_TOOLS;
        let mut offer: Vec<_> = of(Exposure::Basic)
            .chain(of(Exposure::Advanced).filter(|_| !crowded))
            .collect();
        let own: Vec<_> = of(Exposure::Own).collect();
        let room = if small_model {
            SMALL_MODEL_TOOLS.saturating_sub(offer.len()).max(4)
        } else {
            OWN_TOOLS
        };
        let few =
            own.len() <= room && own.iter().map(|spec| spec.size()).sum::<usize>() <= OWN_BYTES;
        if few || of(Exposure::Finder).next().is_none() {
            offer.extend(own);
        } else {
            let newest =
                &found[found
                    .len()
                    .saturating_sub(if small_model { room } else { FOUND_TOOLS })..];
            offer.extend(of(Exposure::Finder));
            offer.extend(
                newest
                    .iter()
                    .filter_map(|name| own.iter().find(|spec| spec.name == *name).cloned()),
            );
        }
        offer.truncate(128); // The most that providers take.
        offer
    }
}

/// Whether providers accept `name` for a tool.
pub fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

/// Whether a list such as `--tools` names this tool, or the MCP server that it belongs to.
pub fn is_among(tool: &str, names: &[String]) -> bool {
    names.iter().any(|name| {
        tool.strip_prefix(name.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
    })
}
