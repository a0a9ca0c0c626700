//! A Messages reply: numbered blocks, each of which starts, grows by deltas and stops.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::models::refusal::Refusal;
use crate::models::tagged::Splitter;
use crate::models::wires::ending::{self, Stop};
use crate::models::wires::{Assembled, Assembler, CUT_OFF, Flow, Outgoing, check_call_count};
use crate::types::model::{Delta, Sink};
use crate::types::reply::{Block, Reply, ToolCall, Usage};

/// An event, or a whole reply, whose `type` is `message`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    r#type: &'a str,
    index: u64,
    #[serde(borrow)]
    content_block: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Vec<&'a RawValue>,
    delta: Change,
    message: Value,
    usage: Value,
    stop_reason: Option<String>,
    stop_details: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    text: Option<String>,
    partial_json: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    stop_reason: Option<String>,
    stop_details: Value,
}

/// The start of a `tool_use` block. Its input stays text, since a `Value` would round long numbers.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolUse {
    id: String,
    name: String,
    input: Option<Box<RawValue>>,
    #[serde(skip)]
    streamed: String,
}

impl ToolUse {
    fn call(&self) -> ToolCall {
        let arguments = match &self.input {
            Some(input) if self.streamed.is_empty() => input.get(),
            _ => &self.streamed,
        };
        ToolCall::parse(&self.id, &self.name, arguments)
    }
}

/// A block so far.
enum Draft {
    Text {
        bytes: usize,
    },
    Call(ToolUse),
    /// As it must go back.
    Thinking(Value),
    /// Such as the server's own tools, which are not ours to run.
    Other,
}

pub struct MessagesReply<'a> {
    text: Splitter<'a>,
    /// Each with its index.
    drafts: Vec<(u64, Draft)>,
    calls_begun: usize,
    /// How many the sink has been told of, which is done in order.
    calls_announced: usize,
    /// Later counts replace earlier ones.
    counts: Map<String, Value>,
    stop_reason: Option<String>,
    why_refused: Option<String>,
    bytes: usize,
}

impl<'a> MessagesReply<'a> {
    pub fn new(outgoing: &Outgoing<'a>) -> Self {
        Self {
            text: outgoing.splitter(),
            drafts: Vec::new(),
            calls_begun: 0,
            calls_announced: 0,
            counts: Map::new(),
            stop_reason: None,
            why_refused: None,
            bytes: 0,
        }
    }

    fn start_block(&mut self, index: u64, json: &str, sink: Sink) -> Result<(), Refusal> {
        self.bytes += json.len();
        let not_a_reply = |_| Refusal::not_a_reply(json);
        let block: Value = serde_json::from_str(json).map_err(not_a_reply)?;
        let draft = match block["type"].as_str() {
            Some("text") => {
                let text = block["text"].as_str().unwrap_or_default();
                self.text.push(text, sink);
                Draft::Text { bytes: text.len() }
            }
            Some("tool_use") => {
                self.calls_begun += 1;
                check_call_count(self.calls_begun)?;
                let mut tool_use: ToolUse = serde_json::from_str(json).map_err(not_a_reply)?;
                if tool_use.id.is_empty() {
                    tool_use.id = ToolCall::new_id();
                }
                Draft::Call(tool_use)
            }
            Some("thinking" | "redacted_thinking") => Draft::Thinking(block),
            _ => Draft::Other,
        };
        self.drafts.push((index, draft));
        Ok(())
    }

    fn grow_block(&mut self, index: u64, change: Change, sink: Sink) {
        let Some((_, draft)) = self.drafts.iter_mut().rfind(|(at, _)| *at == index) else {
            return;
        };
        match draft {
            Draft::Text { bytes } => {
                let text = change.text.unwrap_or_default();
                *bytes += text.len();
                self.bytes += text.len();
                self.text.push(&text, sink);
            }
            Draft::Call(tool_use) => {
                let json = change.partial_json.unwrap_or_default();
                self.bytes += json.len();
                tool_use.streamed.push_str(&json);
                sink(Delta::CallProgress(&tool_use.name, tool_use.streamed.len()));
            }
            Draft::Thinking(block) => {
                if let Some(thinking) = change.thinking {
                    self.bytes += thinking.len();
                    append(&mut block["thinking"], &thinking);
                    sink(Delta::Reasoning(&thinking));
                }
                if let Some(signature) = change.signature {
                    self.bytes += signature.len();
                    append(&mut block["signature"], &signature);
                }
            }
            Draft::Other => {}
        }
    }

