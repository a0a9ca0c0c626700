//! A small model that made several calls often reports only one result, and asking again does not help.
//! So the first line of each result that it dropped is added to its answer, word for word.

use async_trait::async_trait;

use super::arithmetic::{figures, main_value};
use crate::agent::check::{Check, Verdict};
use crate::agent::turn::Turn;
use crate::event::Event;
use crate::message::{CallStatus, Message, ToolResult};
use crate::outcome::Stop;

const LONGEST_LINE: usize = 160;
/// A longer result is a document to work from, not a fact to report.
const LONGEST_RESULT: usize = 600;

pub struct Dropped;

/// For each tool, the results of the last step that called it. Earlier ones were steps on the way.
pub fn last_results(turn: &[Message]) -> Vec<&ToolResult> {
    let mut kept: Vec<&ToolResult> = Vec::new();
    for message in turn {
        match message {
            Message::Assistant(reply) => kept.retain(|result| reply.calls.iter().all(|call| call.name != result.name)),
            Message::Tool(result) if result.status == CallStatus::Ok => kept.push(result),
            _ => {}
        }
    }
    kept
}

#[async_trait]
impl Check for Dropped {
    async fn review(&self, answer: &str, _: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        let request = turn.session.request();
        let results = last_results(request.turn());
        if !turn.agent.model.info().small || request.preamble.schema.is_some() || results.len() < 2 {
            return Ok(Verdict::Accept(answer.to_owned()));
        }
        let stated = figures(answer);
        let is_dropped = |line: &&str| {
            line.len() <= LONGEST_LINE
                && main_value(line).is_some_and(|main| !stated.iter().any(|figure| figure.is(main)))
        };
        let facts = results.iter().filter(|result| result.text.len() <= LONGEST_RESULT);
        let added: String = facts
            .filter_map(|result| result.text.lines().next())
            .filter(is_dropped)
            .flat_map(|line| ["\n\n", line])
            .collect();
        if !added.is_empty() {
            turn.cx.emit(Event::Text { text: &added });
        }
        Ok(Verdict::Accept(answer.trim_end().to_owned() + &added))
    }
}
