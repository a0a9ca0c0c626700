//! A client's conversation, read from the messages of either OpenAI route.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::types::input::Input;
use crate::types::message::Image;
use crate::util::text;

/// One message, as the client sent it.
pub struct Said {
    pub by_user: bool,
    pub text: String,
    pub images: Vec<Image>,
}

impl Said {
    pub fn answer(text: &str) -> Self {
        Self {
            by_user: false,
            text: text.to_owned(),
            images: Vec::new(),
        }
    }

    pub fn to_input(&self) -> Input {
        let mut input = Input::untrusted(&self.text);
        input.images = self.images.clone();
        input
    }

    pub fn bytes(&self) -> usize {
        let images: usize = self.images.iter().map(|image| image.data.len()).sum();
        size_of::<Self>() + self.text.len() + images
    }

    fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.images.is_empty()
    }
}

#[derive(Default)]
pub struct Conversation {
    /// The client's system messages.
    pub instructions: Vec<String>,
    pub messages: Vec<Arc<Said>>,
}

impl Conversation {
    /// Adds a message with a `role` and a `content`.
    pub fn add_message(&mut self, message: &Value) -> Result<()> {
        let mut said = read_content(&message["content"])?;
        match message["role"]
            .as_str()
            .context("a message needs a `role`")?
        {
            "system" | "developer" => self.instructions.push(said.text),
            "user" => self.messages.push(Arc::new(said)),
            // One that only called the client's tools has nothing to tell.
            "assistant" if said.is_empty() => {}
            "assistant" => {
                said.by_user = false;
                self.messages.push(Arc::new(said));
            }
            "tool" | "function" => self.add_tool_result(&message["content"])?,
            other => bail!("there is no role `{}`", text::one_line(other, 40)),
        }
        Ok(())
    }

    /// A chat that began with another model may hold results of the client's own tools. They are kept as text.
    pub fn add_tool_result(&mut self, content: &Value) -> Result<()> {
        let mut said = read_content(content)?;
        said.text = format!("[The result of a tool that the client ran]\n{}", said.text);
        self.messages.push(Arc::new(said));
        Ok(())
    }

    /// The last message, and those before it.
    pub fn split_question(&self) -> Result<(&Said, &[Arc<Said>])> {
        let (last, earlier) = self
            .messages
            .split_last()
            .context("there is no message from the user")?;
        ensure!(last.by_user, "the last message must be the user's");
        ensure!(!last.is_empty(), "the last message is empty");
        Ok((last, earlier))
    }
}

/// Content is a string, or a list of parts.
fn read_content(content: &Value) -> Result<Said> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    match content {
        Value::Null => {}
        Value::String(text) => texts.push(text.as_str()),
        Value::Array(parts) => {
            for part in parts {
                match part["text"].as_str().or(part["refusal"].as_str()) {
                    Some(text) => texts.push(text),
                    None => images.push(read_image(part)?),
                }
            }
        }
        _ => bail!("a message's `content` must be a string or a list of parts"),
    }
    Ok(Said {
        by_user: true,
        text: texts.join("\n\n"),
        images,
    })
}

/// Only a `data:` URL is taken: the server fetches nothing on a client's word.
fn read_image(part: &Value) -> Result<Image> {
    // Chat Completions has an object where Responses has the URL itself.
    let url = part["image_url"]["url"]
        .as_str()
        .or(part["image_url"].as_str());
    let (media_type, data) = url
        .and_then(|url| url.strip_prefix("data:"))
        .and_then(|rest| rest.split_once(";base64,"))
        .context("a part of a message must be text, or an image as a data: URL")?;
    Ok(Image {
        media_type: media_type.into(),
        data: data.into(),
    })
}
