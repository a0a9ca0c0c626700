//! What the keys do while the agent works: write a line for the model, answer a question, or stop.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::area::Frame;
use super::draft::Draft;
use super::keys::{Decoder, Key};
use super::style::{self, Paint};
use super::wrap;
use crate::sys::terminal::LONGEST_LINE;
use crate::util::text;

/// Asks the terminal to mark what is pasted, and to stop that.
pub const MARK_PASTES: &str = "\x1b[?2004h";
pub const STOP_MARKING_PASTES: &str = "\x1b[?2004l";

/// It differs from the REPL's prompt, to show that the agent has not finished.
const PROMPT: &str = "» ";
/// How long after an escape byte the rest of a key may arrive.
const ESCAPE_WAIT: Duration = Duration::from_millis(50);
/// A question waits for a pause this long in the typing. Otherwise the end of a word could answer it.
const PAUSE: Duration = Duration::from_secs(1);
const WAITING_LINES_SHOWN: usize = 3;

#[derive(Default)]
pub struct Keyboard {
    decoder: Decoder,
    pub draft: Draft,
    /// Lines that were entered, and that neither the model nor the REPL has taken yet.
    pub entered: VecDeque<String>,
    /// Lines that the model has taken, for the history.
    pub sent: Vec<String>,
    /// Esc cancels it.
    pub stop: CancellationToken,
    /// Ctrl-O was pressed.
    pub wants_last_result: bool,
    /// Lines for the screen: each question with its answer.
    pub echo: String,
    question: Option<Question>,
    last_byte: Option<Instant>,
    last_draft_key: Option<Instant>,
}

struct Question {
    prompt: String,
    answer: Draft,
    reply: oneshot::Sender<String>,
}

/// Whether the REPL itself acts on `line`, so that it is no message for the model.
pub fn is_command(line: &str) -> bool {
    let first_word = line.split_whitespace().next().unwrap_or_default();
    match first_word.strip_prefix(['/', '／']) {
        // A question may begin with a path.
        Some(name) => !name.contains(['/', '.', '*']),
        None => matches!(line, "exit" | "quit") || (line.starts_with('!') && !line.contains('\n')),
    }
}

impl Keyboard {
    /// Acts on bytes from the terminal. With none, it only checks whether Esc was pressed.
    pub fn feed(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.last_byte = Some(Instant::now());
            for key in self.decoder.push(bytes) {
                self.press(key);
            }
        } else if self.decoder.may_be_escape() && is_past(self.last_byte, ESCAPE_WAIT) {
            let key = self.decoder.take_escape();
            self.press(key);
        }
    }

    /// Acts on what the terminal kept while nothing was reading.
    pub fn feed_typed_ahead(&mut self, bytes: &[u8]) {
        // Its line editing has turned Ctrl-D into a zero.
        let mut bytes: Vec<u8> = bytes
            .iter()
            .map(|byte| if *byte == 0 { 4 } else { *byte })
            .collect();
        // It also cuts long lines, so a paste has to be looked at before it is sent.
        let is_paste = bytes.trim_ascii_end().contains(&b'\n') || bytes.len() >= LONGEST_LINE;
        if is_paste {
            bytes.truncate(bytes.trim_ascii_end().len());
        }
        self.feed(&bytes);
    }

    fn press(&mut self, key: Key) {
        match key {
            Key::Escape => {
                self.close_question();
                self.stop.cancel();
            }
            Key::Ctrl('o') => self.wants_last_result = true,
            _ if self.question.is_some() => self.press_in_answer(key),
            _ => self.press_in_draft(key),
        }
    }

    fn press_in_draft(&mut self, key: Key) {
        self.last_draft_key = Some(Instant::now());
        let is_empty = self.draft.text.trim().is_empty();
        match key {
            Key::Enter if is_empty => self.draft = Draft::default(),
            Key::Enter => {
                let line = self.draft.take();
                match line.strip_suffix('\\') {
                    Some(continued) => self.draft = Draft::with(format!("{continued}\n")),
                    None => self.entered.push_back(line.trim().to_owned()),
                }
            }
            Key::Up if is_empty => {
                self.draft = Draft::with(self.entered.pop_back().unwrap_or_default())
            }
            Key::Ctrl('d') if is_empty => self.entered.push_back("exit".into()),
            _ => self.draft.press(key),
        }
    }

    fn press_in_answer(&mut self, key: Key) {
        let Some(mut question) = self.question.take() else {
            return;
        };
        let answer = question.answer.text.trim();
        if key == Key::Enter {
            self.echo += &format!("{} {}\n", question.prompt, text::printable(answer));
            let _ = question.reply.send(answer.to_owned());
        } else if key == Key::Ctrl('d') && answer.is_empty() {
            self.echo += &format!("{}\n", question.prompt);
        } else {
            question.answer.press(key);
            self.question = Some(question);
        }
    }

    pub fn is_typing(&self) -> bool {
        !is_past(self.last_draft_key, PAUSE)
    }

    /// The answer has a line of its own, which starts empty. The draft comes back afterwards.
    pub fn open_question(&mut self, prompt: &str) -> oneshot::Receiver<String> {
        let (reply, answer) = oneshot::channel();
        self.question = Some(Question {
            prompt: prompt.to_owned(),
            answer: Draft::default(),
            reply,
        });
        answer
    }

    pub fn close_question(&mut self) {
        if let Some(question) = self.question.take() {
            self.echo += &format!("{}\n", question.prompt);
        }
    }

    /// Takes the entered lines up to the first command. What follows that waits, as it may depend on it.
    pub fn take_messages(&mut self) -> Vec<String> {
        let count = self
            .entered
            .iter()
            .take_while(|line| !is_command(line))
            .count();
        let messages: Vec<String> = self.entered.drain(..count).collect();
        self.sent.extend(messages.iter().cloned());
        messages
    }

    /// Makes the entered lines part of the draft again, for the user to send or not.
    pub fn take_back_entered(&mut self) {
        let mut lines: Vec<String> = self.entered.drain(..).collect();
        lines.push(self.draft.take());
        self.draft = Draft::with(lines.join("\n").trim_end().to_owned());
    }

    pub fn set_draft(&mut self, text: &str) {
        self.draft = Draft::with(text.to_owned());
    }

    /// The lines that wait, and the one that is being typed.
    pub fn frame(&self, width: usize, paint: Paint) -> Frame {
        let mut rows = Vec::new();
        let mut prompt = paint.apply(style::ACCENT, PROMPT);
        let mut draft = &self.draft;
        if let Some(question) = &self.question {
            // The answer needs some room beside the prompt's last row.
            rows = wrap::strict_rows(
                &[(style::PLAIN, question.prompt.clone())],
                width.saturating_sub(8),
                paint,
            );
            prompt = rows.pop().unwrap_or_default() + " ";
            draft = &question.answer;
        } else {
            let hidden = self.entered.len().saturating_sub(WAITING_LINES_SHOWN);
            for line in self.entered.iter().skip(hidden) {
                let waiting = text::one_line(&format!("next: {line}"), width);
                rows.push(paint.apply(style::DIM, &waiting));
            }
        }
        let visible = draft.visible(width.saturating_sub(wrap::visible_width(&prompt)));
        let before_cursor = prompt + &visible.before_cursor;
        rows.push(format!("{before_cursor}{}", visible.after_cursor));
        Frame {
            rows,
            before_cursor: Some(before_cursor),
        }
    }
}

fn is_past(moment: Option<Instant>, wait: Duration) -> bool {
    moment.is_none_or(|moment| moment.elapsed() >= wait)
}
