//! The front end of `ask` and the REPL: the result on standard output, everything else on standard error.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::activity::Activity;
use super::approval::{self, Answer};
use super::calls::{self, Finished};
use super::keyboard::Keyboard;
use super::screen::{self, Layout, Part, Screen};
use super::stream::Form;
use super::style::{self, Paint};
use super::{question, stdout};
use crate::config::Settings;
use crate::sys::terminal::{self, Device, Mode};
use crate::types::event::{Approval, Decision, Event, Frontend};
use crate::types::outcome::Status;
use crate::util::sync::Locked;
use crate::util::text;

/// After this long, the user has probably turned to something else, and is called back with the bell.
const LONG_WAIT: Duration = Duration::from_secs(10);
/// The width of lines that go into a log.
const LOG_WIDTH: usize = 200;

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
    screen: Arc<Mutex<Screen>>,
    /// They name the workspace, and say where an approval is saved.
    pub settings: OnceLock<Settings>,
    /// Cancelled when standard output can no longer be written.
    pub output_closed: CancellationToken,
    output_error: Mutex<Option<io::Error>>,
    /// Text has gone into a pipe, and its line has not ended.
    is_line_open: AtomicBool,
    /// The call that the user was last asked about. Its diff has been shown already.
    asked_about: Mutex<Option<String>>,
    /// Questions are asked one at a time.
    asking: tokio::sync::Mutex<()>,
}

/// Gives the terminal back when it is dropped.
pub struct Claimed<'a>(&'a Terminal);

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        self.0.screen.locked().close();
    }
}

impl Terminal {
    pub fn new(live: Live, verbosity: Verbosity) -> Self {
        let screen = Screen::new(layout(live), verbosity != Verbosity::Quiet);
        Self {
            live,
            verbosity,
            screen: Arc::new(Mutex::new(screen)),
            settings: OnceLock::new(),
            output_closed: CancellationToken::new(),
            output_error: Mutex::default(),
            is_line_open: AtomicBool::new(false),
            asked_about: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        }
    }

