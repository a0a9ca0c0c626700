//! Draws a trace: one row for each model call and tool call, with a bar that shows when it ran.

use super::style::{self, Paint};
use crate::session::Session;
use crate::trace::{self, Span, TurnTrace, Work};
use crate::types::message::CallStatus;
use crate::types::reply::{Ending, Reply, Timing, ms_between};
use crate::util::text;

const BAR: usize = 24;

/// For standard error. It is empty if nothing was asked yet.
pub fn of_last_turn(session: &Session) -> anyhow::Result<String> {
    let lines = session.journal.lines()?;
    let Some(turn) = trace::turns(&lines).pop() else {
        return Ok(String::new());
    };
    Ok(draw(&turn, Paint::for_stderr(), super::width()))
}

pub fn draw(turn: &TurnTrace, paint: Paint, width: usize) -> String {
    let started = turn
        .timing
        .started
        .to_zoned_datetime(jiff::tz::TimeZone::system());
    let request = format!("request {}", started.strftime("%Y-%m-%d %H:%M:%S"));
    let question = text::one_line(turn.question, width.saturating_sub(28));
    let mut drawing = Drawing {
        whole: turn.timing,
        paint,
        room: width.saturating_sub(BAR + 12).max(40),
        text: format!("{} {question}\n", paint.apply(style::BOLD, &request)),
    };
    for span in &turn.spans {
        drawing.span(span, 0);
    }
    let status = match turn.status {
        Some(status) => format!("{status:?}").to_lowercase(),
        None => "unfinished".to_owned(),
    };
    let time = super::duration(turn.timing.ms);
    let totals = format!("result {status} · {time} · {}", super::usage(turn.usage));
    let ending = text::one_line(turn.error.or(turn.answer).unwrap_or_default(), width - 2);
    format!(
        "{}{}\n  {ending}\n",
        drawing.text,
        paint.apply(style::BOLD, &totals)
    )
}

struct Drawing {
    whole: Timing,
    paint: Paint,
    /// The columns left for words.
    room: usize,
    text: String,
}

impl Drawing {
    fn span(&mut self, span: &Span, depth: usize) {
        let (style, head, details) = match span.work {
            Work::Step { number, reply } => (
                style::ACCENT,
                format!("step {number} {}", model_and_waits(reply)),
                vec![super::usage(reply.usage), decision(reply)],
            ),
            Work::Aside { purpose, reply } => (
                style::DIM,
                format!("{purpose} {}", model_and_waits(reply)),
                vec![super::usage(reply.usage)],
            ),
            Work::Tool { call, result } => {
                let arguments = call.map_or_else(String::new, |call| call.arguments.to_string());
                let allowed = result
                    .allowed_by
                    .as_ref()
                    .map_or("not run".into(), |by| format!("allowed by {by}"));
                let style = if result.status == CallStatus::Ok {
                    style::GOOD
                } else {
                    style::BAD
                };
                (
                    style,
                    format!("{} {arguments}", result.name),
                    vec![format!("{allowed} → {}", result.text)],
                )
            }
        };
        let indent = "  ".repeat(depth);
        let room = self.room - indent.len();
        let bar = self.bar(span.timing(), style);
        let time = super::duration(span.timing().ms);
        self.text += &format!("{bar} {time:>8}  {indent}{}\n", text::one_line(&head, room));
        let margin = " ".repeat(BAR + 13) + &indent;
        for detail in details {
            let detail = self
                .paint
                .apply(style::DIM, &text::one_line(&detail, room - 2));
            self.text += &format!("{margin}{detail}\n");
        }
        for child in &span.children {
            self.span(child, depth + 1);
        }
    }

    /// The wait for the first token is drawn lighter than the rest.
    fn bar(&self, timing: Timing, style: anstyle::Style) -> String {
        let cell_at = |ms: f64| {
            let share = ms / self.whole.ms.max(0.001);
            ((share * BAR as f64).round() as usize).min(BAR)
        };
        let offset = ms_between(self.whole.started, timing.started);
        let start = cell_at(offset).min(BAR - 1);
        let end = cell_at(offset + timing.ms).max(start + 1);
        let first_token =
            cell_at(offset + timing.first_token_ms.unwrap_or(0.0)).clamp(start, end - 1);
        self.paint.spans(&[
            (style::DIM, "·".repeat(start)),
            (
                style,
                "░".repeat(first_token - start) + &"█".repeat(end - first_token),
            ),
            (style::DIM, "·".repeat(BAR - end)),
        ])
    }
}

fn model_and_waits(reply: &Reply) -> String {
    let mut words = reply.model.clone();
    if let Some(ms) = reply.timing.first_token_ms {
        words += &format!(" · first token {}", super::duration(ms));
    }
    if let Some(retries) = reply.timing.retries {
        words += &format!(" · retries: {retries}");
    }
    words
}

fn decision(reply: &Reply) -> String {
    if !reply.calls.is_empty() {
        let names: Vec<_> = reply.calls.iter().map(|call| call.name.as_str()).collect();
        return format!("decides to call {}", names.join(", "));
    }
    match reply.ending {
        Ending::Complete => "decides to answer".into(),
        Ending::CutOff => "is cut off".into(),
        Ending::Interrupted => "is interrupted".into(),
    }
}
