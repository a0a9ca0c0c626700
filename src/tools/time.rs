//! The date and time, here or in a named zone.

use anyhow::{Result, bail};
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
        let zone = match super::optional_text(arguments, "timezone") {
            Some(name) if !name.eq_ignore_ascii_case("local") => zone_named(name)?,
            _ => TimeZone::system(),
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
    if let Some(offset) = offset_named(name) {
        return Ok(offset.to_time_zone());
    }
    let last_part = name.rsplit('/').next().unwrap_or(name);
    let city = last_part.trim().replace(' ', "_").to_lowercase();
    for (zone, aliases) in ALIASES {
        if aliases.split(' ').any(|alias| alias == city) {
            return Ok(TimeZone::get(zone)?);
        }
    }
    if let Ok(zone) = TimeZone::get(name) {
        return Ok(zone);
    }
    let all: Vec<String> = jiff::tz::db()
        .available()
        .map(|zone| zone.to_string())
        .collect();
    let ending = format!("/{city}");
    if let Some(zone) = all
        .iter()
        .find(|zone| zone.to_lowercase().ends_with(&ending))
    {
        return Ok(TimeZone::get(zone)?);
    }
    let nearest = text::did_you_mean(name, all.iter().map(String::as_str));
    bail!(
        "unknown time zone `{name}`.{nearest} Use an IANA name such as Europe/Paris, or an offset such as UTC+8"
    )
}

/// `UTC+8`, `GMT-3:30`, `+08:00` or `+0545`.
fn offset_named(name: &str) -> Option<Offset> {
    let name = name.to_uppercase().replace(' ', "");
    let signed = name.trim_start_matches("UTC").trim_start_matches("GMT");
    let digits = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let hours: u8 = hours.parse().ok()?;
    let minutes: u8 = minutes.parse().ok()?;
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    let sign = if signed.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(sign * seconds).ok()
}
