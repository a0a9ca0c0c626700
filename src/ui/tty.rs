//! Questions to the person at the terminal. They go over /dev/tty, so they work in the middle of a pipe.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

use super::highlight;
use super::style::{self, Paint};
use crate::types::event::{Approval, Decision};
use crate::util::text;

/// The terminal's own line editing drops the rest of a line that has this many bytes.
pub const LONGEST_LINE: usize = 4096;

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
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open("/dev/tty")
            .ok()?;
        is_ours(&file).then_some(Self(file))
    }

    pub fn save_modes(&self) -> Option<SavedModes> {
        Some(SavedModes(
            self.0.try_clone().ok()?,
            termios::tcgetattr(&self.0).ok()?,
        ))
    }

    /// Turns modes off and on until the result is dropped.
    pub fn switch(&self, off: LocalModes, on: LocalModes) -> Option<SavedModes> {
        let saved = self.save_modes()?;
        let mut modes = saved.1.clone();
        modes.local_modes = (modes.local_modes - off) | on;
        termios::tcsetattr(&self.0, OptionalActions::Now, &modes).ok()?;
        Some(saved)
    }

    fn show(&self, text: &str) {
        let _ = (&self.0).write_all(text.as_bytes());
    }

    /// One line, or `None` at the end of input.
    pub async fn ask(&self, question: &str) -> Option<String> {
        // What was typed ahead is no answer to a question that had not been shown.
        let _ = termios::tcflush(&self.0, QueueSelector::IFlush);
        self.show(&(super::wrap::plain(&text::printable(question), 0, super::width() - 1) + " "));
        // Polled, because a thread blocked in a read could not be cancelled and would eat the next line.
        while !has_input(&self.0, Duration::ZERO) {
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
        let mut line = [0; LONGEST_LINE];
        let Ok(length @ 1..) = (&self.0).read(&mut line) else {
            self.show("\n");
            return None;
        };
        Some(without_arrows(&line[..length]).trim().to_owned())
    }

    /// Takes what was typed or pasted while nothing was reading.
    pub fn take_typed_ahead(&self) -> String {
        let _unfinished_lines_too = self.switch(LocalModes::ICANON, LocalModes::empty());
        let (mut typed, mut block) = (Vec::new(), [0; LONGEST_LINE]);
        // A long paste is still on its way while its start is read.
        while has_input(
            &self.0,
            Duration::from_millis(if typed.is_empty() { 0 } else { 20 }),
        ) && let Ok(length @ 1..) = (&self.0).read(&mut block)
        {
            typed.extend(&block[..length]);
        }
        without_arrows(&typed).replace('\r', "\n")
    }

    pub async fn ask_secret(&self, question: &str) -> Option<String> {
        let _hidden = self.switch(LocalModes::ECHO, LocalModes::ECHONL)?;
        self.ask(question).await
    }

    pub async fn approve(&self, approval: &Approval) -> Answer {
        let paint = Paint::for_terminal(true);
        self.show(&format!(
            "\n{}\n",
            paint.apply(
                style::BOLD,
                &text::printable(&format!("The agent wants to {}", wish(approval)))
            )
        ));
        let action = &approval.action;
        let detail = action
            .diff
            .clone()
            .or(action.command.clone())
            .or(action.url.clone())
            .unwrap_or(format!(
                "{}\n{:#}",
                action.description.as_deref().unwrap_or_default(),
                approval.call.arguments
            ));
        for line in text::printable(&detail).lines() {
            self.show(&format!(
                "  {}\n",
                if detail.starts_with("@@") {
                    highlight::diff_line(line, paint)
                } else {
                    line.into()
                }
            ));
        }
        let lasting = format!(
            "[a]lways allow `{}` this session, [s]ave that for this folder,\n",
            approval.rights
        );
        let question = format!(
            "[y]es, {}[n]o, or say why not: ",
            if approval.can_last() { &lasting } else { "" }
        );
        loop {
            let reply = self.ask(&question).await.unwrap_or_else(|| "n".into());
            return Answer::Decided(match reply.to_lowercase().as_str() {
                reply if text::is_yes(reply) => Decision::Once,
                "a" | "always" if approval.can_last() => Decision::Always,
                "s" | "save" if approval.can_last() => return Answer::Saved,
                reply if text::is_no(reply) => Decision::No(String::new()),
                slip if slip.len() <= 1 || slip == "always" || slip == "save" => continue,
                _ => Decision::No(reply),
            });
        }
    }
}

/// The terminal's own line editing has no use for the arrow keys.
fn without_arrows(typed: &[u8]) -> String {
    let arrows = ["\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"];
    arrows.iter().fold(
        String::from_utf8_lossy(typed).into_owned(),
        |text, arrow| text.replace(arrow, ""),
    )
}

/// Whether `file` is a terminal, and we are not one of its background jobs.
pub fn is_ours(file: impl AsFd) -> bool {
    termios::tcgetpgrp(file).is_ok_and(|group| group == rustix::process::getpgrp())
}

/// Whether reading would return at once, or within `wait`.
pub fn has_input(source: impl io::Read + AsFd, wait: Duration) -> bool {
    is_ready(source, PollFlags::IN, wait)
}

pub fn is_ready(file: impl AsFd, wanted: PollFlags, wait: Duration) -> bool {
    poll(
        &mut [PollFd::new(&file, wanted)],
        wait.try_into().ok().as_ref(),
    )
    .is_ok_and(|ready| ready > 0)
}

fn wish(approval: &Approval) -> String {
    use crate::types::effect::Kind;
    let name = approval
        .action
        .paths
        .first()
        .and_then(|path| path.file_name())
        .unwrap_or_default()
        .display();
    match approval.action.kind {
        Kind::Read => format!("read {name}"),
        Kind::Edit => format!("write {name}"),
        Kind::Execute => format!("run a command with the right `{}`", approval.rights),
        _ => format!("call {}", approval.call.name),
    }
}
