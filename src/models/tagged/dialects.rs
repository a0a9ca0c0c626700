//! Reads the calls that a model wrote as text. Each family of models has its own way:
//!
//! ```text
//! Qwen, Granite  <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>
//! Qwen Coder     <tool_call><function=f><parameter=a>1</parameter></function></tool_call>
//! GLM            <tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>
//! MiniMax        <minimax:tool_call><invoke name="f"><parameter name="a">1</parameter></invoke></minimax:tool_call>
//! DeepSeek       the same, with ｜DSML｜ before the name of each element
//! Kimi           <|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>{"a": 1}<|tool_call_end|>
//! Mistral        [TOOL_CALLS]f[ARGS]{"a": 1}
//! ```
//!
//! A call whose end is missing is never completed.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::types::model::ToolSpec;
use crate::types::reply::ToolCall;
use crate::util::json;

/// What stands before a call or a group of calls, and says nothing about them.
const OPENINGS: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<function_calls>",
    "<｜DSML｜tool_calls>",
    "<｜DSML｜function_calls>",
    "<|DSML|tool_calls>",
    "<|DSML|function_calls>",
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>",
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
    "<|python_tag|>",
    "[TOOL_CALLS]",
];
/// What may stand between two calls.
const CLOSINGS: &[&str] = &[
    "</tool_call>",
    "</minimax:tool_call>",
    "</seed:tool_call>",
    "</function_calls>",
    "</｜DSML｜tool_calls>",
    "</｜DSML｜function_calls>",
    "<｜tool▁call▁end｜>",
    "<|tool_call_end|>",
    "</function>",
];
/// What stands between a name and its arguments in JSON.
const BEFORE_ARGUMENTS: &[&str] = &["<|tool_call_argument_begin|>", "<｜tool▁sep｜>", "[ARGS]"];
const NAMESPACES: [&str; 3] = ["", "｜DSML｜", "|DSML|"];

type Tools<'a> = &'a [Arc<ToolSpec>];

/// Whether `text`, which begins with `tag`, goes on as a call would, and not as a sentence about the tag.
pub fn begins_a_call(text: &str, tag: &str, tools: Tools) -> bool {
    // Only the tags that are whole in themselves turn up in sentences.
    if !tag.ends_with(['>', ']']) {
        return true;
    }
    let mut reader = Reader::new(&text[tag.len()..], tools);
    let name = reader.name();
    let is_offered = tools.iter().any(|tool| tool.name == name);
    if name.is_empty() {
        return reader.rest.is_empty() || reader.starts_with_any(&["{", "[", "<", "```"]);
    }
    is_offered || reader.starts_with_any(&["{", "(", "[ARGS]", "<arg_key>", "</tool_call>"])
}

/// The calls that `text` begins with. `None` if one of them cannot be read.
pub fn parse(text: &str, tools: Tools) -> Option<Vec<ToolCall>> {
    let mut reader = Reader::new(text, tools);
    let mut calls = Vec::new();
    loop {
        while reader.skip_any(CLOSINGS) {}
        let mut is_announced = calls.is_empty();
        while reader.skip_any(OPENINGS) {
            is_announced = true;
        }
        if !is_announced && !reader.is_at_element() {
            return (!calls.is_empty()).then_some(calls);
        }
        let more = reader.calls()?;
        if more.is_empty() {
            return None;
        }
        calls.extend(more);
    }
}

/// The calls in `text`, if it is nothing but JSON calls of tools that are on offer.
pub fn parse_bare(text: &str, tools: Tools) -> Option<Vec<ToolCall>> {
    let mut reader = Reader::new(text, tools);
    let mut calls = Vec::new();
    while !reader.rest.trim_start().is_empty() {
        for written in written_calls(reader.json()?)? {
            let is_offered = tools.iter().any(|tool| tool.name == written.name);
            // With a description, it defines a tool and does not call it.
            if !is_offered || written.arguments.is_none() || written.description.is_some() {
                return None;
            }
            calls.push(written.call());
        }
    }
    (!calls.is_empty()).then_some(calls)
}

#[derive(Deserialize)]
struct Written {
    name: String,
    #[serde(alias = "parameters")]
    arguments: Option<Box<RawValue>>,
    description: Option<String>,
}

impl Written {
    fn call(&self) -> ToolCall {
        let arguments = self.arguments.as_deref().map_or("", RawValue::get);
        ToolCall::parse("", &self.name, arguments)
    }
}

/// One call or a list of them.
fn written_calls(json: &str) -> Option<Vec<Written>> {
    let objects: Vec<&RawValue> = if json.starts_with('[') {
        serde_json::from_str(json).ok()?
    } else {
        vec![serde_json::from_str(json).ok()?]
    };
    let mut calls = Vec::new();
    for object in objects {
        // serde would also read a struct from a list.
        if !object.get().starts_with('{') {
            return None;
        }
        calls.push(serde_json::from_str(object.get()).ok()?);
    }
    Some(calls)
}

/// Moves through text from the front, past any white space between the things that it reads.
struct Reader<'a> {
    rest: &'a str,
    tools: Tools<'a>,
}

impl<'a> Reader<'a> {
    fn new(rest: &'a str, tools: Tools<'a>) -> Self {
        Self { rest, tools }
    }

    fn starts_with_any(&self, texts: &[&str]) -> bool {
        let rest = self.rest.trim_start();
        texts.iter().any(|text| rest.starts_with(text))
    }

