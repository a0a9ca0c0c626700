//! `shell`: a command inside the sandbox.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::sandbox::Access;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::types::rights::GENERAL_RIGHTS;

const DEFAULT_SECONDS: f64 = 120.0;
const MOST_SECONDS: f64 = 3_600.0;
/// How programs report that the sandbox stopped them.
const REFUSALS: &[&str] = &[
    "Permission denied",
    "not permitted",
    "Read-only file system",
    "resource busy",
    "resolve",
    "name resolution",
    "connect",
    // Its root may be above the workspace.
    "not a git repository",
    // How git takes a tracked file that is hidden as a secret.
    "cannot hash",
    "unsupported file type",
    "can only add regular files",
];

pub struct Shell;

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "command": "string",
            "timeout_s": "number",
            "needs": {"type": "string", "enum": GENERAL_RIGHTS, "description": "right to request if the sandbox blocked it"},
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
        let wants = Vec::from_iter(
            super::optional_text(arguments, "needs")
                .map(str::parse)
                .transpose()?,
        );
        Ok(Effect::Command {
            text: super::text(arguments, "command")?.to_owned(),
            wants,
            background: false,
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let seconds = arguments["timeout_s"]
            .as_f64()
            .filter(|s| *s > 0.0)
            .unwrap_or(DEFAULT_SECONDS)
            .min(MOST_SECONDS);
        let Effect::Command { wants, .. } = &*cx.effect else {
            bail!("this is no command")
        };
        let (sandbox, access) = (&cx.scope.sandbox, cx.access(wants));
        let process = sandbox
            .spawn(
                sandbox.shell(super::text(arguments, "command")?, access),
                access,
            )
            .await?;
        let finished = process
            .finish(b"", Duration::from_secs_f64(seconds), cx.result_limit / 2)
            .await?;
        let mut report = finished.report();
        if finished.status.is_none() {
            report += &format!("\n[the limit was {seconds} s; raise timeout_s if it needs longer]");
        }
        let complaints = if finished.succeeded() {
            &finished.stderr
        } else {
            &report
        };
        if !access.all && REFUSALS.iter().any(|refusal| complaints.contains(refusal)) {
            report += &sandbox_hint(access);
        }
        if !finished.succeeded() {
            bail!("the command failed\n{report}");
        }
        Ok(report.into())
    }
}

fn sandbox_hint(access: Access) -> String {
    let rights = [
        (access.write, "write (change the workspace)"),
        (access.net, "net (the network)"),
        (access.read, "read (outside the workspace)"),
        (false, "all (secrets, or anything else)"),
    ];
    let missing: Vec<_> = rights
        .iter()
        .filter(|(granted, _)| !granted)
        .map(|(_, right)| *right)
        .collect();
    format!(
        "\n[Secret files and git's settings are closed on purpose, so give git the paths that you mean; any other output stands. If the sandbox stopped something that you need, call again with `needs` set to: {}. The user grants these with --allow]",
        missing.join(", ")
    )
}
