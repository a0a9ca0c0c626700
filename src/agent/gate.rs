//! The gate that every tool call passes. `prepare` finds the tool, validates the arguments and asks for the effect,
//! once. `run` has that effect approved, takes a checkpoint, runs the tool, and masks and cuts the result.
//! It never fails: whatever goes wrong is the result, worded so that the model can do better.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::hook::Hook;
use super::{Agent, checkpoint, fold};
use crate::policy::{self, AllowedBy, Denied, Verdict};
use crate::secrets::Scanned;
use crate::session::state::Update;
use crate::tool::registry::Entry;
use crate::tool::{CallContext, Output};
use crate::types::effect::{Action, Effect};
use crate::types::event::Event;
use crate::types::message::{CallStatus, ToolResult};
use crate::types::reply::{Timing, ToolCall};
use crate::util::{panics, schema, text};

/// Tools that page by themselves go a little over the limit with their closing note.
const RESULT_SLACK: usize = 1_000;

/// A call that is ready to run, or the reason why it cannot. `cx` holds the call and its effect.
pub struct Prepared {
    cx: CallContext,
    ready: Result<Ready>,
    hooks: Vec<Arc<dyn Hook>>,
}

struct Ready {
    entry: Arc<Entry>,
    arguments: Value,
}

/// When a call may run.
#[derive(Clone, Copy, PartialEq)]
pub enum Schedule {
    /// At once, beside other such calls: it changes nothing and needs no approval.
    ReadOnly,
    /// Beside other sub-agents only, since they may change what a read would see.
    SubAgent,
    /// After all earlier calls, and before all later ones.
    Alone,
}

pub fn prepare(agent: &Agent, call: &ToolCall, mut cx: CallContext) -> Prepared {
    cx.call = Arc::new(call.clone());
    let ready = match panics::catch(|| ready_and_effect(agent, &cx)).flatten() {
        Ok((ready, effect)) => {
            cx.effect = Arc::new(effect);
            Ok(ready)
        }
        Err(error) => {
            log::debug!("{} is not run: {error:#}", call.name);
            cx.effect = Arc::new(Effect::Harmless);
            Err(error)
        }
    };
    Prepared {
        cx,
        ready,
        hooks: agent.hooks.clone(),
    }
}

fn ready_and_effect(agent: &Agent, cx: &CallContext) -> Result<(Ready, Effect)> {
    let entry = agent
        .tools
        .get(&cx.call.name)
        .ok_or_else(|| unknown_tool(agent, cx))?;
    let arguments = valid_arguments(&cx.call, &entry)?;
    let effect = entry.tool.effect(&arguments, cx)?;
    refuse_stand_ins(&arguments, &effect, cx)?;
    Ok((Ready { entry, arguments }, effect))
}

/// A model may copy a mark that stands for a secret or for folded text, as if it were that text.
fn refuse_stand_ins(arguments: &Value, effect: &Effect, cx: &CallContext) -> Result<()> {
    let text = arguments.to_string();
    let is_write = matches!(effect, Effect::Write(_));
    // A write puts each secret back in its own file, or fails.
    if !is_write && let Some(mask) = cx.scope.masks.mask_in(&text) {
        bail!(
            "not run: {mask} stands for a secret, and is put back only by an edit of the file that it came from"
        );
    }
    let folded = cx.scope.journal.model_state().folded.len();
    if let Some(mark) = fold::mark_in(&text, folded)
        && !policy::is_read_only(effect, &cx.scope, &cx.run)
    {
        bail!(
            "not run: {mark} stands for text that was left out, which this would lose; write the text itself"
        );
    }
    Ok(())
}

fn unknown_tool(agent: &Agent, cx: &CallContext) -> anyhow::Error {
    let name = text::one_line(&cx.call.name, 80);
    let all = agent.tools.all();
    let nearest = text::did_you_mean(&name, all.iter().map(|entry| entry.spec.name.as_str()));
    let offered = cx.caller.offered_tools(&cx.scope);
    let names: Vec<&str> = offered.iter().map(|spec| spec.name.as_str()).collect();
    anyhow!(
        "there is no tool `{name}`.{nearest} The tools are: [{}]",
        names.join(", ")
    )
}

fn valid_arguments(call: &ToolCall, entry: &Entry) -> Result<Value> {
    let parameters = &entry.spec.parameters;
    let mut arguments = call.arguments.clone();
    schema::coerce(&mut arguments, parameters);
    let fault = call
        .fault
        .clone()
        .or_else(|| entry.validator()?.faults_in_arguments(&arguments));
    if let Some(fault) = fault {
        bail!(
            "not run: {fault}. Call {} again with arguments that fit {parameters}",
            call.name
        );
    }
    Ok(arguments)
}

