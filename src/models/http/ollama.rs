//! Ollama drops the input that exceeds its window, with no error. Only its count of input tokens gives that away.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::HttpModel;
use crate::types::model::{Delta, Failure, ModelError, Request, Sink};
use crate::types::reply::Reply;
use crate::util::net;
use crate::util::sync::Locked;

const WAY_OUT: &str = "start it with a larger OLLAMA_CONTEXT_LENGTH";
const DEFAULT_WINDOW: usize = 4096;

impl HttpModel {
    /// An error if Ollama itself confirms that the input was cut. A mere suspicion is a warning.
    pub(super) async fn check_for_dropped_input(
        &self,
        reply: &Reply,
        request: &Request<'_>,
        sink: Sink<'_>,
    ) -> Option<ModelError> {
        let counted = reply.usage.input_tokens as usize;
        let sent = reply.via.sent_tokens?;
        // A count below the preamble's is a placeholder, and one with a cached part may leave that part out.
        let believable =
            counted >= (request.preamble.tokens() / 2).max(256) && reply.usage.cached_tokens == 0;
        let window_was_stated = self.endpoint.window.is_some();
        if window_was_stated || !believable || !self.may_be_ollama() || !looks_cut(counted, sent) {
            return None;
        }
        log::debug!("the server counted {counted} tokens where we estimate {sent}");
        let counts = format!("the server read only {counted} of about {sent} tokens");
        if let Some(window) = self.window_of_loaded_model(&reply.model).await {
            self.learned.locked().window = Some(window);
            if counted.abs_diff(window) <= 1 {
                return Some(Failure::Overflow.because(format!("{counts}; {WAY_OUT}")));
            }
            if sent <= window {
                return None;
            }
        }
        sink(Delta::Warning(&format!(
            "{counts}, so the model may not have seen all of the input. If it is Ollama, {WAY_OUT}; \
            if nothing was lost, set context_window"
        )));
        None
    }

    fn may_be_ollama(&self) -> bool {
        let address = net::literal_address(&self.endpoint.base_url);
        self.endpoint.key.is_none() || address.is_some_and(net::is_private)
    }

    /// The window that Ollama gave a model when it loaded it.
    pub(super) async fn window_of_loaded_model(&self, model: &str) -> Option<usize> {
        let url = self.endpoint.base_url.join("/api/ps").ok()?;
        let request = self.request(Method::GET, &url, &self.via()).ok()?;
        let response = request.timeout(Duration::from_secs(2)).send().await.ok()?;
        let body = net::read_body(response, 1).await.ok()?;
        let loaded: Value = serde_json::from_slice(&body).ok()?;
        let with_tag = format!("{model}:latest");
        let ours = loaded["models"]
            .as_array()?
            .iter()
            .find(|entry| entry["name"] == model || entry["name"] == with_tag)?;
        let window = ours["context_length"].as_u64()? as usize;
        (window >= 512).then_some(window)
    }
}

/// One long message is cut at the window, which is a power of two. Of many messages, whole ones are dropped.
fn looks_cut(counted: usize, sent: usize) -> bool {
    let fills_a_window = counted >= 2047 && counted.next_power_of_two() - counted <= 1;
    let far_too_few = counted <= DEFAULT_WINDOW && sent > DEFAULT_WINDOW.max(counted * 2);
    (fills_a_window && sent > counted + counted / 10) || far_too_few
}

#[cfg(test)]
mod tests {
    use super::looks_cut;

    #[test]
    fn a_count_near_the_estimate_raises_no_suspicion() {
        for sent in (300..200_000).step_by(7) {
            assert!(!looks_cut(sent, sent) && !looks_cut(sent * 19 / 20, sent));
        }
        assert!(looks_cut(4096, 9000) && looks_cut(1500, 9000));
    }
}
