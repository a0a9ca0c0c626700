//! Runs a program on a pseudo-terminal, and reads its screen as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use super::soon;

const ROWS: u16 = 200;
const COLUMNS: u16 = 100;

pub struct Pty {
    child: Child,
    keyboard: File,
    output: Arc<Mutex<Vec<u8>>>,
}

impl Pty {
    pub fn start(mut command: Command) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master)
            .and_then(|()| pty::unlockpt(&master))
            .unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let slave = File::from(
            rustix::fs::open(
                name,
                OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .unwrap(),
        );
        rustix::termios::tcsetwinsize(
            &slave,
            rustix::termios::Winsize {
                ws_row: ROWS,
                ws_col: COLUMNS,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        command
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);
        // SAFETY: one async-signal-safe call, in a process that leads its own session by now.
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::ioctl_tiocsctty(
                    std::os::fd::BorrowedFd::borrow_raw(0),
                )?)
            })
        };
        let (child, keyboard, output) = (
            command.spawn().unwrap(),
            File::from(master),
            Arc::<Mutex<Vec<u8>>>::default(),
        );
        let (mut screen, seen) = (keyboard.try_clone().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut block = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut block) {
                seen.lock().unwrap().extend(&block[..length]);
            }
        });
        Self {
            child,
            keyboard,
            output,
        }
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    pub fn screen(&self) -> String {
        let mut parser =
            vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0);
        parser.process(&self.output.lock().unwrap());
        parser.screen().contents().trim_end().to_owned()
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

    /// Waits until the screen ends with `prompt`, and types `keys`.
    #[track_caller]
    pub fn at(&mut self, prompt: &str, keys: &str) {
        assert!(
            soon(|| self.screen().ends_with(prompt)),
            "the screen does not end with {prompt:?}:\n{}",
            self.screen()
        );
        let before = self.screen();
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
        let _ = (self.child.kill(), self.child.wait());
    }
}
