//! Sends a request and feeds its answer, streamed or whole, to an assembler, within limits of size and silence.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::{RequestBuilder, Response};
use sse_stream::SseByteStream;

use super::surrogates::{self, Mender};
use crate::models::refusal::{Refusal, ServerError};
use crate::models::wires::{Assembled, Assembler, Flow};
use crate::types::model::{Delta, Sink};
use crate::util::net;

const LARGEST_REPLY_MB: usize = 32;
const LARGEST_REPLY: usize = LARGEST_REPLY_MB << 20;
const FIRST_NOTICE: Duration = Duration::from_secs(20);
/// How long the end of the body may lag behind the end of the reply. Reading it keeps the connection.
const DRAIN: Duration = Duration::from_millis(100);

/// A request to send.
pub struct Post {
    pub request: RequestBuilder,
    /// It may go over a kept connection, which the server may close just as we use it.
    pub follows_another: bool,
}

pub async fn read(
    post: Post,
    assembler: Box<dyn Assembler + '_>,
    stall_timeout: Duration,
    sink: Sink<'_>,
) -> Result<Assembled, Refusal> {
    let progress = AtomicUsize::new(0);
    tokio::select! {
        biased;
        reply = receive(post, assembler, &progress, sink) => reply,
        () = stalled(&progress, stall_timeout, sink) => Err(Refusal::transient(format!(
            "the reply stalled for {} s; a slow model needs a higher stall_timeout_s",
            stall_timeout.as_secs_f64()
        ))),
    }
}

/// Returns once `progress` has stood still for `limit`. Meanwhile it shows the user how long the wait has been.
async fn stalled(progress: &AtomicUsize, limit: Duration, sink: Sink<'_>) {
    let tick = (limit / 4).min(Duration::from_secs(1));
    let mut seen = 0;
    let mut silence = Duration::ZERO;
    let mut next_notice = FIRST_NOTICE;
    while silence < limit {
        tokio::time::sleep(tick).await;
        silence += tick;
        if seen != progress.load(Relaxed) {
            seen = progress.load(Relaxed);
            silence = Duration::ZERO;
            next_notice = FIRST_NOTICE;
        } else if silence >= next_notice {
            let seconds = silence.as_secs();
            sink(Delta::Notice(&format!(
                "nothing from the model for {seconds} s; it may be thinking, so it gets up to {} s",
                limit.as_secs()
            )));
            next_notice = Duration::from_secs((seconds / 60 + 1) * 60);
        }
    }
}

async fn send(post: Post) -> Result<Response, Refusal> {
    let copy = post.request.try_clone();
    let response = match (post.request.send().await, copy) {
        (Err(error), Some(copy)) if post.follows_another && !error.is_connect() => {
            log::debug!("the kept connection was closed; sending again");
            copy.send().await?
        }
        (sent, _) => sent?,
    };
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(ServerError::of_response(response).await.into())
    }
}

async fn receive(
    post: Post,
    mut assembler: Box<dyn Assembler + '_>,
    progress: &AtomicUsize,
    sink: Sink<'_>,
) -> Result<Assembled, Refusal> {
    let mut response = send(post).await?;
    let first = loop {
        match response.chunk().await? {
            Some(bytes) if bytes.trim_ascii().is_empty() => {}
            Some(bytes) => break bytes,
            None => return Err(Refusal::transient("the server sent an empty reply")),
        }
    };
    // The content type is often wrong, so the first character decides.
    match first.trim_ascii_start()[0] {
        b'<' => {
            let words = "this is a web page, not an API";
            return Err(ServerError::in_body(words.into(), 404).into());
        }
        b'{' | b'[' => take_whole(first, response, &mut *assembler, sink).await?,
        _ => take_events(first, response, &mut *assembler, progress, sink).await?,
    }
    assembler.finish(sink)
}

async fn take_whole(
    first: Bytes,
    response: Response,
    assembler: &mut dyn Assembler,
    sink: Sink<'_>,
) -> Result<(), Refusal> {
    let rest = net::read_body(response, LARGEST_REPLY_MB).await?;
    let whole = String::from_utf8_lossy(&[&first[..], &rest].concat()).into_owned();
    match assembler.take(&surrogates::replaced(whole), sink) {
        Ok(_) => Ok(()),
        // With no stream begun, an error that names no status is about the request.
        Err(Refusal::Server(error)) => Err(ServerError::in_body(error.body, 400).into()),
        Err(other) => Err(other),
    }
}

async fn take_events(
    first: Bytes,
    response: Response,
    assembler: &mut dyn Assembler,
    progress: &AtomicUsize,
    sink: Sink<'_>,
) -> Result<(), Refusal> {
    // An event that never ends would fill the memory before the assembler saw it.
    let bytes_since_progress = AtomicUsize::new(0);
    let within_limit = |piece: &reqwest::Result<Bytes>| {
        let length = piece.as_ref().map_or(0, Bytes::len);
        std::future::ready(bytes_since_progress.fetch_add(length, Relaxed) <= LARGEST_REPLY)
    };
    // The closing blank line ends a last event that the server left open.
    let bytes = stream::iter([Ok(first)])
        .chain(response.bytes_stream())
        .chain(stream::iter([Ok(Bytes::from("\n\n"))]));
    let mut events = std::pin::pin!(SseByteStream::new(bytes.take_while(within_limit)));
    let mut mender = Mender::default();
    while let Some(Ok(event)) = events.next().await {
        let data = event.data.unwrap_or_default();
        if data.trim().is_empty() || event.event.as_deref() == Some("ping") {
            continue;
        }
        for data in mender.mend(data).into_iter().flatten() {
            if assembler.take(&data, sink)? == Flow::Done {
                let _ = tokio::time::timeout(DRAIN, events.count()).await;
                return Ok(());
            }
        }
        let size = assembler.size();
        if size > LARGEST_REPLY {
            return Err(net::too_large(LARGEST_REPLY_MB).into());
        }
        if progress.swap(size, Relaxed) != size {
            bytes_since_progress.store(0, Relaxed);
        }
    }
    if bytes_since_progress.load(Relaxed) > LARGEST_REPLY {
        return Err(net::too_large(LARGEST_REPLY_MB).into());
    }
    if let Some(data) = mender.flush() {
        assembler.take(&data, sink)?;
    }
    if assembler.has_ending() {
        Ok(())
    } else {
        Err(Refusal::transient("the reply broke off before its end"))
    }
}
