//! What a session knows beside its messages. It is the sum of the updates in its log, so it outlasts a restart.

use std::collections::{HashMap, HashSet};

use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::types::message::ToolResult;
use crate::types::reply::ToolCall;
use crate::util::text;

/// The state that an agent shares with its sub-agents.
#[derive(Default)]
pub struct State {
    /// Hashes of the URLs that may be fetched unasked. A URL itself may hold a secret.
    allowed_urls: HashSet<String>,
    /// The same for those that a search returned, which may not be private addresses.
    found_urls: HashSet<String>,
    /// The model has seen text that the user did not write, and that could be steering it.
    pub has_read_outside_content: bool,

    pub plan: Option<String>,
    /// The server refused the last question for what it says.
    pub question_refused: bool,
    /// Keeps each secret's mask the same after a resume.
    pub mask_salt: Option<u64>,
}

/// The state of one model's conversation. A sub-agent starts with none.
#[derive(Default)]
pub struct ModelState {
    /// The version of each file that this model has seen.
    pub seen_files: HashMap<String, String>,
    /// The tools that were added to its requests, the newest last.
    pub found_tools: Vec<String>,
    /// The files of instructions that came with a result.
    pub told_instructions: HashSet<String>,
    /// The calls that were folded, oldest first.
    pub folded: Vec<(ToolCall, ToolResult)>,
    /// The lines that end the system prompt. They never change, so that the provider's cache keeps hitting.
    pub first_situation: Option<Vec<String>>,
    /// The same lines as the model was last told them.
    pub situation: Vec<String>,
    pub options: SavedOptions,
}

/// The flags that a session keeps when it is resumed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedOptions {
    pub model: Option<String>,
    /// A hash of the flags that chose the endpoint, if any did. The model's name means nothing elsewhere.
    pub endpoint: Option<String>,
    pub role: Option<String>,
    pub system: Option<String>,
}

/// One change to the state.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    AllowedUrl(String),
    FoundUrl(String),
    ToldInstructions(String),
    ReadOutsideContent,
    FoundTools(Vec<String>),
    Plan(String),
    QuestionRefused(bool),
    MaskSalt(u64),
    SeenFile { path: String, version: String },
    Situation(Vec<String>),
    Options(SavedOptions),
}

impl State {
    pub fn allows(&self, url: &Url) -> bool {
        self.allowed_urls.contains(&url_hash(url.as_str()))
    }

    pub fn was_found(&self, url: &Url) -> bool {
        self.found_urls.contains(&url_hash(url.as_str()))
    }

    /// Returns whether anything changed.
    pub(super) fn apply(&mut self, model: &mut ModelState, update: Update) -> bool {
        match update {
            Update::AllowedUrl(hash) => self.allowed_urls.insert(hash),
            Update::FoundUrl(hash) => self.found_urls.insert(hash),
            Update::ToldInstructions(key) => model.told_instructions.insert(key),
            Update::ReadOutsideContent => set(&mut self.has_read_outside_content, true),
            Update::FoundTools(names) => set(&mut model.found_tools, names),
            Update::Plan(plan) => set(&mut self.plan, Some(plan)),
            Update::QuestionRefused(refused) => set(&mut self.question_refused, refused),
            Update::MaskSalt(salt) => set(&mut self.mask_salt, Some(salt)),
            Update::SeenFile { path, version } => {
                set(model.seen_files.entry(path).or_default(), version)
            }
            Update::Situation(lines) => {
                model.first_situation.get_or_insert_with(|| lines.clone());
                set(&mut model.situation, lines)
            }
            Update::Options(options) => set(&mut model.options, options),
        }
    }
}

fn set<T: PartialEq>(field: &mut T, value: T) -> bool {
    let changed = *field != value;
    *field = value;
    changed
}

/// The fragment is left out, since it is never sent.
pub(super) fn url_hash(url: &str) -> String {
    text::sha256(url.split('#').next().unwrap_or_default())
}

/// The URLs that typed text could mean. Punctuation, or Chinese text, may be part of a URL or follow it with no
/// space, so each reading is returned.
pub(super) fn urls_in(typed: &str) -> Vec<Url> {
    const LONGEST_URL: usize = 8_192;
    let ends_url = |c: char| c.is_whitespace() || "<>\"`，。；！？、）】」”".contains(c);
    let punctuation = ['.', ',', ';', ':', '!', '?', ')', ']', '\''];
    let mut urls = Vec::new();
    for (start, _) in typed.match_indices("http") {
        let rest = text::head(&typed[start..], LONGEST_URL);
        let word = rest.split(ends_url).next().unwrap_or_default();
        let ascii_part = word
            .split(|c: char| !c.is_ascii())
            .next()
            .unwrap_or_default();
        let readings = [
            word,
            word.strip_suffix(['.', ',', ';', '!', '?']).unwrap_or(word),
            word.trim_end_matches(punctuation),
            ascii_part.trim_end_matches(punctuation),
        ];
        urls.extend(
            readings
                .into_iter()
                .filter_map(|reading| Url::parse(reading).ok()),
        );
    }
    urls
}
