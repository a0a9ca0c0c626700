//! Small helpers that know nothing of agents.

pub mod disk;
pub mod json;
pub mod net;
pub mod panics;
pub mod schema;
pub mod sync;
pub mod template;
#[cfg(test)]
pub mod testing;
pub mod text;
mod tls;
