//! Collects what a program prints, in bounded memory however much that is.

use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::reaper::Process;

pub struct Finished {
    /// `None` when it was stopped at the time limit.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    /// Both streams and how the program ended, as a model is told.
    pub fn report(&self) -> String {
        let mut parts = vec![self.stdout.trim_end().to_owned()];
        if !self.stderr.trim().is_empty() {
            parts.push(format!("[stderr]\n{}", self.stderr.trim_end()));
        }
        parts.push(self.status.map_or("[timed out and was stopped]".into(), |code| format!("[exit status {code}]")));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

impl Process {
    /// Feeds it `input` and waits for its end. Of each stream, `keep` bytes from the start and the end are kept.
    pub async fn finish(mut self, input: &[u8], timeout: Duration, keep: usize) -> Result<Finished> {
        let (stdin, stdout, stderr) = (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(input).await; // A program need not read its input.
            }
        };
        let wait = async {
            let exit = tokio::time::timeout(timeout, self.child.wait()).await;
            self.kill();
            exit.ok().transpose()
        };
        let ((), exit, stdout, stderr) = tokio::join!(feed, wait, ends(stdout, keep), ends(stderr, keep));
        Ok(Finished { status: exit?.map(|exit| exit.code().unwrap_or(128)), stdout, stderr })
    }
}

/// The start and the end of a stream.
pub async fn ends(stream: Option<impl AsyncRead + Unpin>, keep: usize) -> String {
    let Some(mut stream) = stream else { return String::new() };
    let (half, mut kept, mut dropped) = (keep / 2, Vec::with_capacity(4096), 0);
    let mut drop_middle = |kept: &mut Vec<u8>| dropped += kept.drain(half..kept.len() - half).len();
    while stream.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        if kept.len() > keep * 2 + 65_536 {
            drop_middle(&mut kept);
        }
    }
    if kept.len() > half * 2 {
        drop_middle(&mut kept);
    }
    if dropped == 0 {
        return String::from_utf8_lossy(&kept).into_owned();
    }
    // Whole words only: half a key would no longer be recognised as a secret.
    let (start, end) = kept.split_at(half);
    let start_words = start.iter().rposition(u8::is_ascii_whitespace).filter(|at| half - at < 300).unwrap_or(half);
    let end_words = end.iter().position(u8::is_ascii_whitespace).filter(|at| *at < 300).unwrap_or(0);
    let (start, end) = (String::from_utf8_lossy(&start[..start_words]), String::from_utf8_lossy(&end[end_words..]));
    let (start, end) = (start.trim_end_matches('\u{fffd}'), end.trim_start_matches(['\u{fffd}', '\n']));
    format!("{start}\n[about {dropped} bytes left out; narrow the output to see them]\n{end}")
}
