//! Questions to the person at the terminal. They go over /dev/tty, so they work in the middle of a pipe.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::time::Duration;

use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

use super::highlight;
use super::style::{self, Paint};
use crate::event::{Approval, Decision};
use crate::text;

pub struct Tty(File);

pub enum Answer {
    Decided(Decision),
    /// Always, and in later runs too.
    Saved,
}

/// Puts the terminal's modes back when dropped.
pub struct SavedModes(File, Termios);

impl Drop for SavedModes {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(&self.0, OptionalActions::Now, &self.1);
    }
}

impl Tty {
    /// `None` with no terminal, or in a background job, which reading would stop.
    pub fn open() -> Option<Self> {
        let file = OpenOptions::new().read(true).write(true).open("/dev/tty").ok()?;
        (termios::tcgetpgrp(&file).ok()? == rustix::process::getpgrp()).then_some(Self(file))
    }

    pub fn save_modes(&self) -> Option<SavedModes> {
        Some(SavedModes(self.0.try_clone().ok()?, termios::tcgetattr(&self.0).ok()?))
    }

    fn show(&self, text: &str) {
        let _ = (&self.0).write_all(text.as_bytes());
    }

    /// One line, or `None` at the end of input.
    pub async fn ask(&self, question: &str) -> Option<String> {
        // What was typed ahead is no answer to a question that had not been shown.
        let _ = termios::tcflush(&self.0, QueueSelector::IFlush);
        self.show(&text::printable(question));
        // Polled, because a thread blocked in a read could not be cancelled and would eat the next line.
        while !has_input(&self.0, Duration::ZERO) {
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
        let mut line = [0; 4096];
        let length = (&self.0).read(&mut line).ok().filter(|length| *length > 0)?;
        Some(String::from_utf8_lossy(&line[..length]).trim().to_owned())
    }

    pub async fn ask_secret(&self, question: &str) -> Option<String> {
        let saved = self.save_modes()?;
        let mut hidden = saved.1.clone();
        hidden.local_modes = (hidden.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        termios::tcsetattr(&self.0, OptionalActions::Now, &hidden).ok()?;
        self.ask(question).await
    }

    pub async fn approve(&self, approval: &Approval) -> Answer {
        let paint = Paint::for_terminal(true);
        self.show(&format!(
            "\n{}\n",
            paint.apply(style::BOLD, &text::printable(&format!("The agent wants to {}", approval.action)))
        ));
        for line in text::printable(&approval.detail).lines() {
            self.show(&format!(
                "  {}\n",
                if approval.detail.starts_with("@@") { highlight::diff_line(line, paint) } else { line.into() }
            ));
        }
        let lasting = format!("[a]lways allow `{}` this session, [s]ave that for this folder,\n", approval.right);
        let question = format!("[y]es, {}[n]o, or say why not: ", if approval.can_last() { &lasting } else { "" });
        loop {
            let reply = self.ask(&question).await.unwrap_or_else(|| "n".into());
            return Answer::Decided(match reply.to_lowercase().as_str() {
                reply if is_yes(reply) => Decision::Once,
                "a" | "always" if approval.can_last() => Decision::Always,
                "s" | "save" if approval.can_last() => return Answer::Saved,
                "n" | "no" | "否" | "不" => Decision::No(String::new()),
                slip if slip.len() <= 1 || slip == "always" || slip == "save" => continue,
                _ => Decision::No(reply),
            });
        }
    }
}

pub fn is_yes(answer: &str) -> bool {
    matches!(
        answer.to_lowercase().as_str(),
        "y" | "yes" | "yes please" | "ok" | "okay" | "sure" | "是" | "是的" | "好" | "好的" | "可以"
    )
}

/// Whether reading would return at once, or within `wait`.
pub fn has_input(source: impl io::Read + std::os::fd::AsFd, wait: Duration) -> bool {
    use rustix::event::{PollFd, PollFlags, poll};
    poll(&mut [PollFd::new(&source, PollFlags::IN)], wait.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
}
