//! Runs a configured tool's command. No shell is involved, so an argument is only ever one word of data.

use std::process::Stdio;

use anyhow::{Result, bail, ensure};

use super::call::{Call, Outage};
use super::inline_code::check_code_is_fixed;
use crate::config::sections::tool::ToolEntry;
use crate::sandbox::{self, Access};
use crate::tool::CallContext;
use crate::util::{json, template};

const USER_VARIABLE: &str = "AGENT_USER";
const KEPT_OUTPUT: usize = 4 << 20;
/// EX_UNAVAILABLE and EX_TEMPFAIL, by which a script says that its service is down.
const OUTAGE_STATUSES: [i32; 2] = [69, 75];

/// What the command may do inside the sandbox. One that is called read-only is held to that.
pub fn access(entry: &ToolEntry, cx: &CallContext) -> Access {
    let granted = cx.access(&[]);
    if entry.read_only {
        return Access {
            read: granted.read,
            ..Access::default()
        };
    }
    granted
}

pub async fn run(call: &Call<'_>) -> Result<String> {
    let sandbox = &call.cx.scope.sandbox;
    let mut command = sandbox.command(&words(call)?, !call.entry.sandbox);
    for name in &call.entry.env {
        command.env(name, call.environment.require(name)?);
    }
    // A script may trust this variable, so an inherited one must not pass for a caller.
    match call.cx.user() {
        Some(user) => command.env(USER_VARIABLE, user),
        None => command.env_remove(USER_VARIABLE),
    };
    command.stdin(Stdio::piped());
    let started = if call.entry.sandbox {
        sandbox.spawn(command, access(call.entry, call.cx)).await
    } else {
        sandbox::spawn_unconfined(command)
    };
    let process = started.map_err(|error| Outage {
        message: format!("{error:#}"),
        may_have_run: false,
    })?;

    let input = call.to_json(call.arguments) + "\n";
    let finished = process
        .finish(input.as_bytes(), call.time_limit(), KEPT_OUTPUT)
        .await?;
    if finished.succeeded() {
        return Ok(finished.stdout.trim_end().to_owned());
    }
    let message = format!("the tool failed\n{}", finished.report());
    // With no status, it was stopped at the time limit.
    if finished
        .status
        .is_none_or(|status| OUTAGE_STATUSES.contains(&status))
    {
        bail!(Outage {
            message,
            may_have_run: true
        });
    }
    bail!(message)
}

/// The command with its placeholders filled in.
fn words(call: &Call) -> Result<Vec<String>> {
    check_code_is_fixed(&call.entry.command, |name| call.entry.has_parameter(name))?;
    let mut words: Vec<String> = Vec::new();
    for word in &call.entry.command {
        let names = template::names(word);
        let values: Vec<_> = names
            .iter()
            .filter_map(|name| call.argument(name))
            .collect();
        // A word that needs an optional argument is left out with it.
        if values.iter().any(|value| value.is_null()) {
            continue;
        }
        let filled = template::fill(word, |name| Ok(call.argument(name).map(json::plain)))?;
        let all_numbers = values
            .iter()
            .all(|value| value.is_number() || value.as_str().is_some_and(json::is_long_integer));
        let became_option = filled.starts_with('-') && !word.starts_with('-') && !all_numbers;
        let options_have_ended = words.iter().any(|earlier| earlier == "--");
        ensure!(
            !became_option || options_have_ended,
            "the value for {word} may not begin with `-`"
        );
        words.push(filled);
    }
    Ok(words)
}
