//! The body of a Chat Completions request. For an unknown endpoint it holds the least that every provider takes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::history::{self, ChatMessage};
use crate::config::providers::{Cache, EffortField};
use crate::models::wires::Outgoing;
use crate::types::reply::{Api, Quirk};

const TOOLS_IN_PROMPT: &str = "To call a tool, write only this, once for each call, and wait for the <tool_response>:\n\
    <tool_call>\n{\"name\": \"NAME\", \"arguments\": {...}}\n</tool_call>\nIf no tool is needed, just answer. The tools:";

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    /// Last, so that each request begins with the bytes of the one before.
    messages: Vec<ChatMessage<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
}

pub fn body(outgoing: &Outgoing) -> serde_json::Result<Vec<u8>> {
    let preamble = outgoing.request.preamble;
    let mut system = Cow::Borrowed(&*preamble.system);
    let mut tools = Vec::new();
    if outgoing.has(Quirk::ToolsInPrompt) && !preamble.tools.is_empty() {
        let mut prompt = format!("{system}\n\n{TOOLS_IN_PROMPT}");
        for tool in &preamble.tools {
            prompt.push('\n');
            prompt.push_str(&serde_json::to_string(tool)?);
        }
        system = prompt.into();
    } else {
        for tool in &preamble.tools {
            let function = Function {
                name: &tool.name,
                description: &tool.description,
                parameters: outgoing.parameters(tool),
            };
            tools.push(Tool { function });
        }
    }
    let mut messages = history::messages(outgoing, system);
    let mut options = options(outgoing);
    ask_for_cache(outgoing, &mut options, &mut messages);
    serde_json::to_vec(&Body {
        model: outgoing.model,
        stream: true,
        options,
        tools,
        messages,
    })
}

fn options(outgoing: &Outgoing) -> Map<String, Value> {
    let mut options = Map::new();
    if !outgoing.has(Quirk::NoStreamOptions) {
        options.insert("stream_options".into(), json!({"include_usage": true}));
    }
    if let Some(schema) = outgoing.answer_schema() {
        let format =
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        options.insert("response_format".into(), format);
    }
    if let Some(provider) = outgoing.provider
        && !outgoing.has(Quirk::NoPresetFields)
    {
        // Anthropic's switch for this is part of the Messages API.
        let has_switch = provider.tool_stream && provider.api == Api::Chat;
        if has_switch && !outgoing.request.preamble.tools.is_empty() {
            options.insert("tool_stream".into(), true.into());
        }
        if let Some(limit) = provider.max_tokens {
            options.insert("max_tokens".into(), limit.into());
        }
    }
    let token_limit = if outgoing.has(Quirk::MaxCompletionTokens) {
        Some("max_completion_tokens")
    } else if outgoing.has(Quirk::MaxTokens) {
        Some("max_tokens")
    } else {
        None
    };
    options.extend(outgoing.own_fields(token_limit));
    if outgoing.has(Quirk::ReasoningOff) {
        options.insert("reasoning_effort".into(), "none".into());
    } else if let Some(effort) = outgoing.effort() {
        add_effort(outgoing, effort, &mut options);
    }
    options
}

fn add_effort(outgoing: &Outgoing, effort: &str, options: &mut Map<String, Value>) {
    let field = match outgoing.provider {
        // A `reasoning_effort` in the settings is already spelt as the user wants it.
        Some(provider) if outgoing.via.effort.is_some() => provider.effort,
        _ => EffortField::ReasoningEffort,
    };
    let thinks = effort != "none";
    let (name, value) = match field {
        EffortField::ReasoningObject => ("reasoning", json!({"effort": effort})),
        EffortField::EnableThinking => ("enable_thinking", thinks.into()),
        EffortField::ThinkingSwitch if !thinks => ("thinking", json!({"type": "disabled"})),
        EffortField::ThinkingSwitch | EffortField::ReasoningEffort => {
            ("reasoning_effort", effort.into())
        }
    };
    options.insert(name.into(), value);
}

fn ask_for_cache(
    outgoing: &Outgoing,
    options: &mut Map<String, Value>,
    messages: &mut [ChatMessage],
) {
    if outgoing.cache() == Cache::Key {
        let key = outgoing.cache_key();
        options.entry("prompt_cache_key").or_insert(key.into());
    }
    if !outgoing.wants_cache_marks() {
        return;
    }
    // The system prompt is shared by all conversations, and the folded steps by all later requests.
    messages[0].mark_for_cache();
    for fold in outgoing.request.folds.iter().rev().take(2) {
        let before_fold = messages
            .iter_mut()
            .rfind(|message| message.ends_before(*fold));
        if let Some(message) = before_fold {
            message.mark_for_cache();
        }
    }
    if outgoing.may_go_on()
        && let Some(last) = messages.last_mut()
    {
        last.mark_for_cache();
    }
}
