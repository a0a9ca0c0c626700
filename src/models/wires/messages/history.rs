//! The conversation as content blocks. All that stands between two replies forms one user message.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::models::wires::Outgoing;
use crate::models::wires::outgoing::{call_name, is_unfinished, spoken};
use crate::tool::registry::is_valid_name;
use crate::types::message::{CallStatus, Image, Message, ToolResult};
use crate::types::reply::{Block, Reply, ToolCall};
use crate::util::text;

struct Entry {
    role: &'static str,
    /// Of its message, in our own conversation.
    position: usize,
    block: Value,
}

#[derive(Default)]
pub struct History {
    entries: Vec<Entry>,
    /// Of the message that is being added.
    position: usize,
    used_ids: HashSet<String>,
    /// For each of our ids, the one under which its latest call was sent.
    sent_ids: HashMap<String, String>,
}

impl History {
    pub fn of(outgoing: &Outgoing) -> Self {
        let mut history = Self::default();
        for (position, message) in outgoing.request.messages.iter().enumerate() {
            history.position = position;
            match message {
                Message::User(user) => {
                    let (text, images) = outgoing.content(position, user.content(), &user.images);
                    for image in images {
                        history.push("user", image_block(image));
                    }
                    history.push_text("user", &text);
                }
                Message::Assistant(reply) => history.push_reply(outgoing, reply),
                Message::Tool(result) => history.push_result(outgoing, result),
            }
        }
        history
    }

    /// Asks the server to cache the first `messages` of our conversation.
    pub fn mark_before(&mut self, messages: usize) {
        let can_be_marked = |entry: &&mut Entry| {
            entry.position < messages
                && entry.block["type"] != "thinking"
                && entry.block["type"] != "redacted_thinking"
        };
        if let Some(entry) = self.entries.iter_mut().rfind(can_be_marked) {
            entry.block["cache_control"] = json!({"type": "ephemeral"});
        }
    }

    pub fn into_messages(self) -> Vec<Value> {
        let mut messages: Vec<Value> = Vec::new();
        for Entry { role, block, .. } in self.entries {
            if messages.last().is_none_or(|last| last["role"] != role) {
                messages.push(json!({"role": role, "content": []}));
            }
            if let Some(Value::Array(blocks)) = messages.last_mut().map(|last| &mut last["content"])
            {
                blocks.push(block);
            }
        }
        messages
    }

    fn push(&mut self, role: &'static str, block: Value) {
        self.entries.push(Entry {
            role,
            position: self.position,
            block,
        });
    }

    /// A block of blank text is refused.
    fn push_text(&mut self, role: &'static str, text: &str) {
        if !text.trim().is_empty() {
            self.push(role, json!({"type": "text", "text": text}));
        }
    }

    fn push_reply(&mut self, outgoing: &Outgoing, reply: &Reply) {
        let whole_text = spoken(reply);
        let mut unsent = &*whole_text;
        let mut calls = reply.calls.iter();
        // The thinking of an unfinished reply may lack its signature.
        if outgoing.wrote(reply) && !is_unfinished(reply) {
            for block in &reply.blocks {
                match block {
                    Block::Text { bytes } => {
                        let (text, rest) = unsent.split_at(unsent.ceil_char_boundary(*bytes));
                        self.push_text("assistant", text);
                        unsent = rest;
                    }
                    Block::Call => {
                        if let Some(call) = calls.next() {
                            self.push_call(call);
                        }
                    }
                    Block::Provider(thinking) => {
                        if outgoing.sends_thinking(self.position) {
                            self.push("assistant", thinking.clone());
                        }
                    }
                }
            }
        }
        self.push_text("assistant", unsent);
        for call in calls {
            self.push_call(call);
        }
    }

    fn push_call(&mut self, call: &ToolCall) {
        // An id must be unique in the whole conversation, and is held to the same alphabet as a name. Other
        // providers use `call_0` at every step, or `functions.shell:0`.
        let mut id = call.id.clone();
        if !is_valid_name(&id) || self.used_ids.contains(&id) {
            id = text::fingerprint(format!("{id} {}", self.used_ids.len()));
        }
        self.used_ids.insert(id.clone());
        self.sent_ids.insert(call.id.clone(), id.clone());
        let input = call.arguments.as_object().cloned().unwrap_or_default();
        let block = json!({"type": "tool_use", "id": id, "name": call_name(call), "input": input});
        self.push("assistant", block);
    }

    fn push_result(&mut self, outgoing: &Outgoing, result: &ToolResult) {
        let text = Cow::Borrowed(&*result.text);
        let (text, images) = outgoing.content(self.position, text, &result.images);
        let id = self.sent_ids.get(&result.id).unwrap_or(&result.id);
        let mut block = json!({"type": "tool_result", "tool_use_id": id, "content": text});
        if !images.is_empty() {
            let mut parts = Vec::new();
            if !text.trim().is_empty() {
                parts.push(json!({"type": "text", "text": text}));
            }
            parts.extend(images.iter().map(image_block));
            block["content"] = parts.into();
        } else if result.status != CallStatus::Ok && !text.is_empty() {
            // A result that is marked as an error must hold text, and only text.
            block["is_error"] = true.into();
        }
        self.push("user", block);
    }
}

fn image_block(image: &Image) -> Value {
    let source = json!({"type": "base64", "media_type": image.media_type, "data": image.data});
    json!({"type": "image", "source": source})
}
