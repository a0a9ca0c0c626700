//! The tools by name, and which of them a request offers.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Exposure, Tool};
use crate::types::model::{Profile, ToolSpec};
use crate::util::schema::Validator;
use crate::util::sync::Locked;

/// Past either of these, the user's own tools stay behind the finder.
const OWN_TOOLS: usize = 20;
const OWN_BYTES: usize = 10_000;
/// How many of the finder's newest finds are offered.
const FOUND_TOOLS: usize = 40;
/// Even a model that takes few tools gets this many of the user's.
const FEWEST_OWN_TOOLS: usize = 4;
/// The most that providers take.
const MOST_TOOLS: usize = 128;

/// Clones share the same tools, so one that is registered during a run is there at the next step.
#[derive(Clone, Default)]
pub struct Registry {
    tools: Arc<Mutex<HashMap<String, Arc<Entry>>>>,
    /// The sources of which `subset` kept only some tools. They gain no new ones.
    narrowed: Arc<HashSet<String>>,
}

pub struct Entry {
    pub tool: Arc<dyn Tool>,
    pub spec: Arc<ToolSpec>,
    /// What supplied it, such as an MCP server, if that may replace its tools later.
    source: Option<String>,
    validator: OnceLock<Option<Validator>>,
}

impl Entry {
    fn new(tool: Arc<dyn Tool>, source: Option<&str>) -> Arc<Self> {
        Arc::new(Self {
            spec: Arc::new(tool.spec()),
            tool,
            source: source.map(str::to_owned),
            validator: OnceLock::new(),
        })
    }

    /// `None` for a schema that we cannot read, such as an MCP server's. That server checks its own input.
    pub fn validator(&self) -> Option<&Validator> {
        self.validator
            .get_or_init(|| Validator::new(&self.spec.parameters).ok())
            .as_ref()
    }
}

impl Registry {
    pub fn insert(&self, tool: Arc<dyn Tool>) {
        let entry = Entry::new(tool, None);
        self.tools.locked().insert(entry.spec.name.clone(), entry);
    }

    /// Puts `new_tools` in the place of those that `source` supplied before. It cannot replace another's tool.
    pub fn replace_from(&self, source: &str, new_tools: Vec<Arc<dyn Tool>>) {
        let mut tools = self.tools.locked();
        let old_tools: HashMap<_, _> = tools
            .extract_if(|_, entry| entry.source.as_deref() == Some(source))
            .collect();
        for tool in new_tools {
            let entry = Entry::new(tool, Some(source));
            if old_tools.contains_key(&entry.spec.name) || !self.narrowed.contains(source) {
                tools.entry(entry.spec.name.clone()).or_insert(entry);
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.tools.locked().get(name).cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.tools.locked().is_empty()
    }

    /// In a fixed order, so that requests begin with the same bytes.
    pub fn all(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = self.tools.locked().values().cloned().collect();
        entries.sort_by(|a, b| {
            (a.tool.exposure(), &a.spec.name).cmp(&(b.tool.exposure(), &b.spec.name))
        });
        entries
    }

    /// A registry of its own with the tools that `keep` accepts. Unless that is none, the tools that are offered on
    /// request stay too, since they only serve the others.
    pub fn subset(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut tools = self.tools.locked().clone();
        let keeps_any = tools.keys().any(|name| keep(name));
        let stays = |entry: &Entry| {
            keep(&entry.spec.name) || (keeps_any && entry.tool.exposure() == Exposure::OnRequest)
        };
        let mut narrowed = HashSet::clone(&self.narrowed);
        for (_, left_out) in tools.extract_if(|_, entry| !stays(entry)) {
            narrowed.extend(left_out.source.clone());
        }
        Self {
            tools: Arc::new(Mutex::new(tools)),
            narrowed: Arc::new(narrowed),
        }
    }

    /// The tools for the next request. `found` are those that the finder has turned up, the newest last.
    pub fn offer(&self, profile: &Profile, found: &[String]) -> Vec<Arc<ToolSpec>> {
        let entries = self.all();
        let exposed_as = |exposure| -> Vec<Arc<ToolSpec>> {
            let matching = entries
                .iter()
                .filter(|entry| entry.tool.exposure() == exposure);
            matching.map(|entry| entry.spec.clone()).collect()
        };
        let on_request = exposed_as(Exposure::OnRequest);
        let mut offer = exposed_as(Exposure::Basic);
        if profile
            .most_tools
            .is_none_or(|most| entries.len() - on_request.len() <= most)
        {
            offer.extend(exposed_as(Exposure::Advanced));
        }

        let own = exposed_as(Exposure::Own);
        let finder = exposed_as(Exposure::Finder);
        let room = profile
            .most_tools
            .map(|most| most.saturating_sub(offer.len()).max(FEWEST_OWN_TOOLS));
        let own_bytes: usize = own.iter().map(|spec| spec.size()).sum();
        let all_fit = own.len() <= room.unwrap_or(OWN_TOOLS) && own_bytes <= OWN_BYTES;
        if all_fit || finder.is_empty() {
            offer.extend(own);
        } else {
            offer.extend(finder);
            let oldest_kept = found.len().saturating_sub(room.unwrap_or(FOUND_TOOLS));
            for name in &found[oldest_kept..] {
                offer.extend(own.iter().find(|spec| spec.name == *name).cloned());
            }
        }

        offer.extend(
            on_request
                .into_iter()
                .filter(|spec| found.contains(&spec.name)),
        );
        offer.truncate(MOST_TOOLS);
        offer
    }
}

/// Whether providers accept `name` for a tool.
pub fn is_valid_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    (1..=64).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// Whether a list such as `--tools` names this tool, or the MCP server that it belongs to.
pub fn is_among(tool: &str, names: &[String]) -> bool {
    names
        .iter()
        .any(|name| match tool.strip_prefix(name.as_str()) {
            Some(rest) => rest.is_empty() || rest.starts_with("__"),
            None => false,
        })
}
