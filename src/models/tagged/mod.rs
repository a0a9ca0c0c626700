//! Reasoning and tool calls that arrive inside a reply's text, because the server did not take them out.
//!
//! Such tags are protocol and no part of the answer, with two exceptions, in which the model is talking about them:
//! a tag in a code span or fence, and a tag that the conversation itself speaks of.

mod code;
mod dialects;
mod tags;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use code::Code;
use serde_json::Value;
use tags::{Found, Kind, Tag};

use crate::types::message::Message;
use crate::types::model::{Delta, Request, Sink};
use crate::types::reply::ToolCall;

pub const UNREADABLE_CALL: &str =
    "the model wrote a tool call as text, in a form that cannot be read";

/// Each line that is tried may take a pass over the rest of the reply.
const MOST_BARE_CALLS: usize = 64;

/// The tags that this model is known to use in earnest, whatever the conversation is about.
#[derive(Clone, Copy, Default)]
pub struct Protocol {
    /// It was told to write `<tool_call>` blocks.
    pub calls_in_text: bool,
    /// It opens every reply with `<think>`.
    pub thinks_in_text: bool,
}

/// A reply's text, sorted.
#[derive(Default)]
pub struct Split {
    pub text: String,
    pub thinking: String,
    pub calls: Vec<ToolCall>,
    /// The model tried to call a tool, so `text` is not its answer.
    pub has_unreadable_call: bool,
}

#[derive(Clone, Copy)]
enum State {
    Answer,
    Thinking {
        closing_tag: &'static str,
    },
    /// After a tag that may open calls. Only the end of the reply can tell.
    MaybeCalls(&'static Tag),
}

/// Sorts streamed text into answer, reasoning and calls, holding back only what could still become a tag.
pub struct Splitter<'a> {
    request: &'a Request<'a>,
    protocol: Protocol,
    /// The text that has come but is not sorted yet.
    pending: String,
    state: State,
    code: Code,
    split: Split,
    /// How much of the answer the sink has been given.
    shown: usize,
    has_words: bool,
    /// An opening tag of thinking stands in the answer as text, so a closing one does too.
    quotes_thinking: bool,
    /// The places in the answer where a line begins with JSON, which may be a call with no tag around it.
    json_lines: Vec<usize>,
    /// Searching the conversation takes time, so each tag is looked for once.
    spoken_of: HashMap<&'static str, bool>,
}

impl<'a> Splitter<'a> {
    pub fn new(request: &'a Request<'a>, protocol: Protocol) -> Self {
        Self {
            request,
            protocol,
            pending: String::new(),
            state: State::Answer,
            code: Code::default(),
            split: Split::default(),
            shown: 0,
            has_words: false,
            quotes_thinking: false,
            json_lines: Vec::new(),
            spoken_of: HashMap::new(),
        }
    }

