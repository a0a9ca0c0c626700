//! Runs a program on a pseudo-terminal, and reads its screen as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::soon;

const ROWS: u16 = 200;
const COLUMNS: u16 = 100;

pub struct Pty {
    pub child: Child,
    keyboard: File,
    display: Arc<Mutex<Display>>,
}

struct Display {
    bytes: Vec<u8>,
    parser: vt100::Parser,
}

impl Pty {
    pub fn start(command: Command) -> Self {
        Self::sized(command, ROWS, COLUMNS)
    }

    pub fn sized(mut command: Command, rows: u16, columns: u16) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        let size = Winsize {
            ws_row: rows,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        termios::tcsetwinsize(&slave, size).unwrap();
        command
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);
        // SAFETY: one async-signal-safe call, in a process that leads its own session by now.
        unsafe {
            command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(BorrowedFd::borrow_raw(0))?))
        };
        let child = command.spawn().unwrap();

        let keyboard = File::from(master);
        let display = Arc::new(Mutex::new(Display {
            bytes: Vec::new(),
            parser: vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
        }));
        let mut output = keyboard.try_clone().unwrap();
        let shared = display.clone();
        std::thread::spawn(move || {
            let mut block = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut block) {
                let mut display = shared.lock().unwrap();
                display.bytes.extend(&block[..length]);
                display.parser.process(&block[..length]);
            }
        });
        Self {
            child,
            keyboard,
            display,
        }
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.display.lock().unwrap().bytes).into_owned()
    }

    pub fn screen(&self) -> String {
        let display = self.display.lock().unwrap();
        display.parser.screen().contents().trim_end().to_owned()
    }

    /// Whether the terminal is as a shell's commands expect it: it echoes, edits lines, and marks no paste.
    pub fn is_in_order(&self) -> bool {
        let modes = termios::tcgetattr(&self.keyboard).unwrap().local_modes;
        let raw = self.raw();
        modes.contains(LocalModes::ECHO | LocalModes::ICANON)
            && raw.rfind("\x1b[?2004h") <= raw.rfind("\x1b[?2004l")
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        assert!(
            soon(|| self.screen().contains(text)),
            "no {text:?} on the screen:\n{}",
            self.screen()
        );
    }

    /// Waits until the screen ends with `prompt`, and gives it.
    #[track_caller]
    pub fn ends_with(&self, prompt: &str) -> String {
        let mut screen = String::new();
        let has_ended = soon(|| {
            screen = self.screen();
            screen.ends_with(prompt)
        });
        assert!(
            has_ended,
            "the screen does not end with {prompt:?}:\n{screen}"
        );
        screen
    }

    /// Waits until the screen ends with `prompt`, and types `keys`.
    #[track_caller]
    pub fn at(&mut self, prompt: &str, keys: &str) {
        let before = self.ends_with(prompt);
        self.press(keys);
        soon(|| self.screen() != before || keys == "\x04");
    }

    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.at("\n>", &format!("{line}\r"));
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        assert!(
            soon(|| self.child.try_wait().unwrap().is_some()),
            "it still runs:\n{}",
            self.screen()
        );
        self.child.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
