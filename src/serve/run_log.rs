//! The server's log on standard error: one line for each run, and warnings.
//!
//! A thread of its own writes it. If nothing reads standard error, lines are dropped and the server goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::mpsc;

use crate::types::outcome::{Outcome, Status};
use crate::ui;
use crate::util::text;

const WAITING_LINES: usize = 10_000;

#[derive(Clone)]
pub struct RunLog {
    lines: mpsc::Sender<String>,
    dropped: Arc<AtomicUsize>,
    quiet: bool,
}

/// What the log says about a run beside its outcome.
pub struct Label<'a> {
    pub id: &'a str,
    pub user: &'a str,
    pub role: &'a str,
}

impl RunLog {
    pub fn new(quiet: bool) -> Result<Self> {
        let (lines, mut waiting) = mpsc::channel::<String>(WAITING_LINES);
        let dropped = Arc::new(AtomicUsize::new(0));
        let missed = dropped.clone();
        std::thread::Builder::new().spawn(move || {
            while let Some(line) = waiting.blocking_recv() {
                ui::write_err(&line);
                let missed = missed.swap(0, Relaxed);
                if missed > 0 {
                    ui::write_err(&format!("{missed} lines were dropped from this log\n"));
                }
            }
        })?;
        Ok(Self {
            lines,
            dropped,
            quiet,
        })
    }

    /// Logs something that `-q` does not hide.
    pub fn warn(&self, run: &str, message: &str) {
        // On one line, so that a model's or a client's text cannot pass for another entry.
        let message = text::one_line(message, 1_000);
        self.write(format!("{run} {message}"));
    }

    pub fn note(&self, run: &str, message: &str) {
        if !self.quiet {
            self.warn(run, message);
        }
    }

    /// Logs how a run ended, without its prompt or answer.
    pub fn ended(&self, run: &Label, outcome: &Outcome, took: Duration) {
        if self.quiet && outcome.status == Status::Ok {
            return;
        }
        let status = serde_json::json!(outcome.status);
        let mut fields = vec![
            run.id.to_owned(),
            format!("user={}", run.user),
            format!("agent={}", run.role),
            format!("status={}", status.as_str().unwrap_or_default()),
            format!("steps={}", outcome.steps),
            format!("calls={}", outcome.tool_calls.len()),
            format!("input_tokens={}", outcome.usage.input_tokens),
            format!("output_tokens={}", outcome.usage.output_tokens),
            format!("ms={}", took.as_millis()),
        ];
        if let Some(usd) = outcome.usage.cost_usd {
            fields.push(format!("cost_usd={usd:.6}"));
        }
        if outcome.denied {
            fields.push("denied=true".into());
        }
        if let Some(session) = &outcome.session {
            fields.push(format!("session={:?}", format!("{}/{session}", run.user)));
        }
        if let Some(error) = &outcome.error {
            fields.push(format!("error={:?}", text::one_line(error, 300)));
        }
        self.write(fields.join(" "));
    }

    fn write(&self, line: String) {
        let now = Timestamp::now().strftime("%FT%TZ");
        let line = format!("{now} {}\n", text::printable(&line));
        if self.lines.try_send(line).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Gives the last lines a moment to be written.
    pub async fn flush(&self) {
        // Once this empty line was taken from the queue, all before it were written.
        let _ = self.lines.try_send(String::new());
        let emptied = self.lines.reserve_many(WAITING_LINES);
        let _ = tokio::time::timeout(Duration::from_secs(1), emptied).await;
    }
}
