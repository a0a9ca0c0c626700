//! Implementations of `Model`: the wire to an endpoint, and the wrappers around any model.

pub mod fallback;
#[cfg(feature = "local")]
pub mod local;
pub mod openai;
pub mod retry;
pub mod router;
pub mod tagged;
