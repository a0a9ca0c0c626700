//! What a script and an HTTP request both start from, and the failure that both can end in.

use std::time::Duration;

use serde_json::Value;

use crate::config::Environment;
use crate::config::sections::tool::ToolEntry;
use crate::tool::CallContext;
use crate::util::schema;

const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;

/// One call of a configured tool.
pub struct Call<'a> {
    pub entry: &'a ToolEntry,
    pub environment: &'a Environment,
    pub arguments: &'a Value,
    pub cx: &'a CallContext,
}

impl Call<'_> {
    pub fn time_limit(&self) -> Duration {
        Duration::from_secs_f64(self.entry.timeout_s.unwrap_or(DEFAULT_TIMEOUT_SECONDS))
    }

    /// The value for a placeholder, if `name` is a parameter. One that was left out is `null`.
    pub fn argument(&self, name: &str) -> Option<&Value> {
        self.entry
            .has_parameter(name)
            .then(|| &self.arguments[name])
    }

    /// Some or all of the arguments as JSON text, with every digit of a long integer.
    pub fn to_json(&self, arguments: &Value) -> String {
        schema::to_json(arguments, self.entry.schema())
    }
}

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
