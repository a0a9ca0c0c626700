//! Real weather from Open-Meteo. A value that the service did not send is left out, never made up.

mod places;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use places::{Place, Wanted};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::json;
use crate::util::net::{self, Http};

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
            json::plain(&body["reason"])
        );
        Ok(body)
    }

    async fn find(&self, city: &str) -> Result<Place> {
        let wanted = Wanted::parse(city);
        let mut names = wanted.spellings.clone();
        // With a region the service also finds a small town that a hundred larger ones would crowd out.
        if let Some(region) = wanted.regions.first() {
            names.push(format!("{}, {region}", wanted.spellings[0]));
        }
        let searches = names.iter().map(|name| self.search(name, wanted.language));
        let places = futures_util::future::try_join_all(searches).await?.concat();
        if let Some(place) = wanted.choose(&places) {
            return Ok(place.clone());
        }
        ensure!(
            !places.is_empty(),
            "no place called `{city}` was found; write `City, Region` in English or pinyin, or try a larger city nearby"
        );
        let others: Vec<String> = places.iter().take(8).map(Place::full_name).collect();
        bail!(
            "no place fits all of `{city}`; there are: {}",
            others.join("; ")
        )
    }

    async fn search(&self, name: &str, language: &str) -> Result<Vec<Place>> {
        let query = [("name", name), ("language", language), ("count", "100")];
        let reply = self.get(&self.search_url, &query).await?;
        let results = reply["results"]
            .as_array()
            .map(Vec::as_slice)
            .unwrap_or_default();
        Ok(results
            .iter()
            .filter_map(|place| Place::deserialize(place).ok())
            .collect())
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
        // Models ask for one day to mean today and to mean tomorrow, so today is never counted.
        let days_ahead = super::number(arguments, "days").unwrap_or(1).clamp(1, 15);
        let days = (days_ahead + 1).to_string();
        let latitude = place.latitude.to_string();
        let longitude = place.longitude.to_string();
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

fn report(place: &Place, forecast: &Value) -> Result<String> {
    let now = &forecast["current"];
    let daily = &forecast["daily"];
    let dates = daily["time"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    ensure!(
        now["temperature_2m"].is_number() || !dates.is_empty(),
        "the weather service sent no forecast"
    );
    let figures = [
        ("", &now["temperature_2m"], "°C"),
        ("wind ", &now["wind_speed_10m"], " km/h"),
    ];
    let current = describe(&now["weather_code"], &figures);
    let mut lines = vec![format!("Weather in {} now: {current}", place.full_name())];
    for (day, date) in dates.iter().enumerate() {
        let figures = [
            ("low ", &daily["temperature_2m_min"][day], "°C"),
            ("high ", &daily["temperature_2m_max"][day], "°C"),
            (
                "chance of rain ",
                &daily["precipitation_probability_max"][day],
                "%",
            ),
        ];
        let weather = describe(&daily["weather_code"][day], &figures);
        lines.push(format!(
            "{}: {weather}",
            name_of_day(day, &json::plain(date))
        ));
    }
    lines.push(CREDIT.to_owned());
    Ok(lines.join("\n"))
}

/// People ask about "tomorrow" or "Saturday", and models are poor at telling which date that is.
fn name_of_day(days_ahead: usize, date: &str) -> String {
    let near = ["Today ", "Tomorrow "].get(days_ahead).unwrap_or(&"");
    match date.parse::<jiff::civil::Date>() {
        Ok(day) => format!("{near}{}", day.strftime("%A %Y-%m-%d")),
        Err(_) => format!("{near}{date}"),
    }
}

/// The sky and those of the figures that were sent, each with its label and unit.
fn describe(code: &Value, figures: &[(&str, &Value, &str)]) -> String {
    let mut parts = Vec::new();
    if let Some(words) = code.as_u64().and_then(sky) {
        parts.push(words.to_owned());
    }
    for (label, value, unit) in figures {
        if value.is_number() {
            parts.push(format!("{label}{value}{unit}"));
        }
    }
    parts.join(", ")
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
