//! The conversation as Chat Completions messages, in an order that the strictest servers accept.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::THINKING_IN_TEXT;
use crate::models::tagged;
use crate::models::wires::Outgoing;
use crate::models::wires::outgoing::{call_id, call_name, spoken};
use crate::types::message::{Image, Message, ToolResult};
use crate::types::reply::{Quirk, Reply, ToolCall};

#[derive(Default, Serialize)]
pub struct ChatMessage<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(flatten)]
    echo: Cow<'a, Map<String, Value>>,
    /// Where it stands in our own conversation.
    #[serde(skip)]
    position: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
struct Call<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

impl<'a> ChatMessage<'a> {
    fn new(role: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Self {
            role,
            content: Some(Content::Text(text.into())),
            ..Self::default()
        }
    }

    pub fn ends_before(&self, position: usize) -> bool {
        self.position < position
    }

    /// Asks the provider to cache everything up to the end of this message. Only a part can carry the mark.
    pub fn mark_for_cache(&mut self) {
        if let Some(Content::Text(text)) = &self.content
            && !text.is_empty()
        {
            self.content = Some(Content::Parts(vec![json!({"type": "text", "text": text})]));
        }
        if let Some(Content::Parts(parts)) = &mut self.content
            && let Some(last) = parts.last_mut()
        {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
    }
}

pub fn messages<'a>(outgoing: &Outgoing<'a>, system: Cow<'a, str>) -> Vec<ChatMessage<'a>> {
    let mut history = History {
        outgoing: *outgoing,
        messages: vec![ChatMessage::new("system", system)],
        position: 0,
        last_reply_is_own: true,
        images_of_results: Vec::new(),
    };
    for (position, message) in outgoing.request.messages.iter().enumerate() {
        if !matches!(message, Message::Tool(_)) {
            history.push_images_of_results();
        }
        history.position = position;
        match message {
            Message::User(user) => {
                let (text, images) = outgoing.content(position, user.content(), &user.images);
                history.push_user(text, images.iter().collect());
            }
            Message::Assistant(reply) => history.push_reply(reply),
            Message::Tool(result) => history.push_result(result),
        }
    }
    history.push_images_of_results();
    history.messages
}

struct History<'a> {
    outgoing: Outgoing<'a>,
    messages: Vec<ChatMessage<'a>>,
    /// Of the message that is being added.
    position: usize,
    last_reply_is_own: bool,
    /// A tool's message cannot carry an image, so these follow in a user's.
    images_of_results: Vec<&'a Image>,
}

impl<'a> History<'a> {
    fn push(&mut self, mut message: ChatMessage<'a>) {
        let needs_reasoning =
            self.outgoing.has(Quirk::BlankReasoning) && !self.outgoing.has(Quirk::NoEcho);
        if message.role == "assistant" && needs_reasoning {
            let echo = message.echo.to_mut();
            echo.entry("reasoning_content").or_insert("".into());
        }
        message.position = self.position;
        self.messages.push(message);
    }

    /// Some servers insist that roles alternate, and that no user message follows a tool's.
    fn push_user(&mut self, text: Cow<'a, str>, images: Vec<&Image>) {
        // Where marks are wanted, the end of a message must stay where it was, or the cache would not find it.
        if !self.outgoing.wants_cache_marks()
            && let Some(last) = self.messages.last_mut()
            && last.role == "user"
            && images.is_empty()
            && let Some(Content::Text(before)) = &mut last.content
        {
            before.to_mut().push_str("\n\n");
            before.to_mut().push_str(&text);
            last.position = self.position;
            return;
        }
        if self.messages.last().is_some_and(|last| last.role == "tool") {
            self.push(ChatMessage::new("assistant", "[paused]"));
        }
        if images.is_empty() {
            return self.push(ChatMessage::new("user", text));
        }
        let mut parts = vec![json!({"type": "text", "text": text})];
        for image in images {
            parts.push(json!({"type": "image_url", "image_url": {"url": image.url()}}));
        }
        self.push(ChatMessage {
            role: "user",
            content: Some(Content::Parts(parts)),
            ..ChatMessage::default()
        });
    }

    fn push_result(&mut self, result: &'a ToolResult) {
        let text = Cow::Borrowed(&*result.text);
        let (text, images) = self.outgoing.content(self.position, text, &result.images);
        self.images_of_results.extend(images);
        if self.outgoing.has(Quirk::ToolsInPrompt) {
            let block = format!(
                "<tool_response>\n{}\n</tool_response>",
                tagged::inert(&text)
            );
            return self.push_user(block.into(), Vec::new());
        }
        let mut message = ChatMessage::new("tool", text);
        message.tool_call_id = Some(call_id(&result.id, self.last_reply_is_own));
        self.push(message);
    }

    fn push_images_of_results(&mut self) {
        if !self.images_of_results.is_empty() {
            let images = std::mem::take(&mut self.images_of_results);
            self.push_user("The images from the tool results:".into(), images);
        }
    }

    fn push_reply(&mut self, reply: &'a Reply) {
        self.last_reply_is_own = self.outgoing.wrote(reply);
        if self.outgoing.has(Quirk::ToolsInPrompt) {
            let mut text = reply.text.clone();
            for call in &reply.calls {
                text.push('\n');
                text.push_str(&tagged::written_call(call));
            }
            return self.push(ChatMessage::new("assistant", text.trim().to_owned()));
        }
        let mut text = spoken(reply);
        let mut echo = self.echo(reply);
        if echo.contains_key(THINKING_IN_TEXT)
            && let Some(Value::String(thinking)) = echo.to_mut().shift_remove(THINKING_IN_TEXT)
        {
            text = format!("<think>{thinking}</think>\n\n{text}").into();
        }
        let only_calls = text.is_empty() && !reply.calls.is_empty();
        self.push(ChatMessage {
            role: "assistant",
            content: (!only_calls).then_some(Content::Text(text)),
            tool_calls: reply.calls.iter().map(|call| self.call(call)).collect(),
            echo,
            ..ChatMessage::default()
        });
    }

    /// The reasoning that goes back with `reply`, under the names that it came with.
    fn echo(&self, reply: &'a Reply) -> Cow<'a, Map<String, Value>> {
        if self.last_reply_is_own && self.outgoing.sends_thinking(self.position) {
            Cow::Borrowed(&reply.echo)
        } else {
            Cow::default()
        }
    }

    fn call(&self, call: &'a ToolCall) -> Call<'a> {
        let mut signature = None;
        if self.last_reply_is_own && !self.outgoing.has(Quirk::NoEcho) {
            signature = call.extra_content.clone();
        }
        if signature.is_none() && self.outgoing.has(Quirk::DummySignature) {
            let dummy = "skip_thought_signature_validator";
            signature = Some(json!({"google": {"thought_signature": dummy}}));
        }
        Call {
            id: call_id(&call.id, self.last_reply_is_own),
            r#type: "function",
            function: Function {
                name: call_name(call),
                arguments: call.arguments_json(),
            },
            extra_content: signature,
        }
    }
}
