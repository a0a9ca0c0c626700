//! `fetch_url`: a web page as Markdown, or a document as text, a part at a time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use reqwest::Url;
use serde_json::{Value, json};

use crate::documents::download::{Fetched, fetch, names_private_address};
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::net::Http;

const NAME: &str = "fetch_url";

pub struct FetchUrl(pub Http);

fn web_url(arguments: &Value) -> Result<Url> {
    let url = Url::parse(super::text(arguments, "url")?.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("`url` must be a whole http:// or https:// URL")
}

#[async_trait]
impl Tool for FetchUrl {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            NAME,
            "Read a web page or document.",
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
        let first = web_url(arguments)?;
        let permit = |url, private| {
            let effect = Effect::Fetch {
                url,
                private,
                asked_for: first.clone(),
            };
            async move { Ok(cx.permit(&effect).await?) }
        };
        let document = match fetch(&self.0, &first, None, permit).await? {
            Fetched::Document(document) => document,
            Fetched::Image(image) => {
                let mut output = Output::from("An image.".to_owned());
                output.images.push(image);
                return Ok(output);
            }
        };
        for warning in &document.warnings {
            cx.warn(warning);
        }
        let page = super::number(arguments, "page").unwrap_or(1).max(1);
        // Before it is cut into pages, since half a secret would not be recognised.
        let text = cx.scope.scan(document.text);
        Ok(page_of(&text, page, cx.result_limit)?.into())
    }
}

fn page_of(text: &str, page: usize, size: usize) -> Result<String> {
    let pages = text.len().div_ceil(size).max(1);
    ensure!(page <= pages, "there are only {pages} pages");
    let start = text.floor_char_boundary((page - 1) * size);
    let part = &text[start..text.floor_char_boundary(page * size)];
    if page == pages {
        return Ok(part.to_owned());
    }
    let next = page + 1;
    Ok(format!(
        "{part}\n[Page {page} of {pages}. For more, call again with page={next}]"
    ))
}
