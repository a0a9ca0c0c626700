//! What a model sends back: its words, its calls, and what they cost.

use std::collections::BTreeSet;
use std::ops::AddAssign;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::util::json;

/// One reply of a model.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    /// The answer, or the narration before calls. Never reasoning.
    pub text: String,
    /// The tools it wants run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Reasoning and signatures, by the field they came in. They go back to the same model only.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub echo: Map<String, Value>,
    /// The order of its text, its calls and the provider's own blocks, for an API that wants them back so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
    /// Whether the model got to its end.
    #[serde(default)]
    pub ending: Ending,
    /// The model that wrote it.
    pub model: String,
    /// What the model needs to build the same request again.
    #[serde(default, skip_serializing_if = "Via::is_empty")]
    pub via: Via,
    /// As the provider reported it.
    pub usage: Usage,
    /// Filled in by the loop.
    pub timing: Timing,
}

/// One place in a reply. Its text and its calls are kept once, in the reply's own fields.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    /// The next part of the text.
    Text {
        /// Its length.
        bytes: usize,
    },
    /// The next call.
    Call,
    /// Such as signed thinking. It goes back unchanged, and to the same model only.
    Provider(Value),
}

/// How a reply ended.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The model finished.
    #[default]
    Complete,
    /// It ended for a reason that is no normal end, such as the provider's limit on output.
    CutOff,
    /// The run was stopped while it streamed.
    Interrupted,
}

/// A model's request to run a tool.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// What its result is filed under.
    pub id: String,
    /// The tool.
    pub name: String,
    /// An object, or the text as it came if there is a `fault`.
    pub arguments: Value,
    /// Why the call cannot be run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// A signature that must go back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Value>,
}

impl ToolCall {
    /// Reads `arguments` as models write them. An empty `id` is replaced by a new one.
    pub fn parse(id: &str, name: &str, arguments: &str) -> Self {
        let id = if id.is_empty() {
            Self::new_id()
        } else {
            id.into()
        };
        let (arguments, fault) = match json::parse_arguments(arguments) {
            Ok(parsed) => (parsed, None),
            Err(fault) => (arguments.into(), Some(fault)),
        };
        Self {
            id,
            name: name.to_owned(),
            arguments,
            fault,
            extra_content: None,
        }
    }

    /// Mistral takes ids of exactly nine letters or digits, and everyone else takes those too.
    pub(crate) fn new_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric)
            .take(9)
            .collect()
    }

    /// The arguments for the history. Some servers refuse every later request if they are not JSON.
    pub(crate) fn arguments_json(&self) -> String {
        if self.arguments.is_object() {
            self.arguments.to_string()
        } else {
            "{}".into()
        }
    }
}

/// Tokens and money.
#[derive(Clone, Copy, Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    /// The part of the input that the provider had cached.
    pub cached_tokens: u64,
    /// The part of the input that the provider wrote to its cache, which may cost more.
    #[serde(default)]
    pub cache_write_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    /// `None` when any part of it is unknown.
    pub cost_usd: Option<f64>,
    /// The cost comes from the built-in table of prices.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cost_is_estimate: bool,
}

impl Usage {
    /// The start of a sum.
    pub const NOTHING: Self = Self {
        input_tokens: 0,
        cached_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: 0,
        cost_usd: Some(0.0),
        cost_is_estimate: false,
    };
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        if more.cost_is_estimate {
            self.cost_is_estimate = true;
        }
        self.cost_usd = self.cost_usd.zip(more.cost_usd).map(|(a, b)| a + b);
    }
}

/// When something happened, and for how long.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Timing {
    /// Its start.
    pub started: Timestamp,
    /// Its length.
    pub ms: f64,
    /// The wait for a model's first piece.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_token_ms: Option<f64>,
    /// How often a model had to be asked again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
}

impl Timing {
    pub(crate) fn start() -> Self {
        Self {
            started: Timestamp::now(),
            ..Self::default()
        }
    }

    pub(crate) fn stopped(self) -> Self {
        Self {
            ms: ms_between(self.started, Timestamp::now()),
            ..self
        }
    }
}

pub fn ms_between(start: Timestamp, end: Timestamp) -> f64 {
    end.duration_since(start).as_micros().max(0) as f64 / 1000.0
}

/// How a reply was asked for. With the messages before it, this is enough to build the same request again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Via {
    /// Without its query or password. `None` unless the reply came over HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The name of the provider's preset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The API that the settings or the preset chose. A quirk may overrule it: see [`Via::api_in_use`].
    pub api: Api,
    /// What the server needs done differently.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub quirks: BTreeSet<Quirk>,
    /// The `request` fields of the settings.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
    /// `--effort`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// `--temperature`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The estimated size of the request. If the same messages measure otherwise later, they have been changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_tokens: Option<usize>,
    /// In this conversation, the model has refused thinking that was signed before a change to the history. Each
    /// reply takes this over from the one before, since old replies are folded away.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub binds_thinking: bool,
    /// Under `-m auto`, the model that took the question over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routed: Option<Routed>,
}

impl Via {
    /// Whether the request was made with this quirk.
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The API that the request went over.
    pub fn api_in_use(&self) -> Api {
        if self.has(Quirk::OnlyChat) {
            Api::Chat
        } else if self.has(Quirk::Responses) {
            Api::Responses
        } else {
            self.api
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The APIs that a model can be asked over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// OpenAI's Chat Completions, which nearly every server speaks.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

/// Who answers under `-m auto`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Routed {
    /// The main model, for the rest of the turn.
    Main,
}

/// A change to a request for a server that would refuse it otherwise. A preset knows some; refusals teach the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    /// No `/v1` is added to the base URL.
    NoVersionInPath,
    /// Usage is not asked for.
    NoStreamOptions,
    /// The answer's schema is in the prompt only.
    NoResponseFormat,
    /// Reasoning and signatures are never sent back.
    NoEcho,
    /// Every assistant message has `reasoning_content`, if only an empty one.
    BlankReasoning,
    /// Calls that another model made get the signature that Gemini accepts for them.
    DummySignature,
    /// Tools are described in the system prompt, and called in the text.
    ToolsInPrompt,
    /// The server asked for the Responses API.
    Responses,
    /// `reasoning_effort` is `none`, without which the server takes no tools.
    ReasoningOff,
    /// The server speaks Chat Completions alone.
    OnlyChat,
    /// Nothing is sent about the cache.
    NoCacheHints,
    /// The optional fields that the preset or the model usually gets are left out.
    NoPresetFields,
    /// `--effort` is left out.
    NoEffort,
    /// The temperature is left out.
    NoTemperature,
    /// The limit on output is called `max_tokens`.
    MaxTokens,
    /// The limit on output is called `max_completion_tokens`.
    MaxCompletionTokens,
    /// The limit on output that the Messages API requires is a low one.
    LowTokenLimit,
    /// Tools' schemas keep to the keywords that every provider knows.
    PlainSchemas,
    /// The signed thinking of the messages so far is left out, from now on. That of later ones is sent.
    NoEarlierThinking,
    /// The images of the messages so far are left out, from now on. Later ones are tried.
    NoEarlierImages,
}

impl Quirk {
    /// Whether it says something about one conversation, rather than about the server.
    pub(crate) fn is_about_history(self) -> bool {
        matches!(self, Self::NoEarlierThinking | Self::NoEarlierImages)
    }
}
