//! The user's terminal and the standard streams: modes, size, and whether there is something to read.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::FileType;
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};

/// The terminal's own line editing drops the rest of a line that has this many bytes.
pub const LONGEST_LINE: usize = 4096;

/// A pipe that is ready takes this many bytes without blocking.
pub const PIPE_CHUNK: usize = libc::PIPE_BUF;

/// The terminal itself, which is there even when the standard streams are pipes.
pub struct Device(File);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// As it is. This serves to put back what other code changes.
    Unchanged,
    /// Each key can be read at once, and none is echoed. Ctrl-C and Ctrl-Z still send their signals.
    Keys,
    /// Nothing is echoed. What is typed waits for whoever reads next.
    NoEcho,
    /// Only Enter is echoed.
    Password,
}

impl Device {
    /// `None` with no terminal, or in a background job, which reading would stop.
    pub fn open() -> Option<Self> {
        let file = OpenOptions::new().read(true).write(true).open("/dev/tty");
        file.ok().filter(|file| is_ours(file)).map(Self)
    }

    pub fn try_clone(&self) -> Option<Self> {
        self.0.try_clone().ok().map(Self)
    }

    pub fn is_ours(&self) -> bool {
        is_ours(&self.0)
    }

    /// A terminal that has gone away sends a signal, so errors need no handling here.
    pub fn write(&self, text: &str) {
        let _ = (&self.0).write_all(text.as_bytes());
    }

    pub fn has_input(&self, wait: Duration) -> bool {
        has_input(&self.0, wait)
    }

    /// What has been typed. It is empty at the end of input.
    pub fn read(&self) -> Vec<u8> {
        let mut bytes = vec![0; LONGEST_LINE];
        let length = (&self.0).read(&mut bytes).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }

    pub fn discard_input(&self) {
        let _ = termios::tcflush(&self.0, QueueSelector::IFlush);
    }

    /// Sets `mode` until the result is dropped.
    pub fn switch(&self, mode: Mode) -> Option<Switch> {
        let before = termios::tcgetattr(&self.0).ok()?;
        // Another run on this terminal has turned the echo off. If we ended last, we would leave it off.
        if mode == Mode::NoEcho && !before.local_modes.contains(LocalModes::ECHO) {
            return None;
        }
        let switch = Switch {
            device: self.try_clone()?,
            wanted: with_mode(before.clone(), mode),
            before,
        };
        switch.apply();
        Some(switch)
    }
}

fn with_mode(mut settings: Termios, mode: Mode) -> Termios {
    match mode {
        Mode::Unchanged => {}
        Mode::Keys => {
            settings.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::IEXTEN;
            // Otherwise Ctrl-C throws away output, and we no longer know where the cursor is.
            settings.local_modes |= LocalModes::NOFLSH;
            settings.input_modes -= InputModes::ICRNL;
            settings.special_codes[SpecialCodeIndex::VMIN] = 1;
            settings.special_codes[SpecialCodeIndex::VTIME] = 0;
        }
        Mode::NoEcho => settings.local_modes -= LocalModes::ECHO,
        Mode::Password => {
            settings.local_modes -= LocalModes::ECHO;
            settings.local_modes |= LocalModes::ECHONL;
        }
    }
    settings
}

/// A change of mode, which is undone when this is dropped.
pub struct Switch {
    device: Device,
    before: Termios,
    wanted: Termios,
}

impl Switch {
    pub fn apply(&self) {
        self.set(&self.wanted);
    }

    pub fn restore(&self) {
        self.set(&self.before);
    }

    /// False after a shell has had the terminal, since it sets modes of its own.
    pub fn holds(&self) -> bool {
        termios::tcgetattr(&self.device.0)
            .is_ok_and(|now| now.local_modes == self.wanted.local_modes)
    }

    fn set(&self, settings: &Termios) {
        // A background job that tried would be stopped.
        if self.device.is_ours() {
            let _ = termios::tcsetattr(&self.device.0, OptionalActions::Now, settings);
        }
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        self.restore();
    }
}

/// Whether `stream` is our terminal, and we are not one of its background jobs.
pub fn is_ours(stream: impl AsFd) -> bool {
    termios::tcgetpgrp(stream).is_ok_and(|group| group == rustix::process::getpgrp())
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

/// `None` if `stream` is no terminal, or one that does not know its size.
pub fn size(stream: impl AsFd) -> Option<Size> {
    let size = termios::tcgetwinsize(stream).ok()?;
    if size.ws_col == 0 || size.ws_row == 0 {
        return None;
    }
    Some(Size {
        columns: size.ws_col.into(),
        rows: size.ws_row.into(),
    })
}

/// Whether another process is at the other end of `stream`, and so can keep us waiting.
pub fn is_pipe(stream: impl AsFd) -> bool {
    let kind = rustix::fs::fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

/// Whether reading would return at once, or within `wait`.
pub fn has_input(source: impl io::Read + AsFd, wait: Duration) -> bool {
    is_ready(source, PollFlags::IN, wait)
}

/// Whether writing would return at once, or within `wait`.
pub fn has_room(stream: impl AsFd, wait: Duration) -> bool {
    is_ready(stream, PollFlags::OUT, wait)
}

/// Whether `stream` is a pipe whose other end was closed.
pub fn has_lost_its_reader(stream: impl AsFd) -> bool {
    // Asked for nothing, `poll` reports only trouble.
    is_pipe(&stream) && is_ready(&stream, PollFlags::empty(), Duration::ZERO)
}

fn is_ready(stream: impl AsFd, wanted: PollFlags, wait: Duration) -> bool {
    let timeout = wait.try_into().ok();
    poll(&mut [PollFd::new(&stream, wanted)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}
