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

mod acp;
mod agent;
mod batch;
mod checks;
#[doc(hidden)]
pub mod cli;
mod config;
mod documents;
mod eval;
mod hooks;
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
pub use agent::hook::Hook;
pub use agent::turn::Turn;
pub use async_trait::async_trait;
pub use config::Options;
pub use secrets::{Masks, Scanned, Secrets};
pub use session::Session;
pub use session::scope::ScopeConfig;
pub use tool::function::FnTool;
pub use tool::{CallContext, Exposure, Output, Tool};
pub use types::context::{Budget, Context, Limits};
pub use types::effect::{Action, Effect, Kind};
pub use types::event::{Approval, Decision, Event, Frontend, Reason, Silent};
pub use types::input::Input;
pub use types::message::{CallStatus, Image, Message, ToolResult, User};
pub use types::model::{
    Delta, Failure, Model, ModelError, ModelInfo, Preamble, Profile, Request, Sink, ToolSpec,
};
pub use types::outcome::{CallSummary, Outcome, Status, Stop};
pub use types::reply::{Ending, Reply, Timing, ToolCall, Usage};
pub use types::rights::{Host, Right, Rights};
pub use workspace::Workspace;
pub use workspace::change::Change;
