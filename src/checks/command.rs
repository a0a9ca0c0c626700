//! `--check COMMAND`: the user's own command judges the work.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use async_trait::async_trait;

use crate::agent::check::{Check, Verdict};
use crate::agent::checkpoint;
use crate::agent::turn::Turn;
use crate::policy;
use crate::sandbox::output::Finished;
use crate::session::state::Update;
use crate::sys::process::Stamp;
use crate::tool::CallContext;
use crate::types::effect::Effect;
use crate::types::event::Reason;
use crate::types::message::Message;
use crate::types::outcome::Stop;
use crate::util::text;

const NOT_FOUND: i32 = 127;
const TIME_LIMIT: Duration = Duration::from_secs(1_800);
const FEEDBACK: &str = "The check fails. Fix the cause, then answer again. Its output:\n";
/// How often the same failure is sent back while no file changes. A check can also read the answer, so a model
/// that keeps trying new ones gets longer.
const REPEATS_WITH_SAME_ANSWER: usize = 2;
const REPEATS_WITH_NEW_ANSWERS: usize = 4;

pub struct Command(String);

impl Command {
    pub fn new(command: &str) -> Self {
        Self(command.to_owned())
    }

    /// Runs it in the sandbox with the run's rights, and with the answer as its input.
    pub async fn run(&self, answer: &str, cx: &CallContext) -> Result<Finished> {
        let cx = &cx.for_command(&self.0);
        cx.permit(&cx.effect).await?;
        let watch = checkpoint::before(&cx.effect, cx).await?;
        let finished = self.run_permitted(answer, cx).await;
        checkpoint::after(watch, cx).await;
        finished
    }

    async fn run_permitted(&self, answer: &str, cx: &CallContext) -> Result<Finished> {
        let sandbox = &cx.scope.sandbox;
        let access = cx.access(&[]);
        let mut command = sandbox.shell(&self.0, &access);
        command.stdin(Stdio::piped());
        let process = sandbox.spawn_ordered(command, access).await?;
        process
            .follow(answer.as_bytes(), TIME_LIMIT, cx.result_limit / 2, |_| {})
            .await
    }
}

#[async_trait]
impl Check for Command {
    fn can_run(&self, cx: &CallContext) -> Result<(), Stop> {
        if cx.run.frontend.is_attended() {
            return Ok(());
        }
        match policy::judge("shell", &Effect::command(&self.0), &cx.scope, &cx.run) {
            policy::Verdict::Ask(rights, Some(Reason::WeakSandbox(why))) => {
                Err(Stop::Error(format!(
                    "--check cannot run unasked: {why}. `--allow {rights}` runs it all the same"
                )))
            }
            _ => Ok(()),
        }
    }

    fn describe(&self) -> Option<String> {
        Some(format!("After your answer, this must pass: {}", self.0))
    }

    async fn review(&self, answer: &str, round: usize, turn: &Turn<'_>) -> Result<Verdict, Stop> {
        // Before the check runs, as it may write files itself.
        let is_unchanged = round >= REPEATS_WITH_SAME_ANSWER && !has_changed_a_file(turn).await;
        let finished = self.run(answer, &turn.call_context()).await;
        let finished = finished.map_err(|error| error.context("--check could not run"))?;
        if finished.succeeded() {
            return Ok(Verdict::Accept(answer.to_owned()));
        }
        let feedback = format!("{FEEDBACK}{}", finished.report());
        let feedback = turn.scope.scan(feedback).into_string();
        // The model has had its chance to make the missing program.
        if finished.status == Some(NOT_FOUND) && round >= 2 {
            return Err(Stop::Error(format!(
                "--check cannot be run: {}",
                ending_of(&feedback)
            )));
        }
        if is_unchanged && is_stuck(turn.messages(), &feedback) {
            return Err(Stop::Limit(format!(
                "--check keeps failing in the same way, with nothing changed: {}",
                ending_of(&feedback)
            )));
        }
        turn.scope.journal.update(Update::ReadOutsideContent);
        Ok(Verdict::Revise(feedback))
    }
}

fn feedback_in(message: &Message) -> Option<&str> {
    match message {
        Message::User(user) if user.from_agent && user.text.starts_with(FEEDBACK) => {
            Some(&user.text)
        }
        _ => None,
    }
}

fn is_stuck(messages: &[Message], feedback: &str) -> bool {
    let earlier = messages.iter().rev().filter_map(feedback_in);
    let repeats = earlier
        .take_while(|earlier| outline(earlier) == outline(feedback))
        .count();
    let mut answers = messages.iter().rev().filter_map(|message| match message {
        Message::Assistant(reply) if reply.calls.is_empty() => Some(&reply.text),
        _ => None,
    });
    let is_same_answer = answers.next() == answers.next();
    repeats
        >= if is_same_answer {
            REPEATS_WITH_SAME_ANSWER
        } else {
            REPEATS_WITH_NEW_ANSWERS
        }
}

/// A failure less what differs at each run: times, addresses, and the name of the file with the whole output.
fn outline(feedback: &str) -> String {
    let lines = feedback.lines().filter(|line| !line.starts_with('['));
    let words = lines.flat_map(str::split_whitespace);
    words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect()
}

fn ending_of(feedback: &str) -> String {
    let lines: Vec<&str> = feedback.lines().skip(1).collect();
    text::one_line(&lines[lines.len().saturating_sub(4)..].join(" "), 400)
}

/// Whether anything in the workspace has changed since the first call after the last failure.
async fn has_changed_a_file(turn: &Turn<'_>) -> bool {
    let since_failure = turn
        .messages()
        .iter()
        .rev()
        .take_while(|message| feedback_in(message).is_none());
    let Some(first_call) = since_failure.filter_map(Message::as_result).last() else {
        return turn.scope.sandbox.has_writing_job();
    };
    // The clock that stamps files runs a little behind.
    let started = SystemTime::try_from(first_call.timing.started).unwrap_or(SystemTime::now());
    let since = started - Duration::from_millis(10);
    let workspace = turn.scope.workspace.clone();
    let look = move || {
        let walk = |folder| {
            ignore::WalkBuilder::new(folder)
                .standard_filters(false)
                .build()
        };
        let mut entries = workspace
            .writable_folders()
            .into_iter()
            .flat_map(walk)
            .flatten();
        entries.any(|entry| Stamp::of(entry.path()).is_some_and(|stamp| stamp.is_after(since)))
    };
    tokio::task::spawn_blocking(look).await.unwrap_or(true)
}
