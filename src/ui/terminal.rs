//! The front end of `ask` and the REPL: the result on standard output, everything else on standard error.

use std::io;
use std::sync::{Mutex, OnceLock};

use async_trait::async_trait;
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::markdown::Renderer;
use super::stdout;
use super::style::{self, Paint};
use super::tty::{self, Answer, Tty};
use crate::config::Settings;
use crate::types::event::{Approval, Decision, Event, Frontend};
use crate::types::message::{CallStatus, ToolResult};
use crate::types::reply::ToolCall;
use crate::util::sync::Locked;
use crate::util::{json, text};

/// What goes to standard output while the run is under way.
#[derive(Clone, Copy, PartialEq)]
pub enum Live {
    Nothing,
    Markdown,
    Text,
    Events,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Verbosity {
    Quiet,
    #[default]
    Normal,
    Verbose,
}

pub struct Terminal {
    live: Live,
    pub verbosity: Verbosity,
    paint: Paint,
    animated: bool,
    screen: Mutex<Screen>,
    /// Where an approval is saved.
    pub settings: OnceLock<Settings>,
    /// Cancelled when standard output can no longer be written.
    pub output_closed: CancellationToken,
    output_error: Mutex<Option<io::Error>>,
}

#[derive(Default)]
struct Screen {
    markdown: Option<Renderer>,
    bar: Option<ProgressBar>,
    /// A line of plain text or of reasoning has been begun and not ended.
    open_text: bool,
    open_reasoning: bool,
    running_calls: usize,
    /// Lines that wait while a question is on the screen.
    held: Option<String>,
}

impl Terminal {
    pub fn new(live: Live, verbosity: Verbosity) -> Self {
        let animated = verbosity != Verbosity::Quiet && tty::is_ours(io::stderr());
        let (screen, settings, output_closed, output_error) = Default::default();
        Self {
            live,
            verbosity,
            paint: Paint::for_stderr(),
            animated,
            screen,
            settings,
            output_closed,
            output_error,
        }
    }

    pub fn notice(&self, text: &str) {
        self.event(&Event::Notice { text });
    }

    /// Clears a spinner or a progress bar that no run's end will.
    pub fn clear(&self) {
        self.settle(&mut self.screen.locked());
    }

    pub fn take_output_error(&self) -> Option<io::Error> {
        self.output_error.locked().take()
    }

    fn note_failure(&self, written: io::Result<()>) {
        if let Err(error) = written {
            *self.output_error.locked() = Some(error);
            self.output_closed.cancel();
        }
    }

    /// Ends whatever is half shown, so that a new line can begin.
    fn settle(&self, screen: &mut Screen) {
        screen.bar.take().inspect(|bar| bar.finish_and_clear());
        if std::mem::take(&mut screen.open_reasoning) {
            super::write_err("\n");
        }
        if let Some(mut markdown) = screen.markdown.take() {
            self.note_failure(stdout::write_styled(&markdown.finish()));
        }
        if std::mem::take(&mut screen.open_text) {
            self.note_failure(stdout::write_text("\n"));
        }
    }

    /// Shows a line that is safe for the terminal already.
    fn line(&self, screen: &mut Screen, line: &str) {
        match &mut screen.held {
            Some(held) => held.extend([line, "\n"]),
            None => {
                self.settle(screen);
                super::write_err(&format!("{line}\n"));
            }
        }
    }

    fn remark(&self, screen: &mut Screen, style: anstyle::Style, remark: &str) {
        self.line(screen, &self.paint.apply(style, &super::fitted(remark)));
    }

    fn spin(&self, screen: &mut Screen, message: String) {
        if self.animated && screen.held.is_none() {
            self.settle(screen);
            screen.bar =
                Some(super::progress_bar(None, "{spinner} {wide_msg}").with_message(message));
        }
    }

    fn show_text(&self, screen: &mut Screen, piece: &str) {
        if screen.markdown.is_none() && !screen.open_text {
            self.settle(screen);
        }
        if self.live == Live::Markdown {
            let renderer = screen
                .markdown
                .get_or_insert_with(|| Renderer::new(Paint::for_stdout(), super::width()));
            if piece.contains('\n') {
                renderer.width = super::width();
            }
            self.note_failure(stdout::write_styled(&renderer.push(piece)));
        } else {
            screen.open_text = !piece.ends_with('\n');
            self.note_failure(stdout::write_text(piece));
        }
    }

    fn show_progress(&self, screen: &mut Screen, what: &str, done: u64, total: Option<u64>) {
        let message = text::one_line(what, 60);
        match screen.bar.as_ref().filter(|bar| bar.length() == total) {
            Some(bar) => bar.set_message(message),
            None => {
                self.settle(screen);
                let template = if total.is_some() {
                    "{msg} {wide_bar} {percent}%, {eta} left"
                } else {
                    "{spinner} {wide_msg}"
                };
                screen.bar = Some(super::progress_bar(total, template).with_message(message));
            }
        }
        screen.bar.as_ref().inspect(|bar| bar.set_position(done));
    }

