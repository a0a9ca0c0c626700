//! Output that is too long for the model goes to a file as well, so that its middle can be read with no second run.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::output::Ends;
use super::session::Session;
use crate::sys::process::{free_space, space_used};

const LARGEST_FILE: u64 = 64 << 20;
/// For all the files of one session.
const LARGEST_TOTAL: u64 = 512 << 20;

pub struct LongOutput {
    session: Option<Arc<Session>>,
    keep: usize,
    /// What has come since the last `take_text`.
    unread: Ends,
    /// All of the output, until it is long enough to need a file.
    start: Option<Vec<u8>>,
    log: Option<LogFile>,
}

struct LogFile {
    file: File,
    path: PathBuf,
    room: usize,
    is_whole: bool,
}

impl LongOutput {
    pub fn new(session: Option<Arc<Session>>, keep: usize) -> Self {
        Self {
            session,
            keep,
            unread: Ends::new(keep),
            start: Some(Vec::new()),
            log: None,
        }
    }

    pub fn push(&mut self, piece: &[u8]) {
        self.unread.push(piece);
        if let Some(log) = &mut self.log {
            log.write(piece);
        }
        if let Some(start) = &mut self.start {
            start.extend_from_slice(piece);
            if start.len() > self.keep {
                self.log = self
                    .session
                    .as_deref()
                    .and_then(|session| LogFile::new(session, start));
                self.start = None;
            }
        }
    }

    /// What has come since the last time, cut to about `keep` bytes.
    pub fn take_text(&mut self) -> String {
        let advice = match &self.log {
            Some(log) if log.is_whole => format!("the whole output is in {}", log.path.display()),
            Some(log) => format!("the first part of the output is in {}", log.path.display()),
            None => "narrow the output to see them".to_owned(),
        };
        let unread = std::mem::replace(&mut self.unread, Ends::new(self.keep));
        unread.into_text_with(&advice)
    }
}

impl LogFile {
    fn new(session: &Session, start: &[u8]) -> Option<Self> {
        let scratch = session.scratch().ok()?;
        let left = LARGEST_TOTAL.saturating_sub(space_used(scratch.path()));
        let room = LARGEST_FILE.min(left).min(free_space(scratch.path())? / 4);
        if room < start.len() as u64 {
            return None;
        }
        let (file, path) = scratch.new_file("output").ok()?;
        let mut log = Self {
            file,
            path,
            room: room as usize,
            is_whole: true,
        };
        log.write(start);
        Some(log)
    }

    fn write(&mut self, piece: &[u8]) {
        if self.is_whole {
            self.is_whole = piece.len() <= self.room && self.file.write_all(piece).is_ok();
            self.room = self.room.saturating_sub(piece.len());
        }
    }
}