    /// Reads the keys, and shows an input line under the output. Esc cancels `stop`.
    pub fn take_keyboard(&self, stop: &CancellationToken) -> Claimed<'_> {
        screen::change(&self.screen, |screen| {
            screen.keyboard.stop = stop.clone();
            screen.activity = Activity::new();
            screen.claim(Mode::Keys);
        });
        Claimed(self)
    }

    /// Has a blank line come between the prompt and what the run prints first.
    pub fn set_off(&self) {
        self.screen.locked().set_off();
    }

    /// Keeps typing out of the output. It is left for the shell, whose next command it probably is.
    pub fn hide_typing(&self) -> Claimed<'_> {
        screen::change(&self.screen, |screen| screen.claim(Mode::NoEcho));
        Claimed(self)
    }

    /// For what was typed during a turn.
    pub fn with_keyboard<T>(&self, action: impl FnOnce(&mut Keyboard) -> T) -> T {
        action(&mut self.screen.locked().keyboard)
    }

    /// A recent call with all of its result. Number 1 is the newest.
    pub fn result_in_full(&self, number: usize) -> Option<String> {
        let screen = self.screen.locked();
        screen.last_results.in_full(number, screen.paint)
    }

    pub fn notice(&self, text: &str) {
        self.event(&Event::Notice { text });
    }

    pub fn warn(&self, text: &str) {
        self.event(&Event::Warning { text });
    }

    /// Clears a status line that no run's end will.
    pub fn clear(&self) {
        screen::change(&self.screen, Screen::finish);
    }

    pub fn take_output_error(&self) -> Option<io::Error> {
        self.output_error.locked().take()
    }

    fn folder(&self) -> PathBuf {
        match self.settings.get() {
            Some(settings) => settings.folder.clone(),
            None => std::env::current_dir().unwrap_or_default(),
        }
    }

    fn write_result(&self, text: &str) {
        if let Err(error) = stdout::write_text(text) {
            *self.output_error.locked() = Some(error);
            self.output_closed.cancel();
        }
    }

    fn show_text(&self, screen: &mut Screen, piece: &str) {
        match self.live {
            Live::Markdown => screen.stream(Form::Markdown, piece),
            Live::Text if screen.layout == Layout::Full => screen.stream(Form::Verbatim, piece),
            Live::Text if !piece.is_empty() => {
                self.is_line_open.store(!piece.ends_with('\n'), Relaxed);
                self.write_result(piece);
            }
            _ => {}
        }
    }

    /// Text that turns out not to be the answer must not run into the next.
    fn end_text(&self, screen: &mut Screen) {
        screen.end_stream();
        if self.is_line_open.swap(false, Relaxed) {
            self.write_result("\n");
        }
    }

    fn remark(&self, screen: &mut Screen, style: anstyle::Style, remark: &str) {
        self.end_text(screen);
        let line = screen.paint.apply(style, &super::fitted(remark));
        screen.print(Part::Remarks, &format!("{line}\n"));
    }

    fn ring_after_a_long_wait(&self, screen: &Screen) {
        let is_heard = screen.layout != Layout::Plain && self.verbosity != Verbosity::Quiet;
        if is_heard && screen.activity.started.elapsed() >= LONG_WAIT {
            super::write_err("\x07");
        }
    }

    /// Shows what even `-q` shows.
    fn show_essentials(&self, screen: &mut Screen, event: &Event) {
        match *event {
            Event::Text { text } => self.show_text(screen, text),
            Event::Step { .. } | Event::Retry { .. } | Event::ToolCall { .. } => {
                self.end_text(screen)
            }
            Event::Warning { text } => self.remark(screen, style::BAD, &format!("warning: {text}")),
            Event::Remembered { id, text } => {
                self.remark(
                    screen,
                    style::ACCENT,
                    &format!("remembered as {id}: {text}"),
                );
            }
            Event::Done(outcome) => {
                self.end_text(screen);
                screen.finish();
                if outcome.status != Status::Interrupted {
                    self.ring_after_a_long_wait(screen);
                }
            }
            _ => {}
        }
    }

    fn show_activity(&self, screen: &mut Screen, event: &Event) {
        let shows_reasoning =
            screen.layout != Layout::Plain || self.verbosity == Verbosity::Verbose;
        match *event {
            Event::Reasoning { text } if shows_reasoning => screen.stream(Form::Reasoning, text),
            Event::Retry { reason, wait_s } => {
                self.remark(screen, style::ACCENT, &super::retry(reason, wait_s));
            }
            Event::ToolCall {
                call,
                action,
                depth,
            } => {
                let title = calls::title(call, action, &self.folder());
                screen.activity.start_call(&call.id, title, depth);
            }
            Event::ToolOutput { id, text } => screen.activity.add_output(id, text),
            Event::ToolResult {
                call,
                action,
                result,
                depth,
            } => {
                screen.activity.end_call(&call.id, depth);
                let title = calls::title(call, action, &self.folder());
                let was_asked = self
                    .asked_about
                    .locked()
                    .take_if(|id| *id == call.id)
                    .is_some();
                let finished = Finished::new(title, action, result, depth);
                show_result(screen, finished, was_asked && action.diff.is_some());
            }
            Event::Changed(changed) => {
                if let Some(summary) = super::changes::summary(changed) {
                    self.remark(screen, style::ACCENT, &summary);
                }
            }
            Event::Plan { text } => self.remark(screen, style::PLAIN, text),
            Event::Notice { text } => self.remark(screen, style::ACCENT, &format!("note: {text}")),
            _ => {}
        }
        if let Some(status) = status(event) {
            screen.activity.status = Some(status);
        }
    }

    fn save_rights(&self, approval: &Approval) {
        let Some(settings) = self.settings.get() else {
            return;
        };
        let granted = approval.rights.iter().map(ToString::to_string);
        match settings.save_folder_rights(|rights| rights.extend(granted)) {
            Ok(file) => self.notice(&format!(
                "saved in {}; `agent trust --revoke` takes it back",
                file.display()
            )),
            Err(error) => self.warn(&format!("{error:#}")),
        }
    }
}

