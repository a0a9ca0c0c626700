//! What a program printed, in bounded memory however much that is.

use tokio::io::{AsyncRead, AsyncReadExt};

pub struct Finished {
    /// `None` when it was stopped at the time limit.
    pub status: Option<i32>,
    /// Both streams, if the program was started with them as one.
    pub stdout: String,
    pub stderr: String,
    /// What the sandbox stopped, ended or did not save.
    pub notes: Vec<String>,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    /// The output and how the program ended, as a model is told.
    pub fn report(&self) -> String {
        let mut parts = vec![self.stdout.trim_end().to_owned()];
        if !self.stderr.trim().is_empty() {
            parts.push(format!("[stderr]\n{}", self.stderr.trim_end()));
        }
        parts.push(match self.status {
            Some(code) => format!("[exit status {code}]"),
            None => "[timed out and was stopped]".into(),
        });
        parts.extend(self.notes.iter().map(|note| format!("[{note}]")));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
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
            let middle = self.half..self.kept.len() - self.half;
            self.dropped += self.kept.drain(middle).len();
        }
    }

    pub fn into_text(self) -> String {
        self.into_text_with("narrow the output to see them")
    }

    /// `advice` says how to see the bytes that are left out.
    pub(super) fn into_text_with(mut self, advice: &str) -> String {
        self.drop_middle(self.half * 2);
        if self.dropped == 0 {
            return String::from_utf8_lossy(&self.kept).into_owned();
        }
        // Whole words only: half a key would no longer be recognised as a secret.
        let (mut start, mut end) = self.kept.split_at(self.half);
        if let Some(space) = start.iter().rposition(u8::is_ascii_whitespace)
            && start.len() - space < 300
        {
            start = &start[..space];
        }
        if let Some(space) = end.iter().take(300).position(u8::is_ascii_whitespace) {
            end = &end[space..];
        }
        format!(
            "{}\n[about {} bytes left out; {advice}]\n{}",
            String::from_utf8_lossy(start).trim_end_matches('\u{fffd}'),
            self.dropped,
            String::from_utf8_lossy(end).trim_start_matches(['\u{fffd}', '\n'])
        )
    }
}
