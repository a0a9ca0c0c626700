//! The body of a Chat Completions request. It holds the least that every provider takes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Shape;
use super::quirks::Quirk;
use crate::models::tagged;
use crate::types::message::{Image, Message};
use crate::types::model::ToolSpec;
use crate::types::reply::{Ending, Reply, ToolCall};
use crate::util::text;

const TOOLS_IN_PROMPT: &str = "To call a tool, write only this, once for each call, and wait for the <tool_response>:\n\
    <tool_call>\n{\"name\": \"NAME\", \"arguments\": {...}}\n</tool_call>\nIf no tool is needed, just answer. The tools:";

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<WireTool<'a>>,
    /// Last, so that each request begins with the bytes of the one before.
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireTool<'a> {
    function: &'a ToolSpec,
}

#[derive(Default, Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(flatten)]
    echo: Cow<'a, Map<String, Value>>,
}

#[derive(Serialize)]
struct WireCall<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: WireFunction<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct WireFunction<'a> {
    name: &'a str,
    arguments: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

fn said<'a>(role: &'static str, text: impl Into<Cow<'a, str>>) -> WireMessage<'a> {
    WireMessage {
        role,
        content: Some(Content::Text(text.into())),
        ..WireMessage::default()
    }
}

pub fn body(shape: &Shape) -> serde_json::Result<Vec<u8>> {
    let (preamble, has) = (shape.request.preamble, |quirk| {
        shape.quirks.contains(&quirk)
    });
    let mut options = Map::new();
    if !has(Quirk::NoStreamOptions) {
        options.insert("stream_options".into(), json!({"include_usage": true}));
    }
    // Beside tools, many servers force the format on every reply, and then no tool is ever called.
    if let Some(schema) = preamble
        .schema
        .as_ref()
        .filter(|_| preamble.tools.is_empty() && !has(Quirk::NoResponseFormat))
    {
        options.insert(
            "response_format".into(),
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}),
        );
    }
    options.extend(shape.extra.clone());
    if has(Quirk::ReasoningOff) {
        options.insert("reasoning_effort".into(), "none".into());
    }
    let (mut system, mut tools) = (Cow::from(&preamble.system), Vec::new());
    if has(Quirk::ToolsInPrompt) && !preamble.tools.is_empty() {
        let specs = preamble
            .tools
            .iter()
            .map(serde_json::to_string)
            .collect::<Result<Vec<_>, _>>()?;
        system = format!("{system}\n\n{TOOLS_IN_PROMPT}\n{}", specs.join("\n")).into();
    } else {
        tools.extend(preamble.tools.iter().map(|function| WireTool { function }));
    }
    let mut history = History {
        shape,
        messages: vec![said("system", system)],
        foreign: false,
        images: Vec::new(),
    };
    shape
        .request
        .messages
        .iter()
        .for_each(|message| history.push(message));
    history.show_images();
    serde_json::to_vec(&Body {
        model: shape.model,
        stream: true,
        options,
        tools,
        messages: history.messages,
    })
}

struct History<'a> {
    shape: &'a Shape<'a>,
    messages: Vec<WireMessage<'a>>,
    /// Whether the last reply was another model's, whose ids and reasoning this one may refuse.
    foreign: bool,
    /// From tool results, which cannot carry them.
    images: Vec<&'a Image>,
}

impl<'a> History<'a> {
    fn has(&self, quirk: Quirk) -> bool {
        self.shape.quirks.contains(&quirk)
    }

    fn push(&mut self, message: &'a Message) {
        if !matches!(message, Message::Tool(_)) {
            self.show_images();
        }
        match message {
            Message::User(user) => self.push_user(user.content(), user.images.iter().collect()),
            Message::Assistant(reply) => self.push_reply(reply),
            Message::Tool(result) => {
                self.images.extend(&result.images);
                if self.has(Quirk::ToolsInPrompt) {
                    self.push_user(
                        format!(
                            "<tool_response>\n{}\n</tool_response>",
                            tagged::inert(&result.text)
                        )
                        .into(),
                        Vec::new(),
                    );
                } else {
                    let tool_call_id = Some(call_id(&result.id, self.foreign));
                    self.messages.push(WireMessage {
                        tool_call_id,
                        ..said("tool", &result.text)
                    });
                }
            }
        }
    }

