//! What a model sends back: its words, its calls, and what they cost.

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
    /// Whether the model got to its end.
    #[serde(default)]
    pub ending: Ending,
    /// The model that wrote it.
    pub model: String,
    /// What the model needs to build the same request again.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub via: Value,
    /// As the provider reported it.
    pub usage: Usage,
    /// Filled in by the loop.
    pub timing: Timing,
}

/// How a reply ended.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The model finished.
    #[default]
    Complete,
    /// The provider's limit on output was reached.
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
        // Mistral takes ids of exactly nine letters or digits, and everyone else takes those too.
        let id = if id.is_empty() {
            std::iter::repeat_with(fastrand::alphanumeric)
                .take(9)
                .collect()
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

    /// The arguments for the history. Some servers refuse every later request if they are not JSON.
    pub(crate) fn arguments_json(&self) -> String {
        self.arguments
            .as_object()
            .and_then(|fields| serde_json::to_string(fields).ok())
            .unwrap_or("{}".into())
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
    /// `None` when any part of it is unknown. It is never guessed.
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
        self.cost_is_estimate |= more.cost_is_estimate;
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
