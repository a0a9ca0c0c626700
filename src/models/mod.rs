//! Implementations of `Model`: the wire to an endpoint, and the wrappers around any model.

pub mod fallback;
#[cfg(feature = "local")]
pub mod local;
pub mod openai;
pub mod retry;
pub mod router;
pub mod tagged;

pub use openai::request_behind;

/// The provider and the host that wrote `reply`.
pub fn origin(reply: &crate::types::reply::Reply) -> (&'static str, Option<String>) {
    let Some(url) = reply.via["url"]
        .as_str()
        .and_then(|url| reqwest::Url::parse(url).ok())
    else {
        return ("local", None);
    };
    let provider =
        crate::config::providers::serving(&url).map_or("openai", |provider| provider.name);
    (provider, url.host_str().map(str::to_owned))
}
