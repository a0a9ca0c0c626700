//! What passes between a session and its jail about one command.

use std::sync::Arc;

use anyhow::Result;
use tokio::process::Command;

use super::Access;
use super::plan::Plan;
use super::proxy::{Network, Refusals};
use super::session::Session;
use crate::sys::process::Setup;
use crate::workspace::survey::Findings;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    TwoStreams,
    OneStream,
    /// One stream, and it runs beside later commands.
    Job,
}

/// What a jail is given to confine one command.
pub struct Launch<'a> {
    pub session: &'a Session,
    pub plan: Arc<Plan>,
    pub access: &'a Access,
    pub mode: Mode,
    pub refusals: Refusals,
    /// Where the proxy listens, if there is one.
    pub proxy_port: Option<u16>,
}

/// What a jail gives back.
pub struct Confined {
    pub command: Command,
    pub setup: Setup,
    /// Runs once the command has started.
    pub on_start: Box<dyn FnOnce(u32) -> Result<()> + Send>,
    /// Runs once it has ended, and returns notes for the model.
    pub on_end: Box<dyn FnOnce() -> Vec<String> + Send + Sync>,
}

/// What is kept while a confined command runs.
pub struct Confinement {
    pub access: Access,
    pub plan: Arc<Plan>,
    /// The survey from before the command, if what has appeared by its end counts as its own.
    pub before: Option<Findings>,
    pub refusals: Refusals,
    pub _network: Network,
    pub on_end: Option<Box<dyn FnOnce() -> Vec<String> + Send + Sync>>,
}
