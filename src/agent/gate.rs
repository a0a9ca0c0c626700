//! The gate that every tool call passes: look up, validate, policy, approve, snapshot, run with a timeout,
//! redact, cut. It never fails: whatever goes wrong is the result, worded so that the model can do better.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use crate::policy::{Effect, Verdict};
use crate::session::SAW_REDACTION;
use crate::tool::registry::Entry;
use crate::tool::{CallContext, Denied, Output};
use crate::types::event::Event;
use crate::types::message::{CallStatus, Timing, ToolCall, ToolResult};
use crate::util::{schema, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// It changes nothing and needs no approval.
    Early,
    /// It runs beside its like only, as sub-agents may change what a read would see.
    Together,
    Alone,
}

pub fn pace(call: &ToolCall, cx: &CallContext) -> Pace {
    let Ok((entry, arguments)) = validated(call, cx) else {
        return Pace::Early;
    };
    let allowed = |effect| {
        matches!(
            cx.policy.judge(&call.name, &arguments, effect, &cx.journal),
            Verdict::Allow(_)
        )
    };
    match &entry.tool.effect(&arguments, cx) {
        Ok(effect) if cx.policy.is_read_only(effect) && allowed(effect) => Pace::Early,
        Ok(Effect::Delegate) => Pace::Together,
        // An error may be gone by its turn, as when an earlier call makes the file that it edits.
        _ => Pace::Alone,
    }
}

pub async fn pass(call: ToolCall, mut cx: CallContext) -> ToolResult {
    cx.call_id.clone_from(&call.id);
    let mut shown = ToolCall {
        extra_content: None,
        ..call.clone()
    };
    cx.policy.secrets.redact_json(&mut shown.arguments);
    cx.run.emit(Event::ToolCall {
        call: &shown,
        depth: cx.run.depth,
    });
    let (mut timing, mut allowed_by) = (Timing::start(), None);
    let (status, output) = match attempt(&call, &cx, &mut timing, &mut allowed_by).await {
        Ok(output) => (CallStatus::Ok, output),
        Err(error) if error.is::<Denied>() => {
            (CallStatus::Denied, format!("Denied: {error}.").into())
        }
        Err(error) => (CallStatus::Error, format!("Error: {error:#}").into()),
    };
    let text = cx.policy.secrets.redact(&output.text).into_owned();
    if text != output.text {
        cx.journal.set_note(SAW_REDACTION, true.into());
    }
    let text = cut(text, &cx);
    let result = ToolResult {
        images: output.images,
        allowed_by,
        ..ToolResult::new(&call, status, text, timing.stopped())
    };
    cx.run.emit(Event::ToolResult {
        call: &shown,
        result: &result,
        depth: cx.run.depth,
    });
    result
}

async fn attempt(
    call: &ToolCall,
    cx: &CallContext,
    timing: &mut Timing,
    allowed_by: &mut Option<String>,
) -> Result<Output> {
    let (entry, arguments) = validated(call, cx)?;
    let effect = entry.tool.effect(&arguments, cx)?;
    *allowed_by = Some(cx.permit(&call.name, &arguments, &effect).await?);
    *timing = Timing::start(); // The wait for an approval is not the tool's time.
    match effect {
        Effect::Write(change) => cx.journal.snapshot(&change)?,
        Effect::Read(_) | Effect::Command { .. } | Effect::Fetch { .. } | Effect::Own { .. } => {
            cx.journal.note_outside_content()
        }
        _ => {}
    }
    let running = entry.tool.call(&arguments, cx);
    let Some(limit) = entry.tool.timeout() else {
        return running.await;
    };
    let late = |_| {
        anyhow!(
            "timed out after {} s; ask for less at once",
            limit.as_secs_f64()
        )
    };
    tokio::time::timeout(limit, running).await.map_err(late)?
}

fn validated(call: &ToolCall, cx: &CallContext) -> Result<(Arc<Entry>, Value)> {
    let Some(entry) = cx.tools.get(&call.name) else {
        let (all, offered) = (
            cx.tools.all(),
            cx.tools.offer(false, &cx.journal.found_tools()),
        );
        let nearest =
            text::did_you_mean(&call.name, all.iter().map(|entry| entry.spec.name.as_str()));
        let names: Vec<_> = offered.iter().map(|spec| spec.name.as_str()).collect();
        bail!(
            "there is no tool `{}`.{nearest} The tools are: [{}]",
            text::one_line(&call.name, 80),
            names.join(", ")
        );
    };
    let mut arguments = call.arguments.clone();
    schema::coerce(&mut arguments, &entry.spec.parameters);
    if let Some(fault) = call
        .fault
        .clone()
        .or_else(|| entry.validator()?.faults(&arguments))
    {
        bail!(
            "not run: {fault}. Call {} again with arguments that fit {}",
            call.name,
            entry.spec.parameters
        );
    }
    Ok((entry, arguments))
}

fn cut(text: String, cx: &CallContext) -> String {
    // Tools that page by themselves go a little over with their closing note.
    if text.len() <= cx.result_limit + 1_000 {
        return if text.is_empty() {
            "(no output)".into()
        } else {
            text
        };
    }
    let rest = match cx.workspace().set_aside(&text) {
        Ok(file) => format!(
            "the whole result is in {}, to search or read in parts",
            file.display()
        ),
        Err(_) => "ask for less at once".into(),
    };
    text::without_middle(&text, cx.result_limit, &rest)
}
