//! Posts a job's result to its `callback_url`, signed as Standard Webhooks (standardwebhooks.com) describes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::{StatusCode, Url, redirect};
use ring::hmac;
use tokio_util::sync::CancellationToken;

use super::jobs::{Delivery, Jobs};
use crate::config::Settings;
use crate::setup::service;
use crate::util::net::{self, Http};

/// Seconds between attempts: soon for a hiccup, and for about a day in all.
const RETRY_WAITS: [u64; 12] = [
    1, 2, 5, 15, 60, 300, 1_800, 3_600, 7_200, 18_000, 28_800, 28_800,
];
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
const SECRET_PREFIX: &str = "whsec_";

pub struct Callbacks {
    allowed: Vec<Url>,
    key: hmac::Key,
    pub secret_source: String,
    http: Http,
}

impl Callbacks {
    /// `None` if the settings allow no callbacks.
    pub fn from_settings(settings: &Settings, http: &Http) -> Result<Option<Self>> {
        let allowed = service::callback_addresses(settings)?;
        if allowed.is_empty() {
            return Ok(None);
        }
        let secret = service::callback_secret(settings)?;
        let encoded = secret
            .value
            .strip_prefix(SECRET_PREFIX)
            .unwrap_or(&secret.value);
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        ensure!(
            bytes.len() >= 16,
            "the secret in {} must be 16 or more bytes in base64, such as this prints: \
            echo {SECRET_PREFIX}$(openssl rand -base64 32)",
            secret.source
        );
        Ok(Some(Self {
            allowed,
            key: hmac::Key::new(hmac::HMAC_SHA256, &bytes),
            secret_source: secret.source,
            http: http.clone(),
        }))
    }

    pub fn allows(&self, url: &Url) -> bool {
        self.allowed.iter().any(|base| is_under(url, base))
    }

    /// Delivers the result of a finished job, trying again until it is taken.
    /// Once `stopping` is cancelled it waits no more, and leaves the rest to the next server.
    pub async fn deliver(&self, jobs: &Jobs, id: &str, stopping: &CancellationToken) -> Result<()> {
        loop {
            // Read for each attempt, so that the results which wait for a retry take no memory.
            let job = jobs.find(id).await?.context("the job is gone")?;
            let callback = job.callback.context("the job has no callback")?;
            let url: Url = callback.url.parse()?;
            if !self.allows(&url) {
                jobs.note_delivery(id, Delivery::Failed, callback.attempts)
                    .await?;
                anyhow::bail!("its address is no longer under `callbacks`");
            }
            let attempts = callback.attempts + 1;
            let mut wait = RETRY_WAITS.get(callback.attempts).copied();
            let failure = match self.post(url, id, job.report.json).await {
                Ok(status) if status.is_success() => {
                    return jobs.note_delivery(id, Delivery::Delivered, attempts).await;
                }
                Ok(status) => {
                    // By the convention, 410 means that the receiver wants no more.
                    if status == StatusCode::GONE {
                        wait = None;
                    }
                    format!("the receiver answered {status}")
                }
                Err(error) => format!("{error:#}"),
            };
            let Some(wait) = wait else {
                jobs.note_delivery(id, Delivery::Failed, attempts).await?;
                anyhow::bail!("{failure}, at attempt {attempts}");
            };
            jobs.note_delivery(id, Delivery::Pending, attempts).await?;
            log::debug!("the callback of {id} is tried again in {wait} s: {failure}");
            let sleep = tokio::time::sleep(Duration::from_secs(wait));
            if stopping.run_until_cancelled(sleep).await.is_none() {
                return Ok(());
            }
        }
    }

    async fn post(&self, url: Url, id: &str, result: serde_json::Value) -> Result<StatusCode> {
        let body = result.to_string();
        let timestamp = Timestamp::now().as_second();
        // A redirect could lead to an address that is not allowed.
        let builder = self.http.builder(&url)?.redirect(redirect::Policy::none());
        let request = builder
            .build()?
            .post(url)
            .timeout(ATTEMPT_TIMEOUT)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", self.sign(id, timestamp, &body))
            .body(body);
        Ok(request.send().await.map_err(net::explain)?.status())
    }

    fn sign(&self, id: &str, timestamp: i64, body: &str) -> String {
        let tag = hmac::sign(&self.key, format!("{id}.{timestamp}.{body}").as_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(tag))
    }
}

/// Whether `url` is `base` or lies below it. Parsing has already resolved `..` in both.
fn is_under(url: &Url, base: &Url) -> bool {
    if url.origin() != base.origin() {
        return false;
    }
    if url.username() != base.username() || url.password() != base.password() {
        return false;
    }
    // Some receivers choose the flow by the query, so what `base` says there must stay.
    for (name, value) in base.query_pairs() {
        let given: Vec<_> = url.query_pairs().filter(|pair| pair.0 == name).collect();
        if given != [(name, value)] {
            return false;
        }
    }
    let Some(rest) = url.path().strip_prefix(base.path().trim_end_matches('/')) else {
        return false;
    };
    // Some servers decode a path before they resolve it, and would find `..%2Fadmin` outside `base`.
    let decoded = percent_encoding::percent_decode_str(rest).decode_utf8_lossy();
    let climbs = decoded.split(['/', '\\', ';']).any(|part| part == "..");
    !climbs && (rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_under_another_by_whole_parts_only() {
        let cases = [
            (
                "https://f.example/hook/",
                "https://F.example:443/hook/7?a=1",
                true,
            ),
            ("https://f.example/hook", "https://f.example/hook", true),
            ("https://f.example", "https://f.example/any/thing", true),
            (
                "https://f.example/h?flow=1",
                "https://f.example/h?run=2&flow=1",
                true,
            ),
            (
                "https://f.example/h?flow=1",
                "https://f.example/h?flow=1&flow=2",
                false,
            ),
            ("https://f.example/h?flow=1", "https://f.example/h", false),
            ("https://f.example/hook", "https://f.example/hook-2", false),
            (
                "https://f.example/hook/",
                "https://f.example/hook/../admin",
                false,
            ),
            (
                "https://f.example/hook/",
                "https://f.example/hook/%2e%2e/admin",
                false,
            ),
            (
                "https://f.example/hook/",
                "https://f.example/hook/..%2Fadmin",
                false,
            ),
            (
                "https://f.example/hook/",
                "https://f.example/hook/..;/admin",
                false,
            ),
            (
                "https://f.example",
                "https://f.example.other.example/",
                false,
            ),
            (
                "https://f.example",
                "https://f.example@other.example/",
                false,
            ),
            ("https://f.example", "https://f.example:8443/", false),
            ("https://f.example", "http://f.example/", false),
        ];
        for (base, url, expected) in cases {
            let found = is_under(&url.parse().unwrap(), &base.parse().unwrap());
            assert_eq!(found, expected, "{url} under {base}");
        }
    }
}
