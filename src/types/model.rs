//! What the loop needs from a model. Retries, fallback and routing are models that wrap others.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::secrets::Scanned;
use crate::types::message::Message;
use crate::types::reply::Usage;
use crate::types::reply::{Block, Reply, ToolCall};
use crate::util::text::estimate_tokens;

/// The window of a model that nothing is known about.
pub const ASSUMED_WINDOW: usize = 128_000;
const TOKENS_AN_IMAGE: usize = 1_000;

/// Anything that can continue a conversation.
#[async_trait]
pub trait Model: Send + Sync {
    /// What is known about it now.
    fn info(&self) -> ModelInfo;

    /// One whole reply. Its pieces go to `sink` as they come.
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError>;

    /// `usage` with its cost filled in, if the price is known.
    fn priced(&self, usage: Usage) -> Usage {
        usage
    }

    /// Gets ready ahead of a request: connects, and learns the window if the endpoint tells it. It is called often,
    /// so it should return at once when there is nothing to do.
    async fn prepare(&self) {}
}

/// A model's name and limits.
#[derive(Clone)]
pub struct ModelInfo {
    /// As the provider spells it.
    pub name: String,
    /// In tokens, if known.
    pub window: Option<usize>,
    /// How it is best asked.
    pub profile: Profile,
    /// What a token costs when it is written to the cache again, over what it costs when it is read, if known.
    pub cache_write_ratio: Option<f64>,
}

/// How a model is best asked. The default suits a capable one.
#[derive(Clone, Copy, Default)]
pub struct Profile {
    /// The most tools that it can choose among, if that is few.
    pub most_tools: Option<usize>,
    /// It gets the user's instructions alone, since any advice on tools makes it call them for everything.
    pub no_built_in_prompt: bool,
    /// Asked for JSON with tools at hand, it writes calls. So it answers first, and then, with no tools, puts that
    /// answer into shape.
    pub shapes_without_tools: bool,
    /// It serves one request at a time, so runs side by side gain nothing.
    pub one_at_a_time: bool,
}

/// What a tool tells a model about itself.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// 1 to 64 of `A-Za-z0-9_-`.
    pub name: String,
    /// What it does and when to call it.
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
}

impl ToolSpec {
    pub(crate) fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.to_string().len() + 70
    }
}

/// The part of a request that stays the same from step to step.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Preamble {
    /// The system prompt.
    pub system: Scanned,
    /// The tools on offer.
    pub tools: Vec<Arc<ToolSpec>>,
    /// The shape that the answer must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
}

impl Preamble {
    pub(crate) fn tokens(&self) -> usize {
        estimate_tokens(&self.system) + self.tools.iter().map(|tool| tool.size()).sum::<usize>() / 4
    }
}

/// What a model is asked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Instructions and tools.
    pub preamble: &'a Preamble,
    /// The conversation, in which every call has its result.
    pub messages: &'a [Message],
    /// Where the folds of old steps ended, as counts of leading messages, oldest first. What lies before one stays as
    /// it is, so a provider's cache can keep it.
    pub folds: &'a [usize],
}

impl Request<'_> {
    pub(crate) fn tokens(&self) -> usize {
        self.preamble.tokens() + tokens_of(self.messages)
    }

    /// The messages since the user last spoke, that one included.
    pub(crate) fn turn(&self) -> &[Message] {
        &self.messages[turn_start(self.messages).unwrap_or(0)..]
    }
}

pub fn turn_start(messages: &[Message]) -> Option<usize> {
    messages
        .iter()
        .rposition(|message| matches!(message, Message::User(user) if user.starts_turn()))
}

/// An estimate; see `estimate_tokens`.
pub fn tokens_of(messages: &[Message]) -> usize {
    messages.iter().map(message_tokens).sum()
}

/// The small numbers stand for the roles, ids and brackets around the content.
fn message_tokens(message: &Message) -> usize {
    let mut tokens = 6;
    match message {
        Message::User(user) => {
            tokens += estimate_tokens(&user.text);
            tokens += user.background.as_deref().map_or(0, estimate_tokens);
            tokens += user.images.len() * TOKENS_AN_IMAGE;
        }
        Message::Assistant(reply) => {
            tokens += estimate_tokens(&reply.text);
            for call in &reply.calls {
                tokens += value_tokens(&call.arguments) + 25;
            }
            for reasoning in reply.echo.values() {
                tokens += value_tokens(reasoning);
            }
            for block in &reply.blocks {
                // A block with a role repeats the reply's text.
                if let Block::Provider(block) = block
                    && block.get("role").is_none()
                {
                    tokens += value_tokens(block);
                }
            }
        }
        Message::Tool(result) => {
            tokens += estimate_tokens(&result.text) + 8;
            tokens += result.images.len() * TOKENS_AN_IMAGE;
        }
    }
    tokens
}

fn value_tokens(value: &Value) -> usize {
    match value {
        Value::String(text) => estimate_tokens(text),
        Value::Array(items) => items.iter().map(value_tokens).sum(),
        Value::Object(fields) => fields.values().map(|field| value_tokens(field) + 2).sum(),
        _ => 2,
    }
}

/// Where the pieces of a reply go.
pub type Sink<'a> = &'a (dyn Fn(Delta) + Send + Sync);

/// A piece of a reply, or news about it.
pub enum Delta<'a> {
    /// Of the answer.
    Text(&'a str),
    /// Of the reasoning.
    Reasoning(&'a str),
    /// The next call in order, whose arguments are complete.
    Call(&'a ToolCall),
    /// The name of the call that is being written, and the bytes of its arguments so far.
    CallProgress(&'a str, usize),
    /// The text so far has turned out to be reasoning.
    Retract,
    /// All pieces so far are void. The model is asked again for this reason, after this wait.
    Retry(&'a str, Duration),
    /// A whole reply that was paid for but is not used.
    Discarded(&'a Reply),
    /// For the user.
    Notice(&'a str),
    /// For the user, even one who asked for quiet.
    Warning(&'a str),
    /// A download's name, and its bytes so far and in all.
    Progress(&'a str, u64, Option<u64>),
}

/// A model's failure.
#[derive(Debug)]
pub struct ModelError {
    /// What the caller should do next.
    pub kind: Failure,
    /// The cause, and the way out.
    pub message: String,
}

/// Failures, sorted by what to do about them.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Failure {
    /// Try again, after the server's own wait if it named one.
    Transient(Option<Duration>),
    /// The same, but everyone who shares the key should wait.
    RateLimit(Option<Duration>),
    /// Send less.
    Overflow,
    /// The key was refused.
    Key,
    /// The account has no credit.
    Quota,
    /// The request was refused for what it says or shows.
    Content,
    /// The same request would fail again.
    Fatal,
}

impl Failure {
    /// An error of this kind.
    pub fn because(self, message: impl Into<String>) -> ModelError {
        ModelError {
            kind: self,
            message: message.into(),
        }
    }
}

impl From<anyhow::Error> for ModelError {
    fn from(error: anyhow::Error) -> Self {
        Failure::Fatal.because(format!("{error:#}"))
    }
}

impl From<ModelError> for crate::types::outcome::Stop {
    fn from(error: ModelError) -> Self {
        if matches!(error.kind, Failure::Key | Failure::Quota) {
            Self::Account(error.message)
        } else {
            Self::Error(error.message)
        }
    }
}

/// Turns texts into vectors whose nearness is nearness of meaning.
#[async_trait]
pub trait Embedder: Send + Sync {
    fn name(&self) -> &str;

    async fn embed(&self, texts: &[String], sink: Sink<'_>) -> anyhow::Result<Vec<Vec<f32>>>;
}
