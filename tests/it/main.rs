//! Tests through the binary, against a scripted endpoint on loopback. One test binary, because linking is slow.

mod acp;
mod approvals;
mod automation;
mod batch;
mod builtin_tools;
mod context_window;
mod docs;
mod documents;
#[cfg(feature = "local")]
mod embedded;
mod eval;
mod extensions;
mod files;
mod folding;
mod habits;
mod hooks;
mod library;
mod mcp;
mod memory;
mod own_tools;
mod providers;
mod repl;
mod running;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
mod serve;
mod sessions;
mod settings;
mod situation;
mod structure;
mod support;
mod terminal;
mod thinking;
mod traces;
mod undo;
mod wire;
