//! The screen during a run: finished lines go into the terminal's scrollback, and the live area stays under them.
//!
//! A thread of its own reads the keys and draws the frames, so both go on while the agent's thread is busy.

use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::activity::Activity;
use super::area::{self, Frame};
use super::calls::LastResults;
use super::keyboard::{Keyboard, MARK_PASTES, STOP_MARKING_PASTES};
use super::stream::{Form, Stream};
use super::style::Paint;
use super::{stdout, wrap};
use crate::sys::signals::Deferred;
use crate::sys::terminal::{self, Device, Mode, Switch};
use crate::util::sync::Locked;

const FRAME: Duration = Duration::from_millis(25);
/// Output is written before more than this has gathered, so that a key never waits behind much of it.
const MOST_UNWRITTEN: usize = 4_096;
const MOST_ROWS: usize = 24;
const HINTS: [&str; 3] = ["Esc stops", "type to steer", "Ctrl-O last result"];

/// How much of the terminal is ours to draw on.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Nothing: lines are only ever added.
    Plain,
    /// One row. The result goes into a pipe, and other programs of the pipeline may be using the terminal too.
    OneRow,
    Full,
}

pub struct Screen {
    pub layout: Layout,
    pub paint: Paint,
    pub shows_activity: bool,
    pub activity: Activity,
    pub keyboard: Keyboard,
    pub last_results: LastResults,
    /// While a question is on the screen, other output waits.
    pub is_paused: bool,
    stream: Option<Stream>,
    /// Whole lines that the next frame will write.
    unwritten: String,
    /// What the last lines belonged to. A blank line sets each part off from the next.
    part: Option<Part>,
    claim: Option<Claim>,
    /// The drawing thread runs for as long as this is kept.
    drawing: Option<Arc<()>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Prompt,
    Text(Form),
    Calls,
    Messages,
    Question,
    Remarks,
}

/// The terminal's modes, while we have changed them. The fields are dropped in this order.
struct Claim {
    device: Device,
    reads_keys: bool,
    switch: Switch,
    signals: Deferred,
}

impl Claim {
    fn enter(&self) {
        self.switch.apply();
        if self.reads_keys {
            self.device.write(MARK_PASTES);
        }
    }

    fn leave(&self) {
        if self.reads_keys && self.device.is_ours() {
            self.device.write(STOP_MARKING_PASTES);
        }
        self.switch.restore();
    }
}

impl Screen {
    pub fn new(layout: Layout, shows_activity: bool) -> Self {
        Self {
            layout,
            paint: Paint::for_stderr(),
            shows_activity,
            activity: Activity::new(),
            keyboard: Keyboard::default(),
            last_results: LastResults::default(),
            is_paused: false,
            stream: None,
            unwritten: String::new(),
            part: None,
            claim: None,
            drawing: None,
        }
    }

    /// Changes the terminal's mode until [`Self::release`], if the whole terminal is ours.
    pub fn claim(&mut self, mode: Mode) {
        if self.layout != Layout::Full || self.claim.is_some() {
            return;
        }
        let Some(device) = Device::open() else { return };
        let signals = Deferred::start();
        let Some(switch) = device.switch(mode) else {
            return;
        };
        let claim = Claim {
            device,
            reads_keys: mode == Mode::Keys,
            switch,
            signals,
        };
        claim.enter();
        self.claim = Some(claim);
        // The thread has to start again, to wait for keys.
        self.drawing = None;
    }

    /// Gives the terminal back as it was. The result says whether it had been claimed.
    pub fn release(&mut self) -> bool {
        self.read_keys();
        self.drawing = None;
        self.write(Frame::default());
        let Some(claim) = self.claim.take() else {
            return false;
        };
        claim.leave();
        true
    }

