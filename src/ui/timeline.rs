//! Draws a trace: one row for each model call and tool call, with a bar that shows when it ran.

use std::fmt::Write;

use super::style::{self, Paint};
use crate::trace::{Span, TurnTrace, Work};
use crate::types::message::CallStatus;
use crate::types::reply::{Ending, Reply, Timing, ms_between};
use crate::util::text;

const BAR: usize = 24;

/// For standard error.
pub fn of_last_turn(session: &crate::session::Session) -> anyhow::Result<String> {
    let lines = session.journal.lines()?;
    let drawn = crate::trace::turns(&lines)
        .last()
        .map(|turn| draw(turn, Paint::for_stderr(), super::width()));
    Ok(drawn.unwrap_or_default())
}

pub fn draw(turn: &TurnTrace, paint: Paint, width: usize) -> String {
    let mut drawing = Drawing {
        whole: turn.timing,
        paint,
        room: width.saturating_sub(BAR + 12).max(40),
        text: String::new(),
    };
    let started = turn
        .timing
        .started
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S");
    let _ = writeln!(
        drawing.text,
        "{} {}",
        paint.apply(style::BOLD, &format!("request {started}")),
        text::one_line(turn.question, width.saturating_sub(28))
    );
    turn.spans.iter().for_each(|span| drawing.span(span, 0));
    let status = turn.status.map_or("unfinished".into(), |status| {
        format!("{status:?}").to_lowercase()
    });
    let totals = format!(
        "result {status} · {} · {}",
        super::duration(turn.timing.ms),
        super::usage(turn.usage)
    );
    let _ = writeln!(
        drawing.text,
        "{}\n  {}",
        paint.apply(style::BOLD, &totals),
        text::one_line(turn.error.or(turn.answer).unwrap_or_default(), width - 2)
    );
    drawing.text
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
        let (indent, timing) = ("  ".repeat(depth), span.timing());
        let (bar, room) = (self.bar(timing, style), self.room - indent.len());
        let _ = writeln!(
            self.text,
            "{bar} {:>8}  {indent}{}",
            super::duration(timing.ms),
            text::one_line(&head, room)
        );
        for detail in details {
            let detail = self
                .paint
                .apply(style::DIM, &text::one_line(&detail, room - 2));
            let _ = writeln!(self.text, "{:width$}{indent}{detail}", "", width = BAR + 13);
        }
        span.children
            .iter()
            .for_each(|child| self.span(child, depth + 1));
    }

    /// The wait for the first token is drawn lighter than the rest.
    fn bar(&self, timing: Timing, style: anstyle::Style) -> String {
        let cell =
            |ms: f64| ((ms / self.whole.ms.max(0.001) * BAR as f64).round() as usize).min(BAR);
        let offset = ms_between(self.whole.started, timing.started);
        let start = cell(offset).min(BAR - 1);
        let end = cell(offset + timing.ms).max(start + 1);
        let waited = cell(offset + timing.first_token_ms.unwrap_or(0.0)).clamp(start, end - 1);
        let idle = |cells: usize| self.paint.apply(style::DIM, &"·".repeat(cells));
        idle(start)
            + &self.paint.apply(
                style,
                &("░".repeat(waited - start) + &"█".repeat(end - waited)),
            )
            + &idle(BAR - end)
    }
}

fn model_and_waits(reply: &Reply) -> String {
    let first_token = reply
        .timing
        .first_token_ms
        .map(|ms| format!("first token {}", super::duration(ms)));
    let retries = reply
        .timing
        .retries
        .map(|retries| format!("retries: {retries}"));
    [reply.model.clone()]
        .into_iter()
        .chain(first_token)
        .chain(retries)
        .collect::<Vec<_>>()
        .join(" · ")
}

fn decision(reply: &Reply) -> String {
    let names: Vec<_> = reply.calls.iter().map(|call| call.name.as_str()).collect();
    match reply.ending {
        _ if !names.is_empty() => format!("decides to call {}", names.join(", ")),
        Ending::Complete => "decides to answer".into(),
        Ending::CutOff => "is cut off".into(),
        Ending::Interrupted => "is interrupted".into(),
    }
}
