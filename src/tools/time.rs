//! The date and time, here or in a named zone.

use anyhow::{Context, Result};
use async_trait::async_trait;
use jiff::tz::{Offset, TimeZone};
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::text;

/// Names that models and people use, and that the time zone database lacks.
const ALIASES: &[(&str, &str)] = &[
    (
        "Asia/Shanghai",
        "beijing hangzhou shenzhen guangzhou chengdu nanjing wuhan china 中国 北京 上海 杭州 深圳 广州 成都",
    ),
    ("Asia/Tokyo", "jst osaka 东京 日本"),
    ("Asia/Kolkata", "delhi new_delhi mumbai india"),
    ("America/Los_Angeles", "pst pdt pt san_francisco seattle"),
    ("America/New_York", "est edt et washington boston 纽约"),
    ("Europe/London", "uk 伦敦"),
];

pub struct Time;

#[async_trait]
impl Tool for Time {
    fn spec(&self) -> ToolSpec {
        let zone = json!({"timezone": {"type": "string", "description": "e.g. Asia/Shanghai; default local"}});
        ToolSpec::new(
            "get_time",
            "Get the current date and time. Use for now or today.",
            super::parameters(zone, &[]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Harmless)
    }

    async fn call(&self, arguments: &Value, _: &CallContext) -> Result<Output> {
        let zone = match super::optional_text(arguments, "timezone")
            .filter(|name| !name.eq_ignore_ascii_case("local"))
        {
            Some(name) => zone_named(name)?,
            None => TimeZone::system(),
        };
        let now = jiff::Timestamp::now().to_zoned_datetime(zone.clone());
        let place = zone
            .iana_name()
            .map_or_else(String::new, |name| format!(" in {name}"));
        Ok(format!(
            "The time{place} is {} (UTC{})",
            now.strftime("%H:%M:%S on %A %Y-%m-%d"),
            now.strftime("%:z")
        )
        .into())
    }
}

fn zone_named(name: &str) -> Result<TimeZone> {
    let city = name
        .rsplit('/')
        .next()
        .unwrap_or(name)
        .trim()
        .replace(' ', "_")
        .to_lowercase();
    let alias = ALIASES
        .iter()
        .find(|(_, names)| names.split(' ').any(|alias| alias == city))
        .map(|(zone, _)| *zone);
    if let Some(zone) = offset_named(name).or_else(|| TimeZone::get(alias.unwrap_or(name)).ok()) {
        return Ok(zone);
    }
    let all: Vec<String> = jiff::tz::db()
        .available()
        .map(|zone| zone.to_string())
        .collect();
    let by_city = all
        .iter()
        .find(|zone| zone.to_lowercase().ends_with(&format!("/{city}")));
    by_city.and_then(|zone| TimeZone::get(zone).ok()).with_context(|| {
        let nearest = text::did_you_mean(name, all.iter().map(String::as_str));
        format!(
            "unknown time zone `{name}`.{nearest} Use an IANA name such as Europe/Paris, or an offset such as UTC+8"
        )
    })
}

/// `UTC+8`, `GMT-3:30` or `+08:00`.
fn offset_named(name: &str) -> Option<TimeZone> {
    let name = name.to_uppercase().replace(' ', "");
    let signed = name.trim_start_matches("UTC").trim_start_matches("GMT");
    let digits = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = digits
        .split_once(':')
        .or(digits.split_at_checked(2).filter(|_| digits.len() == 4))
        .unwrap_or((digits, "0"));
    let seconds =
        i32::from(hours.parse::<u8>().ok()?) * 3600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
    Some(
        Offset::from_seconds(if signed.starts_with('-') {
            -seconds
        } else {
            seconds
        })
        .ok()?
        .to_time_zone(),
    )
}
