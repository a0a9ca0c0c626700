//! Puts a Chat Completions reply together from its pieces, in all the ways that providers cut it up.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::errors::Refusal;
use super::stream::Assemble;
use crate::models::tagged::Splitter;
use crate::types::model::{Delta, Sink};
use crate::types::reply::{Ending, Reply, ToolCall, Usage};
use crate::util::json;

const MOST_CALLS: usize = 1_000;
/// Longer arguments belong to calls that change things, which never start early anyway.
const LONGEST_EARLY_ARGUMENTS: usize = 8_192;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Value,
    x_groq: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    delta: Option<Piece>,
    message: Option<Piece>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Piece {
    content: Value,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Value,
    reasoning_details: Option<Vec<Value>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<Value>>,
}

#[derive(Default)]
struct Draft {
    index: Option<u64>,
    /// As it came, to tell pieces apart.
    sent_id: String,
    /// Unique within the reply.
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
}

impl Draft {
    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<serde::de::IgnoredAny>(&self.arguments).is_ok()
    }

    fn call(&self) -> ToolCall {
        ToolCall {
            extra_content: self.extra_content.clone(),
            ..ToolCall::parse(&self.id, &self.name, &self.arguments)
        }
    }
}

#[derive(Default)]
pub struct Assembler {
    text: Splitter,
    refusal: String,
    echo: Map<String, Value>,
    drafts: Vec<Draft>,
    announced: usize,
    finish_reason: Option<String>,
    usage: Usage,
    size: usize,
}

impl Assembler {
    pub fn new(expects_calls: bool) -> Self {
        Self {
            text: Splitter::new(expects_calls),
            ..Self::default()
        }
    }

    fn take_piece(&mut self, piece: Piece, sink: Sink) {
        let fields = [
            ("reasoning_content", piece.reasoning_content.as_deref()),
            ("reasoning", piece.reasoning.as_str()),
        ];
        // Some servers send the same text under both names.
        for (index, (field, text)) in fields
            .into_iter()
            .filter_map(|(field, text)| Some((field, text?)))
            .enumerate()
        {
            if let Value::String(all) = self.echo.entry(field).or_insert("".into()) {
                all.push_str(text);
            }
            if index == 0 {
                self.think(text, sink);
            }
        }
        piece
            .reasoning_details
            .into_iter()
            .flatten()
            .for_each(|detail| self.take_detail(detail));
        self.echo.extend(
            piece
                .extra_content
                .map(|signature| ("extra_content".into(), signature)),
        );
        self.size += piece.refusal.as_ref().map_or(0, String::len);
        self.refusal.extend(piece.refusal);
        for part in piece
            .content
            .as_array()
            .map_or(std::slice::from_ref(&piece.content), Vec::as_slice)
        {
            if let Some(text) = part
                .as_str()
                .or(part["text"].as_str())
                .filter(|text| !text.is_empty())
            {
                self.size += text.len();
                self.text.push(text, sink);
            }
            for thought in part["thinking"].as_array().into_iter().flatten() {
                self.think(thought["text"].as_str().unwrap_or_default(), sink);
            }
        }
        piece
            .tool_calls
            .iter()
            .flatten()
            .for_each(|call| self.take_call(call, sink));
    }

    fn think(&mut self, text: &str, sink: Sink) {
        self.size += text.len();
        if !text.is_empty() {
            sink(Delta::Reasoning(text));
        }
    }

    /// A block of reasoning comes in pieces under one index, with its signature last.
    fn take_detail(&mut self, detail: Value) {
        self.size += detail.to_string().len();
        let Value::Array(blocks) = self
            .echo
            .entry("reasoning_details")
            .or_insert(Value::Array(Vec::new()))
        else {
            return;
        };
        let continues = |last: &&mut Value| {
            last["index"] == detail["index"]
                && last["type"] == detail["type"]
                && detail["data"].is_null()
        };
        let (Some(Value::Object(last)), Some(fields)) =
            (blocks.last_mut().filter(continues), detail.as_object())
        else {
            return blocks.push(detail);
        };
        for (name, field) in fields
            .iter()
            .filter(|(_, field)| !field.is_null() && **field != "")
        {
            match (name.as_str(), last.get_mut(name), field) {
                ("text" | "summary", Some(Value::String(all)), Value::String(more)) => {
                    all.push_str(more)
                }
                _ => drop(last.insert(name.clone(), field.clone())),
            }
        }
    }

