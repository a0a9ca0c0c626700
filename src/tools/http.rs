//! Makes a configured tool's HTTP request. Arguments stay data in the path, the query, the headers and the body.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, Url};
use serde_json::Value;

use super::configured::{Configured, Outage};
use crate::util::{json, net, template, text};

const LARGEST_MB: usize = 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

impl Configured {
    pub(super) async fn request(&self, url_template: &str, arguments: &Value) -> Result<String> {
        // What no placeholder takes goes into the query or the body. Undeclared arguments go nowhere.
        let mut rest = arguments.as_object().cloned().unwrap_or_default();
        rest.retain(|name, _| self.argument(name, arguments).is_some());
        let mut fill = |text: &str, encode: fn(&str) -> String| {
            self.environment.expand_with(text, |part| {
                template::fill(part, |name| {
                    rest.shift_remove(name);
                    Ok(self
                        .argument(name, arguments)
                        .map(|value| encode(&json::plain(value))))
                })
            })
        };
        let filled = fill(url_template, |value| {
            utf8_percent_encode(value, RESERVED).to_string()
        })?;
        let odd_segments = |url: &str| {
            url.split('?')
                .take(1)
                .flat_map(|path| path.split('/'))
                .filter(|part| matches!(*part, "" | "." | ".."))
                .count()
        };
        let expected = odd_segments(&self.environment.expand(url_template)?);
        ensure!(
            odd_segments(&filled) == expected,
            "an argument in the path may not be empty, `.` or `..`"
        );
        let url = Url::parse(&filled).context("the tool's url is not valid")?;
        let method: Method = self
            .entry
            .method
            .as_deref()
            .unwrap_or("GET")
            .to_uppercase()
            .parse()?;
        let mut request = self
            .http
            .client(&url)?
            .request(method.clone(), url)
            .timeout(self.time_limit());
        for (name, value) in &self.entry.headers {
            let value = HeaderValue::try_from(fill(value, str::to_owned)?)
                .with_context(|| format!("the value for the header {name} has a line break"))?;
            request = request.header(HeaderName::try_from(name)?, value);
        }
        request = if matches!(method, Method::GET | Method::HEAD | Method::DELETE) {
            let values = |value: &Value| {
                value.as_array().map_or_else(
                    || vec![json::plain(value)],
                    |items| items.iter().map(json::plain).collect(),
                )
            };
            request.query(
                &rest
                    .iter()
                    .flat_map(|(name, value)| {
                        values(value).into_iter().map(move |value| (name, value))
                    })
                    .collect::<Vec<_>>(),
            )
        } else {
            request.json(&rest)
        };
        let response = request.send().await.map_err(|error| Outage {
            may_have_run: !error.is_connect(),
            message: net::explain(error).to_string(),
        })?;
        let (status, content_type) = (response.status(), net::content_type(&response));
        let body =
            net::decode(&net::read_body(response, LARGEST_MB).await?, &content_type).into_owned();
        let failure = format!(
            "the service answered {status}: {}",
            text::head(&body, 2_000)
        );
        match status.as_u16() {
            200..=299 => Ok(if body.is_empty() {
                status.to_string()
            } else {
                body
            }),
            408 | 429 | 500.. => Err(Outage {
                message: failure,
                may_have_run: true,
            }
            .into()),
            _ => bail!(failure),
        }
    }
}
