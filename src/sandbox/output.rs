//! Collects what a program prints, in bounded memory however much that is.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join3, maybe_done};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::reaper::Process;

/// A process that could not be ended, as can happen on macOS, may hold the pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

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
        parts.push(
            self.status
                .map_or("[timed out and was stopped]".into(), |code| {
                    format!("[exit status {code}]")
                }),
        );
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

impl Process {
    /// Feeds it `input` and waits for its end. Of each stream, `keep` bytes from the start and the end are kept.
    pub async fn finish(
        mut self,
        input: &[u8],
        timeout: Duration,
        keep: usize,
    ) -> Result<Finished> {
        let (stdin, stdout, stderr) = (
            self.child.stdin.take(),
            self.child.stdout.take(),
            self.child.stderr.take(),
        );
        let feed = async {
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(input).await; // A program need not read its input.
            }
        };
        let (mut printed, mut complaints) = (Ends::new(keep), Ends::new(keep));
        let exit = {
            let mut exchange = pin!(maybe_done(join3(
                feed,
                printed.read(stdout),
                complaints.read(stderr)
            )));
            let mut wait = pin!(tokio::time::timeout(timeout, self.child.wait()));
            let exit = tokio::select! {
                exit = &mut wait => exit,
                () = &mut exchange => wait.await,
            };
            self.lifeline = None;
            let _ = tokio::time::timeout(LAST_OUTPUT, exchange).await;
            exit.ok().transpose()?
        };
        let status = exit.map(|exit| exit.code().unwrap_or(128));
        Ok(Finished {
            status,
            stdout: printed.into_text(),
            stderr: complaints.into_text(),
        })
    }
}

/// The start and the end of a stream.
pub struct Ends {
    half: usize,
    kept: Vec<u8>,
    dropped: usize,
}

impl Ends {
    pub fn new(keep: usize) -> Self {
        Self {
            half: keep / 2,
            kept: Vec::with_capacity(4096),
            dropped: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(bytes);
        self.drop_middle(self.half * 4 + 65_536);
    }

    pub async fn read(&mut self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        while stream
            .read_buf(&mut self.kept)
            .await
            .is_ok_and(|read| read > 0)
        {
            self.push(&[]);
        }
    }

    fn drop_middle(&mut self, above: usize) {
        if self.kept.len() > above {
            self.dropped += self
                .kept
                .drain(self.half..self.kept.len() - self.half)
                .len();
        }
    }

    pub fn into_text(mut self) -> String {
        self.drop_middle(self.half * 2);
        let Self {
            half,
            kept,
            dropped,
        } = self;
        if dropped == 0 {
            return String::from_utf8_lossy(&kept).into_owned();
        }
        // Whole words only: half a key would no longer be recognised as a secret.
        let (start, end) = kept.split_at(half);
        let start_words = start
            .iter()
            .rposition(u8::is_ascii_whitespace)
            .filter(|at| half - at < 300)
            .unwrap_or(half);
        let end_words = end
            .iter()
            .position(u8::is_ascii_whitespace)
            .filter(|at| *at < 300)
            .unwrap_or(0);
        let (start, end) = (
            String::from_utf8_lossy(&start[..start_words]),
            String::from_utf8_lossy(&end[end_words..]),
        );
        let (start, end) = (
            start.trim_end_matches('\u{fffd}'),
            end.trim_start_matches(['\u{fffd}', '\n']),
        );
        format!("{start}\n[about {dropped} bytes left out; narrow the output to see them]\n{end}")
    }
}
