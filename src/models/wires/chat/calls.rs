//! Puts tool calls together from their pieces. Indexes and ids may be missing, repeated or interleaved.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::models::wires::CUT_OFF;
use crate::types::model::{Delta, Sink};
use crate::types::reply::ToolCall;
use crate::util::json;

/// Longer arguments belong to calls that change things, which never start early anyway.
const LONGEST_EARLY_ARGUMENTS: usize = 8_192;

/// A piece of a call, as it comes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Piece {
    index: Value,
    id: Value,
    function: Option<Function>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function {
    name: Option<String>,
    /// A string, or at some servers an object, whose long numbers a `Value` would round.
    arguments: Option<Box<RawValue>>,
}

/// A call so far.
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
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// Whether a piece that is numbered like this call nevertheless begins another.
    fn is_followed_by(&self, id: &str, name: &str, arguments: &str) -> bool {
        if name.is_empty() || self.name.is_empty() {
            return false;
        }
        let other_id = !id.is_empty() && !self.sent_id.is_empty() && id != self.sent_id;
        // Some servers repeat the name in every piece, so it means a new call only after whole arguments.
        other_id || name != self.name || (!arguments.is_empty() && self.is_whole())
    }

    fn call(&self) -> ToolCall {
        let mut call = ToolCall::parse(&self.id, &self.name, &self.arguments);
        call.extra_content = self.extra_content.clone();
        call
    }
}

#[derive(Default)]
pub struct Calls {
    drafts: Vec<Draft>,
    /// How many the sink has been told of.
    announced: usize,
    pub bytes: usize,
}

impl Calls {
    pub fn count(&self) -> usize {
        self.drafts.len()
    }

    pub fn take(&mut self, piece: Piece, sink: Sink) {
        let function = piece.function.unwrap_or_default();
        let id = json::plain(&piece.id);
        let name = function.name.unwrap_or_default();
        let arguments = match function.arguments {
            Some(raw) => serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()),
            None => String::new(),
        };
        self.bytes += name.len() + arguments.len();

