//! Sends a request and feeds its answer, streamed or whole, to an assembler, within limits of size and silence.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::{RequestBuilder, Response};
use sse_stream::SseByteStream;

use super::errors::Refusal;
use crate::types::model::{Delta, Sink};
use crate::types::reply::Reply;
use crate::util::net;

const LARGEST_REPLY_MB: usize = 32;
const SILENCE_NOTICE: Duration = Duration::from_secs(20);
/// How long the end of the body may lag behind the end of the reply. Reading it keeps the connection.
const DRAIN: Duration = Duration::from_millis(100);

pub trait Assemble: Send {
    /// Takes one event's data, or a whole JSON reply. True when nothing more is to come.
    fn take(&mut self, data: &str, sink: Sink) -> Result<bool, Refusal>;

    /// The bytes of content so far. Keep-alives add none.
    fn size(&self) -> usize;

    /// Whether the model has said why it stopped.
    fn has_ending(&self) -> bool;

    fn finish(self, sink: Sink) -> Result<Reply, Refusal>;
}

pub async fn read(
    post: Post,
    assembler: impl Assemble,
    stall: Duration,
    sink: Sink<'_>,
) -> Result<Reply, Refusal> {
    let progress = AtomicUsize::new(0);
    tokio::select! {
        biased;
        reply = receive(post, assembler, &progress, sink) => reply,
        () = stalled(&progress, stall, sink) => {
            Err(Refusal::transient(format!("the reply stalled for {} s; a slow model needs a higher stall_timeout_s", stall.as_secs_f64())))
        }
    }
}

async fn stalled(progress: &AtomicUsize, limit: Duration, sink: Sink<'_>) {
    let tick = (limit / 4).min(Duration::from_secs(1));
    let (mut seen, mut silence, mut next_notice) = (0, Duration::ZERO, SILENCE_NOTICE);
    while silence < limit {
        tokio::time::sleep(tick).await;
        silence += tick;
        if seen != progress.load(Relaxed) {
            (seen, silence, next_notice) = (progress.load(Relaxed), Duration::ZERO, SILENCE_NOTICE);
        } else if silence >= next_notice {
            sink(Delta::Notice(&format!(
                "nothing from the model for {} s; still waiting",
                silence.as_secs()
            )));
            next_notice += SILENCE_NOTICE * 2;
        }
    }
}

/// A request to send.
pub struct Post {
    pub request: RequestBuilder,
    /// It may go over a kept connection, which the server may close just as we use it.
    pub follows_another: bool,
}

async fn send(post: Post) -> Result<Response, Refusal> {
    let again = post.request.try_clone().filter(|_| post.follows_another);
    let response = match (post.request.send().await, again) {
        (Err(error), Some(again)) if !error.is_connect() => again.send().await?,
        (sent, _) => sent?,
    };
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(Refusal::of_response(response).await)
    }
}

async fn receive(
    post: Post,
    mut assembler: impl Assemble,
    progress: &AtomicUsize,
    sink: Sink<'_>,
) -> Result<Reply, Refusal> {
    let mut response = send(post).await?;
    // The content type is often wrong, so the first character decides.
    let first = loop {
        match response.chunk().await? {
            Some(bytes) if bytes.trim_ascii().is_empty() => {}
            Some(bytes) => break bytes,
            None => return Err(Refusal::transient("the server sent an empty reply")),
        }
    };
    match first.trim_ascii_start()[0] {
        b'<' => {
            return Err(Refusal::in_body(
                "this is a web page, not an API".into(),
                404,
            ));
        }
        b'{' | b'[' => {
            let rest = net::read_body(response, LARGEST_REPLY_MB).await?;
            let whole = String::from_utf8_lossy(&[&first[..], &rest].concat()).into_owned();
            assembler
                .take(&whole, sink)
                .map_err(|refusal| match refusal {
                    // With no stream begun, an error that names no status is about the request.
                    Refusal::Status { body, .. } => Refusal::in_body(body, 400),
                    other => other,
                })?;
            return assembler.finish(sink);
        }
        _ => {}
    }
    let since_event = AtomicUsize::new(0);
    // The closing blank line ends a last event that the server left open.
    let bytes = stream::iter([Ok(first)])
        .chain(response.bytes_stream())
        .chain(stream::iter([Ok(Bytes::from("\n\n"))]));
    let within_limit = |piece: &reqwest::Result<Bytes>| {
        std::future::ready(
            since_event.fetch_add(piece.as_ref().map_or(0, Bytes::len), Relaxed)
                <= LARGEST_REPLY_MB << 20,
        )
    };
    let mut events = std::pin::pin!(SseByteStream::new(bytes.take_while(within_limit)));
    while let Some(Ok(event)) = events.next().await {
        let data = event.data.unwrap_or_default();
        let done = !data.trim().is_empty()
            && event.event.as_deref() != Some("ping")
            && assembler.take(&data, sink)?;
        if assembler.size() > LARGEST_REPLY_MB << 20 {
            return Err(net::too_large(LARGEST_REPLY_MB).into());
        }
        if progress.swap(assembler.size(), Relaxed) != assembler.size() {
            since_event.store(0, Relaxed);
        }
        if done {
            let _ = tokio::time::timeout(DRAIN, events.count()).await;
            return assembler.finish(sink);
        }
    }
    if since_event.load(Relaxed) > LARGEST_REPLY_MB << 20 {
        return Err(net::too_large(LARGEST_REPLY_MB).into());
    }
    if assembler.has_ending() {
        assembler.finish(sink)
    } else {
        Err(Refusal::transient("the reply broke off before its end"))
    }
}