/// What the audit record says about a call, beside its result.
struct Audit {
    timing: Timing,
    allowed_by: Option<AllowedBy>,
}

impl Prepared {
    pub fn schedule(&self) -> Schedule {
        let CallContext {
            call,
            effect,
            scope,
            run,
            ..
        } = &self.cx;
        if matches!(**effect, Effect::Delegate) {
            return Schedule::SubAgent;
        }
        let is_allowed = matches!(
            policy::judge(&call.name, effect, scope, run),
            Verdict::Allow(_)
        );
        if self.ready.is_ok() && is_allowed && policy::is_read_only(effect, scope, run) {
            Schedule::ReadOnly
        } else {
            Schedule::Alone
        }
    }

    pub async fn run(self) -> ToolResult {
        let Self { cx, ready, hooks } = self;
        let call = &*cx.call;
        let mut action = Action::of(&cx.effect, &cx.scope.secrets);
        if let (Effect::Own { .. }, Ok(ready)) = (&*cx.effect, &ready) {
            action.description = Some(ready.entry.spec.description.clone());
        }
        let action = &action;
        let depth = cx.run.depth;
        // The provider's signature is for the provider alone.
        let shown = &ToolCall {
            extra_content: None,
            ..call.clone()
        };
        cx.run.emit(Event::ToolCall {
            call: shown,
            action,
            depth,
        });

        let mut audit = Audit {
            timing: Timing::start(),
            allowed_by: None,
        };
        let ran = match ready {
            Ok(ready) => approve_and_run(&ready, action, &hooks, &cx, &mut audit).await,
            Err(error) => Err(error),
        };
        let (status, output) = ran.unwrap_or_else(failure);
        let text = cut(cx.scope.scan(output.text), &cx);
        let result = ToolResult {
            images: output.images,
            keep: output.keep,
            allowed_by: audit.allowed_by.map(|by| by.to_string()),
            ..ToolResult::new(call, status, text, audit.timing.stopped())
        };
        cx.run.emit(Event::ToolResult {
            call: shown,
            action,
            result: &result,
            depth,
        });
        result
    }
}

async fn approve_and_run(
    ready: &Ready,
    action: &Action,
    hooks: &[Arc<dyn Hook>],
    cx: &CallContext,
    audit: &mut Audit,
) -> Result<(CallStatus, Output)> {
    // A hook must judge the arguments that the tool gets.
    let call = &ToolCall {
        arguments: ready.arguments.clone(),
        ..ToolCall::clone(&cx.call)
    };
    for hook in hooks {
        hook.before_tool(call, action, cx).await?;
    }
    audit.allowed_by =
        Some(policy::permit(&cx.call, &cx.effect, action, &cx.scope, &cx.run).await?);
    // The wait for an approval is not the tool's time.
    audit.timing = Timing::start();
    if cx.effect.brings_outside_content() {
        cx.scope.journal.update(Update::ReadOutsideContent);
    }

    let watched = checkpoint::before(&cx.effect, cx).await?;
    let (status, mut output) = match run_tool(ready, cx).await {
        Ok(output) => (CallStatus::Ok, output),
        Err(error) => failure(error),
    };
    checkpoint::after(watched, cx).await;

    for hook in hooks {
        hook.after_tool(call, action, status, &mut output, cx).await;
    }
    Ok((status, output))
}

async fn run_tool(ready: &Ready, cx: &CallContext) -> Result<Output> {
    let running = panics::catch_async(ready.entry.tool.call(&ready.arguments, cx));
    let Some(limit) = ready.entry.tool.timeout() else {
        return running.await?;
    };
    match tokio::time::timeout(limit, running).await {
        Ok(ended) => ended?,
        Err(_) => bail!(
            "timed out after {} s; ask for less at once",
            limit.as_secs_f64()
        ),
    }
}

fn failure(error: anyhow::Error) -> (CallStatus, Output) {
    if error.is::<Denied>() {
        (CallStatus::Denied, format!("Denied: {error}.").into())
    } else {
        (CallStatus::Error, format!("Error: {error:#}").into())
    }
}

/// It comes after the scan, since half a secret would not be recognised.
fn cut(text: Scanned, cx: &CallContext) -> Scanned {
    if text.is_empty() {
        return Scanned::trusted("(no output)");
    }
    if text.len() <= cx.result_limit + RESULT_SLACK {
        return text;
    }
    let way_to_the_rest = match cx.scope.sandbox.set_aside(&text) {
        Ok(file) => format!(
            "the whole result is in {}, to search or read in parts",
            file.display()
        ),
        Err(_) => "ask for less at once".into(),
    };
    Scanned::trusted(text::without_middle(
        &text,
        cx.result_limit,
        &way_to_the_rest,
    ))
}
