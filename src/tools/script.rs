//! Runs a configured tool's command. No shell is involved, so an argument is only ever one word of data.

use std::process::Stdio;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::configured::{Configured, Outage};
use crate::sandbox::{self, Access};
use crate::tool::CallContext;
use crate::util::{json, template};

const KEPT_OUTPUT: usize = 4 << 20;
/// EX_UNAVAILABLE and EX_TEMPFAIL, by which a script says that its service is down.
const OUTAGE_STATUSES: [i32; 2] = [69, 75];

/// Programs whose first word after the options is code, if an option has one of these letters.
const INTERPRETERS: &[(&str, &[char])] = &[
    ("sh bash dash zsh ksh fish python", &['c']),
    ("node", &['e', 'p']),
    ("perl ruby", &['e', 'E']),
    ("php", &['r']),
];

/// Refuses a command such as `sh -c 'echo {name}'`, whose argument would be run. A word that is nothing but a
/// placeholder is meant to be.
pub fn check_code_is_fixed(command: &[String], is_parameter: impl Fn(&str) -> bool) -> Result<()> {
    let letters_of = |word: &String| {
        let program = word
            .rsplit('/')
            .next()?
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INTERPRETERS
            .iter()
            .find(|(names, _)| names.split(' ').any(|name| name == program))
            .map(|(_, letters)| *letters)
    };
    let Some((at, letters)) = command
        .iter()
        .enumerate()
        .find_map(|(at, word)| Some((at, letters_of(word)?)))
    else {
        return Ok(());
    };
    let (mut words, mut runs_code) = (command[at + 1..].iter(), false);
    let code = loop {
        let Some(word) = words.next() else {
            return Ok(());
        };
        match word.strip_prefix('-') {
            Some(long) if long.starts_with('-') => {
                runs_code |= matches!(long, "-eval" | "-print" | "-command")
            }
            Some(short) => {
                runs_code |= short.contains(letters);
                // These take the next word as their value, as in `-o pipefail`.
                if short.ends_with(['o', 'W', 'X']) {
                    words.next();
                }
            }
            None if runs_code => break word,
            None => return Ok(()),
        }
    };
    match template::names(code)
        .into_iter()
        .find(|name| is_parameter(name) && *code != format!("{{{name}}}"))
    {
        Some(name) => bail!(
            "{{{name}}} is inside code, so its value could run as code. Give it as a word of its own: sh -c 'echo \"$1\"' _ '{{{name}}}'. If it is not meant as a parameter, list the real ones with -p"
        ),
        None => Ok(()),
    }
}

impl Configured {
    /// What the command may do inside the sandbox. One that is called read-only is held to that.
    pub(super) fn access(&self, cx: &CallContext) -> Access {
        let granted = cx.access(&[]);
        if self.entry.read_only {
            Access {
                read: granted.read,
                ..Access::default()
            }
        } else {
            granted
        }
    }

    pub(super) async fn run_script(&self, arguments: &Value, cx: &CallContext) -> Result<String> {
        let sandbox = &cx.scope.sandbox;
        let mut command = sandbox.command(&self.argv(arguments)?, !self.entry.sandbox);
        for name in &self.entry.env {
            command.env(name, self.environment.require(name)?);
        }
        command.stdin(Stdio::piped());
        let started = if self.entry.sandbox {
            sandbox.spawn(command, self.access(cx)).await
        } else {
            sandbox::spawn_unconfined(command)
        };
        let process = started.map_err(|error| Outage {
            message: format!("{error:#}"),
            may_have_run: false,
        })?;
        let finished = process
            .finish(
                format!("{arguments}\n").as_bytes(),
                self.time_limit(),
                KEPT_OUTPUT,
            )
            .await?;
        match finished.status {
            Some(0) => Ok(finished.stdout.trim_end().to_owned()),
            Some(status) if !OUTAGE_STATUSES.contains(&status) => {
                bail!("the tool failed\n{}", finished.report())
            }
            _ => Err(Outage {
                message: format!("the tool failed\n{}", finished.report()),
                may_have_run: true,
            }
            .into()),
        }
    }

    fn argv(&self, arguments: &Value) -> Result<Vec<String>> {
        check_code_is_fixed(&self.entry.command, |name| {
            self.argument(name, arguments).is_some()
        })?;
        let mut argv: Vec<String> = Vec::new();
        for word in &self.entry.command {
            let (mut left_out, mut all_numbers) = (false, true);
            let filled = template::fill(word, |name| {
                let value = self.argument(name, arguments);
                left_out |= value.is_some_and(Value::is_null);
                all_numbers &= value.is_none_or(Value::is_number);
                Ok(value.map(json::plain))
            })?;
            let became_option = filled.starts_with('-') && !word.starts_with('-') && !all_numbers;
            ensure!(
                !became_option || argv.iter().any(|word| word == "--"),
                "the value for {word} may not begin with `-`"
            );
            // A word that needs an optional argument goes with it.
            argv.extend((!left_out).then_some(filled));
        }
        Ok(argv)
    }
}
