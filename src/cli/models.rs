//! `agent models`.

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::exit::misuse;
use super::flags::{Common, ModelFlags};
use crate::config::Settings;
use crate::config::endpoint::LOCAL;
use crate::util::text;
use crate::{setup, ui};

#[derive(Serialize)]
struct Row {
    id: String,
    source: &'static str,
    context_window: Option<usize>,
}

impl Row {
    fn new(id: &str, source: &'static str, context_window: Option<usize>) -> Self {
        Self {
            id: id.to_owned(),
            source,
            context_window,
        }
    }

    fn cells(&self) -> Vec<String> {
        let window = self.context_window.map(|tokens| tokens.to_string());
        vec![
            text::one_line(&self.id, 80),
            self.source.to_owned(),
            window.unwrap_or_default(),
        ]
    }
}

pub async fn run(flags: ModelFlags, common: &Common) -> Result<()> {
    let settings = Settings::load(flags.options(common)).map_err(misuse)?;
    for notice in &settings.notices {
        ui::tell(notice);
    }
    let mut rows = Vec::new();
    for (name, entry) in &settings.file.models {
        rows.push(Row::new(name, "settings", entry.context_window));
    }
    // If the endpoint fails, the other models are still listed before the error.
    let listed = match settings.main_model() {
        Ok(choice) => setup::models::listed(choice, &settings)
            .await
            .map_err(|error| anyhow!(error.message)),
        Err(error) if rows.is_empty() => Err(misuse(error)),
        Err(_) => Ok(Vec::new()),
    };
    for (id, window) in listed.iter().flatten() {
        rows.push(Row::new(id, "endpoint", *window));
    }
    if cfg!(feature = "local") {
        rows.push(Row::new(LOCAL, "embedded", None));
    }
    if common.json {
        ui::print_json(&rows)?;
    } else {
        ui::print_rows(rows.iter().map(Row::cells).collect(), "no models")?;
    }
    listed?;
    Ok(())
}
