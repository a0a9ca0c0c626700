//! The conversation as plain data, the same for every provider and on disk. Text from outside is `Scanned`, so a
//! request cannot hold a secret that the scanner has not seen.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::reply::{Reply, Timing, ToolCall};
use crate::secrets::Scanned;

/// One entry of a conversation.
#[derive(Clone)]
#[allow(
    clippy::large_enum_variant,
    reason = "about half of all messages are replies"
)]
pub enum Message {
    /// From the user.
    User(User),
    /// From the model.
    Assistant(Reply),
    /// From a tool.
    Tool(ToolResult),
}

impl Message {
    pub(crate) fn as_result(&self) -> Option<&ToolResult> {
        match self {
            Self::Tool(result) => Some(result),
            _ => None,
        }
    }
}

/// What the user said, or what the agent said in the user's place.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct User {
    /// The prompt, with any piped input and text attachments.
    pub text: Scanned,
    /// Attached images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Recalled memories and notes on the situation, sent after the text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub background: Option<Scanned>,
    /// Feedback from an answer check, or a summary. It does not start a turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_agent: bool,
    /// Typed while the agent worked. It does not start a turn either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mid_turn: bool,
}

impl User {
    pub(crate) fn agent_note(text: Scanned) -> Self {
        Self {
            text,
            from_agent: true,
            ..Self::default()
        }
    }

    pub(crate) fn starts_turn(&self) -> bool {
        !self.from_agent && !self.mid_turn
    }

    pub(crate) fn add_background(&mut self, more: &Scanned) {
        self.background = Some(match &self.background {
            Some(earlier) => Scanned::trusted(format!("{earlier}\n{more}")),
            None => more.clone(),
        });
    }

    /// All the text that the model gets.
    pub(crate) fn content(&self) -> Cow<'_, str> {
        match &self.background {
            Some(background) => format!("{}\n\n{background}", self.text).into(),
            None => Cow::Borrowed(&self.text),
        }
    }
}

/// A picture for the model to see.
#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// Base64.
    pub data: String,
}

impl Image {
    /// `None` unless `bytes` are in a format that providers take.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let format = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "png",
            [0xff, 0xd8, 0xff, ..] => "jpeg",
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "gif",
            [
                b'R',
                b'I',
                b'F',
                b'F',
                _,
                _,
                _,
                _,
                b'W',
                b'E',
                b'B',
                b'P',
                ..,
            ] => "webp",
            _ => return None,
        };
        Some(Self {
            media_type: format!("image/{format}"),
            data: BASE64_STANDARD.encode(bytes),
        })
    }

    pub(crate) fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

/// What came of a call: the model's next input, and the audit record.
#[derive(Clone, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Whether it ran, and how that went.
    pub status: CallStatus,
    /// What the model is told.
    pub text: Scanned,
    /// What the model is shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// It holds instructions, such as a skill, so it stays whole when old results are cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// `default`, the right that was granted, or `user`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<String>,
    /// When it ran.
    pub timing: Timing,
}

impl ToolResult {
    pub(crate) fn new(call: &ToolCall, status: CallStatus, text: Scanned, timing: Timing) -> Self {
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            status,
            text,
            images: Vec::new(),
            keep: false,
            allowed_by: None,
            timing,
        }
    }
}

/// How a call went.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    /// It ran.
    Ok,
    /// It was malformed, failed or timed out.
    Error,
    /// It lacked a right.
    Denied,
}
