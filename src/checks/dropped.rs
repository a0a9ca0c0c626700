//! A small model that made several calls at once often reports only one result, and asking again does not help.
//! So the first line of each result that it dropped is added to its answer, word for word.

use async_trait::async_trait;

use super::arithmetic::figures;
use crate::agent::check::{Check, Verdict};
use crate::agent::turn::Turn;
use crate::event::Event;
use crate::message::{CallStatus, Message, ToolResult};
use crate::outcome::Stop;

const LONGEST_LINE: usize = 160;
/// A longer result is a document to work from, not a fact to report.
const LONGEST_RESULT: usize = 600;

pub struct Dropped;

/// The results of the turn's last step that made calls.
pub fn last_results(turn: &[Message]) -> Vec<&ToolResult> {
    let results =
        turn.iter().rev().map(|message| if let Message::Tool(result) = message { Some(result) } else { None });
    results.skip_while(Option::is_none).map_while(|result| result).collect::<Vec<_>>().into_iter().rev().collect()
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
            let main_figure = figures(line.rsplit(['=', '≈']).next().unwrap_or(line)).first().copied();
            line.len() <= LONGEST_LINE
                && main_figure.is_some_and(|main| {
                    !stated.iter().any(|figure| figure.value == main.value || figure.rounds(main.value))
                })
        };
        let facts =
            results.iter().filter(|result| result.status == CallStatus::Ok && result.text.len() <= LONGEST_RESULT);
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
