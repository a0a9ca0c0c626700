//! Makes a configured tool's HTTP request. Arguments stay data in the path, the query, the headers and the body.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, Url};
use serde_json::{Map, Value};

use super::call::{Call, Outage};
use crate::config::sections::tool::USER_HEADER;
use crate::util::net::{self, Http};
use crate::util::{json, template, text};

const LARGEST_MB: usize = 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub async fn request(call: &Call<'_>, url_template: &str, http: &Http) -> Result<String> {
    let mut filler = Filler::new(call);
    let url = filler.url(url_template)?;
    let mut headers = filler.headers()?;
    let method: Method = call
        .entry
        .method
        .as_deref()
        .unwrap_or("GET")
        .to_uppercase()
        .parse()?;

    let mut request = http.client(&url)?.request(method.clone(), url);
    if matches!(method, Method::GET | Method::HEAD | Method::DELETE) {
        request = request.query(&query_pairs(&filler.unused));
    } else {
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/json"));
        request = request.body(call.to_json(&filler.unused.into()));
    }
    let sent = request
        .headers(headers)
        .timeout(call.time_limit())
        .send()
        .await;
    let response = sent.map_err(|error| Outage {
        may_have_run: !error.is_connect(),
        message: net::explain(error).to_string(),
    })?;
    read_reply(response).await
}

/// Fills in placeholders, and keeps track of the arguments that none of them took.
struct Filler<'a> {
    call: &'a Call<'a>,
    /// These go into the query or the body. Undeclared arguments go nowhere.
    unused: Map<String, Value>,
}

impl<'a> Filler<'a> {
    fn new(call: &'a Call) -> Self {
        let mut unused = call.arguments.as_object().cloned().unwrap_or_default();
        unused.retain(|name, _| call.entry.has_parameter(name));
        Self { call, unused }
    }

    fn fill(&mut self, text: &str, encode: fn(&str) -> String) -> Result<String> {
        self.call
            .environment
            .expand_with(text, |between_variables| {
                template::fill(between_variables, |name| {
                    self.unused.shift_remove(name);
                    Ok(self
                        .call
                        .argument(name)
                        .map(|value| encode(&json::plain(value))))
                })
            })
    }

    fn url(&mut self, template: &str) -> Result<Url> {
        let filled = self.fill(template, |value| {
            utf8_percent_encode(value, RESERVED).to_string()
        })?;
        let unfilled = self.call.environment.expand(template)?;
        ensure!(
            count_moving_segments(&filled) == count_moving_segments(&unfilled),
            "an argument in the path may not be empty, `.` or `..`"
        );
        Url::parse(&filled).context("the tool's url is not valid")
    }

    fn headers(&mut self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.call.entry.headers {
            let value = HeaderValue::try_from(self.fill(value, str::to_owned)?)
                .with_context(|| format!("the value for the header {name} has a line break"))?;
            headers.insert(HeaderName::try_from(name)?, value);
        }
        if let Some(user) = self.call.cx.user() {
            headers.insert(USER_HEADER, HeaderValue::try_from(user)?);
        }
        Ok(headers)
    }
}

/// Segments such as `..`, which no encoding keeps from changing where a path leads.
fn count_moving_segments(url: &str) -> usize {
    let path = url.split('?').next().unwrap_or_default();
    path.split('/')
        .filter(|segment| matches!(*segment, "" | "." | ".."))
        .count()
}

/// A list becomes one pair for each item.
fn query_pairs(arguments: &Map<String, Value>) -> Vec<(&String, String)> {
    let mut pairs = Vec::new();
    for (name, value) in arguments {
        match value {
            Value::Array(items) => pairs.extend(items.iter().map(|item| (name, json::plain(item)))),
            single => pairs.push((name, json::plain(single))),
        }
    }
    pairs
}

async fn read_reply(response: Response) -> Result<String> {
    let status = response.status();
    let content_type = net::content_type(&response);
    let bytes = net::read_body(response, LARGEST_MB).await?;
    let body = net::decode(&bytes, &content_type).into_owned();
    if status.is_success() {
        return Ok(if body.is_empty() {
            status.to_string()
        } else {
            body
        });
    }
    let message = format!(
        "the service answered {status}: {}",
        text::head(&body, 2_000)
    );
    if matches!(status.as_u16(), 408 | 429 | 500..) {
        bail!(Outage {
            message,
            may_have_run: true
        });
    }
    bail!(message)
}
