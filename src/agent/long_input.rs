//! Input that is too long for the window is handed to the model as a file. An answer from its two ends alone could be
//! anything, so one for which the model read none of the rest is sent back once.

use std::path::{Path, PathBuf};

use crate::types::context::Context;
use crate::types::reply::ToolCall;

#[derive(Default)]
pub struct LongInput {
    /// The file with the whole question, until a call has looked into it.
    unread: Option<PathBuf>,
    was_sent_back: bool,
}

impl LongInput {
    pub fn put_in(&mut self, file: &Path) {
        self.unread = Some(file.to_owned());
    }

    /// Notes a call that ran. A search that finds nothing may end as an error, and has looked all the same.
    pub fn note_call(&mut self, call: &ToolCall) {
        let Some(name) = self.unread.as_ref().and_then(|file| file.file_name()) else {
            return;
        };
        if call
            .arguments
            .to_string()
            .contains(&*name.to_string_lossy())
        {
            self.unread = None;
        }
    }

    /// What the model must do before its answer stands, if anything.
    pub fn review(&mut self, cx: &Context) -> Option<String> {
        let file = self.unread.as_ref()?;
        if self.was_sent_back {
            cx.warn("the model read only the start and the end of the input");
            return None;
        }
        self.was_sent_back = true;
        Some(format!(
            "You have seen only the start and the end of the input. If the rest could change your answer, search or read {} first. Then answer again.",
            file.display()
        ))
    }
}
