//! Puts a Chat Completions reply together from its pieces, in all the ways that providers cut it up.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::THINKING_IN_TEXT;
use super::calls::{self, Calls};
use crate::models::refusal::Refusal;
use crate::models::tagged::Splitter;
use crate::models::wires::ending::{self, Stop};
use crate::models::wires::{Assembled, Assembler, Flow, Outgoing, check_call_count};
use crate::types::model::{Delta, Sink};
use crate::types::reply::{Reply, Usage};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Value,
    x_groq: Value,
    error: Value,
    /// MiniMax's status, which may be an error.
    base_resp: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Piece<'a>>,
    #[serde(borrow)]
    message: Option<Piece<'a>>,
    finish_reason: Option<String>,
    /// At OpenRouter, the reason of the provider behind it.
    native_finish_reason: Option<String>,
    /// Kimi's is here.
    usage: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Piece<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Value,
    reasoning_details: Option<Vec<Value>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<calls::Piece>>,
}

pub struct ChatReply<'a> {
    text: Splitter<'a>,
    keeps_thinking_in_text: bool,
    refusal: String,
    echo: Map<String, Value>,
    calls: Calls,
    finish_reason: Option<String>,
    usage: Usage,
    /// Of all but the calls.
    bytes: usize,
}

impl<'a> ChatReply<'a> {
    pub fn new(outgoing: &Outgoing<'a>) -> Self {
        Self {
            text: outgoing.splitter(),
            keeps_thinking_in_text: outgoing.thinks_in_text(),
            refusal: String::new(),
            echo: Map::new(),
            calls: Calls::default(),
            finish_reason: None,
            usage: Usage::default(),
            bytes: 0,
        }
    }

    fn take_piece(&mut self, piece: Piece, sink: Sink) {
        let under_old_name = piece.reasoning_content.as_deref();
        let under_new_name = piece.reasoning.as_str();
        self.keep_reasoning("reasoning_content", under_old_name);
        self.keep_reasoning("reasoning", under_new_name);
        // Some servers send the same text under both names.
        self.show_reasoning(under_old_name.or(under_new_name).unwrap_or_default(), sink);
        for detail in piece.reasoning_details.unwrap_or_default() {
            self.keep_reasoning_detail(detail);
        }
        if let Some(signature) = piece.extra_content {
            self.echo.insert("extra_content".into(), signature);
        }
        if let Some(refusal) = piece.refusal {
            self.bytes += refusal.len();
            self.refusal.push_str(&refusal);
        }
        if let Some(content) = piece.content {
            self.take_content(content.get(), sink);
        }
        for call in piece.tool_calls.unwrap_or_default() {
            self.calls.take(call, sink);
        }
    }

    /// `content` is a string, a list of parts, or at some servers the very JSON that was asked for.
    fn take_content(&mut self, json: &str, sink: Sink) {
        // Most pieces are a word with no escapes, which need not be parsed again.
        if json.starts_with('"') && !json.contains('\\') {
            return self.take_text(&json[1..json.len() - 1], sink);
        }
        let parts = match serde_json::from_str(json).unwrap_or_default() {
            Value::String(text) => return self.take_text(&text, sink),
            Value::Array(parts) if parts.iter().all(is_part) => parts,
            part if is_part(&part) => vec![part],
            _ => return self.take_text(json, sink),
        };
        for part in &parts {
            self.take_text(part["text"].as_str().unwrap_or_default(), sink);
            self.show_reasoning(part["thinking"].as_str().unwrap_or_default(), sink);
            for thought in part["thinking"].as_array().into_iter().flatten() {
                self.show_reasoning(thought["text"].as_str().unwrap_or_default(), sink);
            }
        }
    }

    fn take_text(&mut self, text: &str, sink: Sink) {
        self.bytes += text.len();
        self.text.push(text, sink);
    }

    fn show_reasoning(&mut self, text: &str, sink: Sink) {
        if !text.is_empty() {
            self.bytes += text.len();
            sink(Delta::Reasoning(text));
        }
    }

    fn keep_reasoning(&mut self, field: &str, text: Option<&str>) {
        if let Some(text) = text
            && let Value::String(all) = self.echo.entry(field).or_insert("".into())
        {
            all.push_str(text);
        }
    }

    /// A block of reasoning comes in pieces under one index, with its signature last.
    fn keep_reasoning_detail(&mut self, detail: Value) {
        self.bytes += detail.to_string().len();
        let entry = self.echo.entry("reasoning_details");
        let Value::Array(blocks) = entry.or_insert(Value::Array(Vec::new())) else {
            return;
        };
        let continues_last = blocks
            .last()
            .is_some_and(|last| last["index"] == detail["index"] && last["type"] == detail["type"]);
        // Encrypted `data` always comes whole.
        if continues_last
            && detail["data"].is_null()
            && let Some(Value::Object(last)) = blocks.last_mut()
            && let Value::Object(fields) = &detail
        {
            merge_detail(last, fields);
        } else {
            blocks.push(detail);
        }
    }

