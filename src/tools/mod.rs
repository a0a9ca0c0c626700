//! The built-in tools, and those that the settings declare.

pub mod calculator;
pub mod configured;

pub mod delegate;
mod fetch;
mod files;
mod finder;
pub mod folded;

mod jobs;
mod plan;

mod shell;
mod time;
pub mod weather;
pub mod web_search;

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::tool::registry::Registry;
use crate::util::net::Http;

/// Registers the tools that need nothing but the network and the workspace.
pub fn register_built_in(registry: &Registry, http: &Http, weather_url: Option<&str>) {
    registry.insert(Arc::new(calculator::Calculator));
    registry.insert(Arc::new(time::Time));
    registry.insert(Arc::new(weather::Weather::new(http.clone(), weather_url)));
    registry.insert(Arc::new(files::ReadFile));
    registry.insert(Arc::new(files::ListFiles));
    registry.insert(Arc::new(files::SearchFiles));
    registry.insert(Arc::new(files::WriteFile));
    registry.insert(Arc::new(files::EditFile));
    registry.insert(Arc::new(shell::Shell));
    registry.insert(Arc::new(jobs::Job));
    registry.insert(Arc::new(fetch::FetchUrl(http.clone())));
    registry.insert(Arc::new(plan::UpdatePlan));
    registry.insert(Arc::new(finder::FindTools));
}

/// The schema of an arguments object. A property may be given by its type alone.
pub fn parameters(mut properties: Value, required: &[&str]) -> Value {
    for (_, property) in properties.as_object_mut().into_iter().flatten() {
        if property.is_string() {
            *property = json!({"type": property.take()});
        }
    }
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

/// A required string argument.
pub fn text<'a>(arguments: &'a Value, name: &str) -> Result<&'a str> {
    arguments[name]
        .as_str()
        .with_context(|| format!("`{name}` is missing"))
}

/// An optional string argument. Models often send an empty one for none.
pub fn optional_text<'a>(arguments: &'a Value, name: &str) -> Option<&'a str> {
    arguments[name]
        .as_str()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

pub fn number(arguments: &Value, name: &str) -> Option<usize> {
    crate::util::json::plain(&arguments[name]).parse().ok()
}
