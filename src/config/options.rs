//! What flags choose.

use std::path::PathBuf;

use crate::types::context::Limits;

/// What a caller chooses for a run. The command line's flags fill it in.
#[derive(Clone, Default)]
pub struct Options {
    /// The working folder, if not the current one.
    pub folder: Option<PathBuf>,
    /// A name under `[models]`, a model id, or `auto`.
    pub model: Option<String>,
    /// A provider's name, such as `deepseek`.
    pub provider: Option<String>,
    /// Any OpenAI-compatible endpoint.
    pub base_url: Option<String>,
    /// Use the embedded model.
    pub local: bool,
    /// How hard the model should think, such as `low` or `high`.
    pub effort: Option<String>,
    /// Passed on to the model.
    pub temperature: Option<f64>,
    /// The encoding of input that is not UTF-8.
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// Save nothing, so that changes cannot be undone.
    pub no_session: bool,
    /// Added to the system prompt.
    pub system: Option<String>,
    /// A role under `[agents]` to run as.
    pub role: Option<String>,
    /// Only these tools, or all.
    pub tools: Option<Vec<String>>,
    /// Rights granted without asking.
    pub allow: Vec<String>,
    /// Bounds on each question.
    pub limits: Limits,
    /// A JSON Schema for the answer.
    pub schema: Option<serde_json::Value>,
    /// Review the answer before giving it.
    pub reflect: bool,
    /// Go on until this command succeeds.
    pub check: Option<String>,
}
