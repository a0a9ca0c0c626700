//! Reasoning and tool calls that arrive inside the text, as `<think>` and `<tool_call>` blocks.

use serde_json::Value;

use crate::types::model::{Delta, Sink};
use crate::types::reply::ToolCall;
use crate::util::json;

const THINK: &str = "<think>";
const THINK_END: &str = "</think>";
const CALL: &str = "<tool_call>";
const CALL_END: &str = "</tool_call>";
const FENCE: &str = "```";

#[derive(Default)]
enum State {
    #[default]
    Start,
    Thinking,
    LineStart,
    InLine,
    /// After what may be a call. Only the end of the reply can tell.
    Holding,
}

/// Sorts streamed text into answer, reasoning and calls. A call counts only outside a code fence, at the start of
/// a line, and with nothing but calls after it: anything else is a model talking about calls.
#[derive(Default)]
pub struct Splitter {
    raw: String,
    /// How far `raw` has been passed on.
    sent: usize,
    answer_from: usize,
    state: State,
    in_fence: bool,
    expects_calls: bool,
}

impl Splitter {
    pub fn new(expects_calls: bool) -> Self {
        Self {
            expects_calls,
            ..Self::default()
        }
    }

    pub fn push(&mut self, piece: &str, sink: Sink) {
        self.raw.push_str(piece);
        while self.advance(sink) {}
    }

    /// False when more text is needed.
    fn advance(&mut self, sink: Sink) -> bool {
        let rest = &self.raw[self.sent..];
        let (consumed, next) = match self.state {
            State::Start => match rest.trim_start() {
                start if start.starts_with(THINK) => (
                    rest.len() - start.len() + THINK.len(),
                    Some(State::Thinking),
                ),
                start if THINK.starts_with(start) => (0, None),
                _ => {
                    let blank = rest.len() - rest.trim_start_matches(['\n', '\r']).len();
                    self.answer_from = self.sent + blank;
                    (blank, Some(State::LineStart))
                }
            },
            State::Thinking => {
                let end = rest.find(THINK_END);
                let sure = end.unwrap_or_else(|| {
                    rest.floor_char_boundary(rest.len().saturating_sub(THINK_END.len()))
                });
                sink(Delta::Reasoning(&rest[..sure]));
                end.map_or((sure, None), |end| {
                    (end + THINK_END.len(), Some(State::Start))
                })
            }
            State::LineStart => match rest.trim_start_matches(' ') {
                start if start.starts_with(CALL) && self.expects_calls && !self.in_fence => {
                    (0, Some(State::Holding))
                }
                start if start.starts_with(FENCE) => {
                    self.in_fence ^= true;
                    (0, Some(State::InLine))
                }
                start if CALL.starts_with(start) || FENCE.starts_with(start) => (0, None),
                _ => (0, Some(State::InLine)),
            },
            State::InLine => {
                let end = rest.find('\n').map(|end| end + 1);
                sink(Delta::Text(&rest[..end.unwrap_or(rest.len())]));
                (end.unwrap_or(rest.len()), end.map(|_| State::LineStart))
            }
            State::Holding => (0, None),
        };
        self.sent += consumed;
        next.map(|next| self.state = next).is_some()
    }

    /// The answer, and the calls that end it.
    pub fn finish(mut self, sink: Sink) -> (String, Vec<ToolCall>) {
        let rest = &self.raw[self.sent..];
        let calls = match self.state {
            State::Thinking => return Default::default(),
            State::Start => {
                self.answer_from = self.sent;
                None
            }
            State::Holding => parse_calls(rest),
            _ => None,
        };
        match calls {
            Some(_) => self
                .raw
                .truncate(self.answer_from.max(self.raw[..self.sent].trim_end().len())),
            None => sink(Delta::Text(rest)),
        }
        (
            self.raw.split_off(self.answer_from),
            calls.unwrap_or_default(),
        )
    }
}

fn parse_calls(mut text: &str) -> Option<Vec<ToolCall>> {
    let mut calls = Vec::new();
    // Some models end a call as they would a sentence.
    while !text.trim().trim_end_matches(['.', '。']).is_empty() {
        let inside = text.trim_start().strip_prefix(CALL)?;
        let (block, after) = inside.split_once(CALL_END).unwrap_or((inside, ""));
        calls.push(match json::parse_forgiving(block) {
            Ok(call) => {
                let arguments = call
                    .get("arguments")
                    .or(call.get("parameters"))
                    .unwrap_or(&Value::Null);
                ToolCall::parse("", call["name"].as_str()?, &json::plain(arguments))
            }
            // The gate tells the model what is wrong with it.
            Err(_) => ToolCall::parse(
                "",
                block.split_once("\"name\"")?.1.split('"').nth(1)?,
                block,
            ),
        });
        text = after;
    }
    Some(calls)
}

/// A call as a model would have written it.
pub fn written_call(call: &ToolCall) -> String {
    format!(
        "{CALL}\n{{\"name\": {}, \"arguments\": {}}}\n{CALL_END}",
        Value::from(call.name.as_str()),
        call.arguments_json()
    )
}

/// A tool's result that cannot close its own block and speak as the user.
pub fn inert(result: &str) -> String {
    result.replace("</tool_response", "<\\/tool_response")
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn any_split_gives_the_same_answer_and_calls() {
        let call = "<tool_call>\n{\"name\": \"a\", \"arguments\": {\"x\": \"杭\"}}\n</tool_call>";
        let (fenced, followed) = (
            format!("```\n{call}\n```"),
            format!("{call}\nis how it looks"),
        );
        let cases = [
            (
                "<think>想 a < b</think>\n\n答案 <think>".to_owned(),
                "答案 <think>",
                0,
            ),
            (format!("<think></think>{call}."), "", 1),
            (format!("Let me see.\n{call}\n{call}\n"), "Let me see.", 2),
            (fenced.clone(), &fenced, 0),
            (followed.clone(), &followed, 0),
            ("<thin".to_owned(), "<thin", 0),
            ("<think>never ends".to_owned(), "", 0),
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for (text, answer, calls) in cases.iter().cycle().take(700) {
            let shown = Mutex::new(String::new());
            let sink = |delta: Delta| {
                if let Delta::Text(text) = delta {
                    shown.lock().unwrap().push_str(text);
                }
            };
            let mut splitter = Splitter::new(true);
            for piece in text.chars().collect::<Vec<_>>().chunks(random.usize(1..20)) {
                splitter.push(&String::from_iter(piece), &sink);
            }
            let (text, found) = splitter.finish(&sink);
            assert_eq!(
                (text.as_str(), shown.lock().unwrap().trim_end(), found.len()),
                (*answer, *answer, *calls)
            );
        }
    }
}