    fn take_finish_reason(&mut self, reason: Option<String>, native: Option<String>) {
        // OpenRouter may say `tool_calls` of a call that was cut off.
        let native =
            native.filter(|native| !matches!(Stop::of(native), Stop::Normal | Stop::Unknown));
        let Some(reason) = native.or(reason).filter(|reason| !reason.is_empty()) else {
            return;
        };
        // The reason may come twice. Bad news stands.
        if Stop::of(self.finish_reason.as_deref().unwrap_or_default()) == Stop::Normal {
            self.finish_reason = Some(reason);
        }
    }

    fn take_usage(&mut self, usage: &Value) {
        let Some(input_tokens) = usage["prompt_tokens"].as_u64() else {
            return;
        };
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let details = &usage["prompt_tokens_details"];
        // Some count reasoning only in the total.
        let output_by_total = count(&usage["total_tokens"]).saturating_sub(input_tokens);
        self.usage = Usage {
            input_tokens,
            cached_tokens: count(&details["cached_tokens"])
                .max(count(&usage["prompt_cache_hit_tokens"]))
                .max(count(&usage["cached_tokens"])),
            cache_write_tokens: count(&details["cache_write_tokens"])
                .max(count(&details["cache_creation_input_tokens"]))
                .max(count(&usage["cache_creation_input_tokens"])),
            output_tokens: count(&usage["completion_tokens"]).max(output_by_total),
            cost_usd: usage["cost"].as_f64(),
            ..Usage::default()
        };
    }
}

fn is_part(value: &Value) -> bool {
    match value["type"].as_str() {
        Some("text" | "output_text") => value["text"].is_string(),
        Some("thinking") => !value["thinking"].is_null(),
        Some("reference") => value["reference_ids"].is_array(),
        Some("image_url") => !value["image_url"].is_null(),
        _ => false,
    }
}

fn merge_detail(block: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (name, value) in more {
        if value.is_null() || value == "" {
            continue;
        }
        match (name.as_str(), block.get_mut(name), value) {
            ("text" | "summary", Some(Value::String(all)), Value::String(piece)) => {
                all.push_str(piece);
            }
            _ => {
                block.insert(name.clone(), value.clone());
            }
        }
    }
}

fn parse_chunk(data: &str) -> Result<Chunk<'_>, Refusal> {
    // Gemini wraps an error in a list.
    if data.trim_start().starts_with('[')
        && let Ok(errors) = serde_json::from_str::<Value>(data)
    {
        return Err(Refusal::in_stream(errors[0]["error"].clone()));
    }
    let chunk: Chunk = serde_json::from_str(data).map_err(|_| Refusal::not_a_reply(data))?;
    if !chunk.error.is_null() {
        return Err(Refusal::in_stream(chunk.error));
    }
    if chunk.base_resp["status_code"].as_u64().unwrap_or(0) != 0 {
        return Err(Refusal::in_stream(chunk.base_resp));
    }
    Ok(chunk)
}

impl Assembler for ChatReply<'_> {
    fn take(&mut self, data: &str, sink: Sink) -> Result<Flow, Refusal> {
        if data.trim() == "[DONE]" {
            return Ok(Flow::Done);
        }
        let chunk = parse_chunk(data)?;
        self.take_usage(&chunk.x_groq["usage"]);
        self.take_usage(&chunk.usage);
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(Flow::More);
        };
        if !choice.error.is_null() {
            return Err(Refusal::in_stream(choice.error));
        }
        self.take_usage(&choice.usage);
        if let Some(piece) = choice.delta.or(choice.message) {
            self.take_piece(piece, sink);
        }
        check_call_count(self.calls.count())?;
        self.take_finish_reason(choice.finish_reason, choice.native_finish_reason);
        Ok(Flow::More)
    }

    fn size(&self) -> usize {
        self.bytes + self.calls.bytes
    }

    fn has_ending(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn finish(mut self: Box<Self>, sink: Sink) -> Result<Assembled, Refusal> {
        if !self.refusal.is_empty() {
            return Err(Refusal::by_the_model(&self.refusal));
        }
        let reason = self.finish_reason.unwrap_or_default();
        let split = self.text.finish(sink);
        if self.keeps_thinking_in_text && !split.thinking.is_empty() {
            let thinking = split.thinking.as_str();
            self.echo.insert(THINKING_IN_TEXT.into(), thinking.into());
        }
        let reply = Reply {
            calls: self.calls.finish(Stop::of(&reason) != Stop::Normal),
            echo: self.echo,
            usage: self.usage,
            ..Reply::default()
        };
        Ok(ending::conclude(reply, split, &reason, sink))
    }
}