    fn call_line(&self, call: &ToolCall, result: &ToolResult, depth: usize) -> String {
        let mark = match result.status {
            CallStatus::Ok => self.paint.apply(style::GOOD, "✓"),
            CallStatus::Error => self.paint.apply(style::BAD, "✗"),
            CallStatus::Denied => self.paint.apply(style::BAD, "⊘"),
        };
        let room = if self.animated { super::width() } else { 160 }.saturating_sub(16 + 2 * depth);
        let called = describe(call, room / 2);
        let outcome = text::one_line(
            &result.text,
            room.saturating_sub(super::wrap::visible_width(&called)),
        );
        let details = format!("→ {outcome} ({})", super::duration(result.timing.ms));
        format!(
            "{}{mark} {called} {}",
            "  ".repeat(depth),
            self.paint.apply(style::DIM, &details)
        )
    }

    /// Keeps the screen still until the returned value is dropped.
    fn hold(&self) -> Hold<'_> {
        let mut screen = self.screen.locked();
        self.settle(&mut screen);
        screen.held.get_or_insert_default();
        Hold(self)
    }
}

struct Hold<'a>(&'a Terminal);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        super::write_err(&self.0.screen.locked().held.take().unwrap_or_default());
    }
}

/// A call in a few words: its tool and the values of its arguments.
pub fn describe(call: &ToolCall, columns: usize) -> String {
    let values: Vec<String> = call
        .arguments
        .as_object()
        .into_iter()
        .flat_map(|all| all.values().map(json::plain))
        .collect();
    text::one_line(&format!("{} {}", call.name, values.join(", ")), columns)
}

#[async_trait]
impl Frontend for Terminal {
    fn event(&self, event: &Event) {
        if self.live == Live::Events {
            self.note_failure(stdout::write_text(
                &(serde_json::to_string(event).unwrap_or_default() + "\n"),
            ));
        }
        let screen = &mut *self.screen.locked();
        match *event {
            Event::Text { text } if matches!(self.live, Live::Markdown | Live::Text) => {
                self.show_text(screen, text)
            }
            Event::Warning { text } => self.remark(screen, style::BAD, &format!("warning: {text}")),
            Event::Remembered { id, text } => self.remark(
                screen,
                style::ACCENT,
                &format!("remembered as {id}: {text}"),
            ),
            Event::Done(_) => {
                screen.running_calls = 0;
                self.settle(screen);
            }
            // Even when quiet, text that turns out not to be the answer must not run into the next.
            Event::Step { .. } | Event::Retry { .. } if self.verbosity == Verbosity::Quiet => {
                self.settle(screen)
            }
            _ if self.verbosity == Verbosity::Quiet => {}
            Event::Step { .. } => {
                self.settle(screen);
                screen.running_calls = 0;
                self.spin(screen, "thinking".into());
            }
            Event::Reasoning { text } if self.animated || self.verbosity == Verbosity::Verbose => {
                if !screen.open_reasoning {
                    self.settle(screen);
                }
                screen.open_reasoning = true;
                super::write_err(&self.paint.apply(style::DIM, &text::printable(text)));
            }
            Event::Retry { reason, wait_s } => {
                self.remark(screen, style::ACCENT, &super::retry(reason, wait_s));
                self.spin(screen, "thinking".into());
            }
            Event::ToolCall { call, .. } => {
                screen.running_calls += 1;
                self.spin(screen, describe(call, 100));
            }
            Event::ToolResult {
                call,
                result,
                depth,
                ..
            } => {
                self.line(screen, &self.call_line(call, result, depth));
                screen.running_calls = screen.running_calls.saturating_sub(1);
                if screen.running_calls > 0 {
                    self.spin(
                        screen,
                        format!(
                            "{} still running",
                            text::count(screen.running_calls, "call")
                        ),
                    );
                }
            }
            Event::Progress { what, done, total } if self.animated && screen.held.is_none() => {
                self.show_progress(screen, what, done, total)
            }
            Event::Plan { text } => self.remark(screen, style::PLAIN, text),
            Event::Notice { text } => self.remark(screen, style::ACCENT, &format!("note: {text}")),
            _ => {}
        }
    }

    async fn approve(&self, approval: &Approval) -> Decision {
        let Some(tty) = Tty::open() else {
            return Decision::Unattended;
        };
        let _still = self.hold();
        match (tty.approve(approval).await, self.settings.get()) {
            (Answer::Decided(decision), _) => return decision,
            (Answer::Saved, Some(settings)) => {
                match settings.save_folder_rights(|rights| {
                    rights.extend(approval.rights.iter().map(ToString::to_string))
                }) {
                    Ok(file) => super::tell(&format!(
                        "saved in {}; `agent trust --revoke` takes it back",
                        file.display()
                    )),
                    Err(error) => super::error(&format!("{error:#}")),
                }
            }
            (Answer::Saved, None) => {}
        }
        Decision::Always
    }

    fn is_attended(&self) -> bool {
        Tty::open().is_some()
    }

    async fn ask(&self, question: &str) -> Option<String> {
        let tty = Tty::open()?;
        let _still = self.hold();
        tty.ask(question).await
    }
}
