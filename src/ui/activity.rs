//! What is under way, as rows of the live area: the running calls with their last output, and the status line.

use std::time::{Duration, Instant};

use super::calls::{self, GUTTER};
use super::style::{self, Paint};
use super::wrap;
use crate::util::text;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const SPINNER_STEP: Duration = Duration::from_millis(100);
const CALLS_SHOWN: usize = 4;
const TITLE_ROWS: usize = 6;
const OUTPUT_ROWS: usize = 5;
const KEPT_OUTPUT: usize = 4_000;

pub struct Activity {
    /// A word or two, such as `thinking`. `None` when nothing is under way.
    pub status: Option<String>,
    pub started: Instant,
    calls: Vec<RunningCall>,
}

struct RunningCall {
    id: String,
    title: String,
    depth: usize,
    output: String,
}

impl Activity {
    pub fn new() -> Self {
        Self {
            status: None,
            started: Instant::now(),
            calls: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.status.is_none() && self.calls.is_empty()
    }

    pub fn end(&mut self) {
        self.status = None;
        self.calls.clear();
    }

    pub fn start_call(&mut self, id: &str, title: String, depth: usize) {
        self.status = None;
        self.calls.push(RunningCall {
            id: id.to_owned(),
            title,
            depth,
            output: String::new(),
        });
    }

    pub fn add_output(&mut self, id: &str, output: &str) {
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.id == id) {
            call.output += text::tail(output, KEPT_OUTPUT);
            call.output = text::tail(&call.output, KEPT_OUTPUT).to_owned();
        }
    }

    pub fn end_call(&mut self, id: &str, depth: usize) {
        // Two sub-agents may have given their calls the same id.
        let is_it = |call: &RunningCall| call.id == id && call.depth == depth;
        if let Some(index) = self.calls.iter().position(is_it) {
            self.calls.remove(index);
        }
        self.status = None;
    }

    pub fn call_rows(&self, width: usize, paint: Paint) -> Vec<String> {
        let mut rows = Vec::new();
        let hidden = self.calls.len().saturating_sub(CALLS_SHOWN);
        for call in &self.calls[hidden..] {
            let indent = "  ".repeat(call.depth);
            let mark = format!("{indent}{} ", paint.apply(style::ACCENT, "•"));
            let title = text::head(&call.title, TITLE_ROWS * width * 3);
            let title_rows = calls::title_rows(&mark, title, width, paint);
            rows.extend(title_rows.into_iter().take(TITLE_ROWS));
            let lines = calls::output_lines(&call.output);
            for line in &lines[lines.len().saturating_sub(OUTPUT_ROWS)..] {
                let row = wrap::cut(&format!("{indent}{GUTTER}{line}"), width);
                rows.push(paint.apply(style::DIM, &row));
            }
        }
        rows
    }

    /// The `hints` are added for as long as they fit.
    pub fn status_row(&self, hints: &[&str], width: usize, paint: Paint) -> String {
        let elapsed = self.started.elapsed();
        let turns = elapsed.as_millis() / SPINNER_STEP.as_millis();
        let spinner = SPINNER[turns as usize % SPINNER.len()];
        let status = match (&self.status, &self.calls[..]) {
            (Some(status), _) => status.clone(),
            (None, []) => "working".to_owned(),
            (None, [_]) => "running".to_owned(),
            (None, calls) => format!("running {} calls", calls.len()),
        };
        let mut words = format!("{status} · {} s", elapsed.as_secs());
        for hint in hints {
            let longer = format!("{words} · {hint}");
            if wrap::visible_width(&longer) + 2 <= width {
                words = longer;
            }
        }
        let spinner = paint.apply(style::ACCENT, &spinner.to_string());
        wrap::cut(
            &format!("{spinner} {}", paint.apply(style::DIM, &words)),
            width,
        )
    }

    /// All of it in one row, for when there is room for no more.
    pub fn summary_row(&self, width: usize, paint: Paint) -> String {
        let status = self.status_row(&[], width, paint);
        match self.calls.last() {
            Some(call) => wrap::cut(
                &format!("{status} {}", text::one_line(&call.title, width)),
                width,
            ),
            None => status,
        }
    }
}
