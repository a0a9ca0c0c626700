//! Real weather from Open-Meteo. A value that the service did not send is left out, never made up.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use reqwest::Url;
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::net::{self, Http};
use crate::util::text::is_cjk;

pub const NAME: &str = "get_weather";
const CREDIT: &str = "Weather data by Open-Meteo.com (https://open-meteo.com, CC BY 4.0)";

pub struct Weather {
    http: Http,
    search_url: String,
    forecast_url: String,
}

impl Weather {
    pub fn new(http: Http, own_server: Option<&str>) -> Self {
        let base = |public| {
            own_server
                .unwrap_or(public)
                .trim_end_matches('/')
                .trim_end_matches("/v1")
        };
        Self {
            http,
            search_url: format!("{}/v1/search", base("https://geocoding-api.open-meteo.com")),
            forecast_url: format!("{}/v1/forecast", base("https://api.open-meteo.com")),
        }
    }

    async fn get(&self, url: &str, query: &[(&str, &str)]) -> Result<Value> {
        let url = Url::parse_with_params(url, query).context("AGENT_WEATHER_URL is not a URL")?;
        let response = self
            .http
            .client(&url)?
            .get(url)
            .timeout(Duration::from_secs(10))
            .send()
            .await
            .map_err(net::explain)?;
        let status = response.status();
        let body: Value =
            serde_json::from_slice(&net::read_body(response, 2).await?).unwrap_or_default();
        ensure!(
            status.is_success() && body.is_object(),
            "the weather service failed ({status}) {}",
            crate::util::json::plain(&body["reason"])
        );
        Ok(body)
    }

    /// The largest place of that name. In `Paris, Texas`, what follows the comma narrows it down.
    async fn find(&self, city: &str) -> Result<Value> {
        let (name, region) = city.split_once([',', '，']).unwrap_or((city, ""));
        let (name, region) = (name.trim(), region.trim().to_lowercase());
        let chinese = name.chars().any(is_cjk);
        // The language also picks which names are searched, and big cities are filed with or without 市.
        let short = name
            .rsplit('省')
            .next()
            .unwrap_or(name)
            .trim_end_matches('市');
        let spellings = if chinese {
            vec![short.to_owned(), format!("{short}市")]
        } else {
            vec![name.to_owned()]
        };
        let language = if chinese { "zh" } else { "en" };
        let search = async |name: &String| {
            self.get(
                &self.search_url,
                &[("name", name), ("language", language), ("count", "20")],
            )
            .await
        };
        let replies = futures_util::future::try_join_all(spellings.iter().map(&search)).await?;
        let rank = |place: &&Value| {
            let field = |name: &str| place[name].as_str().unwrap_or_default().to_lowercase();
            let in_region = !region.is_empty()
                && (field("country_code") == region
                    || ["country", "admin1"]
                        .iter()
                        .any(|f| field(f).starts_with(&region)));
            (
                in_region,
                spellings
                    .iter()
                    .any(|name| name.to_lowercase() == field("name")),
                place["population"].as_u64(),
            )
        };
        let places = replies
            .iter()
            .filter_map(|reply| reply["results"].as_array())
            .flatten();
        let best = places.rev().max_by_key(rank).cloned();
        best.with_context(|| {
            format!("no place called `{city}` was found; try its name in English or pinyin, or a larger city nearby")
        })
    }
}

#[async_trait]
impl Tool for Weather {
    fn spec(&self) -> ToolSpec {
        let parameters = super::parameters(json!({"city": "string", "days": "integer"}), &["city"]);
        ToolSpec::new(
            NAME,
            "Get a city's current weather and forecast. Use for temperature, rain or what to wear.",
            parameters,
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Harmless)
    }

    async fn call(&self, arguments: &Value, _: &CallContext) -> Result<Output> {
        let city = super::text(arguments, "city")?;
        ensure!(
            (1..=100).contains(&city.trim().len()),
            "`city` must be the name of a place"
        );
        let place = self.find(city).await?;
        let days = super::number(arguments, "days")
            .unwrap_or(2)
            .clamp(1, 16)
            .to_string();
        let (latitude, longitude) = (
            place["latitude"].to_string(),
            place["longitude"].to_string(),
        );
        let query = [
            ("latitude", latitude.as_str()),
            ("longitude", &longitude),
            ("current", "temperature_2m,weather_code,wind_speed_10m"),
            (
                "daily",
                "weather_code,temperature_2m_max,temperature_2m_min,precipitation_probability_max",
            ),
            ("timezone", "auto"),
            ("forecast_days", &days),
        ];
        Ok(report(&place, &self.get(&self.forecast_url, &query).await?)?.into())
    }
}

fn report(place: &Value, forecast: &Value) -> Result<String> {
    let mut names: Vec<_> = ["name", "admin1", "country"]
        .iter()
        .filter_map(|field| place[field].as_str())
        .collect();
    names.dedup();
    let (now, daily) = (&forecast["current"], &forecast["daily"]);
    ensure!(
        now["temperature_2m"].is_number() || daily["time"].is_array(),
        "the weather service sent no forecast"
    );
    let facts = |code: &Value, figures: &[(&str, &Value, &str)]| {
        let known = figures
            .iter()
            .filter(|(_, value, _)| value.is_number())
            .map(|(label, value, unit)| format!("{label}{value}{unit}"));
        code.as_u64()
            .and_then(sky)
            .map(str::to_owned)
            .into_iter()
            .chain(known)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let current = facts(
        &now["weather_code"],
        &[
            ("", &now["temperature_2m"], "°C"),
            ("wind ", &now["wind_speed_10m"], " km/h"),
        ],
    );
    let mut report = format!("Weather in {} now: {current}\n", names.join(", "));
    for (day, date) in daily["time"].as_array().into_iter().flatten().enumerate() {
        let figures = [
            ("low ", &daily["temperature_2m_min"][day], "°C"),
            ("high ", &daily["temperature_2m_max"][day], "°C"),
            (
                "chance of rain ",
                &daily["precipitation_probability_max"][day],
                "%",
            ),
        ];
        let name = ["Today ", "Tomorrow "].get(day).unwrap_or(&"");
        writeln!(
            report,
            "{name}{}: {}",
            crate::util::json::plain(date),
            facts(&daily["weather_code"][day], &figures)
        )?;
    }
    Ok(report + CREDIT)
}

/// A WMO weather code in words.
fn sky(code: u64) -> Option<&'static str> {
    Some(match code {
        0 => "clear",
        1 => "mainly clear",
        2 => "partly cloudy",
        3 => "overcast",
        45 | 48 => "fog",
        51..=55 => "drizzle",
        56 | 57 => "freezing drizzle",
        61 => "light rain",
        63 => "rain",
        65 => "heavy rain",
        66 | 67 => "freezing rain",
        71 | 77 => "light snow",
        73 => "snow",
        75 => "heavy snow",
        80 | 81 => "rain showers",
        82 => "violent rain showers",
        85 | 86 => "snow showers",
        95 => "thunderstorm",
        96 | 99 => "thunderstorm with hail",
        _ => return None,
    })
}
