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

mod agent;
mod batch;
mod checks;
#[doc(hidden)]
pub mod cli;
mod config;
mod eval;
mod instructions;
mod mcp;
mod memory;
mod models;
mod policy;
mod repl;
mod sandbox;
mod secrets;
mod serve;
mod session;
mod setup;
mod sys;
mod tool;
mod tools;
mod trace;
mod types;
mod ui;
mod util;
mod workspace;

pub use agent::Agent;
pub use agent::check::{Check, Verdict};
pub use agent::turn::{Input, Turn};
pub use async_trait::async_trait;
pub use config::Options;
pub use policy::{Effect, Policy, Rights};
pub use secrets::Secrets;
pub use session::Session;
pub use tool::{CallContext, Exposure, FnTool, Output, Tool};
pub use types::context::{Context, Limits};
pub use types::event::{Approval, Decision, Event, Frontend, Silent};
pub use types::message::{
    CallStatus, Ending, Image, Message, Reply, Timing, ToolCall, ToolResult, Usage, User,
};
pub use types::model::{
    Delta, Failure, Model, ModelError, ModelInfo, Preamble, Request, Sink, ToolSpec,
};
pub use types::outcome::{CallSummary, Outcome, Status, Stop};
pub use workspace::Workspace;
pub use workspace::undo::Change;
