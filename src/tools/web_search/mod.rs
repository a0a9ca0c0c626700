//! `web_search`, through the service that the user has set up. Each result's URL may then be fetched unasked.

mod services;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use reqwest::{RequestBuilder, Url};
use serde_json::{Map, Value, json};
use services::{SERVICES, Service};

use crate::config::Settings;
use crate::config::endpoint::Choice;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::net::{self, Http};
use crate::util::{json, text};

const MOST_RESULTS: usize = 8;
/// Some services send a whole page as its excerpt.
const EXCERPT_COLUMNS: usize = 500;
const LARGEST_REPLY_MB: usize = 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct WebSearch {
    service: &'static Service,
    url: Url,
    key: Option<String>,
    http: Http,
}

impl WebSearch {
    /// `None` if the settings name no service.
    pub fn new(settings: &Settings, http: &Http) -> Result<Option<Self>> {
        let search = &settings.file.search;
        let Some(name) = &search.service else {
            return Ok(None);
        };
        let Some(service) = SERVICES
            .iter()
            .find(|service| name.eq_ignore_ascii_case(service.name))
        else {
            let names: Vec<&str> = SERVICES.iter().map(|service| service.name).collect();
            bail!("`service` is one of {}", names.join(", "));
        };
        let address = search
            .url
            .as_deref()
            .or(service.origin)
            .context("add the `url` of your server")?;
        let mut url =
            Url::parse(&settings.environment.expand(address)?).context("`url` is not valid")?;
        let base = url
            .path()
            .trim_end_matches('/')
            .trim_end_matches(service.path)
            .to_owned();
        url.set_path(&(base + service.path));
        let key = key_for(service, settings)?;
        Ok(Some(Self {
            service,
            url,
            key,
            http: http.clone(),
        }))
    }

    fn request(&self, query: &str) -> Result<RequestBuilder> {
        let mut fields: Map<String, Value> = serde_json::from_str(self.service.fields)?;
        fields.insert(self.service.query_field.into(), query.into());
        let client = self.http.client(&self.url)?;
        let mut request = if self.service.posts {
            client.post(self.url.clone()).json(&fields)
        } else {
            client.get(self.url.clone()).query(&fields)
        };
        if let Some(key) = &self.key {
            let (header, prefix) = self.service.key_header;
            request = request.header(header, format!("{prefix}{key}"));
        }
        Ok(request
            .header("accept", "application/json")
            .timeout(TIME_LIMIT))
    }

    async fn search(&self, query: &str) -> Result<Vec<Value>> {
        let name = self.service.name;
        let response = self.request(query)?.send().await.map_err(net::explain)?;
        let status = response.status();
        let body = net::read_body(response, LARGEST_REPLY_MB).await?;
        if name == "searxng" && status == 403 {
            bail!(
                "searxng answered {status}; the user must add json to search.formats in its settings.yml"
            );
        }
        let quoted = || text::one_line(&String::from_utf8_lossy(&body), 300);
        ensure!(
            status.is_success(),
            "{name} answered {status}: {}",
            quoted()
        );
        let mut reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let results = match reply.pointer_mut(self.service.results).map(Value::take) {
            Some(Value::Array(results)) => results,
            // Brave leaves the list out when it found nothing.
            _ if reply["type"] == "search" => Vec::new(),
            _ => bail!("{name} sent no list of results: {}", quoted()),
        };
        // A search that could not be made must not pass for one that found nothing.
        let failed = &reply["unresponsive_engines"];
        if results.is_empty() && failed.get(0).is_some() {
            bail!("nothing was found, but these engines did not answer: {failed}");
        }
        Ok(results)
    }
}

/// A key goes to its own service only, so another `url` gets none but the one that `api_key_env` names.
fn key_for(service: &Service, settings: &Settings) -> Result<Option<String>> {
    let search = &settings.file.search;
    if let Some(variable) = &search.api_key_env {
        return Ok(Some(settings.environment.require(variable)?.to_owned()));
    }
    let (Some(origin), None) = (service.origin, &search.url) else {
        return Ok(None);
    };
    let usual = service
        .key_variables
        .iter()
        .find_map(|variable| settings.environment.get(variable));
    let key = usual
        .map(str::to_owned)
        .or_else(|| chat_key_at(origin, settings));
    ensure!(
        key.is_some(),
        "{} needs a key: set {}, or name another variable in `api_key_env`",
        service.name,
        service.key_variables.join(" or ")
    );
    Ok(key)
}

/// The main model's key, if that model is at `origin` too.
fn chat_key_at(origin: &str, settings: &Settings) -> Option<String> {
    match settings.main_model() {
        Ok(Choice::Remote(endpoint))
            if endpoint.base_url.origin().ascii_serialization() == origin =>
        {
            Some(endpoint.key?.value)
        }
        _ => None,
    }
}

#[async_trait]
impl Tool for WebSearch {
    fn spec(&self) -> ToolSpec {
        let parameters = super::parameters(json!({"query": "string"}), &["query"]);
        ToolSpec::new(
            "web_search",
            "Search the web. fetch_url reads a result.",
            parameters,
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    /// The user set it up, so it needs no right. Its results are other people's text, like those of any such tool.
    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Own {
            read_only: true,
            group: None,
        })
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let query = super::text(arguments, "query")?.trim();
        let longest = self.service.longest_query;
        ensure!(
            (1..=longest).contains(&query.chars().count()),
            "`query` must have 1 to {longest} characters"
        );
        let mut entries = Vec::new();
        for result in self.search(query).await?.iter().take(MOST_RESULTS) {
            let [title, url, excerpt, date] = self
                .service
                .result_fields
                .map(|field| json::plain(&result[field]));
            let mut lines = vec![format!(
                "{}. {}",
                entries.len() + 1,
                text::one_line(&title, 200)
            )];
            if let Ok(url) = Url::parse(&url)
                && matches!(url.scheme(), "http" | "https")
            {
                cx.scope.journal.allow_found_url(&url);
                lines.push(url.into());
            }
            lines.push(date.split('T').next().unwrap_or_default().to_owned());
            lines.push(text::one_line(&excerpt, EXCERPT_COLUMNS));
            lines.retain(|line| !line.is_empty());
            entries.push(lines.join("\n"));
        }
        if entries.is_empty() {
            return Ok("Nothing was found.".to_owned().into());
        }
        Ok(entries.join("\n\n").into())
    }
}
