//! Asked about the weather, above all in Chinese, a small model may skip the tool and make a temperature up.

use async_trait::async_trait;

use super::arithmetic::figures;
use crate::agent::check::{Check, Verdict};
use crate::agent::compact::transcript;
use crate::agent::turn::Turn;
use crate::message::Message;
use crate::outcome::Stop;
use crate::tools::weather;

const ASKS_WEATHER: &[&str] =
    &["weather", "rain", "umbrella", "天气", "气温", "现在多少度", "下雨", "带伞", "冷不冷", "热不热"];

pub struct Invented;

#[async_trait]
impl Check for Invented {
    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        let request = turn.session.request();
        let applies =
            turn.agent.model.info().small && request.preamble.tools.iter().any(|tool| tool.name == weather::NAME);
        let asked = |message: &Message| matches!(message, Message::User(user) if ASKS_WEATHER.iter().any(|word| user.text.to_lowercase().contains(word)));
        if !applies || !request.turn().first().is_some_and(asked) {
            return Ok(Verdict::Accept(answer.to_owned()));
        }
        let given: Vec<Message> =
            request.messages.iter().filter(|message| !matches!(message, Message::Assistant(_))).cloned().collect();
        let known = figures(&transcript(&given));
        let mut temperatures = answer
            .match_indices(['°', '℃', '度'])
            .filter_map(|(at, _)| figures(crate::text::tail(&answer[..at], 8)).pop());
        let looked = request
            .turn()
            .iter()
            .any(|message| matches!(message, Message::Tool(result) if result.name == weather::NAME));
        match temperatures.any(|stated| {
            !known.iter().any(|figure| stated.is(figure.value) || looked && stated.value == figure.value.round())
        }) {
            false => Ok(Verdict::Accept(answer.to_owned())),
            true if round > 0 => Err(Stop::Error("the model gave a temperature that no tool had reported".into())),
            true => Ok(Verdict::Revise(format!("Call {} for that city, and use its result.", weather::NAME))),
        }
    }
}
