//! Leads from nothing set up to a model that works, and saves the choice.

use anyhow::{Context, Result};
use serde_json::json;

use crate::config::endpoint::{LOCAL, NothingSet};
use crate::config::providers::{PROVIDERS, Provider};
use crate::config::{Options, Settings, edit};
use crate::ui::{self, tty::Tty};

const NO_CHOICE: &str = "no model was chosen";

pub async fn settings_with_a_model(options: Options) -> Result<Settings> {
    let settings = Settings::load(options.clone())?;
    let nothing_set = options.model.is_none() && settings.main_model().is_err_and(|error| error.is::<NothingSet>());
    let Some(tty) = Tty::open().filter(|_| nothing_set) else { return Ok(settings) };
    let entry = crate::signals::unless_stopped(choose(&tty)).await.ok().context(NO_CHOICE)??;
    let file = settings.edit(false, |document| {
        document["model"] = toml_edit::value(if entry.is_some() { "main" } else { LOCAL });
        if let Some(entry) = &entry {
            edit::section(document, "models")?.insert("main", edit::table(entry));
        }
        Ok(())
    })?;
    ui::tell(&format!("Saved in {}, which only you can read. `agent doctor` tests it.\n", file.display()));
    Settings::load(options)
}

/// The entry for `[models.main]`, or `None` for the embedded model.
async fn choose(tty: &Tty) -> Result<Option<serde_json::Value>> {
    let providers: Vec<&Provider> = PROVIDERS.iter().filter(|provider| !provider.base_url.is_empty()).collect();
    ui::tell("No model is set up yet. Which would you like?\n");
    if cfg!(feature = "local") {
        ui::tell("   0  the embedded model: no key, a 700 MB download, and fit for simple questions only");
    }
    for (number, provider) in (1..).zip(&providers) {
        ui::tell(&format!(
            "  {number:2}  {:11} {}",
            provider.name,
            provider.default_model.unwrap_or("on this machine")
        ));
    }
    let ask = async |question: &str| {
        tty.ask(question).await.map(|answer| Some(answer).filter(|answer| !answer.is_empty())).context(NO_CHOICE)
    };
    loop {
        let answer = ask("\nA number, a name, or the URL of any OpenAI-compatible server: ").await?.unwrap_or_default();
        let chosen = (1..).zip(&providers).find(|(number, provider): &(usize, _)| {
            answer == number.to_string() || answer.eq_ignore_ascii_case(provider.name)
        });
        let (mut entry, provider) = match chosen {
            Some((_, provider)) => (json!({"provider": provider.name}), Some(provider)),
            None if answer.contains("://") => (json!({"base_url": answer}), None),
            None if cfg!(feature = "local") && (answer == "0" || answer == LOCAL) => return Ok(None),
            None => continue,
        };
        let default_model = provider.and_then(|provider| provider.default_model);
        if provider.is_none() || default_model.is_some() {
            let key = tty.ask_secret("Paste the API key (it is not shown): ").await.context(NO_CHOICE)?;
            if key.is_empty() && default_model.is_some() {
                continue;
            }
            entry["api_key"] = Some(key).filter(|key| !key.is_empty()).into();
        }
        entry["name"] =
            ask(&format!("Model [{}]: ", default_model.unwrap_or("the one that the server has"))).await?.into();
        return Ok(Some(entry));
    }
}
