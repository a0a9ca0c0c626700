//! The user's hooks: programs that run before a call, after it, and when a question has ended.
//!
//! Each gets one JSON object on its standard input, so nothing that a model wrote is ever part of a command line.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::agent::checkpoint;
use crate::agent::hook::Hook;
use crate::policy::{self, Denied, Verdict};
use crate::sandbox::output::Finished;
use crate::sandbox::{self, Access};
use crate::tool::{CallContext, Output};
use crate::types::effect::{Action, Kind};
use crate::types::message::CallStatus;
use crate::types::outcome::Outcome;
use crate::types::reply::ToolCall;
use crate::util::text;

/// In a hook's environment, this holds the hook's name.
pub const VARIABLE: &str = "AGENT_HOOK";
/// How much of a hook's output is kept.
const KEPT_OUTPUT: usize = 16_000;

/// One `[hooks]` table. An empty command is not run.
pub struct Hooks {
    pub before_tool: Vec<String>,
    pub after_tool: Vec<String>,
    pub done: Vec<String>,
    pub timeout: Duration,
}

#[async_trait]
impl Hook for Hooks {
    /// Only a clean exit lets the call through: a policy that is broken must not allow everything.
    async fn before_tool(&self, call: &ToolCall, action: &Action, cx: &CallContext) -> Result<()> {
        if self.before_tool.is_empty() {
            return Ok(());
        }
        let fields = call_fields(call, action);
        let reason = match self
            .run_unconfined("before_tool", &self.before_tool, fields, cx)
            .await
        {
            Ok(finished) if finished.succeeded() => return Ok(()),
            Ok(finished) => self.reason(&finished),
            Err(error) => format!("{error:#}"),
        };
        let shown = text::one_line(&reason, 300);
        cx.warn(&format!(
            "the before_tool hook refused {}: {shown}",
            call.name
        ));
        let reason = reason.trim_end_matches('.');
        Err(Denied(format!(
            "the user's before_tool hook refused this call: {reason}"
        ))
        .into())
    }

    async fn after_tool(
        &self,
        call: &ToolCall,
        action: &Action,
        status: CallStatus,
        output: &mut Output,
        cx: &CallContext,
    ) {
        if self.after_tool.is_empty() {
            return;
        }
        let mut fields = call_fields(call, action);
        fields["status"] = json!(status);
        // As the model would see it: what runs in the sandbox gets no secrets.
        fields["result"] = cx.scope.scan(output.text.clone()).into_string().into();
        let report = match self.run_after_tool(action, fields, cx).await {
            Ok(finished) => {
                if finished.status.is_none() {
                    cx.warn(&format!(
                        "the after_tool hook failed: {}",
                        self.reason(&finished)
                    ));
                }
                if finished.succeeded()
                    && finished.stdout.trim().is_empty()
                    && finished.stderr.trim().is_empty()
                {
                    return;
                }
                finished.report()
            }
            Err(error) => return cx.warn(&format!("the after_tool hook did not run: {error:#}")),
        };
        output
            .text
            .push_str(&format!("\n\n[The user's after_tool hook says]\n{report}"));
    }

    async fn done(&self, outcome: &Outcome, cx: &CallContext) {
        if self.done.is_empty() {
            return;
        }
        let reason = match self
            .run_unconfined("done", &self.done, json!(outcome), cx)
            .await
        {
            Ok(finished) if finished.succeeded() => return,
            Ok(finished) => self.reason(&finished),
            Err(error) => format!("{error:#}"),
        };
        cx.warn(&format!(
            "the done hook failed: {}",
            text::one_line(&reason, 300)
        ));
    }
}

impl Hooks {
    async fn run_unconfined(
        &self,
        name: &str,
        argv: &[String],
        fields: Value,
        cx: &CallContext,
    ) -> Result<Finished> {
        let process = sandbox::spawn_unconfined(command(name, argv, cx))?;
        let input = input(name, fields, cx);
        process
            .finish(input.as_bytes(), self.timeout, KEPT_OUTPUT)
            .await
    }

    /// A linter runs code and settings that the model may just have written, so it gets the session's rights and no more.
    async fn run_after_tool(
        &self,
        action: &Action,
        fields: Value,
        cx: &CallContext,
    ) -> Result<Finished> {
        let cx = &cx.for_command(&self.after_tool.join(" "));
        if !matches!(
            policy::judge("shell", &cx.effect, &cx.scope, &cx.run),
            Verdict::Allow(_)
        ) {
            bail!("no sandbox can hold it here; `agent doctor` says why");
        }
        let access = cx.access(&[]);
        // Other calls may be running beside one that only reads, so after it the hook may only read too.
        if !matches!(action.kind, Kind::Edit | Kind::Execute) {
            return self
                .run_confined(
                    Access {
                        write: false,
                        ..access
                    },
                    fields,
                    cx,
                )
                .await;
        }
        // What a formatter changes is part of the turn, and is undone with it.
        let watched = checkpoint::before(&cx.effect, cx).await?;
        let finished = self.run_confined(access, fields, cx).await;
        checkpoint::after(watched, cx).await;
        finished
    }

    async fn run_confined(
        &self,
        access: Access,
        fields: Value,
        cx: &CallContext,
    ) -> Result<Finished> {
        let command = command("after_tool", &self.after_tool, cx);
        let process = cx.scope.sandbox.spawn(command, access).await?;
        let input = input("after_tool", fields, cx);
        process
            .finish(input.as_bytes(), self.timeout, KEPT_OUTPUT)
            .await
    }

    /// Why a hook failed, in its own words if it had any.
    fn reason(&self, finished: &Finished) -> String {
        let Some(status) = finished.status else {
            let seconds = self.timeout.as_secs_f64();
            return format!("it timed out after {seconds} s; `timeout_s` under [hooks] sets that");
        };
        for said in [finished.stderr.trim(), finished.stdout.trim()] {
            if !said.is_empty() {
                return said.to_owned();
            }
        }
        format!("it ended with status {status}")
    }
}

fn command(name: &str, argv: &[String], cx: &CallContext) -> Command {
    let mut command = cx.scope.sandbox.command(argv, true);
    command.stdin(Stdio::piped()).env(VARIABLE, name);
    match cx.user() {
        Some(user) => command.env("AGENT_USER", user),
        None => command.env_remove("AGENT_USER"),
    };
    command
}

fn call_fields(call: &ToolCall, action: &Action) -> Value {
    let mut fields =
        json!({"id": call.id, "tool": call.name, "arguments": call.arguments, "kind": action.kind});
    fields["paths"] = action
        .paths
        .iter()
        .map(|path| path.to_string_lossy())
        .collect();
    fields["diff"] = json!(action.diff);
    fields["command"] = json!(action.command);
    fields["url"] = json!(action.url);
    fields
}

/// A hook's standard input: `fields`, and who is asking where.
fn input(name: &str, mut fields: Value, cx: &CallContext) -> String {
    fields["hook"] = name.into();
    fields["user"] = cx.user().into();
    fields["session"] = cx.scope.journal.session_id().into();
    fields["folder"] = cx.workspace().root.to_string_lossy().into();
    format!("{fields}\n")
}
