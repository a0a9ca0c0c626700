//! A Responses reply. Deltas are only shown: the reply is made of finished items, since some gateways change the
//! ids that would tie deltas to them.

use serde_json::{Value, json};

use crate::models::refusal::Refusal;
use crate::models::tagged::Splitter;
use crate::models::wires::{
    Assembled, Assembler, CUT_OFF, Flow, Outgoing, check_call_count, ending,
};
use crate::types::model::{Delta, Sink};
use crate::types::reply::{Block, Reply, ToolCall, Usage};

pub struct ResponsesReply<'a> {
    outgoing: Outgoing<'a>,
    /// Sorts the deltas that are shown.
    shown: Splitter<'a>,
    items: Vec<Value>,
    calls: Vec<ToolCall>,
    /// The name of the call that is being written, and the bytes of its arguments so far.
    writing: (String, usize),
    /// The response as its last event gave it.
    response: Option<Value>,
    bytes: usize,
}

impl<'a> ResponsesReply<'a> {
    pub fn new(outgoing: &Outgoing<'a>) -> Self {
        Self {
            outgoing: *outgoing,
            shown: outgoing.splitter(),
            items: Vec::new(),
            calls: Vec::new(),
            writing: (String::new(), 0),
            response: None,
            bytes: 0,
        }
    }

    fn take_item(&mut self, item: Value, sink: Sink) {
        if item["type"] == "function_call" {
            let field = |name: &str| item[name].as_str().unwrap_or_default();
            let mut call = ToolCall::parse(field("call_id"), field("name"), field("arguments"));
            if item["status"] == "incomplete" {
                call.fault = Some(CUT_OFF.into());
            }
            sink(Delta::Call(&call));
            self.calls.push(call);
        }
        self.items.push(item);
    }

    /// The final answer, or the commentary before calls if there is none.
    fn text(&self) -> String {
        let (commentary, answer): (Vec<&Value>, Vec<&Value>) = self
            .items
            .iter()
            .filter(|item| item["type"] == "message")
            .partition(|item| item["phase"] == "commentary");
        let messages = if answer.is_empty() {
            commentary
        } else {
            answer
        };
        messages
            .iter()
            .flat_map(|item| parts(item, "text"))
            .collect()
    }
}

fn parts<'a>(item: &'a Value, field: &'a str) -> impl Iterator<Item = &'a str> {
    let parts = item["content"].as_array().into_iter().flatten();
    parts.filter_map(move |part| part[field].as_str())
}

/// What goes back of an item. Nothing is stored on the server, so ids and reasoning that is not encrypted would not do.
fn block_of(item: &Value) -> Option<Block> {
    match item["type"].as_str()? {
        "function_call" => Some(Block::Call),
        "reasoning" if item["encrypted_content"].is_string() => Some(Block::Provider(item.clone())),
        "message" => {
            let text: String = parts(item, "text").collect();
            let mut message = json!({"role": "assistant", "content": text});
            if let Some(phase) = item["phase"].as_str() {
                message["phase"] = phase.into();
            }
            Some(Block::Provider(message))
        }
        _ => None,
    }
}

fn usage_of(usage: &Value) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let details = &usage["input_tokens_details"];
    Usage {
        input_tokens: count(&usage["input_tokens"]),
        cached_tokens: count(&details["cached_tokens"]),
        cache_write_tokens: count(&details["cache_write_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
        cost_usd: usage["cost"].as_f64(),
        ..Usage::default()
    }
}

impl Assembler for ResponsesReply<'_> {
    fn take(&mut self, data: &str, sink: Sink) -> Result<Flow, Refusal> {
        let mut event: Value = serde_json::from_str(data)
            .map_err(|_| Refusal::transient("the reply broke off before its end"))?;
        let delta = event["delta"].as_str().unwrap_or_default();
        self.bytes += delta.len();
        match event["type"].as_str() {
            Some("response.output_text.delta") => self.shown.push(delta, sink),
            Some("response.reasoning_summary_text.delta" | "response.reasoning_text.delta") => {
                sink(Delta::Reasoning(delta));
            }
            Some("response.output_item.added") => {
                let name = event["item"]["name"].as_str().unwrap_or_default();
                self.writing = (name.to_owned(), 0);
            }
            Some("response.function_call_arguments.delta") => {
                let (name, bytes) = &mut self.writing;
                *bytes += delta.len();
                sink(Delta::CallProgress(name, *bytes));
            }
            Some("response.output_item.done") => {
                // Most of an item has been counted as deltas already.
                self.bytes += data.len() / 2;
                self.take_item(event["item"].take(), sink);
                check_call_count(self.calls.len())?;
            }
            Some("response.completed" | "response.incomplete" | "response.failed") => {
                self.response = Some(event["response"].take());
            }
            Some("error") => {
                return Err(Refusal::in_stream(
                    event.get("error").unwrap_or(&event).clone(),
                ));
            }
            // A whole reply, which is no event.
            None if event.is_object() => self.response = Some(event),
            _ => {}
        }
        match &self.response {
            None => Ok(Flow::More),
            Some(response) if response["error"].is_null() => Ok(Flow::Done),
            Some(response) => Err(Refusal::in_stream(response["error"].clone())),
        }
    }

    fn size(&self) -> usize {
        self.bytes
    }

    fn has_ending(&self) -> bool {
        self.response.is_some()
    }

    fn finish(mut self: Box<Self>, sink: Sink) -> Result<Assembled, Refusal> {
        let response = self.response.take().unwrap_or_default();
        if self.items.is_empty() {
            for item in response["output"].as_array().into_iter().flatten() {
                self.take_item(item.clone(), sink);
            }
            check_call_count(self.calls.len())?;
        }
        if let Some(refusal) = self
            .items
            .iter()
            .find_map(|item| parts(item, "refusal").next())
        {
            return Err(Refusal::by_the_model(refusal));
        }
        let text = self.text();
        if self.shown.is_empty() {
            self.shown.push(&text, sink);
        }
        self.shown.finish(sink);
        let mut splitter = self.outgoing.splitter();
        splitter.push(&text, &|_| {});
        let split = splitter.finish(&|_| {});

        // Messages that hold tags would send their calls back twice.
        let mut blocks = Vec::new();
        if split.calls.is_empty() {
            blocks = self.items.iter().filter_map(block_of).collect();
        }
        let reply = Reply {
            calls: self.calls,
            blocks,
            usage: usage_of(&response["usage"]),
            ..Reply::default()
        };
        let why_incomplete = response["incomplete_details"]["reason"].as_str();
        let reason = why_incomplete.or(response["status"].as_str());
        Ok(ending::conclude(
            reply,
            split,
            reason.unwrap_or_default(),
            sink,
        ))
    }
}
