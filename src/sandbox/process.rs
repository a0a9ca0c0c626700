//! A running program: reading it to its end, and what is done and said afterwards.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{join3, maybe_done};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};

use super::confinement::Confinement;
use super::log_file::LongOutput;
use super::output::{Ends, Finished};

use super::session::Session;
use super::{bounds, hints};
use crate::sys::process::{self, Lifeline, Setup};
use crate::util::sync::Locked;

/// A process that could not be ended, as can happen on macOS, may hold the pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// A running program. Dropping it ends the program and all that it started.
pub struct Process {
    pub child: Child,
    pub(super) lifeline: Arc<Lifeline>,
    pub(super) confinement: Option<Confinement>,
    session: Option<Arc<Session>>,
    notes: Vec<String>,
}

/// Starts one of the user's own programs. It is not confined, but it ends with its handle.
pub fn spawn_unconfined(command: Command) -> Result<Process> {
    Process::start(command, Setup::default(), None)
}

impl Process {
    pub(super) fn start(
        command: Command,
        setup: Setup,
        session: Option<Arc<Session>>,
    ) -> Result<Self> {
        let program = command.as_std().get_program().to_owned();
        let (child, lifeline) = process::spawn(command, setup)
            .with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Self {
            child,
            lifeline: Arc::new(lifeline),
            confinement: None,
            session,
            notes: Vec::new(),
        })
    }

    /// Feeds it `input` and waits for its end. Of each stream, `keep` bytes from the start and the end are kept.
    pub async fn finish(
        mut self,
        input: &[u8],
        timeout: Duration,
        keep: usize,
    ) -> Result<Finished> {
        let mut stdout = Ends::new(keep);
        let mut stderr = Ends::new(keep);
        let exchange = join3(
            feed(self.child.stdin.take(), input),
            stdout.read(self.child.stdout.take()),
            stderr.read(self.child.stderr.take()),
        );
        let status = self.wait(exchange, timeout).await?;
        self.end(status, stdout.into_text(), stderr.into_text())
            .await
    }

    /// `finish` for a process with one stream. `show` gets each piece as it comes, and output that is longer than
    /// `keep` is also put in a file.
    pub async fn follow(
        mut self,
        input: &[u8],
        timeout: Duration,
        keep: usize,
        mut show: impl FnMut(&[u8]) + Send,
    ) -> Result<Finished> {
        let mut output = LongOutput::new(self.session.clone(), keep);
        let take = |piece: &[u8]| {
            output.push(piece);
            show(piece);
        };
        let status = self.stream(input, timeout, take).await?;
        self.end(status, output.take_text(), String::new()).await
    }

    /// Hands its output to `take` until it ends, and returns its status.
    pub(super) async fn stream(
        &mut self,
        input: &[u8],
        timeout: Duration,
        mut take: impl FnMut(&[u8]),
    ) -> Result<Option<i32>> {
        let mut stdout = self.child.stdout.take().context("it has no output")?;
        let feeding = feed(self.child.stdin.take(), input);
        let reading = async move {
            let mut piece = Vec::with_capacity(32 << 10);
            while stdout.read_buf(&mut piece).await.is_ok_and(|read| read > 0) {
                take(&piece);
                piece.clear();
            }
        };
        let exchange = futures_util::future::join(feeding, reading);
        self.wait(exchange, timeout).await
    }

    /// Drives `exchange` until the program ends or is stopped. `None` when its time ran out.
    async fn wait(&mut self, exchange: impl Future, timeout: Duration) -> Result<Option<i32>> {
        let mut exchange = pin!(maybe_done(exchange));
        let reaper = self.child.id().unwrap_or_default();
        let watched = match self.confinement {
            Some(_) => self.session.as_deref(),
            None => None,
        };
        let keep_exchanging = async {
            exchange.as_mut().await;
            std::future::pending().await
        };
        let mut timed_out = false;
        tokio::select! {
            _ = self.child.wait() => {}
            () = keep_exchanging => {}
            () = tokio::time::sleep(timeout) => timed_out = true,
            excess = bounds::exceeded(watched, reaper) => self.notes.push(excess),
        }
        self.lifeline.cut();
        let ending = futures_util::future::join(self.child.wait(), exchange);
        let _ = tokio::time::timeout(LAST_OUTPUT, ending).await;
        if timed_out {
            return Ok(None);
        }
        let exit = self.child.try_wait()?;
        Ok(Some(exit.and_then(|exit| exit.code()).unwrap_or(128)))
    }

    /// After a command that could write, the workspace is surveyed again, which must not hold up other sessions.
    async fn end(self, status: Option<i32>, stdout: String, stderr: String) -> Result<Finished> {
        if self
            .confinement
            .as_ref()
            .is_some_and(|confinement| confinement.before.is_some())
        {
            return Ok(
                tokio::task::spawn_blocking(move || self.conclude(status, stdout, stderr)).await?,
            );
        }
        Ok(self.conclude(status, stdout, stderr))
    }

    pub(super) fn conclude(
        mut self,
        status: Option<i32>,
        stdout: String,
        stderr: String,
    ) -> Finished {
        let mut finished = Finished {
            status,
            stdout,
            stderr,
            notes: std::mem::take(&mut self.notes),
        };
        finished.notes.extend(self.lifeline.notes());
        if let (Some(session), Some(confinement)) = (&self.session, &mut self.confinement) {
            if let Some(on_end) = confinement.on_end.take() {
                finished.notes.extend(on_end());
            }
            if let Some(before) = &confinement.before {
                let config = &session.config;
                // If this fails, the files stay hidden, which is the safe side.
                let _ = config
                    .survey
                    .locked()
                    .note_made_by_command(&config.workspace, before);
            }
            let hints = hints::explain(session, confinement, &finished);
            finished.notes.extend(hints);
        }
        finished.notes.dedup();
        finished
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.lifeline.cut();
    }
}

async fn feed(stdin: Option<ChildStdin>, input: &[u8]) {
    if let Some(mut stdin) = stdin {
        // A program need not read its input.
        let _ = stdin.write_all(input).await;
    }
}
