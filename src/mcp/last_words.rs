//! The end of what a server has written to standard error, which is where one that dies says why.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio_util::sync::CancellationToken;

use crate::util::sync::Locked;

const KEPT_BYTES: usize = 2_000;
/// The news of a server's death can arrive before what it wrote.
const LAST_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct LastWords {
    kept: Arc<Mutex<Vec<u8>>>,
    ended: CancellationToken,
}

impl LastWords {
    /// Reads for as long as the server runs, which a full pipe would otherwise stop.
    pub fn listen(mut stderr: ChildStderr) -> Self {
        let words = Self::default();
        let listener = words.clone();
        tokio::spawn(async move {
            let mut chunk = vec![0; 8_192];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                listener.keep(&chunk[..length]);
            }
            listener.ended.cancel();
        });
        words
    }

    fn keep(&self, bytes: &[u8]) {
        let mut kept = self.kept.locked();
        kept.extend_from_slice(bytes);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        if excess > 0 {
            // Whole lines go, since the second half of a secret would not be recognised.
            let rest_of_line = kept[excess..kept.len() - 1]
                .iter()
                .position(|byte| *byte == b'\n');
            kept.drain(..excess + rest_of_line.unwrap_or(0));
        }
    }

    /// `None` if it wrote nothing.
    pub async fn text(&self) -> Option<String> {
        let _ = tokio::time::timeout(LAST_WAIT, self.ended.cancelled()).await;
        let text = String::from_utf8_lossy(&self.kept.locked())
            .trim()
            .to_owned();
        (!text.is_empty()).then_some(text)
    }
}
