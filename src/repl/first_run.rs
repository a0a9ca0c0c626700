//! Leads from nothing set up to a model that works, and saves the choice.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::config::endpoint::{Choice, LOCAL, NothingSet};
use crate::config::providers::{self, PROVIDERS, Provider};
use crate::config::{CHOSEN_MODEL, Options, Settings, edit};
use crate::setup::models::listed;
use crate::sys::signals;
use crate::types::model::Failure;
use crate::ui::{self, tty::Tty};
use crate::util::{disk, text};

const NO_CHOICE: &str = "no model was chosen";
const MODELS_SHOWN: usize = 12;

pub async fn settings_with_a_model(options: Options) -> Result<Settings> {
    let settings = Settings::load(options.clone())?;
    let nothing_set = options.model.is_none()
        && settings
            .main_model()
            .is_err_and(|error| error.is::<NothingSet>());
    if !nothing_set || Tty::open().is_none() {
        return Ok(settings);
    }
    ui::tell("No model is set up yet.");
    set_up(&settings).await?;
    Settings::load(options)
}

/// Asks which model to use, and makes it the user's default.
pub async fn set_up(settings: &Settings) -> Result<()> {
    let tty = Tty::open()
        .context("this needs a terminal; in a script, set MODEL_API_KEY and MODEL_BASE_URL")?;
    let entry = signals::unless_stopped(choose(&tty, settings))
        .await
        .ok()
        .flatten()
        .context(NO_CHOICE)?;
    let file = settings.paths.config_file();
    if file.exists() {
        std::fs::set_permissions(&file, PermissionsExt::from_mode(disk::PRIVATE))?;
    }
    let name = if entry["provider"] == LOCAL {
        LOCAL.to_owned()
    } else {
        name_for(&entry, settings)
    };
    settings.edit(false, |document| {
        document["model"] = toml_edit::value(&name);
        if name != LOCAL {
            // What else the user has written there, such as a price, stays.
            let saved = edit::section(document, "models")?
                .entry(&name)
                .or_insert(toml_edit::table());
            let fields = edit::table(&entry);
            fields
                .as_table()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| saved[key] = value.clone());
        }
        Ok(())
    })?;
    ui::tell(&format!(
        "Saved in {}, which only you can read. `agent setup` changes it.\n",
        file.display()
    ));
    if let Ok(Choice::Remote(used)) = Settings::load(settings.options.clone())?.main_model()
        && !used.url_source.starts_with("[models")
    {
        ui::tell(&format!(
            "For now, {} comes before it; `agent doctor` shows more.",
            used.url_source
        ));
    }
    Ok(())
}

/// The name under `[models]` that this server has already, or else a free one.
fn name_for(entry: &Value, settings: &Settings) -> String {
    let server = (entry["provider"].as_str(), entry["base_url"].as_str());
    let fits =
        |name: &String| {
            settings.file.models.get(name).is_none_or(|known| {
                (known.provider.as_deref(), known.base_url.as_deref()) == server
            })
        };
    let numbered = (2..).map(|number| format!("{CHOSEN_MODEL}{number}"));
    [CHOSEN_MODEL.to_owned()]
        .into_iter()
        .chain(numbered)
        .find(fits)
        .unwrap_or_default()
}

