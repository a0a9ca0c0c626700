//! Tests through the binary, against a scripted endpoint on loopback. One test binary, because linking is slow.

mod approvals;
mod automation;
mod builtin_tools;
mod context_window;
mod docs;
#[cfg(feature = "local")]
mod embedded;
mod files;
mod library;
mod mcp;
mod memory;
mod own_tools;
mod repl;
mod running;
#[cfg(target_os = "linux")]
mod sandbox;
mod serve;
mod sessions;
mod settings;
mod structure;
mod support;
mod thinking;
mod traces;
mod wire;
