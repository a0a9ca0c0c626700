//! `--check COMMAND`: the user's own command judges the work.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::agent::check::{Check, Verdict};
use crate::agent::turn::Turn;
use crate::sandbox::output::Finished;
use crate::session::state::Update;
use crate::tool::CallContext;
use crate::types::outcome::Stop;

const NOT_FOUND: i32 = 127;
const TIME_LIMIT: Duration = Duration::from_secs(1_800);

pub struct Command(String);

impl Command {
    pub fn new(command: &str) -> Self {
        Self(command.to_owned())
    }

    /// Runs it in the sandbox with the run's rights, and with the answer as its input.
    pub async fn run(&self, answer: &str, cx: &CallContext) -> Result<Finished> {
        let cx = &cx.for_command(&self.0);
        cx.permit(&cx.effect).await?;
        let (sandbox, access) = (&cx.scope.sandbox, cx.access(&[]));
        let mut command = sandbox.shell(&self.0, access);
        command.stdin(std::process::Stdio::piped());
        sandbox
            .spawn(command, access)
            .await?
            .finish(answer.as_bytes(), TIME_LIMIT, cx.result_limit / 2)
            .await
    }
}

#[async_trait]
impl Check for Command {
    fn can_run(&self, cx: &CallContext) -> Result<(), Stop> {
        let effect = crate::types::effect::Effect::command(&self.0);
        match crate::policy::judge("shell", &effect, &cx.scope, &cx.run) {
            crate::policy::Verdict::Ask(rights, _) if !cx.run.frontend.is_attended() => {
                Err(Stop::Error(format!(
                    "--check could not run here without `--allow {rights}`, and no one is there to ask; `agent doctor` says why"
                )))
            }
            _ => Ok(()),
        }
    }

    fn describe(&self) -> Option<String> {
        Some(format!("After your answer, this must pass: {}", self.0))
    }

    /// The bound on steps ends it.
    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        let finished = self
            .run(answer, &turn.call_context())
            .await
            .map_err(|error| error.context("--check could not run"))?;
        if finished.succeeded() {
            return Ok(Verdict::Accept(answer.to_owned()));
        }
        // The model has had its chance to make the missing program.
        if finished.status == Some(NOT_FOUND) && round >= 2 {
            return Err(Stop::Error(format!(
                "--check cannot be run: {}",
                finished.stderr.trim()
            )));
        }
        turn.scope.journal.update(Update::ReadOutsideContent);
        Ok(Verdict::Revise(format!(
            "The check `{}` fails. Fix the cause, then answer again. Its output:\n{}",
            self.0,
            finished.report()
        )))
    }
}
