//! How a request is changed for a server that refused it. Each change is made once, so adapting always ends.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::errors::Refusal;
use crate::types::model::Request;

pub type Quirks = BTreeSet<Quirk>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    NoVersionInPath,
    NoStreamOptions,
    NoResponseFormat,
    NoEcho,
    /// Calls that another model made need the fields that this one would have sent with them.
    BlankReasoning,
    DummySignature,
    ToolsInPrompt,
    Responses,
    ReasoningOff,
}

const NO_TOOLS: &[&str] = &[
    "not support tool",
    "not support function",
    "--jinja",
    "enable-auto-tool-choice",
    "support tool use",
    "tools is not supported",
    "tools are not supported",
    "tool use is not supported",
    "function calling is not",
];
const UNKNOWN_FIELD: &[&str] = &[
    "unrecognized",
    "unknown",
    "unsupported",
    "not supported",
    "extra_forbidden",
    "not permitted",
    "not allowed",
    "unexpected",
];

/// Changes `quirks` if that may cure `refusal`, and returns what to tell the user, which may be nothing.
pub fn adapt(
    quirks: &mut Quirks,
    refusal: &Refusal,
    request: &Request,
    path_was_guessed: bool,
) -> Option<&'static str> {
    let Refusal::Status { status, body, .. } = refusal else {
        return None;
    };
    let body = body.to_string().to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| body.contains(word));
    let (bad_request, has_tools) = (
        matches!(status, 400 | 404 | 422 | 500 | 501) && !refusal.is_overflow(),
        !request.preamble.tools.is_empty(),
    );
    let names_tools = says(&[
        "'tools'",
        "\\\"tools\\\"",
        "\"tools\"",
        "`tools`",
        ": tools",
    ]);
    let on_responses = quirks.contains(&Quirk::Responses);
    if on_responses
        && matches!(status, 404 | 405 | 501)
        && !says(&["model"])
        && quirks.insert(Quirk::ReasoningOff)
    {
        quirks.remove(&Quirk::Responses);
        return Some("this server has no Responses API, so the model's reasoning is turned off");
    }
    let wants_responses = says(&[
        "v1/responses",
        "responses api",
        "tools with reasoning_effort",
    ]);
    let cures = [
        (
            Quirk::Responses,
            wants_responses && !quirks.contains(&Quirk::ReasoningOff),
            "",
        ),
        (
            Quirk::NoStreamOptions,
            says(&["stream_options", "include_usage"]),
            "",
        ),
        (
            Quirk::NoResponseFormat,
            request.preamble.schema.is_some() && !has_tools && *status != 404,
            "",
        ),
        (
            Quirk::NoEcho,
            says(&["reasoning", "extra_content"]) && says(UNKNOWN_FIELD) && !wants_responses,
            "",
        ),
        (
            Quirk::BlankReasoning,
            says(&["reasoning_content"]) && !says(UNKNOWN_FIELD),
            "",
        ),
        (Quirk::DummySignature, says(&["thought_signature"]), ""),
        (
            Quirk::ToolsInPrompt,
            has_tools
                && !wants_responses
                && (says(NO_TOOLS) || (names_tools && says(UNKNOWN_FIELD))),
            "this model takes no tools, so they are described in the prompt",
        ),
    ];
    let cure = cures
        .into_iter()
        .find(|(quirk, applies, _)| bad_request && *applies && quirks.insert(*quirk));
    let wrong_path = path_was_guessed && *status == 404 && !says(&["model"]);
    cure.map(|(.., notice)| notice)
        .or_else(|| (wrong_path && quirks.insert(Quirk::NoVersionInPath)).then_some(""))
}
