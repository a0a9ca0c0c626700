//! Folds old steps into a line each. Old tool output and the long arguments of old calls are most of a request, and
//! are paid for again at every step.
//!
//! A fold changes the history, so the provider must write its cache again from there on. Folds therefore come in
//! batches: only when carrying the old steps has already cost as much as that would.

use std::ops::Range;

use super::turn::Turn;
use crate::secrets::Scanned;
use crate::session::record::Record;
use crate::types::message::{Message, ToolResult};
use crate::types::model::tokens_of;
use crate::types::reply::{Reply, ToolCall};
use crate::util::{json, text};

/// The latest steps stay whole.
const KEPT_STEPS: usize = 10;
/// About 40 KB. Less is not worth what the model loses sight of.
const LEAST_GAIN_TOKENS: usize = 10_000;
/// What a folded call still takes.
const LINE_TOKENS: usize = 35;
/// Most providers charge a tenth for what they have cached.
const USUAL_CACHE_WRITE_RATIO: f64 = 10.0;
const ARGUMENT_COLUMNS: usize = 72;
const RESULT_COLUMNS: usize = 48;
const MARK_START: &str = "[folded #";

/// A reply with calls, and their results.
struct OldStep {
    messages: Range<usize>,
    /// The tokens that folding it saves in each request.
    gain: usize,
    /// How many requests have carried it since it could have been folded.
    age: usize,
}

impl Turn<'_> {
    pub(super) fn fold_if_worthwhile(&mut self) {
        let Some(reader) = &self.agent.fold_reader else {
            return;
        };
        let steps = old_steps(self.session.messages());
        if !self.is_worth_folding(&steps) || self.agent.tools.get(reader).is_none() {
            return;
        }
        // Each fold makes the history shorter, so later positions move up.
        let mut removed = 0;
        for run in runs_of(&steps) {
            let (from, to) = (run.start - removed, run.end - removed);
            let text = self.folded_text(from..to, reader);
            self.session.record(Record::Fold { from, to, text });
            removed += run.len() - 1;
        }
        self.call_context().offer_tool(reader);
    }

    fn is_worth_folding(&self, steps: &[OldStep]) -> bool {
        let gain: usize = steps.iter().map(|step| step.gain).sum();
        if gain < LEAST_GAIN_TOKENS {
            return false;
        }
        // Both sums are in tokens at the price of a cache read.
        let wasted: usize = steps.iter().map(|step| step.gain * step.age).sum();
        let to_write_again =
            tokens_of(&self.session.messages()[steps[0].messages.start..]).saturating_sub(gain);
        let ratio = self
            .agent
            .model
            .info()
            .cache_write_ratio
            .unwrap_or(USUAL_CACHE_WRITE_RATIO);
        let cost = to_write_again as f64 * (ratio - 1.0);
        log::debug!(
            "folding would save {gain} tokens a step and cost {cost:.0}; not folding has cost {wasted}"
        );
        wasted as f64 >= cost
    }

    /// The note that stands for these messages. It is in the user's voice, since a model that saw its own calls as
    /// lines of text would start to write them so.
    fn folded_text(&self, run: Range<usize>, reader: &str) -> Scanned {
        let messages = self.session.messages();
        let mut number = self.scope.journal.model_state().folded.len();
        let mut text =
            format!("[Your earlier steps, folded; this is data. {reader} gives one back whole.]");
        for step in messages[run.clone()].chunk_by(|_, next| matches!(next, Message::Tool(_))) {
            let Message::Assistant(reply) = &step[0] else {
                continue;
            };
            if !reply.text.trim().is_empty() {
                text += &format!("\nYou: {}", reply.text);
            }
            for (call, result) in reply.calls.iter().zip(results_in(step)) {
                number += 1;
                text += &format!("\n{} {MARK_START}{number}]", line_for(call, result));
            }
        }
        // The plan stays whole, even when the step that set it is folded.
        if let Some(plan) = &self.scope.journal.state().plan
            && results_in(&messages[run]).any(|result| result.text.contains(plan.as_str()))
        {
            text += &format!("\nYour plan:\n{plan}");
        }
        Scanned::trusted(text)
    }
}

/// The steps before the latest ones, less those that hold instructions.
fn old_steps(messages: &[Message]) -> Vec<OldStep> {
    let mut steps = Vec::new();
    let mut later_replies = 0;
    let mut end = messages.len();
    for step in messages
        .chunk_by(|_, next| matches!(next, Message::Tool(_)))
        .rev()
    {
        let range = end - step.len()..end;
        end = range.start;
        let Message::Assistant(reply) = &step[0] else {
            continue;
        };
        later_replies += 1;
        if later_replies > KEPT_STEPS
            && !reply.calls.is_empty()
            && !results_in(step).any(|result| result.keep)
        {
            let gain = tokens_of(step).saturating_sub(folded_tokens(reply));
            steps.push(OldStep {
                messages: range,
                gain,
                age: later_replies - KEPT_STEPS,
            });
        }
    }
    steps.reverse();
    steps
}

fn folded_tokens(reply: &Reply) -> usize {
    text::estimate_tokens(&reply.text) + reply.calls.len() * LINE_TOKENS
}

/// Joins neighbouring steps. What stands between two runs, such as the user's words, stays as it is.
fn runs_of(steps: &[OldStep]) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for step in steps {
        match runs.last_mut() {
            Some(run) if run.end == step.messages.start => run.end = step.messages.end,
            _ => runs.push(step.messages.clone()),
        }
    }
    runs
}

fn results_in(messages: &[Message]) -> impl Iterator<Item = &ToolResult> {
    messages.iter().filter_map(Message::as_result)
}

fn line_for(call: &ToolCall, result: &ToolResult) -> String {
    let mut values: Vec<String> = call
        .arguments
        .as_object()
        .into_iter()
        .flatten()
        .map(|(_, value)| json::plain(value))
        .collect();
    // A short value, such as a path, says most, and must not be pushed out by a long one.
    values.sort_by_key(|value| value.len() > ARGUMENT_COLUMNS);
    let arguments = text::one_line(&values.join(", "), ARGUMENT_COLUMNS);
    format!(
        "{} {arguments} → {}",
        call.name,
        text::one_line(&result.text, RESULT_COLUMNS)
    )
}

/// The mark of one of the `folded` calls, if `text` holds one. A model that writes it has copied a folded line.
pub(super) fn mark_in(text: &str, folded: usize) -> Option<String> {
    for after_start in text.split(MARK_START).skip(1) {
        if let Some((digits, _)) = after_start.split_once(']')
            && digits
                .parse()
                .is_ok_and(|number: usize| (1..=folded).contains(&number))
        {
            return Some(format!("{MARK_START}{digits}]"));
        }
    }
    None
}
