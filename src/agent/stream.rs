//! Shows the pieces of one reply as they come, and times them.

use crate::secrets::Masks;
use crate::types::context::Context;
use crate::types::event::Event;
use crate::types::model::Delta;
use crate::types::reply::Timing;

pub struct Stream<'a> {
    cx: &'a Context,
    masks: &'a Masks,
    timing: Timing,
    /// Whether a mask becomes its secret again depends on its whole line, so once there are masks, text waits here
    /// for the end of its line.
    unfinished_line: String,
}

impl<'a> Stream<'a> {
    pub fn new(cx: &'a Context, masks: &'a Masks) -> Self {
        Self {
            cx,
            masks,
            timing: Timing::start(),
            unfinished_line: String::new(),
        }
    }

    pub fn show(&mut self, delta: &Delta) {
        match *delta {
            Delta::Text(piece) => {
                self.note_first_piece();
                self.show_text(piece);
            }
            Delta::Reasoning(text) => {
                self.note_first_piece();
                self.cx.emit(Event::Reasoning { text });
            }
            Delta::CallProgress(name, bytes) => {
                self.note_first_piece();
                self.flush();
                self.cx.emit(Event::CallProgress { name, bytes });
            }
            Delta::Call(_) => {
                self.note_first_piece();
                self.flush();
            }
            Delta::Retract => self.unfinished_line.clear(),
            Delta::Retry(..) => {
                self.unfinished_line.clear();
                self.timing.first_token_ms = None;
                *self.timing.retries.get_or_insert(0) += 1;
            }
            _ => {}
        }
    }

    /// Shows what was held back, and returns the reply's times.
    pub fn finish(&mut self) -> Timing {
        self.flush();
        self.timing.stopped()
    }

    fn note_first_piece(&mut self) {
        if self.timing.first_token_ms.is_none() {
            self.timing.first_token_ms = Some(self.timing.stopped().ms);
        }
    }

    fn show_text(&mut self, piece: &str) {
        if self.masks.count() == 0 {
            return self.emit(piece);
        }
        let line_end = piece.rfind('\n').map_or(0, |newline| newline + 1);
        if line_end > 0 {
            self.unfinished_line.push_str(&piece[..line_end]);
            self.flush();
        }
        self.unfinished_line.push_str(&piece[line_end..]);
    }

    fn flush(&mut self) {
        self.emit(&self.masks.restore_answer(&self.unfinished_line));
        self.unfinished_line.clear();
    }

    fn emit(&self, text: &str) {
        if !text.is_empty() {
            self.cx.emit(Event::Text { text });
        }
    }
}
