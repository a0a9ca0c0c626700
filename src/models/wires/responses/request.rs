//! The body of a Responses request.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::config::providers::Cache;
use crate::models::wires::Outgoing;
use crate::models::wires::outgoing::{call_id, call_name, is_unfinished, spoken};
use crate::types::message::{Image, Message};
use crate::types::reply::{Block, Quirk, Reply, ToolCall};

/// Where sessions of format 1 keep a reply's reasoning and messages, which came before its calls.
const ITEMS_IN_ECHO: &str = "response_items";

pub fn body(outgoing: &Outgoing) -> Value {
    let preamble = outgoing.request.preamble;
    let mut tools = Vec::new();
    for tool in &preamble.tools {
        tools.push(json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": outgoing.parameters(tool),
            "strict": false,
        }));
    }
    let mut body = json!({"model": outgoing.model, "stream": true, "store": false});
    if !outgoing.has(Quirk::NoPresetFields) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    body["instructions"] = (*preamble.system).into();
    body["tools"] = tools.into();
    if let Some(schema) = outgoing.answer_schema() {
        let format =
            json!({"type": "json_schema", "name": "answer", "schema": schema, "strict": false});
        body["text"] = json!({"format": format});
    }
    if outgoing.cache() == Cache::Key {
        body["prompt_cache_key"] = outgoing.cache_key().into();
    }
    for (name, value) in outgoing.own_fields(Some("max_output_tokens")) {
        body[name] = value;
    }
    if let Some(effort) = outgoing.effort() {
        let mut reasoning = body["reasoning"].as_object().cloned().unwrap_or_default();
        reasoning.insert("effort".into(), effort.into());
        body["reasoning"] = reasoning.into();
    }
    body["input"] = input(outgoing).into();
    body
}

fn input(outgoing: &Outgoing) -> Vec<Value> {
    let mut items = Vec::new();
    let mut last_reply_is_own = true;
    for (position, message) in outgoing.request.messages.iter().enumerate() {
        match message {
            Message::User(user) => {
                let (text, images) = outgoing.content(position, user.content(), &user.images);
                items.push(json!({"role": "user", "content": content(&text, images)}));
            }
            Message::Assistant(reply) => {
                last_reply_is_own = outgoing.wrote(reply);
                let blocks = if last_reply_is_own && outgoing.sends_thinking(position) {
                    blocks_of(reply)
                } else {
                    Cow::default()
                };
                push_reply(reply, &blocks, last_reply_is_own, &mut items);
            }
            Message::Tool(result) => {
                let text = Cow::Borrowed(&*result.text);
                let (text, images) = outgoing.content(position, text, &result.images);
                items.push(json!({
                    "type": "function_call_output",
                    "call_id": call_id(&result.id, last_reply_is_own),
                    "output": content(&text, images),
                }));
            }
        }
    }
    items
}

fn blocks_of(reply: &Reply) -> Cow<'_, [Block]> {
    if is_unfinished(reply) {
        return Cow::default();
    }
    match reply.echo.get(ITEMS_IN_ECHO).and_then(Value::as_array) {
        Some(items) => items.iter().cloned().map(Block::Provider).collect(),
        None => Cow::Borrowed(&reply.blocks),
    }
}

/// The blocks hold the reply's messages as well as its reasoning. Without them, its text stands for all that.
fn push_reply(reply: &Reply, blocks: &[Block], is_own: bool, items: &mut Vec<Value>) {
    let text = spoken(reply);
    if blocks.is_empty() && !text.is_empty() {
        items.push(json!({"role": "assistant", "content": text}));
    }
    let mut calls = reply.calls.iter().map(|call| call_item(call, is_own));
    for block in blocks {
        match block {
            Block::Provider(item) => items.push(item.clone()),
            Block::Call => items.extend(calls.next()),
            Block::Text { .. } => {}
        }
    }
    items.extend(calls);
}

fn call_item(call: &ToolCall, is_own: bool) -> Value {
    json!({
        "type": "function_call",
        "call_id": call_id(&call.id, is_own),
        "name": call_name(call),
        "arguments": call.arguments_json(),
    })
}

fn content(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let mut parts = vec![json!({"type": "input_text", "text": text})];
    for image in images {
        parts.push(json!({"type": "input_image", "image_url": image.url()}));
    }
    parts.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::model::{Preamble, Request};
    use crate::types::reply::{Api, Via};

    #[test]
    fn a_reply_saved_in_format_1_goes_back_with_its_reasoning() {
        let reasoning = json!({"type": "reasoning", "encrypted_content": "sealed"});
        let said = json!({"role": "assistant", "content": "So."});
        let saved = json!({
            "text": "So.",
            "calls": [{"id": "c", "name": "get_time", "arguments": {}}],
            "echo": {"response_items": [reasoning, said]},
            "ending": "complete",
            "model": "m",
            "via": {"url": "http://h/v1/responses", "quirks": ["responses"], "extra": {}, "routed": "main"},
            "usage": {"input_tokens": 7, "cached_tokens": 0, "output_tokens": 3, "cost_usd": null},
            "timing": {"started": "2027-01-01T00:00:00Z", "ms": 1.0},
        });
        let request = Request {
            preamble: &Preamble::default(),
            messages: &[Message::Assistant(serde_json::from_value(saved).unwrap())],
            folds: &[],
        };
        let via = Via {
            api: Api::Responses,
            ..Via::default()
        };
        let call =
            json!({"type": "function_call", "call_id": "c", "name": "get_time", "arguments": "{}"});
        assert_eq!(
            input(&Outgoing::new(&request, "m", &via)),
            [reasoning, said, call]
        );
    }
}
