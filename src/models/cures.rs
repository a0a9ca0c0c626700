//! How a request is changed for a server that refused it. Each quirk is tried once, so curing always ends.

use super::refusal::ServerError;
use super::wires::Outgoing;
use super::wordings::Meaning;
use crate::types::message::Message;
use crate::types::model::{Delta, Request, Sink};
use crate::types::reply::{Api, Quirk, Via};

/// A quirk that may cure `error`, and that makes a difference to the request.
pub fn find(error: &ServerError, sent: &Outgoing, path_was_guessed: bool) -> Option<Quirk> {
    // A restricted OpenAI key may be allowed Chat Completions alone.
    if error.mentions(&["api.responses.write"]) && changes(sent, Quirk::OnlyChat) {
        return Some(Quirk::OnlyChat);
    }
    // A bad call is quoted in its error, which may then hold any word.
    if error.is_overflow() || error.is_about_account() || error.means(Meaning::BadCall) {
        return None;
    }
    let no_such_path = matches!(error.status, 404 | 405 | 501)
        && !error.mentions(&["model"])
        && !error.means(Meaning::BadImage);
    let mut suspects = Vec::new();
    // llama.cpp and Ollama answer 500 to what they do not support. A proxy's error page says nothing about the request.
    let is_unsupported = matches!(error.status, 500 | 501) && error.body.is_object();
    if matches!(error.status, 400 | 404 | 415 | 422) || is_unsupported {
        suspects = named_by(error, sent);
    }
    if no_such_path {
        suspects.push(Quirk::OnlyChat);
    }
    // Some errors name no cause. What is left to try is what fewest servers take.
    if matches!(error.status, 400 | 415 | 422) && !error.means(Meaning::Content) {
        suspects.push(Quirk::NoResponseFormat);
        suspects.push(Quirk::NoEarlierImages);
    }
    if let Some(quirk) = suspects.into_iter().find(|quirk| changes(sent, *quirk)) {
        return Some(quirk);
    }
    (no_such_path && path_was_guessed).then_some(Quirk::NoVersionInPath)
}

/// The quirks that the error's words point to, the likeliest first.
fn named_by(error: &ServerError, sent: &Outgoing) -> Vec<Quirk> {
    let api = sent.via.api_in_use();
    let unknown_field = error.means(Meaning::UnknownField);
    if api == Api::Chat && error.means(Meaning::WantsResponses) {
        return if sent.via.has(Quirk::OnlyChat) {
            vec![Quirk::ReasoningOff]
        } else {
            vec![Quirk::Responses]
        };
    }
    let names_tools = error.mentions(&[
        "'tools'",
        "\"tools\"",
        "\\\"tools\\\"",
        "`tools`",
        ": tools",
    ]);
    let names_token_limit = error.mentions(&["max_tokens", "max_completion_tokens"]);
    let names_own_field = sent.via.extra.keys().any(|name| error.mentions(&[name]));
    let rules = [
        (
            Quirk::NoEarlierThinking,
            error.means(Meaning::StaleThinking),
        ),
        (
            Quirk::NoStreamOptions,
            error.mentions(&["stream_options", "include_usage"]),
        ),
        (
            Quirk::NoCacheHints,
            error.mentions(&["cache_control", "prompt_cache_key"]),
        ),
        (Quirk::NoTemperature, error.mentions(&["temperature"])),
        (
            Quirk::BlankReasoning,
            error.mentions(&["reasoning_content"]) && !unknown_field,
        ),
        (
            Quirk::DummySignature,
            error.mentions(&["thought_signature"]),
        ),
        (
            Quirk::NoEcho,
            error.mentions(&["reasoning", "extra_content"])
                && unknown_field
                && !error.mentions(&["effort"]),
        ),
        (
            Quirk::MaxCompletionTokens,
            names_token_limit && unknown_field,
        ),
        (Quirk::MaxTokens, names_token_limit && unknown_field),
        (Quirk::LowTokenLimit, names_token_limit),
        (
            Quirk::NoEffort,
            error.mentions(&["effort", "thinking", "reasoning", "output_config"]),
        ),
        (
            Quirk::NoPresetFields,
            names_token_limit
                || error.mentions(&[
                    "tool_stream",
                    "eager_input",
                    "adaptive",
                    "display",
                    "include",
                ]),
        ),
        (Quirk::NoEarlierImages, error.means(Meaning::BadImage)),
        (
            Quirk::NoResponseFormat,
            error.mentions(&["response_format", "json_schema", "grammar"]),
        ),
        (Quirk::PlainSchemas, error.means(Meaning::BadSchema)),
        (
            Quirk::ToolsInPrompt,
            error.means(Meaning::NoTools) || (names_tools && unknown_field),
        ),
        // The settings' `request` holds a field that only Chat Completions has, such as `seed`.
        (Quirk::OnlyChat, names_own_field && unknown_field),
    ];
    let mut suspects = Vec::new();
    for (quirk, applies) in rules {
        if applies {
            suspects.push(quirk);
        }
    }
    suspects
}

/// Sending the same bytes again would cure nothing, and teach something false.
fn changes(sent: &Outgoing, quirk: Quirk) -> bool {
    let mut via = sent.via.clone();
    via.quirks.insert(quirk);
    let cured = Outgoing::new(sent.request, sent.model, &via);
    !sent.via.has(quirk) && cured.body().ok() != sent.body().ok()
}

/// Tells the user what a cure that worked has cost.
pub fn report(quirk: Quirk, error: &str, via: &Via, sink: Sink) {
    match quirk {
        Quirk::ToolsInPrompt => sink(Delta::Notice(
            "this model takes no tools, so they are described in the prompt",
        )),
        Quirk::ReasoningOff => sink(Delta::Notice(
            "this server has no Responses API, so the model's reasoning is turned off",
        )),
        Quirk::OnlyChat if via.api == Api::Messages => sink(Delta::Notice(&format!(
            "Chat Completions is used, which may get no cache discount, since the Messages API said: {error}"
        ))),
        Quirk::NoEffort => sink(Delta::Warning(&format!(
            "the effort was refused, and is left out: {error}"
        ))),
        Quirk::NoTemperature => sink(Delta::Warning(&format!(
            "the temperature was refused, and is left out: {error}"
        ))),
        Quirk::NoEarlierImages => sink(Delta::Warning(&format!(
            "an image was refused, so the model goes on without seeing it: {error}"
        ))),
        _ => {}
    }
}

/// If `model` has refused stale thinking in this conversation, and the history has changed again since its last
/// reply, it is sure to refuse again. Leaving the thinking out at once saves that request.
pub fn avoid_stale_thinking(request: &Request, model: &str, via: &mut Via) {
    for (position, message) in request.messages.iter().enumerate().rev() {
        if let Message::Assistant(reply) = message
            && reply.model == model
            && reply.via.binds_thinking
        {
            via.binds_thinking = true;
            let then = Request {
                messages: &request.messages[..position],
                ..*request
            };
            if reply.via.sent_tokens != Some(then.tokens()) {
                log::debug!(
                    "the history has changed, so the thinking that is bound to it is left out"
                );
                via.quirks.insert(Quirk::NoEarlierThinking);
            }
            return;
        }
    }
}
