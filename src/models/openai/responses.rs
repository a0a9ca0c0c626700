//! The Responses API, used without state: the whole conversation goes with each request, encrypted reasoning too.

use serde_json::{Value, json};

use super::Shape;
use super::chat_request::{call_id, call_name, spoken};
use super::errors::Refusal;
use super::quirks::Quirk;
use super::stream::Assemble;
use crate::types::message::{Image, Message};
use crate::types::model::{Delta, Sink};
use crate::types::reply::{Ending, Reply, ToolCall, Usage};

/// Where a reply's reasoning and message items are kept, to go back as they came.
pub const ITEMS: &str = "response_items";

pub fn body(shape: &Shape) -> serde_json::Result<Vec<u8>> {
    let preamble = shape.request.preamble;
    let tool = |spec: &crate::types::model::ToolSpec| json!({"type": "function", "name": spec.name, "description": spec.description, "parameters": spec.parameters, "strict": false});
    let mut body = json!({
        "model": shape.model,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "instructions": preamble.system,
        "tools": preamble.tools.iter().map(|spec| tool(spec)).collect::<Value>(),
    });
    if let Some(schema) = preamble
        .schema
        .as_ref()
        .filter(|_| preamble.tools.is_empty() && !shape.quirks.contains(&Quirk::NoResponseFormat))
    {
        body["text"] = json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
    }
    shape
        .extra
        .iter()
        .for_each(|(name, value)| body[name] = value.clone());
    body["input"] = input(shape).into();
    serde_json::to_vec(&body)
}

fn content(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let pictures = images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": image.url()}));
    [json!({"type": "input_text", "text": text})]
        .into_iter()
        .chain(pictures)
        .collect()
}

fn input(shape: &Shape) -> Vec<Value> {
    let (mut items, mut foreign) = (Vec::new(), false);
    for message in shape.request.messages {
        match message {
            Message::User(user) => items
                .push(json!({"role": "user", "content": content(&user.content(), &user.images)})),
            Message::Assistant(reply) => {
                foreign = reply.model != shape.model;
                let own = !foreign
                    && reply.ending == Ending::Complete
                    && !shape.quirks.contains(&Quirk::NoEcho);
                match reply
                    .echo
                    .get(ITEMS)
                    .and_then(Value::as_array)
                    .filter(|_| own)
                {
                    Some(kept) => items.extend(kept.iter().cloned()),
                    None if spoken(reply).is_empty() => {}
                    None => items.push(json!({"role": "assistant", "content": spoken(reply)})),
                }
                items.extend(reply.calls.iter().map(|call| {
                    let id = call_id(&call.id, foreign);
                    json!({"type": "function_call", "call_id": id, "name": call_name(call), "arguments": call.arguments_json()})
                }));
            }
            Message::Tool(result) => {
                let output = content(&result.text, &result.images);
                items.push(
                    json!({"type": "function_call_output", "call_id": call_id(&result.id, foreign), "output": output}),
                );
            }
        }
    }
    items
}

/// Deltas are only shown. The reply is made of finished items, whose ids some gateways change along the way.
#[derive(Default)]
pub struct Assembler {
    items: Vec<Value>,
    /// The response as its last event gave it.
    last: Option<Value>,
    size: usize,
}

fn call_in(item: &Value) -> Option<ToolCall> {
    let field = |name: &str| item[name].as_str().unwrap_or_default();
    let mut call = (item["type"] == "function_call")
        .then(|| ToolCall::parse(field("call_id"), field("name"), field("arguments")))?;
    if item["status"] == "incomplete" {
        call.fault = Some(super::CUT_OFF.into());
    }
    Some(call)
}

fn parts<'a>(item: &'a Value, field: &'a str) -> impl Iterator<Item = &'a str> {
    item["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(move |part| part[field].as_str())
}

impl Assemble for Assembler {
    fn take(&mut self, data: &str, sink: Sink) -> Result<bool, Refusal> {
        let mut event: Value = serde_json::from_str(data)
            .map_err(|_| Refusal::transient("the reply broke off before its end"))?;
        let delta = event["delta"].as_str().unwrap_or_default();
        self.size += delta.len();
        match event["type"].as_str() {
            Some("response.output_text.delta") => sink(Delta::Text(delta)),
            Some("response.reasoning_summary_text.delta" | "response.reasoning_text.delta") => {
                sink(Delta::Reasoning(delta))
            }
            Some("response.output_item.done") => {
                self.size += data.len() / 2;
                call_in(&event["item"]).inspect(|call| sink(Delta::Call(call)));
                self.items.push(event["item"].take());
            }
            Some("response.completed" | "response.incomplete" | "response.failed") => {
                self.last = Some(event["response"].take())
            }
            Some("error") => {
                return Err(Refusal::in_body(
                    event.get("error").unwrap_or(&event).clone(),
                    500,
                ));
            }
            None if event.is_object() => self.last = Some(event),
            _ => {}
        }
        match self
            .last
            .as_ref()
            .map(|last| &last["error"])
            .filter(|error| !error.is_null())
        {
            Some(error) => Err(Refusal::in_body(error.clone(), 500)),
            None => Ok(self.has_ending()),
        }
    }

    fn size(&self) -> usize {
        self.size
    }

    fn has_ending(&self) -> bool {
        self.last.is_some()
    }

    fn finish(self, _: Sink) -> Result<Reply, Refusal> {
        let last = self.last.unwrap_or_default();
        let items = if self.items.is_empty() {
            last["output"].as_array().cloned().unwrap_or_default()
        } else {
            self.items
        };
        if let Some(refusal) = items.iter().find_map(|item| parts(item, "refusal").next()) {
            return Err(Refusal::by_the_model(refusal));
        }
        let ending = match (
            last["status"].as_str(),
            last["incomplete_details"]["reason"].as_str(),
        ) {
            (_, Some("content_filter")) => {
                return Err(Refusal::filtered());
            }
            (Some("incomplete"), _) => Ending::CutOff,
            (Some("failed" | "cancelled"), _) => {
                return Err(Refusal::transient("the server gave up on the reply"));
            }
            _ => Ending::Complete,
        };
        let messages = || items.iter().filter(|item| item["type"] == "message");
        let has_answer = messages().any(|item| item["phase"] != "commentary");
        let text = messages()
            .filter(|item| !has_answer || item["phase"] != "commentary")
            .flat_map(|item| parts(item, "text"));
        let kept = items.iter().filter_map(|item| match item["type"].as_str()? {
            "reasoning" => item["encrypted_content"].is_string().then(|| item.clone()),
            "message" => {
                let mut message = json!({"role": "assistant", "content": parts(item, "text").collect::<String>()});
                item["phase"].as_str().inspect(|phase| message["phase"] = (*phase).into());
                Some(message)
            }
            _ => None,
        });
        let count = |path| last.pointer(path).and_then(Value::as_u64).unwrap_or(0);
        let usage = Usage {
            input_tokens: count("/usage/input_tokens"),
            cache_write_tokens: 0,
            cost_is_estimate: false,
            cached_tokens: count("/usage/input_tokens_details/cached_tokens"),
            output_tokens: count("/usage/output_tokens"),
            cost_usd: last["usage"]["cost"].as_f64(),
        };
        let echo = [(ITEMS.to_owned(), kept.collect())].into_iter().collect();
        Ok(Reply {
            text: text.collect(),
            calls: items.iter().filter_map(call_in).collect(),
            echo,
            ending,
            usage,
            ..Reply::default()
        })
    }
}