fn layout(live: Live) -> Layout {
    if !terminal::is_ours(io::stderr()) || style::is_dumb_terminal() {
        return Layout::Plain;
    }
    match live {
        Live::Events => Layout::Plain,
        _ if terminal::is_ours(io::stdout()) => Layout::Full,
        Live::Nothing => Layout::OneRow,
        // The text may come back to this terminal through `tee`, at any moment.
        Live::Markdown | Live::Text => Layout::Plain,
    }
}

/// What the status line says from `event` on, if it changes.
fn status(event: &Event) -> Option<String> {
    match *event {
        Event::Step { .. } | Event::Retry { .. } | Event::Reasoning { .. } => {
            Some("thinking".into())
        }
        Event::Text { .. } => Some("writing".into()),
        Event::CallProgress { name, bytes } => Some(format!(
            "preparing {}, {bytes} bytes",
            text::one_line(name, 40)
        )),
        Event::Progress {
            what,
            done,
            total: Some(total @ 1..),
        } => Some(format!(
            "{} {}%",
            text::one_line(what, 60),
            done.saturating_mul(100) / total
        )),
        Event::Progress { what, .. } => Some(text::one_line(what, 60)),
        _ => None,
    }
}

fn show_result(screen: &mut Screen, finished: Finished, was_seen: bool) {
    let is_log = !io::stderr().is_terminal();
    let width = if is_log { LOG_WIDTH } else { super::width() };
    let brief = finished.in_brief(!is_log && !was_seen, width, screen.paint);
    screen.print(Part::Calls, &brief);
    screen.last_results.add(finished);
}

#[async_trait]
impl Frontend for Terminal {
    fn event(&self, event: &Event) {
        let was_closed = self.output_closed.is_cancelled();
        if self.live == Live::Events {
            self.write_result(&(serde_json::to_string(event).unwrap_or_default() + "\n"));
        }
        screen::change(&self.screen, |screen| {
            self.show_essentials(screen, event);
            if self.verbosity != Verbosity::Quiet {
                self.show_activity(screen, event);
            }
        });
        // A reader that misses only the very end did not leave before the run had ended.
        if matches!(event, Event::Done(_)) && !was_closed {
            self.output_error
                .locked()
                .take_if(|error| error.kind() == io::ErrorKind::BrokenPipe);
        }
    }

    async fn approve(&self, request: &Approval) -> Decision {
        if !self.is_attended() {
            return Decision::Unattended;
        }
        let _one_at_a_time = self.asking.lock().await;
        *self.asked_about.locked() = Some(request.call.id.clone());
        self.ring_after_a_long_wait(&self.screen.locked());
        let paint = Paint::for_terminal(true);
        let mut details = approval::details(request, &self.folder(), super::width(), paint);
        let choices = approval::choices(request);
        loop {
            let Some(reply) = question::ask(&self.screen, &details, &choices).await else {
                return Decision::No(String::new());
            };
            match approval::read(&reply, request) {
                Some(Answer::Decided(decision)) => return decision,
                Some(Answer::Saved) => {
                    self.save_rights(request);
                    return Decision::Always;
                }
                None => details.clear(),
            }
        }
    }

    async fn ask(&self, question: &str) -> Option<String> {
        let _one_at_a_time = self.asking.lock().await;
        self.ring_after_a_long_wait(&self.screen.locked());
        question::ask(&self.screen, "", question).await
    }

    fn is_attended(&self) -> bool {
        Device::open().is_some()
    }

    fn take_messages(&self) -> Vec<String> {
        screen::change(&self.screen, |screen| {
            let messages = screen.keyboard.take_messages();
            for message in &messages {
                let shown = super::fitted(&format!("> {message}"));
                screen.print(
                    Part::Messages,
                    &(screen.paint.apply(style::BOLD, &shown) + "\n"),
                );
                if message
                    .split_whitespace()
                    .any(|word| word.len() > 1 && word.starts_with('@'))
                {
                    screen.print(Part::Messages, "note: `@` attaches nothing during a turn\n");
                }
            }
            messages
        })
    }
}
