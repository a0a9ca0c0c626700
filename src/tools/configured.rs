//! A `[tools.NAME]` entry as a tool: its script or HTTP request, with a timeout, retries, a circuit breaker and a
//! fallback around it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use serde_json::Value;

use crate::config::Environment;
use crate::config::sections::tool::ToolEntry;
use crate::tool::{CallContext, Output, Tool};
use crate::types::effect::Effect;
use crate::types::message::CallStatus;
use crate::types::model::ToolSpec;
use crate::types::reply::ToolCall;
use crate::util::net::Http;
use crate::util::sync::Locked;

const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
/// After this many outages in a row, calls fail at once for a while.
const BREAKER_FAILURES: u32 = 3;
const BREAKER_REST: Duration = Duration::from_secs(30);

/// A failure of the service, not of this call's arguments.
#[derive(Debug)]
pub struct Outage {
    pub message: String,
    /// Whether the call may have had its effect all the same.
    pub may_have_run: bool,
}

impl std::fmt::Display for Outage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Outage {}

pub struct Configured {
    name: String,
    pub(super) entry: ToolEntry,
    pub(super) environment: Arc<Environment>,
    pub(super) http: Http,
    /// Outages in a row, and when the last one was.
    outages: Mutex<(u32, Instant)>,
}

impl Configured {
    pub fn new(name: String, entry: ToolEntry, environment: Arc<Environment>, http: Http) -> Self {
        Self {
            name,
            entry,
            environment,
            http,
            outages: Mutex::new((0, Instant::now())),
        }
    }

    pub(super) fn time_limit(&self) -> Duration {
        Duration::from_secs_f64(self.entry.timeout_s.unwrap_or(DEFAULT_TIMEOUT_SECONDS))
    }

    /// The value for a placeholder, if `name` is a parameter. One that was left out is `null`.
    pub(super) fn argument<'a>(&self, name: &str, arguments: &'a Value) -> Option<&'a Value> {
        self.entry.parameters.as_ref()?["properties"]
            .get(name)
            .map(|_| &arguments[name])
    }

    async fn call_with_retries(&self, arguments: &Value, cx: &CallContext) -> Result<String> {
        let (failures, last) = *self.outages.locked();
        if failures >= BREAKER_FAILURES && last.elapsed() < BREAKER_REST {
            let rest = BREAKER_REST.saturating_sub(last.elapsed()).as_secs() + 1;
            let message = format!(
                "{} is down: it failed {failures} times in a row, and is tried again in {rest} s",
                self.name
            );
            return Err(Outage {
                message,
                may_have_run: false,
            }
            .into());
        }
        let (retries, mut tries) = (
            if self.entry.read_only {
                self.entry.retries.unwrap_or(2)
            } else {
                0
            },
            0,
        );
        loop {
            let started = Instant::now();
            let result = match &self.entry.url {
                Some(url) => self.request(url, arguments).await,
                None => self.run_script(arguments, cx).await,
            };
            let is_outage = result.as_ref().is_err_and(|error| error.is::<Outage>());
            // Unless the settings ask for retries, one wait for the whole timeout is enough.
            let worth_another = tries < retries
                && (self.entry.retries.is_some() || started.elapsed() < self.time_limit());
            if !(worth_another
                && (is_outage
                    || (result.is_err()
                        && self.entry.url.is_none()
                        && self.entry.retries.is_some())))
            {
                let mut outages = self.outages.locked();
                *outages = (if is_outage { outages.0 + 1 } else { 0 }, Instant::now());
                return result;
            }
            tokio::time::sleep(Duration::from_millis(
                fastrand::u64(100..200) << tries.min(5),
            ))
            .await;
            tries += 1;
        }
    }

    /// A tool that acts must not have its work done twice.
    fn may_fall_back(&self, error: &anyhow::Error) -> bool {
        match error.downcast_ref::<Outage>() {
            Some(outage) => self.entry.read_only || !outage.may_have_run,
            None => self.entry.read_only && self.entry.url.is_none(),
        }
    }
}

#[async_trait]
impl Tool for Configured {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            &self.name,
            &self.entry.description,
            self.entry.parameters.clone().unwrap_or_default(),
        )
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        // Where the sandbox that it asks for cannot be had, it is a command like any other.
        if self.entry.sandbox && cx.scope.sandbox.shortfall(self.access(cx)).is_some() {
            return Ok(Effect::Command {
                text: format!("{} {arguments:#}", self.entry.command.join(" ")),
                wants: Vec::new(),
                background: false,
            });
        }
        Ok(Effect::Own {
            read_only: self.entry.read_only,
            group: None,
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let error = match self.call_with_retries(arguments, cx).await {
            Ok(text) => return Ok(text.into()),
            Err(error) => error,
        };
        let Some(spare) = self
            .entry
            .fallback
            .as_ref()
            .filter(|_| self.may_fall_back(&error))
        else {
            return Err(error);
        };
        let result = cx
            .caller
            .call_other_tool(ToolCall::parse("", spare, &arguments.to_string()), cx)
            .await;
        match result.status {
            CallStatus::Ok => Ok(Output {
                text: format!("[from {spare}, as {} failed]\n{}", self.name, result.text),
                images: result.images,
                keep: result.keep,
            }),
            _ => Err(anyhow!(
                "{error:#}\nIts fallback {spare} failed too. {}",
                result.text
            )),
        }
    }
}
