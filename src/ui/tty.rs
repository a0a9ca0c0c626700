//! Questions that are answered with the terminal's own line editing. They work in the middle of a pipe too.

use std::time::Duration;

use super::keys::{Decoder, Key};
use super::wrap;
use crate::sys::terminal::{Device, Mode};
use crate::util::text;

/// How long to wait for the rest of a paste whose start has been read.
const PASTE_GAP: Duration = Duration::from_millis(20);

pub struct Tty(Device);

impl Tty {
    /// `None` with no terminal, or in a background job.
    pub fn open() -> Option<Self> {
        Device::open().map(Self)
    }

    /// Writes text that is safe already.
    pub fn show(&self, text: &str) {
        self.0.write(text);
    }

    /// One line, or `None` at the end of input.
    pub async fn ask(&self, question: &str) -> Option<String> {
        // What was typed ahead is no answer to a question that had not been shown.
        self.0.discard_input();
        let question = wrap::plain(&text::printable(question), 0, super::width());
        self.show(&format!("{question} "));
        // Polled, because a thread blocked in a read could not be cancelled and would eat the next line.
        while !self.0.has_input(Duration::ZERO) {
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
        let line = self.0.read();
        if line.is_empty() {
            self.show("\n");
            return None;
        }
        Some(characters(&line).trim().to_owned())
    }

    pub async fn ask_secret(&self, question: &str) -> Option<String> {
        let _hidden = self.0.switch(Mode::Password)?;
        self.ask(question).await
    }

    /// Takes what was typed or pasted while nothing was reading, unfinished lines too.
    pub fn take_typed_ahead(&self) -> Vec<u8> {
        let _keys = self.0.switch(Mode::Keys);
        let mut typed = Vec::new();
        let mut wait = Duration::ZERO;
        while self.0.has_input(wait) {
            let more = self.0.read();
            if more.is_empty() {
                break;
            }
            typed.extend(more);
            wait = PASTE_GAP;
        }
        typed
    }
}

/// The text in `typed`, without keys such as the arrows, which the terminal's own line editing passes on as they are.
fn characters(typed: &[u8]) -> String {
    let mut text = String::new();
    for key in Decoder::default().push(typed) {
        match key {
            Key::Char(c) => text.push(c),
            Key::Enter => text.push('\n'),
            _ => {}
        }
    }
    text
}