/// An entry for `[models]`, or `None` at the end of input.
async fn choose(tty: &Tty, settings: &Settings) -> Option<Value> {
    let offered: Vec<&Provider> = PROVIDERS
        .iter()
        .filter(|provider| !provider.base_url.is_empty())
        .collect();
    let embedded = [
        "0",
        LOCAL,
        "embedded: no key, a 700 MB download, simple questions only",
    ]
    .map(String::from);
    let row = |(number, provider): (usize, &&Provider)| {
        [
            &number.to_string(),
            provider.name,
            provider.default_model.unwrap_or("on this machine"),
        ]
        .map(String::from)
    };
    let rows = cfg!(feature = "local")
        .then_some(embedded)
        .into_iter()
        .chain((1..).zip(&offered).map(row));
    ui::tell("Which would you like?\n");
    ui::tell_rows(&rows.map(Vec::from).collect::<Vec<_>>());
    loop {
        let answer = tty
            .ask("\nA number, a name, or the URL of any OpenAI-compatible server: ")
            .await?;
        let numbered = answer
            .parse::<usize>()
            .ok()
            .and_then(|number| offered.get(number.checked_sub(1)?).copied());
        let provider = numbered.or(providers::named(&answer)
            .ok()
            .filter(|provider| !provider.base_url.is_empty()));
        let mut entry = match provider {
            Some(provider) => json!({"provider": provider.name}),
            None if answer.contains("://")
                || answer
                    .split([':', '/'])
                    .nth(1)
                    .is_some_and(|port| port.parse::<u16>().is_ok()) =>
            {
                json!({"base_url": answer})
            }
            None if cfg!(feature = "local") && (answer == "0" || answer == LOCAL) => {
                return Some(json!({"provider": LOCAL}));
            }
            None => {
                ui::tell("That is none of these, and not a URL.");
                continue;
            }
        };
        let usual = provider.and_then(|provider| provider.default_model);
        if provider.is_none() || usual.is_some() {
            let key = tty
                .ask_secret("Paste the API key (it is not shown): ")
                .await?;
            entry["api_key"] = Some(key.trim_matches(['"', '\'']))
                .filter(|key| !key.is_empty())
                .into();
        }
        match try_out(&entry, settings).await {
            Ok(models) => {
                let saved = settings
                    .file
                    .models
                    .get(&name_for(&entry, settings))
                    .and_then(|known| known.name.as_deref());
                entry["name"] = choose_model(tty, &models, saved.or(usual)).await?.into();
                return Some(entry);
            }
            Err(error) => ui::error(&format!("{error:#}")),
        }
    }
}

/// The models that the server lists. It need not list any, but it must be there and take the key.
async fn try_out(entry: &Value, settings: &Settings) -> Result<Vec<String>> {
    let mut trial = settings.clone();
    let given = entry
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    let entry: Value = given
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    std::sync::Arc::make_mut(&mut trial.secrets)
        .add_credential(entry["api_key"].as_str().unwrap_or_default());
    trial
        .file
        .models
        .insert(CHOSEN_MODEL.into(), serde_json::from_value(entry)?);
    match listed(trial.model_named(CHOSEN_MODEL)?, &trial).await {
        Ok(models) => Ok(models.into_iter().map(|(id, _)| id).collect()),
        Err(error) if error.kind == Failure::Key => bail!("the server refused that key"),
        Err(error) if matches!(error.kind, Failure::Transient(_)) => bail!(error.message),
        Err(error) => {
            ui::tell(&format!(
                "Its models could not be listed, so it is untested: {}",
                error.message
            ));
            Ok(Vec::new())
        }
    }
}

/// The inner `None` leaves it to the provider's default, or to the server.
async fn choose_model(tty: &Tty, models: &[String], usual: Option<&str>) -> Option<Option<String>> {
    if usual.is_none() && models.len() > 1 {
        let more = if models.len() > MODELS_SHOWN {
            ", …"
        } else {
            ""
        };
        ui::tell(&format!(
            "It has {}{more}",
            models[..models.len().min(MODELS_SHOWN)].join(", ")
        ));
    }
    let default = usual.or(models.first().map(String::as_str));
    let question = format!(
        "Model [{}]: ",
        text::one_line(default.unwrap_or("the server's own"), 60)
    );
    let mut typed = tty.ask(&question).await?;
    if !(typed.is_empty() || models.is_empty() || models.contains(&typed)) {
        let nearest = text::did_you_mean(&typed, models.iter().map(String::as_str));
        ui::tell(&format!(
            "The server does not list that one.{nearest} Type it again if you mean it."
        ));
        typed = tty.ask(&question).await?;
    }
    let among_several = default
        .filter(|_| usual.is_none() && models.len() > 1)
        .map(str::to_owned);
    Some(
        Some(typed)
            .filter(|name| !name.is_empty())
            .or(among_several),
    )
}