    /// Whether no text has come.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.split.text.is_empty() && self.split.thinking.is_empty()
    }

    pub fn push(&mut self, piece: &str, sink: Sink) {
        self.pending.push_str(piece);
        self.sort_pending(false, sink);
    }

    pub fn finish(mut self, sink: Sink) -> Split {
        self.sort_pending(true, sink);
        if let State::Thinking { .. } = self.state {
            // The model never came back from its thoughts, so what it said before them is not all that it had to say.
            self.split.text.clear();
        }
        if self.split.calls.is_empty() {
            self.take_bare_calls();
        }
        if !self.split.calls.is_empty() {
            self.split.text.truncate(self.split.text.trim_end().len());
        }
        self.split
    }

    fn sort_pending(&mut self, at_end: bool, sink: Sink) {
        let mut pending = std::mem::take(&mut self.pending);
        let mut sorted = 0;
        while sorted < pending.len() {
            let rest = &pending[sorted..];
            let taken = match self.state {
                State::Answer => self.take_answer(rest, at_end, sink),
                State::Thinking { closing_tag } => {
                    self.take_thinking(rest, closing_tag, at_end, sink)
                }
                State::MaybeCalls(tag) if at_end => Some(self.take_calls(rest, tag)),
                State::MaybeCalls(_) => {
                    sink(Delta::CallProgress("tool", rest.len()));
                    None
                }
            };
            match taken {
                Some(bytes) => sorted += bytes,
                None => break,
            }
        }
        pending.drain(..sorted);
        self.pending = pending;
        if self.has_words && self.shown < self.split.text.len() {
            sink(Delta::Text(&self.split.text[self.shown..]));
            self.shown = self.split.text.len();
        }
    }

    /// Sorts the start of `rest`. Returns how many bytes that was, or `None` if more text is needed to tell.
    fn take_answer(&mut self, rest: &str, at_end: bool, sink: Sink) -> Option<usize> {
        let first = rest.chars().next()?;
        match first {
            '\n' | '\r' if self.split.text.is_empty() => return Some(1),
            '\n' => {
                self.split.text.push('\n');
                self.code.end_line();
                return Some(1);
            }
            '`' | '~' => {
                let length = rest.len() - rest.trim_start_matches(first).len();
                // A fence is three or more, and its length matters only up to a point.
                if length == rest.len() && length < 16 && !at_end {
                    return None;
                }
                self.code.take_run(first, length);
                return Some(self.add_to_answer(&rest[..length]));
            }
            _ => {}
        }
        if !self.code.is_open() {
            match tags::find(rest) {
                Found::Tag(tag, kind) => return self.take_tag(rest, tag, kind, at_end, sink),
                Found::StartOfOne if !at_end => return None,
                _ => {}
            }
            let is_unindented = !self.has_words || self.split.text.ends_with('\n');
            if matches!(first, '{' | '[') && is_unindented {
                self.json_lines.push(self.split.text.len());
            }
        }
        let after_first = first.len_utf8();
        let plain = rest[after_first..].find(['\n', '`', '~', '<', '[', '{', '◁']);
        let length = plain.map_or(rest.len(), |plain| after_first + plain);
        Some(self.add_to_answer(&rest[..length]))
    }

    fn add_to_answer(&mut self, text: &str) -> usize {
        if !text.trim_start().is_empty() {
            self.has_words = true;
            self.code.take_words();
        }
        self.split.text.push_str(text);
        text.len()
    }

    fn take_tag(
        &mut self,
        rest: &str,
        tag: &'static Tag,
        kind: Kind,
        at_end: bool,
        sink: Sink,
    ) -> Option<usize> {
        let written = tag.written(kind);
        let in_earnest = match kind {
            Kind::Calls => self.protocol.calls_in_text && written == "<tool_call>",
            Kind::Thinking => self.protocol.thinks_in_text && self.is_at_start(),
            Kind::EndOfThinking => false,
        };
        if !in_earnest && self.is_spoken_of(tag) {
            return Some(self.add_to_answer(written));
        }
        match kind {
            Kind::Calls => {
                self.state = State::MaybeCalls(tag);
                Some(0)
            }
            Kind::Thinking if self.may_begin_thinking(tag) => {
                if !self.has_words {
                    self.split.text.clear();
                }
                self.state = State::Thinking {
                    closing_tag: tag.written(Kind::EndOfThinking),
                };
                Some(written.len())
            }
            Kind::Thinking => {
                self.quotes_thinking = true;
                Some(self.add_to_answer(written))
            }
            Kind::EndOfThinking => {
                let next = rest[written.len()..].chars().next();
                if next.is_none() && !at_end {
                    return None;
                }
                if self.quotes_thinking || self.stands_as_a_word(next) {
                    return Some(self.add_to_answer(written));
                }
                self.retract(sink);
                Some(written.len())
            }
        }
    }

    /// Some models think again between paragraphs, but they all use `<think>` for that.
    fn may_begin_thinking(&self, tag: &Tag) -> bool {
        !self.has_words || (self.code.is_at_line_start() && tag.opening == "<think>")
    }

    fn is_at_start(&self) -> bool {
        !self.has_words && self.split.thinking.is_empty()
    }

    /// Whether a tag with `next` after it is part of a sentence, as in "it ends with </think> and answers".
    fn stands_as_a_word(&self, next: Option<char>) -> bool {
        let in_a_line = !self.code.is_at_line_start();
        let after_a_gap = self.split.text.ends_with([' ', '"', '\'', '(', '“', '「']);
        let before_a_gap = next.is_some_and(|next| !next.is_ascii_alphanumeric() && next != '\n');
        in_a_line && after_a_gap && before_a_gap
    }

    /// Some templates put the opening tag in the prompt, so only the closing one shows that this was thinking.
    fn retract(&mut self, sink: Sink) {
        log::debug!("a closing tag alone shows that the text so far was thinking");
        let thinking = std::mem::take(&mut self.split.text);
        if self.shown > 0 {
            sink(Delta::Retract);
        }
        self.add_to_thinking(&thinking, sink);
        self.shown = 0;
        self.has_words = false;
        self.code = Code::default();
        self.json_lines.clear();
    }

    fn take_thinking(
        &mut self,
        rest: &str,
        closing_tag: &str,
        at_end: bool,
        sink: Sink,
    ) -> Option<usize> {
        if let Some(end) = rest.find(closing_tag) {
            self.add_to_thinking(&rest[..end], sink);
            self.state = State::Answer;
            return Some(end + closing_tag.len());
        }
        // The closing tag may have begun.
        let held_back = if at_end { 0 } else { closing_tag.len() };
        let sure = rest.floor_char_boundary(rest.len().saturating_sub(held_back));
        self.add_to_thinking(&rest[..sure], sink);
        (sure > 0).then_some(sure)
    }

    fn add_to_thinking(&mut self, text: &str, sink: Sink) {
        if !text.is_empty() {
            self.split.thinking.push_str(text);
            sink(Delta::Reasoning(text));
        }
    }

    /// `rest` is the end of the reply, from `tag` on.
    fn take_calls(&mut self, rest: &str, tag: &'static Tag) -> usize {
        let tools = &self.request.preamble.tools;
        let written = tag.written(Kind::Calls);
        self.state = State::Answer;
        if !dialects::begins_a_call(rest, written, tools) {
            return self.add_to_answer(written);
        }
        match dialects::parse(rest, tools) {
            Some(calls) => {
                log::debug!(
                    "{} calls were written as text, after {written}",
                    calls.len()
                );
                self.split.calls = calls;
            }
            None => {
                log::debug!("the call after {written} cannot be read");
                self.split.has_unreadable_call = true;
            }
        }
        // Whatever follows was written without the results.
        rest.len()
    }

    /// Takes calls that end the answer as plain JSON, with no tag, if they name tools that are on offer.
    fn take_bare_calls(&mut self) {
        let preamble = self.request.preamble;
        if preamble.schema.is_some() {
            return;
        }
        let lines = std::mem::take(&mut self.json_lines);
        for &start in &lines[lines.len().saturating_sub(MOST_BARE_CALLS)..] {
            if let Some(calls) = dialects::parse_bare(&self.split.text[start..], &preamble.tools) {
                if !self.is_spoken_of(&tags::BARE_CALL) {
                    log::debug!("{} calls were written as bare JSON", calls.len());
                    self.split.text.truncate(start);
                    self.split.calls = calls;
                }
                return;
            }
        }
    }

    fn is_spoken_of(&mut self, tag: &'static Tag) -> bool {
        let request = self.request;
        *self.spoken_of.entry(tag.opening).or_insert_with(|| {
            let is_spoken_of = conversation_mentions(request, tag);
            if is_spoken_of {
                log::debug!("the conversation speaks of {}, so it is text", tag.opening);
            }
            is_spoken_of
        })
    }
}

/// The model's own words do not count, or one tag that slipped through would let all later ones pass.
fn conversation_mentions(request: &Request, tag: &Tag) -> bool {
    let mentions = |text: &str| tag.mentions.iter().any(|mention| text.contains(mention));
    mentions(&request.preamble.system)
        || request.messages.iter().any(|message| match message {
            Message::User(user) => mentions(&user.content()),
            Message::Tool(result) => mentions(&result.text),
            Message::Assistant(_) => false,
        })
}

/// A call as a model would have written it.
pub fn written_call(call: &ToolCall) -> String {
    let name = Value::from(call.name.as_str());
    let arguments = call.arguments_json();
    format!("<tool_call>\n{{\"name\": {name}, \"arguments\": {arguments}}}\n</tool_call>")
}

/// A tool's result that cannot close its own block and speak as the user.
pub fn inert(result: &str) -> String {
    result.replace("</tool_response", "<\\/tool_response")
}
