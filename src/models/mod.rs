//! Implementations of `Model`.
//!
//! `http` asks a model at an endpoint, over one of the `wires`. When the server says no, `refusal` sorts the error
//! and `cures` changes the request if that may help. `retry`, `fallback` and `router` wrap any model.

mod cures;
pub mod fallback;
pub mod http;
#[cfg(feature = "local")]
pub mod local;
mod refusal;
pub mod retry;
pub mod router;
mod tagged;
mod wires;
mod wordings;

use reqwest::Url;

use crate::config::providers;
use crate::types::model::Request;
use crate::types::reply::Reply;
use wires::Outgoing;

/// The URL and body of the request that brought `reply`, unless it came from the embedded model.
pub fn request_behind(reply: &Reply, request: &Request) -> Option<(String, Vec<u8>)> {
    let url = reply.via.url.clone()?;
    let outgoing = Outgoing::new(request, &reply.model, &reply.via);
    Some((url, outgoing.body().ok()?))
}

/// The provider of `reply` as OpenTelemetry's conventions name it, and the server's host.
pub fn origin(reply: &Reply) -> (&'static str, Option<String>) {
    let Some(Ok(url)) = reply.via.url.as_deref().map(Url::parse) else {
        return ("local", None);
    };
    let provider = match &reply.via.provider {
        Some(name) => providers::find(name),
        None => providers::serving(&url),
    };
    let name = match provider {
        Some(provider) => provider.trace_name.unwrap_or(provider.name),
        None => "openai",
    };
    (name, url.host_str().map(str::to_owned))
}
