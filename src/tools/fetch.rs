//! `fetch_url`: a web page as Markdown. Each hop passes the policy with the addresses that it really resolves to,
//! and the connection is pinned to those, so a name cannot point elsewhere afterwards.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use htmd::options::{NestingDepthLimit, Options};
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Response, Url, redirect};
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::message::Image;
use crate::types::model::ToolSpec;
use crate::util::net::{self, Http};
use crate::util::text;

const NAME: &str = "fetch_url";
const LARGEST_MB: usize = 10;
const REDIRECTS: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct FetchUrl(pub Http);

fn web_url(arguments: &Value) -> Result<Url> {
    let url = Url::parse(super::text(arguments, "url")?.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("`url` must be a whole http:// or https:// URL")
}

fn names_private_address(url: &Url) -> bool {
    net::literal_address(url).is_some_and(net::is_private)
}

#[async_trait]
impl Tool for FetchUrl {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            NAME,
            "Read a web page as Markdown.",
            super::parameters(json!({"url": "string", "page": "integer"}), &["url"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Advanced
    }

    /// It may wait for the user between hops, so each hop has its own limit.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn effect(&self, arguments: &Value, _: &CallContext) -> Result<Effect> {
        // No lookup yet: a name sent to a DNS server is a message too.
        let url = web_url(arguments)?;
        Ok(Effect::Fetch {
            private: names_private_address(&url),
            asked_for: url.clone(),
            url,
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let response = self.follow(web_url(arguments)?, cx).await?;
        let status = response.status();
        let content_type = net::content_type(&response);
        let body = net::read_body(response, LARGEST_MB).await?;
        if let Some(image) = Image::from_bytes(&body) {
            return Ok(Output {
                text: format!("An image of {} bytes.", body.len()),
                images: vec![image],
                keep: false,
            });
        }
        let converted = tokio::time::timeout(
            TIME_LIMIT,
            tokio::task::spawn_blocking(move || as_text(&body, &content_type)),
        );
        let text = converted
            .await
            .context("the page is too intricate to read")???;
        ensure!(
            status.is_success(),
            "the server answered {status}: {}",
            text::one_line(&text, 300)
        );
        Ok(page_of(
            &cx.scope.scan(text),
            super::number(arguments, "page").unwrap_or(1).max(1),
            cx.result_limit,
        )?
        .into())
    }
}

impl FetchUrl {
    async fn follow(&self, first: Url, cx: &CallContext) -> Result<Response> {
        let mut url = first.clone();
        for hop in 0..=REDIRECTS {
            let addresses = resolve(&url).await;
            let private = names_private_address(&url)
                || addresses
                    .iter()
                    .any(|address| net::is_private(address.ip()));
            // The gate has judged the first hop by its name. A redirect is the server's doing, and needs no more
            // than that unless it leads inward.
            if private && (hop > 0 || !names_private_address(&url)) {
                cx.permit(&Effect::Fetch {
                    url: url.clone(),
                    private,
                    asked_for: first.clone(),
                })
                .await?;
            }
            let builder = self
                .0
                .builder(&url)?
                .redirect(redirect::Policy::none())
                .timeout(TIME_LIMIT);
            let client = builder
                .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
                .build()?;
            let request = client
                .get(url.clone())
                .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
            let response = request.send().await.map_err(net::explain)?;
            let Some(location) = response
                .headers()
                .get(LOCATION)
                .filter(|_| response.status().is_redirection())
            else {
                return Ok(response);
            };
            url = url.join(&String::from_utf8_lossy(location.as_bytes()))?;
            ensure!(
                matches!(url.scheme(), "http" | "https"),
                "the page redirects to something that is not a web page"
            );
        }
        bail!("the page redirects more than {REDIRECTS} times")
    }
}

/// Empty if the name is unknown here, in which case only a proxy can reach it.
async fn resolve(url: &Url) -> Vec<SocketAddr> {
    let port = url.port_or_known_default().unwrap_or(80);
    match net::literal_address(url) {
        Some(ip) => vec![SocketAddr::new(ip, port)],
        None => tokio::net::lookup_host((url.host_str().unwrap_or_default(), port))
            .await
            .into_iter()
            .flatten()
            .collect(),
    }
}

fn as_text(body: &[u8], content_type: &str) -> Result<String> {
    let text = net::decode(body, content_type);
    ensure!(
        !text.contains('\0') && !text.starts_with("%PDF"),
        "this is not text but {content_type} ({} bytes)",
        body.len()
    );
    if !content_type.contains("html") {
        return Ok(text.into_owned());
    }
    let converter = htmd::HtmlToMarkdown::builder()
        .options(Options {
            nesting_depth_limit: NestingDepthLimit::Omit(200),
            ..Options::default()
        })
        .skip_tags(vec![
            "script", "style", "noscript", "svg", "template", "iframe",
        ]);
    Ok(converter.build().convert(&*text)?)
}

fn page_of(text: &str, page: usize, size: usize) -> Result<String> {
    let pages = text.len().div_ceil(size).max(1);
    let edge = |page: usize| text.floor_char_boundary(page * size);
    let part = (page <= pages)
        .then(|| &text[edge(page - 1)..edge(page)])
        .ok_or_else(|| anyhow!("there are only {pages} pages"))?;
    Ok(if page < pages {
        format!(
            "{part}\n[Page {page} of {pages}. For more, call again with page={}]",
            page + 1
        )
    } else {
        part.into()
    })
}
