//! The tables of `config.toml`, one file each.

pub mod hooks;
pub mod mcp;
pub mod model;
pub mod role;
pub mod search;
pub mod serve;
pub mod tool;

use anyhow::{Result, ensure};

use crate::util::text;

/// serde's message with the nearest right key, and without the value that it may quote.
pub fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field") {
        let key = quoted.next().unwrap_or_default();
        let known: Vec<&str> = quoted.collect();
        return format!(
            "unknown key `{key}`.{} The keys here are {}",
            text::did_you_mean(key, known.clone()),
            known.join(", ")
        );
    }
    match message.rsplit_once(", expected") {
        Some((_, expected)) if message.starts_with("invalid") || message.starts_with("unknown") => {
            let plainly = match expected.trim() {
                "usize" | "u32" => "a whole number, without quotes",
                "f64" => "a number, without quotes",
                "a sequence" => r#"a list, such as ["a", "b"]"#,
                other => other,
            };
            format!("expected {plainly}")
        }
        _ => message.trim().to_owned(),
    }
}

pub fn check_seconds(seconds: Option<f64>) -> Result<()> {
    ensure!(
        seconds.is_none_or(|s| (0.01..1e7).contains(&s)),
        "a timeout is a number of seconds, from 0.01"
    );
    Ok(())
}

pub fn check_one_target(command: &[String], url: Option<&str>) -> Result<()> {
    ensure!(
        command.is_empty() != url.is_none(),
        "give either `command` or `url`"
    );
    let is_web = |url: &str| {
        ["http://", "https://", "${"]
            .iter()
            .any(|start| url.starts_with(start))
    };
    ensure!(
        url.is_none_or(is_web),
        "`url` must begin with http:// or https://"
    );
    Ok(())
}
