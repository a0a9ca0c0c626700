//! A request on its way out, and the decisions about it that are the same on every wire.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Wire, schema};
use crate::config::providers::{self, Cache, Provider};
use crate::models::tagged::{Protocol, Splitter};
use crate::tool::registry::is_valid_name;
use crate::types::message::{Image, Message};
use crate::types::model::{Request, ToolSpec};
use crate::types::reply::{Ending, Quirk, Reply, ToolCall, Via};
use crate::util::text;

const IMAGE_LEFT_OUT: &str =
    "[An image was left out here: the server refused it, so you cannot see it.]";

/// All that a request's body depends on.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub request: &'a Request<'a>,
    pub model: &'a str,
    pub via: &'a Via,
    pub(super) provider: Option<&'static Provider>,
    /// The first message whose signed thinking is sent.
    thinking_from: usize,
    /// The first message whose images are sent.
    images_from: usize,
}

impl<'a> Outgoing<'a> {
    pub fn new(request: &'a Request<'a>, model: &'a str, via: &'a Via) -> Self {
        // A reply records that it was asked for without what came before, so later requests do the same.
        let sent_from = |quirk| {
            if via.has(quirk) {
                return request.messages.len();
            }
            let asked_so = |message: &Message| matches!(message, Message::Assistant(reply) if reply.model == model && reply.via.has(quirk));
            request.messages.iter().rposition(asked_so).unwrap_or(0)
        };
        Self {
            request,
            model,
            via,
            provider: via.provider.as_deref().and_then(providers::find),
            thinking_from: sent_from(Quirk::NoEarlierThinking),
            images_from: sent_from(Quirk::NoEarlierImages),
        }
    }

    pub fn wire(&self) -> &'static dyn Wire {
        super::wire(self.via.api_in_use())
    }

    pub fn body(&self) -> serde_json::Result<Vec<u8>> {
        self.wire().body(self)
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.via.has(quirk)
    }

    /// How this provider is told what to cache. An unknown one may refuse any such field.
    pub(super) fn cache(&self) -> Cache {
        match self.provider {
            Some(provider) if !self.has(Quirk::NoCacheHints) => provider.cache,
            _ => Cache::Automatic,
        }
    }

    /// Whether, on Chat Completions, this model caches only up to marks.
    pub(super) fn wants_cache_marks(&self) -> bool {
        match self.cache() {
            Cache::MarksFor(families) => families.iter().any(|family| self.model.contains(family)),
            Cache::Automatic | Cache::Key => false,
        }
    }

    /// Names the conversation, so that its requests reach the machine that has it cached. Conversations that
    /// begin alike share a name, and so a cache.
    pub(super) fn cache_key(&self) -> String {
        match self.request.messages.first() {
            Some(Message::User(user)) => text::fingerprint(text::head(&user.text, 4096)),
            _ => text::fingerprint(""),
        }
    }

    pub fn cache_header(&self) -> Option<(&'static str, String)> {
        Some((self.provider?.cache_header?, self.cache_key()))
    }

    /// A cache mark costs a quarter more, which is wasted on a lone question with no tools.
    pub(super) fn may_go_on(&self) -> bool {
        !self.request.preamble.tools.is_empty() || self.request.messages.len() > 1
    }

    /// From the flag, or else from the settings, where it has the name that Chat Completions gives it.
    pub(super) fn effort(&self) -> Option<&'a str> {
        if self.has(Quirk::NoEffort) {
            return None;
        }
        let in_settings = self.via.extra.get("reasoning_effort");
        self.via
            .effort
            .as_deref()
            .or(in_settings.and_then(Value::as_str))
    }

    /// The settings' `request` fields and `--temperature`. The effort is left to each wire to spell, and the limit
    /// on output is renamed to `token_limit`, if that is given.
    pub(super) fn own_fields(&self, token_limit: Option<&str>) -> Map<String, Value> {
        let mut fields = Map::new();
        for (name, value) in &self.via.extra {
            let name = match name.as_str() {
                "reasoning_effort" => continue,
                "max_tokens" | "max_completion_tokens" | "max_output_tokens" => {
                    token_limit.unwrap_or(name)
                }
                other => other,
            };
            fields.insert(name.to_owned(), value.clone());
        }
        if let Some(temperature) = self.via.temperature {
            fields.insert("temperature".into(), temperature.into());
        }
        if self.has(Quirk::NoTemperature) {
            fields.shift_remove("temperature");
        }
        fields
    }

    /// The schema to hold the answer to. Beside tools, many servers force it on every reply, so none is ever called.
    pub(super) fn answer_schema(&self) -> Option<&'a Value> {
        let preamble = self.request.preamble;
        if !preamble.tools.is_empty() || self.has(Quirk::NoResponseFormat) {
            return None;
        }
        preamble.schema.as_ref()
    }

    pub(super) fn parameters(&self, tool: &'a ToolSpec) -> Cow<'a, Value> {
        schema::for_provider(&tool.parameters, self.has(Quirk::PlainSchemas))
    }

    /// Whether this model wrote `reply` over this wire. Another's ids and reasoning may be refused.
    pub(super) fn wrote(&self, reply: &Reply) -> bool {
        reply.model == self.model && reply.via.api_in_use() == self.via.api_in_use()
    }

    /// Whether the reply at `position` goes back with its signed thinking.
    pub(super) fn sends_thinking(&self, position: usize) -> bool {
        position >= self.thinking_from && !self.has(Quirk::NoEcho)
    }

    /// The text and images to send for the message at `position`.
    pub(super) fn content(
        &self,
        position: usize,
        text: Cow<'a, str>,
        images: &'a [Image],
    ) -> (Cow<'a, str>, &'a [Image]) {
        if images.is_empty() || position >= self.images_from {
            (text, images)
        } else {
            (format!("{text}\n\n{IMAGE_LEFT_OUT}").into(), &[])
        }
    }

    /// MiniMax's models think inside their text, and do worse unless that goes back there.
    pub(super) fn thinks_in_text(&self) -> bool {
        self.model.to_lowercase().contains("minimax")
    }

    pub(super) fn splitter(&self) -> Splitter<'a> {
        let protocol = Protocol {
            calls_in_text: self.has(Quirk::ToolsInPrompt),
            thinks_in_text: self.thinks_in_text(),
        };
        Splitter::new(self.request, protocol)
    }
}

/// A reply's text for the history, which says so if it was left unfinished.
pub(super) fn spoken(reply: &Reply) -> Cow<'_, str> {
    if is_unfinished(reply) {
        format!("{}\n[interrupted]", reply.text).into()
    } else {
        reply.text.as_str().into()
    }
}

pub(super) fn is_unfinished(reply: &Reply) -> bool {
    reply.ending != Ending::Complete && reply.calls.is_empty()
}

/// A name that a model made up must not get every later request refused.
pub(super) fn call_name(call: &ToolCall) -> &str {
    if is_valid_name(&call.name) {
        &call.name
    } else {
        "unknown_tool"
    }
}

/// Another model's id is replaced by nine letters or digits, which every provider takes.
pub(super) fn call_id(id: &str, is_own: bool) -> Cow<'_, str> {
    if is_own {
        id.into()
    } else {
        text::fingerprint(id)[..9].to_owned().into()
    }
}
