//! Reads what is at a URL. Each hop is judged with the addresses that it really resolves to, and the connection is
//! pinned to those, so a name cannot point elsewhere afterwards.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use encoding_rs::Encoding;
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Response, Url, redirect};

use super::document::Document;
use crate::documents;
use crate::types::message::Image;
use crate::util::net::{self, Http};
use crate::util::text;

const LARGEST_MB: usize = 64;
const LARGEST_IMAGE_MB: usize = 10;
const REDIRECTS: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub enum Fetched {
    Document(Document),
    Image(Image),
}

/// Reads what is at `url`, which the caller has allowed by its name. `permit` is asked about each further place that
/// it leads to, and told whether that is private. `encoding` is for text whose server names none.
pub async fn fetch<F: Future<Output = Result<()>>>(
    http: &Http,
    url: &Url,
    encoding: Option<&'static Encoding>,
    permit: impl Fn(Url, bool) -> F,
) -> Result<Fetched> {
    let response = follow(http, url, permit).await?;
    let status = response.status();
    let content_type = net::content_type(&response);
    // The query is left out of messages, as it may hold a key.
    let mut name = response.url().origin().ascii_serialization();
    name.push_str(response.url().path());
    let body = net::read_body(response, LARGEST_MB).await?;
    if let Some(image) = Image::from_bytes(&body)
        && status.is_success()
    {
        let most = LARGEST_IMAGE_MB;
        ensure!(
            body.len() <= most << 20,
            "the image is over the limit of {most} MB"
        );
        return Ok(Fetched::Image(image));
    }
    let read = move || read_body(body, &name, &content_type, encoding);
    let document = tokio::task::spawn_blocking(read).await?;
    if !status.is_success() {
        let said = document.map(|document| text::one_line(&document.text, 300));
        bail!("the server answered {status}: {}", said.unwrap_or_default());
    }
    Ok(Fetched::Document(document?))
}

async fn follow<F: Future<Output = Result<()>>>(
    http: &Http,
    first: &Url,
    permit: impl Fn(Url, bool) -> F,
) -> Result<Response> {
    let mut url = first.clone();
    for hop in 0..=REDIRECTS {
        // A right to one host does not reach to wherever that host points.
        if !is_same_site(first, &url) && !names_private_address(&url) {
            permit(url.clone(), false).await?;
        }
        let addresses = resolve(&url).await;
        let resolves_inward = addresses
            .iter()
            .any(|address| net::is_private(address.ip()));
        let is_private = resolves_inward || names_private_address(&url);
        let was_judged = hop == 0 && names_private_address(&url);
        if is_private && !was_judged {
            permit(url.clone(), true).await?;
        }
        let client = http
            .builder(&url)?
            .redirect(redirect::Policy::none())
            .timeout(TIME_LIMIT)
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            .build()?;
        let request = client
            .get(url.clone())
            .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
        let response = request.send().await.map_err(net::explain)?;
        let location = match response.headers().get(LOCATION) {
            Some(location) if response.status().is_redirection() => location,
            _ => return Ok(response),
        };
        url = url.join(&String::from_utf8_lossy(location.as_bytes()))?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the page redirects to something that is not a web page"
        );
    }
    bail!("the page redirects more than {REDIRECTS} times")
}

/// A move from http to https stays on the site: a scheme's usual port counts as none.
fn is_same_site(first: &Url, next: &Url) -> bool {
    first.host() == next.host() && first.port() == next.port()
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

fn read_body(
    body: Vec<u8>,
    name: &str,
    content_type: &str,
    encoding: Option<&'static Encoding>,
) -> Result<Document> {
    let top = String::from_utf8_lossy(&body[..body.len().min(1_024)]).to_lowercase();
    let looks_like_html = top.contains("<!doctype html") || top.contains("<html");
    let is_html = content_type.contains("html") || (content_type.is_empty() && looks_like_html);
    // A site that shows a notebook sends a page under the notebook's name.
    if documents::is_document(if is_html { "" } else { name }, &body) {
        return documents::read(body, name, None);
    }
    let mut declared = charset_in(content_type);
    if is_html {
        declared = declared.or_else(|| charset_in(&top));
    }
    let mut document = documents::text::decode(body, name, declared.or(encoding))?;
    if is_html {
        document.text = documents::read_html(document.text)?;
    }
    Ok(document)
}

fn charset_in(text: &str) -> Option<&'static Encoding> {
    let (_, after) = text.split_once("charset=")?;
    let mut parts = after
        .trim_start_matches(['"', '\''])
        .split(['"', '\'', ';', '>', ' ', '/']);
    Encoding::for_label_no_replacement(parts.next()?.as_bytes())
}

pub fn names_private_address(url: &Url) -> bool {
    net::literal_address(url).is_some_and(net::is_private)
}