    /// A call can start while the rest streams. One with no arguments may have been cut off, so it waits for the end.
    fn stop_block(&mut self, index: u64, sink: Sink) {
        if let Some((at, Draft::Call(tool_use))) = self.drafts.last()
            && *at == index
            && self.calls_announced + 1 == self.calls_begun
            && tool_use.streamed.trim_end().ends_with('}')
        {
            sink(Delta::Call(&tool_use.call()));
            self.calls_announced += 1;
        }
    }

    fn take_stop(&mut self, reason: Option<String>, details: &Value) {
        if reason.is_some() {
            self.stop_reason = reason;
        }
        if let Some(explanation) = details["explanation"].as_str() {
            self.why_refused = Some(explanation.to_owned());
        }
    }

    fn take_counts(&mut self, usage: &Value) {
        for (name, count) in usage.as_object().into_iter().flatten() {
            if count.is_number() {
                self.counts.insert(name.clone(), count.clone());
            }
        }
    }

    fn usage(&self) -> Usage {
        let count = |name| self.counts.get(name).and_then(Value::as_u64).unwrap_or(0);
        let cached_tokens = count("cache_read_input_tokens");
        let cache_write_tokens = count("cache_creation_input_tokens");
        // Here `input_tokens` is only what was neither read from the cache nor written to it.
        let input_tokens = count("input_tokens")
            .saturating_add(cached_tokens)
            .saturating_add(cache_write_tokens);
        Usage {
            input_tokens,
            cached_tokens,
            cache_write_tokens,
            output_tokens: count("output_tokens"),
            cost_usd: self.counts.get("cost").and_then(Value::as_f64),
            ..Usage::default()
        }
    }
}

fn append(field: &mut Value, more: &str) {
    match field {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

impl Assembler for MessagesReply<'_> {
    fn take(&mut self, data: &str, sink: Sink) -> Result<Flow, Refusal> {
        // OpenRouter ends as it does on Chat Completions.
        if data.trim() == "[DONE]" && self.has_ending() {
            return Ok(Flow::Done);
        }
        let event: Event = serde_json::from_str(data).map_err(|_| Refusal::not_a_reply(data))?;
        if !event.error.is_null() {
            return Err(Refusal::in_stream(event.error));
        }
        self.take_counts(&event.message["usage"]);
        self.take_counts(&event.usage);
        match event.r#type {
            "content_block_start" => {
                let json = event.content_block.map_or("{}", RawValue::get);
                self.start_block(event.index, json, sink)?;
            }
            "content_block_delta" => self.grow_block(event.index, event.delta, sink),
            "content_block_stop" => self.stop_block(event.index, sink),
            "message_delta" => self.take_stop(event.delta.stop_reason, &event.delta.stop_details),
            "message_stop" => return Ok(Flow::Done),
            "message" => {
                for (index, block) in (0..).zip(event.content) {
                    self.start_block(index, block.get(), sink)?;
                }
                self.take_stop(event.stop_reason, &event.stop_details);
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn size(&self) -> usize {
        self.bytes
    }

    fn has_ending(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn finish(self: Box<Self>, sink: Sink) -> Result<Assembled, Refusal> {
        let mut reply = Reply {
            usage: self.usage(),
            ..Reply::default()
        };
        let reason = self.stop_reason.unwrap_or_default();
        if reason == "refusal" {
            let why = self.why_refused.as_deref().unwrap_or("it gave no reason");
            return Err(Refusal::by_the_model(why));
        }
        let was_cut_off = Stop::of(&reason) != Stop::Normal;
        let mut drafts = self.drafts.into_iter().peekable();
        while let Some((_, draft)) = drafts.next() {
            match draft {
                Draft::Text { bytes } => reply.blocks.push(Block::Text { bytes }),
                Draft::Thinking(block) => reply.blocks.push(Block::Provider(block)),
                Draft::Call(tool_use) => {
                    let mut call = tool_use.call();
                    let may_be_partial = call.fault.is_some() || tool_use.streamed.is_empty();
                    if was_cut_off && may_be_partial && drafts.peek().is_none() {
                        call.fault = Some(CUT_OFF.into());
                    }
                    reply.calls.push(call);
                    reply.blocks.push(Block::Call);
                }
                Draft::Other => {}
            }
        }
        Ok(ending::conclude(
            reply,
            self.text.finish(sink),
            &reason,
            sink,
        ))
    }
}
