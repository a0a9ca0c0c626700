//! A `[tools.NAME]` entry as a tool: its script or HTTP request, with a timeout, retries, a circuit breaker and a
//! fallback around it.

mod call;
mod http;
mod inline_code;
mod script;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use async_trait::async_trait;
use call::{Call, Outage};
pub use inline_code::check_code_is_fixed;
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

const DEFAULT_RETRIES: u32 = 2;
/// After this many outages in a row, calls fail at once for a while.
const BREAKER_OUTAGES: u32 = 3;
const BREAKER_PAUSE: Duration = Duration::from_secs(30);

pub struct Configured {
    name: String,
    entry: ToolEntry,
    environment: Arc<Environment>,
    http: Http,
    breaker: Mutex<Breaker>,
}

struct Breaker {
    outages_in_a_row: u32,
    last_call: Instant,
}

impl Configured {
    pub fn new(name: String, entry: ToolEntry, environment: Arc<Environment>, http: Http) -> Self {
        let breaker = Breaker {
            outages_in_a_row: 0,
            last_call: Instant::now(),
        };
        Self {
            name,
            entry,
            environment,
            http,
            breaker: Mutex::new(breaker),
        }
    }

    async fn call_unless_down(&self, call: &Call<'_>) -> Result<String> {
        self.check_breaker()?;
        let result = self.call_with_retries(call).await;
        let mut breaker = self.breaker.locked();
        breaker.last_call = Instant::now();
        match &result {
            Err(error) if error.is::<Outage>() => breaker.outages_in_a_row += 1,
            _ => breaker.outages_in_a_row = 0,
        }
        result
    }

    fn check_breaker(&self) -> Result<(), Outage> {
        let breaker = self.breaker.locked();
        let pause_left = BREAKER_PAUSE.saturating_sub(breaker.last_call.elapsed());
        if breaker.outages_in_a_row < BREAKER_OUTAGES || pause_left.is_zero() {
            return Ok(());
        }
        let message = format!(
            "{} is down: it failed {} times in a row, and is tried again in {} s",
            self.name,
            breaker.outages_in_a_row,
            pause_left.as_secs() + 1
        );
        log::debug!("{message}");
        Err(Outage {
            message,
            may_have_run: false,
        })
    }

    async fn call_with_retries(&self, call: &Call<'_>) -> Result<String> {
        let mut retries = 0;
        loop {
            let started = Instant::now();
            let result = match &self.entry.url {
                Some(url) => http::request(call, url, &self.http).await,
                None => script::run(call).await,
            };
            let Err(error) = &result else {
                return result;
            };
            let timed_out = started.elapsed() >= call.time_limit();
            if retries >= self.retries_after(error, timed_out) {
                return result;
            }
            log::debug!(
                "{} is read-only, so it is tried again after its failure",
                self.name
            );
            let wait = fastrand::u64(100..200) << retries.min(5);
            tokio::time::sleep(Duration::from_millis(wait)).await;
            retries += 1;
        }
    }

    /// How many retries a failure of this kind allows.
    fn retries_after(&self, error: &anyhow::Error, timed_out: bool) -> u32 {
        if !self.entry.read_only {
            return 0;
        }
        let is_outage = error.is::<Outage>();
        let is_script = self.entry.url.is_none();
        match self.entry.retries {
            // Few scripts tell an outage from other failures.
            Some(retries) if is_outage || is_script => retries,
            // Unless the settings ask for more, one wait for the whole timeout is enough.
            None if is_outage && !timed_out => DEFAULT_RETRIES,
            _ => 0,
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
            self.entry.schema().clone(),
        )
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        // Where the sandbox that it asks for cannot be had, it is a command like any other.
        if self.entry.sandbox
            && cx
                .scope
                .sandbox
                .limitation(&script::access(&self.entry, cx))
                .is_some()
        {
            let program = self.entry.command.join(" ");
            return Ok(Effect::command(&format!("{program} {arguments:#}")));
        }
        Ok(Effect::Own {
            read_only: self.entry.read_only,
            group: None,
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let call = Call {
            entry: &self.entry,
            environment: &self.environment,
            arguments,
            cx,
        };
        let error = match self.call_unless_down(&call).await {
            Ok(text) => return Ok(text.into()),
            Err(error) => error,
        };
        let fallback = match &self.entry.fallback {
            Some(fallback) if self.may_fall_back(&error) => fallback,
            _ => return Err(error),
        };
        log::debug!("{} failed, so {fallback} is called in its place", self.name);
        let other_call = ToolCall::parse("", fallback, &call.to_json(arguments));
        let result = cx.caller.call_other_tool(other_call, cx).await;
        if result.status != CallStatus::Ok {
            bail!(
                "{error:#}\nIts fallback {fallback} failed too. {}",
                result.text
            );
        }
        Ok(format!(
            "[from {fallback}, as {} failed]\n{}",
            self.name, result.text
        )
        .into())
    }
}