    fn show_images(&mut self) {
        if !self.images.is_empty() {
            let images = std::mem::take(&mut self.images);
            self.push_user("The images from the tool results:".into(), images);
        }
    }

    /// Some servers insist that roles alternate, and that no user message follows a tool's.
    fn push_user(&mut self, text: Cow<'a, str>, images: Vec<&Image>) {
        match self.messages.last_mut() {
            Some(WireMessage {
                role: "user",
                content: Some(Content::Text(before)),
                ..
            }) if images.is_empty() => {
                *before = format!("{before}\n\n{text}").into();
                return;
            }
            Some(WireMessage { role: "tool", .. }) => {
                self.messages.push(said("assistant", "[paused]"))
            }
            _ => {}
        }
        let mut message = said("user", text.clone());
        if !images.is_empty() {
            let pictures = images
                .iter()
                .map(|image| json!({"type": "image_url", "image_url": {"url": image.url()}}));
            message.content = Some(Content::Parts(
                [json!({"type": "text", "text": text})]
                    .into_iter()
                    .chain(pictures)
                    .collect(),
            ));
        }
        self.messages.push(message);
    }

    fn push_reply(&mut self, reply: &'a Reply) {
        self.foreign = reply.model != self.shape.model;
        let mut message = said("assistant", spoken(reply));
        if self.has(Quirk::ToolsInPrompt) {
            let parts = [reply.text.clone()]
                .into_iter()
                .chain(reply.calls.iter().map(tagged::written_call));
            return self.messages.push(said(
                "assistant",
                parts.collect::<Vec<_>>().join("\n").trim().to_owned(),
            ));
        }
        message.tool_calls = reply.calls.iter().map(|call| self.call(call)).collect();
        if reply.text.is_empty() && !reply.calls.is_empty() {
            message.content = None;
        }
        if !self.foreign
            && !self.has(Quirk::NoEcho)
            && !reply.echo.contains_key(super::responses::ITEMS)
        {
            message.echo = Cow::Borrowed(&reply.echo);
        }
        if self.has(Quirk::BlankReasoning) {
            message
                .echo
                .to_mut()
                .entry("reasoning_content")
                .or_insert("".into());
        }
        self.messages.push(message);
    }

    fn call(&self, call: &'a ToolCall) -> WireCall<'a> {
        let own = call
            .extra_content
            .clone()
            .filter(|_| !self.foreign && !self.has(Quirk::NoEcho));
        let dummy = || json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        WireCall {
            id: call_id(&call.id, self.foreign),
            r#type: "function",
            function: WireFunction {
                name: call_name(call),
                arguments: call.arguments_json(),
            },
            extra_content: own.or_else(|| self.has(Quirk::DummySignature).then(dummy)),
        }
    }
}

/// A reply's text for the history, which says so if it was left unfinished.
pub fn spoken(reply: &Reply) -> Cow<'_, str> {
    let unfinished = reply.ending != Ending::Complete && reply.calls.is_empty();
    if unfinished {
        format!("{}\n[interrupted]", reply.text).into()
    } else {
        reply.text.as_str().into()
    }
}

/// A name that a model made up must not get every later request refused.
pub fn call_name(call: &ToolCall) -> &str {
    if crate::tool::registry::is_valid_name(&call.name) {
        &call.name
    } else {
        "unknown_tool"
    }
}

pub fn call_id(id: &str, foreign: bool) -> Cow<'_, str> {
    if foreign {
        text::fingerprint(id)[..9].to_owned().into()
    } else {
        id.into()
    }
}