    fn take_call(&mut self, piece: &Value, sink: Sink) {
        let (index, id) = (
            piece["index"].as_u64(),
            piece["id"].as_str().unwrap_or_default(),
        );
        let (name, arguments) = (
            piece["function"]["name"].as_str().unwrap_or_default(),
            json::plain(&piece["function"]["arguments"]),
        );
        self.size += name.len() + arguments.len();
        // Indexes and ids may be missing or repeated. A name after whole arguments is always a new call.
        let same_place = |draft: &Draft| {
            if index.is_some() {
                draft.index == index
            } else {
                id.is_empty() || draft.sent_id == id
            }
        };
        let begins_another = |draft: &Draft| {
            let other_id = !id.is_empty() && !draft.sent_id.is_empty() && draft.sent_id != id;
            let repeats_head = name == draft.name && arguments.is_empty();
            !name.is_empty()
                && !draft.name.is_empty()
                && (other_id || name != draft.name || (!repeats_head && draft.is_whole()))
        };
        let position = self
            .drafts
            .iter()
            .rposition(same_place)
            .filter(|at| !begins_another(&self.drafts[*at]))
            .unwrap_or_else(|| {
                let usable = !self.drafts.iter().any(|draft| draft.id == id);
                let unique = ToolCall::parse(if usable { id } else { "" }, "", "").id;
                self.drafts.push(Draft {
                    index,
                    sent_id: id.into(),
                    id: unique,
                    ..Draft::default()
                });
                self.drafts.len() - 1
            });
        let draft = &mut self.drafts[position];
        if draft.name.is_empty() {
            draft.name = name.into();
        }
        // Some servers open a call with empty arguments and then send the real ones.
        if draft.arguments == "{}" && arguments.starts_with('{') {
            draft.arguments.clear();
        }
        draft.arguments.push_str(&arguments);
        draft.extra_content = piece
            .get("extra_content")
            .filter(|extra| !extra.is_null())
            .cloned()
            .or(draft.extra_content.take());
        let ready = |draft: &&Draft| {
            !draft.name.is_empty()
                && draft.arguments.len() < LONGEST_EARLY_ARGUMENTS
                && draft.is_whole()
        };
        while let Some(draft) = self.drafts.get(self.announced).filter(ready) {
            sink(Delta::Call(&draft.call()));
            self.announced += 1;
        }
    }
}

impl Assemble for Assembler {
    fn take(&mut self, data: &str, sink: Sink) -> Result<bool, Refusal> {
        if data.trim() == "[DONE]" {
            return Ok(true);
        }
        let chunk: Chunk =
            serde_json::from_str(data).map_err(|_| match serde_json::from_str::<Value>(data) {
                Ok(Value::Array(errors)) => Refusal::in_body(
                    errors
                        .first()
                        .map_or(Value::Null, |first| first["error"].clone()),
                    500,
                ),
                _ => Refusal::transient(format!(
                    "the server sent something that is no reply: {}",
                    crate::util::text::one_line(data, 100)
                )),
            })?;
        if !chunk.error.is_null() {
            return Err(Refusal::in_body(chunk.error, 500));
        }
        if let Some(usage) = [&chunk.usage, &chunk.x_groq["usage"]]
            .into_iter()
            .find(|usage| usage["prompt_tokens"].is_u64())
        {
            self.usage = read_usage(usage);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(false);
        };
        if !choice.error.is_null() {
            return Err(Refusal::in_body(choice.error, 500));
        }
        choice
            .delta
            .or(choice.message)
            .into_iter()
            .for_each(|piece| self.take_piece(piece, sink));
        if self.drafts.len() > MOST_CALLS {
            return Err(Refusal::fatal(format!(
                "the reply has more than {MOST_CALLS} tool calls"
            )));
        }
        let native = choice
            .native_finish_reason
            .filter(|reason| is_cut_off(reason));
        let reason = native
            .or(choice.finish_reason)
            .filter(|reason| !reason.is_empty());
        self.finish_reason = self
            .finish_reason
            .take()
            .filter(|earlier| earlier != "stop" || reason.is_none())
            .or(reason);
        Ok(false)
    }

    fn size(&self) -> usize {
        self.size
    }

    fn has_ending(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn finish(self, sink: Sink) -> Result<Reply, Refusal> {
        let reason = self.finish_reason.unwrap_or_default();
        match reason.as_str() {
            "content_filter" | "sensitive" => {
                return Err(Refusal::filtered());
            }
            "error" | "network_error" | "insufficient_system_resource" | "abort" => {
                return Err(Refusal::transient(format!(
                    "the server ended the reply with `{reason}`"
                )));
            }
            _ if !self.refusal.is_empty() => {
                return Err(Refusal::by_the_model(&self.refusal));
            }
            _ => {}
        }
        let ending = if is_cut_off(&reason) {
            Ending::CutOff
        } else {
            Ending::Complete
        };
        let (text, written_calls) = self.text.finish(sink);
        let mut calls: Vec<ToolCall> = self.drafts.iter().map(Draft::call).collect();
        for (call, _) in calls
            .iter_mut()
            .zip(&self.drafts)
            .filter(|(_, draft)| ending == Ending::CutOff && !draft.is_whole())
        {
            call.fault = Some(super::CUT_OFF.into());
        }
        let calls = if calls.is_empty() {
            written_calls
        } else {
            calls
        };
        Ok(Reply {
            text,
            calls,
            echo: self.echo,
            ending,
            usage: self.usage,
            ..Reply::default()
        })
    }
}

fn is_cut_off(reason: &str) -> bool {
    ["length", "max_tokens", "model_length", "max_output_tokens"]
        .iter()
        .any(|cut| cut.eq_ignore_ascii_case(reason))
}

fn read_usage(usage: &Value) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let input_tokens = count(&usage["prompt_tokens"]);
    Usage {
        input_tokens,
        cache_write_tokens: 0,
        cost_is_estimate: false,
        cached_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"])
            .max(count(&usage["prompt_cache_hit_tokens"])),
        // Some count reasoning only in the total.
        output_tokens: count(&usage["completion_tokens"])
            .max(count(&usage["total_tokens"]).saturating_sub(input_tokens)),
        cost_usd: usage["cost"].as_f64(),
    }
}
