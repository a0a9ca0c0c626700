//! The body of a Messages request, and where its cache marks go.

use serde_json::{Value, json};

use super::history::History;
use crate::config::providers::catalog::{self, Thinking};
use crate::models::wires::Outgoing;
use crate::types::message::Message;
use crate::types::reply::Quirk;

/// The API requires a limit on output. This is for a model that the table does not know.
const USUAL_TOKEN_LIMIT: u64 = 32_000;
const LOW_TOKEN_LIMIT: u64 = 8_192;
const SMALLEST_BUDGET: u64 = 1_024;
const MOST_MARKS: usize = 4;

pub fn body(outgoing: &Outgoing) -> Value {
    let facts = catalog::find("anthropic", outgoing.model);
    let token_limit = if outgoing.has(Quirk::LowTokenLimit) {
        LOW_TOKEN_LIMIT
    } else {
        let listed = facts.as_ref().and_then(|facts| facts.most_output);
        listed.unwrap_or(USUAL_TOKEN_LIMIT)
    };
    let mut body = json!({"model": outgoing.model, "stream": true, "max_tokens": token_limit});
    for (name, value) in outgoing.own_fields(Some("max_tokens")) {
        body[name] = value;
    }
    let thinking = facts.map_or(Thinking::OnRequest, |facts| facts.thinking);
    add_thinking(outgoing, thinking, &mut body);

    let preamble = outgoing.request.preamble;
    if !preamble.tools.is_empty() {
        body["tools"] = tools(outgoing).into();
    }
    if !preamble.system.trim().is_empty() {
        body["system"] = json!([{"type": "text", "text": *preamble.system}]);
    }
    let mut history = History::of(outgoing);
    if !outgoing.has(Quirk::NoCacheHints) {
        let marks = places_to_mark(outgoing);
        for place in &marks {
            history.mark_before(*place);
        }
        // The tools and the system prompt are shared by all conversations.
        if marks.len() < MOST_MARKS
            && let Some(system) = body.pointer_mut("/system/0")
        {
            system["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    body["messages"] = history.into_messages().into();
    body
}

fn tools(outgoing: &Outgoing) -> Vec<Value> {
    // Without this Anthropic holds long arguments back until they are whole, which looks like a stall.
    let streams_arguments = !outgoing.has(Quirk::NoPresetFields)
        && outgoing
            .provider
            .is_some_and(|provider| provider.tool_stream);
    let mut tools = Vec::new();
    for spec in &outgoing.request.preamble.tools {
        let mut tool = json!({
            "name": spec.name,
            "description": spec.description,
            "input_schema": outgoing.parameters(spec),
        });
        if streams_arguments {
            tool["eager_input_streaming"] = true.into();
        }
        tools.push(tool);
    }
    tools
}

/// The places, as counts of leading messages, up to which the server should look in its cache, and write to it.
fn places_to_mark(outgoing: &Outgoing) -> Vec<usize> {
    let messages = outgoing.request.messages;
    let mut places = Vec::new();
    // The next request begins with all of this one.
    if outgoing.may_go_on() {
        places.push(messages.len());
    }
    // This is where the last request ended. A mark looks only 20 blocks back, and a step may have more.
    let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
    places.extend(messages.iter().rposition(is_reply));
    // A fold rewrites what follows the fold before it. With a mark at each, the part in front stays cached.
    places.extend(outgoing.request.folds.iter().rev().take(2));
    places
}

fn add_thinking(outgoing: &Outgoing, style: Thinking, body: &mut Value) {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let thinking = match (outgoing.effort(), style) {
        (Some("none"), _) => json!({"type": "disabled"}),
        (Some(effort), Thinking::ByBudget) => {
            // Thinking counts towards the limit on output, so half of that is left for the answer.
            let room = body["max_tokens"].as_u64().unwrap_or(0) / 2;
            let budget = budget_for(effort).min(room).max(SMALLEST_BUDGET);
            json!({"type": "enabled", "budget_tokens": budget})
        }
        (Some(effort), _) => {
            let mut config = body["output_config"]
                .as_object()
                .cloned()
                .unwrap_or_default();
            let effort = if effort == "minimal" { "low" } else { effort };
            config.insert("effort".into(), effort.into());
            body["output_config"] = config.into();
            adaptive
        }
        // It thinks anyway. Asking for a summary gives the user something to see meanwhile.
        (None, Thinking::Always) if !outgoing.has(Quirk::NoPresetFields) => adaptive,
        (None, _) => return,
    };
    if body.get("thinking").is_none() {
        body["thinking"] = thinking;
    }
}

fn budget_for(effort: &str) -> u64 {
    match effort {
        "minimal" => SMALLEST_BUDGET,
        "low" => 2_048,
        "medium" => 8_192,
        "high" => 16_384,
        _ => 32_000,
    }
}
