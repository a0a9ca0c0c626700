//! The log of what each reply cost: one JSON Lines file a month, with no text of any conversation. It is apart from
//! the sessions, since batches and served runs save none, and a removed session has been paid for all the same.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::types::reply::{Reply, Usage};
use crate::util::disk;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub struct UsageLog {
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    version: u32,
    pub at: Timestamp,
    pub model: String,
    pub usage: Usage,
}

impl UsageLog {
    pub fn add(&self, reply: &Reply) -> io::Result<()> {
        let entry = Entry {
            version: FORMAT_VERSION,
            at: Timestamp::now(),
            model: reply.model.clone(),
            usage: reply.usage,
        };
        let mut line = serde_json::to_vec(&entry)?;
        line.push(b'\n');
        // One write at the file's end, so that runs side by side do not mix their lines.
        let path = self.folder.join(file_name(entry.at));
        disk::open_private(&path, OpenOptions::new().append(true))?.write_all(&line)
    }

    /// Hands each entry from `since` on to `take`. A line that a full disk tore is skipped.
    pub fn read(&self, since: Timestamp, mut take: impl FnMut(Entry)) -> Result<()> {
        if !self.folder.exists() {
            return Ok(());
        }
        let cannot = || format!("cannot read {}", self.folder.display());
        for file in fs::read_dir(&self.folder).with_context(cannot)? {
            let file = file.with_context(cannot)?;
            if file.file_name() < *file_name(since) {
                continue;
            }
            for line in BufReader::new(File::open(file.path()).with_context(cannot)?).split(b'\n') {
                if let Ok(entry) = serde_json::from_slice::<Entry>(&line.with_context(cannot)?)
                    && entry.at >= since
                {
                    take(entry);
                }
            }
        }
        Ok(())
    }
}

fn file_name(at: Timestamp) -> String {
    at.strftime("%Y-%m.jsonl").to_string()
}
