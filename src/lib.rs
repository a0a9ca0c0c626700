//! An agent for the shell, as a library: a bounded loop that asks a model, runs its tool calls behind one gate,
//! and stops at an answer.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! let agent = agent::Agent::from_environment(agent::Options::default()).await?;
//! println!("{}", agent.ask("What is 123*456?").await?);
//! # Ok(()) }
//! ```
#![deny(missing_docs, clippy::print_stdout, clippy::print_stderr)]

// A module imports only from the groups below its own, and from its own group.

// Front ends.
#[doc(hidden)]
pub mod cli;
mod repl;
mod serve;

// Work that front ends share.
mod batch;
mod eval;
mod ui;

// Assembly.
mod setup;

// Features.
mod checks;
mod instructions;
#[cfg(feature = "local")]
mod local;
mod mcp;
mod memory;
mod models;
mod tools;
mod trace;

// The loop, and the settings.
mod agent;
mod config;

// Vocabulary.
mod context;
mod event;
mod message;
mod model;
mod outcome;
mod policy;
mod registry;
mod session;
mod tool;

// Leaves, which know nothing of agents.
mod disk;
mod json;
mod net;
mod redact;
mod sandbox;
mod schema;
mod signals;
mod sync;
mod template;
mod text;
mod workspace;

pub use agent::Agent;
pub use agent::check::{Check, Verdict};
pub use agent::turn::{Input, Turn};
pub use async_trait::async_trait;
pub use config::Options;
pub use context::{Context, Limits};
pub use event::{Approval, Decision, Event, Frontend, Silent};
pub use message::{CallStatus, Ending, Image, Message, Reply, Timing, ToolCall, ToolResult, Usage, User};
pub use model::{Delta, Failure, Model, ModelError, ModelInfo, Preamble, Request, Sink, ToolSpec};
pub use outcome::{CallSummary, Outcome, Status, Stop};
pub use policy::{Effect, Policy, Rights};
pub use redact::Secrets;
pub use session::Session;
pub use tool::{CallContext, Exposure, FnTool, Output, Tool};
pub use workspace::Workspace;
pub use workspace::undo::Change;
