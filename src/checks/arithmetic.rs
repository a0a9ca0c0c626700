//! Sends back an answer that contradicts the calculator, as when a model copies 91613 as 19,613.

use async_trait::async_trait;

use crate::agent::check::{Check, Verdict};
use crate::agent::turn::Turn;
use crate::message::{CallStatus, Message};
use crate::outcome::Stop;
use crate::tools::calculator;

const CORRECTIONS: usize = 2;

pub struct Arithmetic;

/// A number as it was written.
#[derive(Clone, Copy)]
pub struct Figure {
    pub value: f64,
    decimals: i32,
}

impl Figure {
    /// Whether this is `exact` to its last decimal place.
    pub fn is(self, exact: f64) -> bool {
        self.value == exact || (self.decimals > 0 && (exact - self.value).abs() < 10f64.powi(-self.decimals))
    }

    /// Whether this is `exact`, however roughly rounded.
    fn states(self, exact: f64) -> bool {
        let zeros = (1..15).take_while(|power| self.value > 0.0 && self.value % 10f64.powi(*power) == 0.0).count();
        let is_round = zeros > 1 && (exact - self.value).abs() <= 10f64.powi(zeros as i32) / 2.0;
        is_round || (exact - self.value).abs() < 10f64.powi(-self.decimals)
    }
}

/// Words that say in what unit a number is given.
const SCALES: &[(&str, f64)] =
    &[("", 1.0), ("%", 0.01), ("thousand", 1e3), ("万", 1e4), ("million", 1e6), ("亿", 1e8), ("billion", 1e9)];

/// The numbers in `text`, without their signs. A comma or a thin gap before three digits groups thousands.
pub fn figures(text: &str) -> Vec<Figure> {
    let text = text.replace("{,}", ",").replace("\\,", ",").replace(['\u{202f}', '\u{2009}'], ",");
    let joined = crate::text::without_thousands_commas(&text);
    let words = joined.split(|c: char| !c.is_ascii_digit() && c != '.').map(|word| word.trim_matches('.'));
    let figure = |word: &str| {
        Some(Figure {
            value: word.parse().ok()?,
            decimals: word.split_once('.').map_or(0, |(_, after)| after.len() as i32),
        })
    };
    words.filter_map(figure).collect()
}

/// The number that a result is about: its first, after any equals sign.
pub fn main_value(result: &str) -> Option<f64> {
    Some(figures(result.rsplit(['=', '≈']).next()?).first()?.value)
}

/// The calculator's last result, if `answer` leaves it out and gives a number of that size from nowhere.
fn contradicted<'a>(answer: &str, turn: &'a [Message], must_state: bool, insisted: bool) -> Option<&'a str> {
    let result = turn.iter().rev().find_map(|message| match message {
        Message::Tool(result) if result.name == calculator::NAME && result.status == CallStatus::Ok => {
            Some(&result.text)
        }
        _ => None,
    })?;
    let exact = main_value(result)?;
    let stated = figures(answer);
    let mut scales = SCALES.iter().filter(|(word, _)| !must_state && answer.contains(word));
    let roughly = scales.any(|(_, scale)| stated.iter().any(|figure| figure.states(exact / scale)));
    // A list such as `1,200,300` can also be read without grouping.
    let exactly = stated.iter().chain(&figures(&answer.replace(',', " "))).any(|figure| figure.is(exact));
    if roughly || exactly || !exact.is_finite() {
        return None;
    }
    let sources = turn.iter().flat_map(|message| match message {
        Message::User(user) => figures(&user.text),
        Message::Tool(result) => figures(&result.text),
        Message::Assistant(_) => Vec::new(),
    });
    let sources: Vec<Figure> = sources.collect();
    let rival = |figure: &Figure| {
        (exact / 20.0..exact * 20.0).contains(&figure.value)
            && !sources.iter().any(|source| figure.states(source.value))
    };
    // A model that insists may have worked on from the result, unless its number looks like a bad copy.
    let digits = |value: f64| format!("{value:.0}");
    let miscopied = |figure: &Figure| {
        exact >= 1_000.0
            && strsim::damerau_levenshtein(&digits(figure.value), &digits(exact)) <= digits(exact).len() / 3
    };
    (must_state || (exact >= 100.0 && stated.iter().any(|figure| rival(figure) && (!insisted || miscopied(figure)))))
        .then_some(result)
}

/// Whether the question spells out a product or a power whose numbers no call to the calculator had.
fn skipped_calculator(turn: &[Message]) -> bool {
    let Some(Message::User(question)) = turn.first() else { return false };
    let spelled = ["multiplied by", "times", "乘以", "乘", "×", " x ", "^", "÷"];
    let question = spelled
        .iter()
        .fold(crate::text::head(&question.text, 300).to_owned(), |text, word| text.replace(word, "*"))
        .replace(' ', "");
    let calculated = turn.iter().flat_map(|message| match message {
        Message::Tool(result) if result.name == calculator::NAME => figures(&result.text),
        _ => Vec::new(),
    });
    let calculated: Vec<f64> = calculated.map(|figure| figure.value).collect();
    let parts: Vec<&str> = question.split('*').collect();
    let products =
        parts.windows(2).filter(|pair| pair[0].ends_with(char::is_numeric) && pair[1].starts_with(char::is_numeric));
    let mut operands =
        products.flat_map(|pair| [figures(pair[0]).last().copied(), figures(pair[1]).first().copied()]).flatten();
    operands.any(|operand| !calculated.contains(&operand.value))
}

#[async_trait]
impl Check for Arithmetic {
    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        let request = turn.session.request();
        let is_small = turn.agent.model.info().small && request.preamble.schema.is_none();
        // Small models also drop results. One of several is added back by another check.
        let must_state = is_small && super::dropped::last_results(request.turn()).len() < 2;
        let can_calculate = request.preamble.tools.iter().any(|tool| tool.name == calculator::NAME);
        if is_small && can_calculate && skipped_calculator(request.turn()) {
            if round >= CORRECTIONS {
                return Err(Stop::Error(
                    "the model did not use the calculator, and its own arithmetic cannot be trusted".into(),
                ));
            }
            return Ok(Verdict::Revise("Call the calculator with the exact numbers of my question.".into()));
        }
        match contradicted(answer, request.turn(), must_state, round > 0) {
            None => Ok(Verdict::Accept(answer.to_owned())),
            Some(result) if round >= CORRECTIONS => {
                Err(Stop::Error(format!("the answer does not agree with the calculator, which gave {result}")))
            }
            Some(result) => Ok(Verdict::Revise(format!(
                "The calculator gave {result}. Give your answer again with that exact result in it."
            ))),
        }
    }
}