    pub fn reads_keys(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.reads_keys)
    }

    /// Gives the terminal back for good, and starts afresh with whatever is printed next.
    pub fn close(&mut self) {
        // What panicked might do so again, and then nothing would put the terminal right.
        if !std::thread::panicking() {
            self.finish();
        }
        self.release();
        self.part = None;
    }

    /// Ends all that is half shown.
    pub fn finish(&mut self) {
        self.end_stream();
        self.activity.end();
    }

    /// Adds lines that are safe for the terminal already, and that end with a newline.
    pub fn print(&mut self, part: Part, lines: &str) {
        self.end_stream();
        self.begin(part);
        self.unwritten += lines;
    }

    /// Has a blank line come before the next lines.
    pub fn set_off(&mut self) {
        self.part = Some(Part::Prompt);
    }

    fn begin(&mut self, part: Part) {
        let follows_another = self.part.is_some_and(|last| last != part);
        if follows_another && self.layout == Layout::Full && !self.unwritten.ends_with("\n\n") {
            self.unwritten.push('\n');
        }
        self.part = Some(part);
    }

    pub fn stream(&mut self, form: Form, mut piece: &str) {
        if self
            .stream
            .as_ref()
            .is_none_or(|stream| stream.form != form)
        {
            // Models begin with blank lines after their reasoning.
            piece = piece.trim_start_matches(['\r', '\n']);
            if piece.is_empty() {
                return;
            }
            self.end_stream();
            self.begin(Part::Text(form));
            let paint = if form == Form::Reasoning {
                self.paint
            } else {
                Paint::for_stdout()
            };
            self.stream = Some(Stream::new(form, paint, super::width()));
        }
        for line in piece.split_inclusive('\n') {
            if let Some(stream) = &mut self.stream {
                let lines = stream.push(line);
                self.add_streamed(form, &lines);
            }
        }
    }

    pub fn end_stream(&mut self) {
        if let Some(mut stream) = self.stream.take() {
            self.add_streamed(stream.form, &stream.finish());
        }
    }

    fn add_streamed(&mut self, form: Form, lines: &str) {
        // With the full layout both streams lead to the same terminal, and one write serves for both.
        if form != Form::Reasoning && self.layout != Layout::Full {
            self.write(Frame::default());
            let _ = stdout::write_styled(lines);
            return;
        }
        for line in lines.split_inclusive('\n') {
            self.unwritten += line;
            if self.unwritten.len() > MOST_UNWRITTEN {
                self.update();
            }
        }
    }

    fn is_live(&self) -> bool {
        let is_busy = self.shows_activity && !self.activity.is_idle();
        self.layout != Layout::Plain && (is_busy || self.stream.is_some() || self.claim.is_some())
    }

    /// Reads the keys, and brings the terminal up to date.
    pub fn update(&mut self) {
        self.follow_job_control();
        self.read_keys();
        let is_ours = self.layout != Layout::Plain && terminal::is_ours(io::stderr());
        if !is_ours {
            area::forget();
        }
        let frame = if is_ours && self.is_live() {
            self.frame()
        } else {
            Frame::default()
        };
        self.write(frame);
    }

    fn write(&mut self, frame: Frame) {
        let mut output = std::mem::take(&mut self.keyboard.echo);
        if !self.is_paused {
            output += &std::mem::take(&mut self.unwritten);
        }
        area::draw(&output, frame);
    }

    /// Gives the terminal to the shell on Ctrl-Z, and takes it again after `fg`.
    fn follow_job_control(&mut self) {
        let Some(claim) = &self.claim else { return };
        if claim.signals.is_waiting() {
            area::write_above(|| claim.leave());
            claim.signals.deliver();
        }
        if claim.device.is_ours() && !claim.switch.holds() {
            area::forget();
            claim.enter();
        }
    }

    fn read_keys(&mut self) {
        let Some(claim) = &self.claim else { return };
        if !claim.reads_keys || !claim.device.is_ours() {
            return;
        }
        let mut bytes = Vec::new();
        while claim.device.has_input(Duration::ZERO) {
            let more = claim.device.read();
            if more.is_empty() {
                break;
            }
            bytes.extend(more);
        }
        self.keyboard.feed(&bytes);
        if std::mem::take(&mut self.keyboard.wants_last_result) {
            let result = self.last_results.in_full(1, self.paint).unwrap_or_default();
            // The user may want to see it before answering a question.
            if self.is_paused {
                self.keyboard.echo += &result;
            } else {
                self.unwritten += &result;
            }
        }
    }

    fn frame(&mut self) -> Frame {
        let width = super::width();
        let mut frame = Frame::default();
        if self.reads_keys() {
            frame = self.keyboard.frame(width, self.paint);
        }
        if !self.is_paused {
            let rows = self.work_rows(width);
            frame.rows.splice(..0, rows);
        }
        // A row that has scrolled off the top could not be cleared again.
        let most_rows = super::size().rows.saturating_sub(1).clamp(1, MOST_ROWS);
        frame
            .rows
            .drain(..frame.rows.len().saturating_sub(most_rows));
        frame
    }

    fn work_rows(&mut self, width: usize) -> Vec<String> {
        let is_busy = self.shows_activity && (!self.activity.is_idle() || self.reads_keys());
        let mut rows = Vec::new();
        if let Some(stream) = &mut self.stream {
            stream.set_width(super::width());
        }
        if self.layout == Layout::OneRow {
            rows.extend(is_busy.then(|| self.activity.summary_row(width, self.paint)));
            return rows;
        }
        if let Some(stream) = &self.stream {
            for line in stream.preview().lines() {
                rows.extend(wrap::hard_rows(line, width));
            }
        }
        if is_busy {
            let calls = self.activity.call_rows(width, self.paint);
            if !calls.is_empty() && self.part.is_some_and(|part| part != Part::Calls) {
                rows.push(String::new());
            }
            rows.extend(calls);
            let hints = if self.reads_keys() { &HINTS[..] } else { &[] };
            rows.push(String::new());
            rows.push(self.activity.status_row(hints, width, self.paint));
        }
        rows
    }
}

/// Changes the screen. The drawing thread shows the change with its next frame, and is started or ended as needed.
pub fn change<T>(shared: &Arc<Mutex<Screen>>, change: impl FnOnce(&mut Screen) -> T) -> T {
    let mut screen = shared.locked();
    let result = change(&mut screen);
    if !screen.is_live() {
        screen.drawing = None;
        screen.update();
    } else if screen.drawing.is_none() {
        let wanted = Arc::new(());
        let keys = match &screen.claim {
            Some(claim) if claim.reads_keys => claim.device.try_clone(),
            _ => None,
        };
        let weak_screen = Arc::downgrade(shared);
        let is_wanted = Arc::downgrade(&wanted);
        std::thread::spawn(move || keep_drawing(&weak_screen, &is_wanted, keys));
        screen.drawing = Some(wanted);
        screen.update();
    }
    result
}

fn keep_drawing(screen: &Weak<Mutex<Screen>>, is_wanted: &Weak<()>, keys: Option<Device>) {
    loop {
        match &keys {
            // A key ends the wait early. In the background, the keys are someone else's.
            Some(device) if device.is_ours() => _ = device.has_input(FRAME),
            _ => std::thread::sleep(FRAME),
        }
        let Some(screen) = screen.upgrade() else {
            return;
        };
        let mut screen = screen.locked();
        if is_wanted.strong_count() == 0 {
            return;
        }
        screen.update();
    }
}
