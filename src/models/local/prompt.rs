//! Writes a conversation out with the model's own chat template. Small models are sensitive to its every space.

use anyhow::Result;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Value, json};

use crate::models::tagged;
use crate::types::message::Message;
use crate::types::model::Request;

/// What the template needs, owned so that it can go to the model's thread.
pub struct Conversation {
    messages: Vec<Value>,
    tools: Vec<Value>,
}

/// Text that cannot spell one of the template's control tokens.
fn inert(text: &str) -> String {
    tagged::inert(text).replace("<|", "<\u{200b}|")
}

impl Conversation {
    pub fn of(request: &Request) -> Self {
        let message = |message: &Message| match message {
            Message::User(user) => json!({"role": "user", "content": inert(&user.content())}),
            Message::Tool(result) => json!({"role": "tool", "content": inert(&result.text)}),
            Message::Assistant(reply) => {
                let calls = reply
                    .calls
                    .iter()
                    .map(|call| json!({"name": call.name, "arguments": inert(&as_python_writes(&call.arguments))}));
                json!({"role": "assistant", "content": inert(&reply.text), "tool_calls": calls.collect::<Value>()})
            }
        };
        let system = json!({"role": "system", "content": inert(&request.preamble.system)});
        Self {
            messages: Some(system)
                .filter(|system| system["content"] != "")
                .into_iter()
                .chain(request.messages.iter().map(message))
                .collect(),
            tools: request
                .preamble
                .tools
                .iter()
                .map(|spec| json!({"type": "function", "function": spec}))
                .collect(),
        }
    }

    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty()
    }

    /// The prompt, and the length of its start that every conversation with these tools shares.
    pub fn render(&self, template: &str) -> Result<(String, usize)> {
        let mut environment = minijinja::Environment::new();
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", |value: minijinja::Value| {
            inert(&as_python_writes(&value))
        });
        let template = environment.template_from_str(template)?;
        let render = |messages: &[Value], open_reply: bool| {
            template
                .render(Serde(json!({"messages": messages, "tools": self.tools, "add_generation_prompt": open_reply})))
        };
        let system = self
            .messages
            .iter()
            .take_while(|message| message["role"] == "system")
            .cloned();
        let with_marker = render(
            &system
                .chain([json!({"role": "user", "content": "\0"})])
                .collect::<Vec<_>>(),
            false,
        )?;
        let (whole, preamble) = (
            render(&self.messages, true)?,
            with_marker.rsplit_once('\0').unwrap_or_default().0,
        );
        let shared = if whole.starts_with(preamble) {
            preamble.len()
        } else {
            0
        };
        Ok((whole, shared))
    }
}

/// JSON with a space after each comma and colon, as the model saw it in training.
fn as_python_writes(value: &impl Serialize) -> String {
    struct Spaced;
    impl serde_json::ser::Formatter for Spaced {
        fn begin_array_value<W: ?Sized + std::io::Write>(
            &mut self,
            writer: &mut W,
            first: bool,
        ) -> std::io::Result<()> {
            writer.write_all(if first { b"" } else { b", " })
        }

        fn begin_object_key<W: ?Sized + std::io::Write>(
            &mut self,
            writer: &mut W,
            first: bool,
        ) -> std::io::Result<()> {
            self.begin_array_value(writer, first)
        }

        fn begin_object_value<W: ?Sized + std::io::Write>(
            &mut self,
            writer: &mut W,
        ) -> std::io::Result<()> {
            writer.write_all(b": ")
        }
    }
    let mut json = Vec::new();
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut json, Spaced,
    ));
    String::from_utf8_lossy(&json).into_owned()
}