        let draft = self.draft_for(piece.index.as_u64(), &id, &name, &arguments);
        if draft.name.is_empty() {
            draft.name = name;
        }
        // Some servers open a call with empty arguments and then send the real ones.
        if draft.arguments == "{}" && arguments.starts_with('{') {
            draft.arguments.clear();
        }
        draft.arguments.push_str(&arguments);
        if piece.extra_content.is_some() {
            draft.extra_content = piece.extra_content;
        }
        sink(Delta::CallProgress(&draft.name, draft.arguments.len()));
        self.announce(sink);
    }

    /// The call that a piece continues, or a new one.
    fn draft_for(
        &mut self,
        index: Option<u64>,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> &mut Draft {
        let numbered_alike = self.drafts.iter().rposition(|draft| match index {
            Some(_) => draft.index == index,
            None => id.is_empty() || draft.sent_id == id,
        });
        if let Some(position) = numbered_alike
            && !self.drafts[position].is_followed_by(id, name, arguments)
        {
            return &mut self.drafts[position];
        }
        let is_usable = !id.is_empty() && self.drafts.iter().all(|draft| draft.id != id);
        self.drafts.push_mut(Draft {
            index,
            sent_id: id.to_owned(),
            id: if is_usable {
                id.to_owned()
            } else {
                ToolCall::new_id()
            },
            ..Draft::default()
        })
    }

    /// Tells the sink of each call that is whole, in order, so that it can start while the rest streams.
    fn announce(&mut self, sink: Sink) {
        while let Some(draft) = self.drafts.get(self.announced) {
            let is_ready = !draft.name.is_empty()
                && draft.arguments.len() < LONGEST_EARLY_ARGUMENTS
                && draft.is_whole();
            if !is_ready {
                break;
            }
            sink(Delta::Call(&draft.call()));
            self.announced += 1;
        }
    }

    pub fn finish(self, was_cut_off: bool) -> Vec<ToolCall> {
        let mut calls = Vec::new();
        for draft in &self.drafts {
            let mut call = draft.call();
            if was_cut_off && !draft.is_whole() {
                call.fault = Some(CUT_OFF.into());
            }
            calls.push(call);
        }
        calls
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// The ways in which servers label the pieces of the n-th call.
    #[derive(Clone, Copy, Debug)]
    enum Labels {
        Proper,
        NoIndex,
        NoId,
        Neither,
        AlwaysIndexZero,
        AlwaysOneId,
        NameInEveryPiece,
    }

    fn labelled(labels: Labels, n: usize, is_first: bool, arguments: &str) -> Piece {
        use Labels::*;
        let mut piece = json!({"index": n, "function": {"arguments": arguments}});
        if is_first || matches!(labels, NameInEveryPiece) {
            piece["id"] = format!("call_{n}").into();
            piece["function"]["name"] = "note".into();
        }
        match labels {
            NoIndex | Neither => piece["index"] = Value::Null,
            AlwaysIndexZero => piece["index"] = 0.into(),
            AlwaysOneId => piece["id"] = "same".into(),
            _ => {}
        }
        if matches!(labels, NoId | Neither) {
            piece["id"] = Value::Null;
        }
        serde_json::from_str(&piece.to_string()).unwrap()
    }

    fn pieces(labels: Labels, n: usize, text: &str, size: usize) -> Vec<Piece> {
        let arguments: Vec<char> = json!({"text": text}).to_string().chars().collect();
        let chunks = arguments.chunks(size).enumerate();
        chunks
            .map(|(at, chunk)| labelled(labels, n, at == 0, &String::from_iter(chunk)))
            .collect()
    }

    fn assembled(pieces: Vec<Piece>, was_cut_off: bool) -> Vec<ToolCall> {
        let mut calls = Calls::default();
        for piece in pieces {
            calls.take(piece, &|_| {});
        }
        calls.finish(was_cut_off)
    }

    fn texts_of(calls: &[ToolCall]) -> Vec<&str> {
        let texts = calls.iter().map(|call| call.arguments["text"].as_str());
        texts.map(|text| text.unwrap_or("(missing)")).collect()
    }

    fn texts() -> impl Strategy<Value = Vec<String>> {
        prop::collection::vec("[a{}\"\\\\杭\n ]{0,12}", 1..5)
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn calls_come_out_whole_however_they_are_cut_and_labelled(
            texts in texts(),
            size in 1..30_usize,
            labels in prop::sample::select(&[
                Labels::Proper, Labels::NoIndex, Labels::NoId, Labels::Neither,
                Labels::AlwaysIndexZero, Labels::AlwaysOneId, Labels::NameInEveryPiece,
            ][..]),
        ) {
            let all = texts.iter().enumerate().flat_map(|(n, text)| pieces(labels, n, text, size));
            let calls = assembled(all.collect(), false);
            prop_assert_eq!(texts_of(&calls), texts.clone());
            let ids: HashSet<_> = calls.iter().map(|call| &call.id).collect();
            prop_assert_eq!(ids.len(), texts.len());
        }

        #[test]
        fn the_pieces_of_numbered_calls_may_be_interleaved(texts in texts(), size in 1..9_usize) {
            let mut all = Vec::new();
            for (n, text) in texts.iter().enumerate() {
                all.extend(pieces(Labels::Proper, n, text, size).into_iter().enumerate());
            }
            all.sort_by_key(|(at, _)| *at);
            let calls = assembled(all.into_iter().map(|(_, piece)| piece).collect(), false);
            prop_assert_eq!(texts_of(&calls), texts);
        }

        #[test]
        fn a_call_that_was_cut_off_never_runs(texts in texts(), kept in any::<prop::sample::Index>()) {
            let mut all = pieces(Labels::Proper, 0, &texts[0], 1);
            all.truncate(1 + kept.index(all.len() - 1));
            prop_assert!(assembled(all, true)[0].fault.is_some());
        }
    }
}
