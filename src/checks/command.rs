//! `--check COMMAND`: the user's own command judges the work.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::agent::check::{Check, Verdict};
use crate::agent::turn::Turn;
use crate::policy::Effect;
use crate::sandbox::output::Finished;
use crate::tool::CallContext;
use crate::types::outcome::Stop;

const NOT_FOUND: i32 = 127;
const TIME_LIMIT: Duration = Duration::from_secs(1_800);

pub struct Command(pub String);

impl Command {
    /// Runs it in the sandbox with the run's rights, and with the answer as its input.
    pub async fn run(&self, answer: &str, cx: &CallContext) -> Result<Finished> {
        cx.permit(
            "shell",
            &serde_json::Value::Null,
            &Effect::Command {
                text: self.0.clone(),
                wants: None,
            },
        )
        .await?;
        let (sandbox, access) = (&cx.policy.sandbox, cx.policy.access(None));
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
        turn.session.journal.note_outside_content();
        Ok(Verdict::Revise(format!(
            "The check `{}` fails. Fix the cause, then answer again. Its output:\n{}",
            self.0,
            finished.report()
        )))
    }
}
