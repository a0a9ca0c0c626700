//! The URL of a resource, from a base URL as people type it.

use reqwest::Url;

use crate::config::endpoint::Endpoint;
use crate::types::reply::{Quirk, Via};

const RESOURCES: [&str; 3] = ["/chat/completions", "/responses", "/messages"];

pub fn of(endpoint: &Endpoint, resource: &str, via: &Via) -> Url {
    let typed = endpoint.base_url.path().trim_end_matches('/');
    let mut base = without_resource(typed).unwrap_or(typed).to_owned();
    if version_is_guessed(endpoint, via) {
        // Azure's portal shows the host alone.
        if base.is_empty() && is_azure(endpoint) {
            base.push_str("/openai");
        }
        base.push_str("/v1");
    }
    let mut url = endpoint.base_url.clone();
    url.set_path(&format!("{base}/{resource}"));
    url
}

/// Whether `/v1` is added to what the user typed.
pub fn version_is_guessed(endpoint: &Endpoint, via: &Via) -> bool {
    let typed = endpoint.base_url.path().trim_end_matches('/');
    without_resource(typed).is_none()
        && !typed.split('/').any(is_version)
        && !via.has(Quirk::NoVersionInPath)
}

fn without_resource(path: &str) -> Option<&str> {
    RESOURCES
        .iter()
        .find_map(|resource| path.strip_suffix(resource))
}

/// Such as `v1`, `v4` or `v1beta`.
fn is_version(part: &str) -> bool {
    part.strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn is_azure(endpoint: &Endpoint) -> bool {
    let host = endpoint.base_url.host_str().unwrap_or_default();
    host.ends_with(".azure.com") || endpoint.is_at("azure")
}