    fn skip(&mut self, text: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(text);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn skip_any(&mut self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.skip(text))
    }

    /// The text before `end`, which is skipped too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    /// A tool's name, which may be empty.
    fn name(&mut self) -> &'a str {
        let start = self.rest.trim_start();
        self.rest =
            start.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c));
        &start[..start.len() - self.rest.len()]
    }

    /// One whole JSON value.
    fn json(&mut self) -> Option<&'a str> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<&RawValue>();
        let value = values.next()?.ok()?;
        self.rest = &self.rest[values.byte_offset()..];
        Some(value.get())
    }

    fn is_at_element(&self) -> bool {
        self.starts_with_any(&["<function=", "<invoke", "<｜DSML｜invoke", "<|DSML|invoke"])
    }

    /// The next call, or the next list of them.
    fn calls(&mut self) -> Option<Vec<ToolCall>> {
        if self.starts_with_any(&["{", "[", "```"]) {
            return self.calls_in_json();
        }
        if self.skip("<function=") {
            return Some(vec![self.function_element()?]);
        }
        for namespace in NAMESPACES {
            if self.skip(&format!("<{namespace}invoke name=")) {
                return Some(vec![self.invoke_element(namespace)?]);
            }
        }
        Some(vec![self.name_and_arguments()?])
    }

    fn calls_in_json(&mut self) -> Option<Vec<ToolCall>> {
        if let Some(json) = self.json() {
            return Some(written_calls(json)?.iter().map(Written::call).collect());
        }
        let block = self.until("</tool_call>")?;
        if let Some(mended) = written_calls(&json::mended(block)) {
            return Some(mended.iter().map(Written::call).collect());
        }
        // With its name alone the call fails at the gate, which tells the model what is wrong with it.
        let (_, after) = block.split_once("\"name\"")?;
        let name = after.split('"').nth(1)?;
        Some(vec![ToolCall::parse("", name, block)])
    }

    fn function_element(&mut self) -> Option<ToolCall> {
        let name = unquoted(self.until(">")?);
        if self.starts_with_any(&["{"]) {
            return Some(ToolCall::parse("", name, self.json()?));
        }
        let mut arguments = Arguments::of(name, self.tools);
        while self.skip("<parameter=") {
            let key = unquoted(self.until(">")?);
            let value = self.until("</parameter>")?;
            // The value stands on lines of its own.
            let value = value.strip_prefix('\n').unwrap_or(value);
            arguments.add(key, value.strip_suffix('\n').unwrap_or(value), false);
        }
        self.skip("</function>").then(|| arguments.call())
    }

    fn invoke_element(&mut self, namespace: &str) -> Option<ToolCall> {
        let name = unquoted(self.until(">")?);
        let mut arguments = Arguments::of(name, self.tools);
        while self.skip(&format!("<{namespace}parameter name=")) {
            let attributes = self.until(">")?;
            let key = unquoted(attributes.split(' ').next()?);
            let value = self.until(&format!("</{namespace}parameter>"))?;
            arguments.add(key, value, attributes.contains("string=\"true\""));
        }
        self.skip(&format!("</{namespace}invoke>"))
            .then(|| arguments.call())
    }

    fn name_and_arguments(&mut self) -> Option<ToolCall> {
        // Kimi writes `functions.NAME:0`.
        let name = self
            .name()
            .trim_start_matches("functions.")
            .split(':')
            .next()?;
        if name.is_empty() {
            return None;
        }
        self.skip_any(BEFORE_ARGUMENTS);
        if self.starts_with_any(&["{"]) {
            return Some(ToolCall::parse("", name, self.json()?));
        }
        let mut arguments = Arguments::of(name, self.tools);
        while self.skip("<arg_key>") {
            let key = self.until("</arg_key>")?;
            if !self.skip("<arg_value>") {
                return None;
            }
            arguments.add(key.trim(), self.until("</arg_value>")?, false);
        }
        self.skip("</tool_call>").then(|| arguments.call())
    }
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

/// Arguments that come one by one as text, so that only the tool's schema can tell `"42"` from `42`.
struct Arguments<'a> {
    name: &'a str,
    schema: &'a Value,
    /// Each as `"key":value`.
    fields: Vec<String>,
}

impl<'a> Arguments<'a> {
    fn of(name: &'a str, tools: Tools<'a>) -> Self {
        let tool = tools.iter().find(|tool| tool.name == name);
        Self {
            name,
            schema: tool.map_or(&Value::Null, |tool| &tool.parameters),
            fields: Vec::new(),
        }
    }

    fn add(&mut self, key: &str, value: &str, is_marked_as_text: bool) {
        let wants_text = is_marked_as_text || allows_text(&self.schema["properties"][key]);
        let json = match value.trim() {
            _ if wants_text => Value::from(value).to_string(),
            // Some templates print values as Python does.
            "True" => "true".to_owned(),
            "False" => "false".to_owned(),
            trimmed if serde_json::from_str::<&RawValue>(trimmed).is_ok() => trimmed.to_owned(),
            _ => Value::from(value).to_string(),
        };
        self.fields.push(format!("{}:{json}", Value::from(key)));
    }

    fn call(&self) -> ToolCall {
        ToolCall::parse("", self.name, &format!("{{{}}}", self.fields.join(",")))
    }
}

fn allows_text(schema: &Value) -> bool {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    schema["type"] == "string"
        || list("type").any(|kind| kind == "string")
        || list("anyOf").any(allows_text)
}
