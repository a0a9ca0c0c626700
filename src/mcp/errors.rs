//! The failures of a server that callers treat in their own way.

use std::fmt;

use crate::util::text;

/// The server wants a login, with this `WWW-Authenticate` challenge.
#[derive(Debug)]
pub struct NeedsLogin {
    pub server: String,
    pub challenge: Option<String>,
}

impl fmt::Display for NeedsLogin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "it wants a login; run `agent mcp login {}`", self.server)
    }
}

impl std::error::Error for NeedsLogin {}

/// The server did not start, or list its tools, in time.
#[derive(Debug)]
pub struct TooSlow(pub String);

impl fmt::Display for TooSlow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TooSlow {}

/// The root cause, without the names of Rust types that rmcp puts before it.
pub fn cause_of(error: impl Into<anyhow::Error>) -> String {
    let cause = error.into().root_cause().to_string();
    let without_types = cause
        .split_once(">] error: ")
        .map_or(cause.as_str(), |(_, rest)| rest);
    text::one_line(without_types, 300)
}
