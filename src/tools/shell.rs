//! `shell`: a command inside the sandbox.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::jobs;
use crate::sandbox::{Access, JobState};
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::event::Event;
use crate::types::model::ToolSpec;
use crate::types::rights::Right;

const DEFAULT_SECONDS: f64 = 120.0;
const MOST_SECONDS: f64 = 3_600.0;
/// Long enough for a server to say that it listens, or that its port is taken.
const FIRST_OUTPUT_OF_A_JOB: Duration = Duration::from_secs(1);

pub struct Shell;

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "command": "string",
            "timeout_s": "number",
            "background": "boolean",
            "needs": {"type": "string", "description": "rights to ask for, as in write,net:HOST"},
        });
        let description =
            "Run a bash command in a sandbox, with no stdin. Use for git, tests and programs.";
        ToolSpec::new(
            "shell",
            description,
            super::parameters(properties, &["command"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn effect(&self, arguments: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Command {
            text: super::text(arguments, "command")?.to_owned(),
            wants: parse_needs(super::optional_text(arguments, "needs").unwrap_or_default())?,
            background: arguments["background"] == true,
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let Effect::Command {
            text,
            wants,
            background,
        } = &*cx.effect
        else {
            bail!("this is no command")
        };
        let access = cx.access(wants);
        if *background {
            return start_job(text, &access, cx).await;
        }
        let seconds = arguments["timeout_s"]
            .as_f64()
            .filter(|seconds| *seconds > 0.0);
        let seconds = seconds.unwrap_or(DEFAULT_SECONDS).min(MOST_SECONDS);
        let sandbox = &cx.scope.sandbox;
        let process = sandbox
            .spawn_ordered(sandbox.shell(text, &access), access)
            .await?;
        let mut live = LiveOutput::new(cx);
        let limit = Duration::from_secs_f64(seconds);
        let finished = process
            .follow(b"", limit, kept_output(cx), |piece| live.push(piece))
            .await?;
        live.finish();

        let mut report = finished.report();
        if finished.status.is_none() {
            report +=
                &format!("\n[the limit was {seconds} s; raise timeout_s, or use `background`]");
        }
        let tried_to_kill = text.contains("kill") && report.contains("not permitted");
        if tried_to_kill && !sandbox.jobs().is_empty() {
            report += "\n[a command cannot signal a job; stop it with `job`]";
        }
        ensure!(finished.succeeded(), "the command failed\n{report}");
        Ok(report.into())
    }
}

/// It leaves room in a result for the status and the notes.
fn kept_output(cx: &CallContext) -> usize {
    cx.result_limit / 2
}

fn parse_needs(needs: &str) -> Result<Vec<Right>> {
    let mut rights = Vec::new();
    for word in needs.split([',', ' ']).filter(|word| !word.is_empty()) {
        match word.parse()? {
            Right::Tool(_) => bail!(
                "`{word}` is no right; `needs` takes read, write, net:HOST, net, secrets or all"
            ),
            right => rights.push(right),
        }
    }
    Ok(rights)
}

async fn start_job(script: &str, access: &Access, cx: &CallContext) -> Result<Output> {
    let sandbox = &cx.scope.sandbox;
    let id = sandbox.start_job(script, access, kept_output(cx)).await?;
    let (state, report) = sandbox.read_job(id, FIRST_OUTPUT_OF_A_JOB).await?;
    match state {
        JobState::Running => cx.offer_tool(jobs::NAME),
        JobState::Exited(0) => {}
        _ => bail!("the command failed\n{report}"),
    }
    Ok(report.into())
}

/// Passes a command's output to the front end as it comes. It goes by whole lines, so no secret is cut in two.
struct LiveOutput<'a> {
    cx: &'a CallContext,
    pending: Vec<u8>,
    /// How much has been shown since `since`.
    shown: usize,
    since: Instant,
}

impl<'a> LiveOutput<'a> {
    /// No one reads faster than this many bytes a second, and a flood would only slow the command down.
    const MOST_A_SECOND: usize = 128 << 10;
    const LONGEST_LINE: usize = 16 << 10;

    fn new(cx: &'a CallContext) -> Self {
        Self {
            cx,
            pending: Vec::new(),
            shown: 0,
            since: Instant::now(),
        }
    }

    fn push(&mut self, piece: &[u8]) {
        self.pending.extend_from_slice(piece);
        match self.pending.iter().rposition(|byte| b"\r\n".contains(byte)) {
            Some(end) => self.show(end + 1),
            None if self.pending.len() > Self::LONGEST_LINE => self.pending.clear(),
            None => {}
        }
    }

    fn finish(mut self) {
        if !self.pending.is_empty() {
            self.show(self.pending.len());
        }
    }

    fn show(&mut self, length: usize) {
        if self.since.elapsed() > Duration::from_secs(1) {
            self.since = Instant::now();
            self.shown = 0;
        }
        if self.shown < Self::MOST_A_SECOND {
            self.shown += length;
            let text = String::from_utf8_lossy(&self.pending[..length]);
            self.cx.run.emit(Event::ToolOutput {
                id: &self.cx.call.id,
                text: &self.cx.scope.secrets.scrub(&text),
            });
        }
        self.pending.drain(..length);
    }
}
