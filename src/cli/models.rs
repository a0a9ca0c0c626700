//! `agent models`.

use anyhow::{Result, anyhow};
use serde_json::json;

use super::exit::misuse;
use super::flags::{Common, ModelFlags};
use crate::config::Settings;
use crate::util::{json, text};
use crate::{setup, ui};

pub async fn run(flags: ModelFlags, common: &Common) -> Result<()> {
    let settings = Settings::load(flags.options(common)).map_err(misuse)?;
    settings.notices.iter().for_each(|notice| ui::tell(notice));
    let configured = settings.file.models.iter();
    let mut models: Vec<_> = configured
        .map(|(name, entry)| json!({"id": name, "source": "settings", "context_window": entry.context_window}))
        .collect();
    let listed = match settings.main_model() {
        Ok(choice) => setup::models::listed(choice, &settings)
            .await
            .map_err(|error| anyhow!(error.message)),
        Err(error) if models.is_empty() => Err(misuse(error)),
        _ => Ok(Vec::new()),
    };
    models.extend(
        listed
            .iter()
            .flatten()
            .map(|(id, window)| json!({"id": id, "source": "endpoint", "context_window": window})),
    );
    models.extend(
        cfg!(feature = "local")
            .then(|| json!({"id": "local", "source": "embedded", "context_window": null})),
    );
    if common.json {
        ui::print_json(&models)?;
    } else {
        let cells = |model: &serde_json::Value| {
            ["id", "source", "context_window"]
                .map(|field| text::one_line(&json::plain(&model[field]), 80))
                .into()
        };
        ui::print_rows(models.iter().map(cells).collect(), "no models")?;
    }
    listed.map(drop)
}
