//! Leads from nothing set up to a model that works, and saves the choice.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::config::endpoint::{Choice, LOCAL, NothingSet, Source};
use crate::config::providers::{self, PROVIDERS, Provider};
use crate::config::sections::model::ModelEntry;
use crate::config::{CHOSEN_MODEL, Options, Settings, edit};
use crate::setup::models::listed;
use crate::sys::{self, signals};
use crate::types::model::Failure;
use crate::ui::{self, tty::Tty};
use crate::util::{disk, text};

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
    let Ok(Some(entry)) = signals::unless_stopped(choose(&tty, settings)).await else {
        bail!("no model was chosen");
    };
    let file = settings.paths.config_file();
    if file.exists() {
        sys::tree::set_mode(&file, disk::PRIVATE)?;
    }
    save(&entry, settings)?;
    ui::tell(&format!(
        "Saved in {}, which only you can read. `agent setup` changes it.\n",
        file.display()
    ));
    if let Ok(Choice::Remote(used)) = Settings::load(settings.options.clone())?.main_model()
        && !matches!(used.url_source, Source::Entry(_))
    {
        ui::tell(&format!(
            "For now, {} comes before it; `agent doctor` shows more.",
            used.url_source
        ));
    }
    Ok(())
}

fn save(entry: &ModelEntry, settings: &Settings) -> Result<()> {
    settings.edit(false, |document| {
        if entry.provider.as_deref() == Some(LOCAL) {
            document["model"] = toml_edit::value(LOCAL);
            return Ok(());
        }
        let name = name_for(entry, settings);
        document["model"] = toml_edit::value(&name);
        // What else the user has written there, such as a price, stays.
        let models = edit::section(document, "models")?;
        let saved = models.entry(&name).or_insert(toml_edit::table());
        let fields = [
            ("provider", &entry.provider),
            ("base_url", &entry.base_url),
            ("api_key", &entry.api_key),
            ("name", &entry.name),
        ];
        for (key, value) in fields {
            if let Some(value) = value {
                saved[key] = toml_edit::value(value);
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// The name under `[models]` that this server has already, or else a free one.
fn name_for(entry: &ModelEntry, settings: &Settings) -> String {
    let mut name = CHOSEN_MODEL.to_owned();
    let mut number = 1;
    while let Some(known) = settings.file.models.get(&name) {
        if known.provider == entry.provider && known.base_url == entry.base_url {
            break;
        }
        number += 1;
        name = format!("{CHOSEN_MODEL}{number}");
    }
    name
}

/// An entry for `[models]`, or `None` at the end of input.
async fn choose(tty: &Tty, settings: &Settings) -> Option<ModelEntry> {
    show_menu();
    loop {
        let answer = tty
            .ask("\nA number, a name, or the URL of any OpenAI-compatible server: ")
            .await?;
        let mut entry = ModelEntry::default();
        if cfg!(feature = "local") && (answer == "0" || answer == LOCAL) {
            entry.provider = Some(LOCAL.into());
            return Some(entry);
        }
        let provider = provider_meant_by(&answer);
        if let Some(provider) = provider {
            entry.provider = Some(provider.name.into());
        } else if is_url(&answer) {
            entry.base_url = Some(answer);
        } else {
            ui::tell("That is none of these, and not a URL.");
            continue;
        }
        let usual_model = provider.and_then(|provider| provider.default_model);
        let is_on_this_machine = provider.is_some() && usual_model.is_none();
        if !is_on_this_machine {
            let pasted = tty
                .ask_secret("Paste the API key (it is not shown): ")
                .await?;
            let key = pasted.trim_matches(['"', '\'']);
            if !key.is_empty() {
                entry.api_key = Some(key.to_owned());
            }
        }
        match try_out(&entry, settings).await {
            Ok(models) => {
                let known = settings.file.models.get(&name_for(&entry, settings));
                let saved_model = known.and_then(|known| known.name.as_deref());
                entry.name = choose_model(tty, &models, saved_model.or(usual_model)).await?;
                return Some(entry);
            }
            Err(error) => ui::error(&format!("{error:#}")),
        }
    }
}

/// The providers in the menu. One with a URL for each account is given by that URL.
fn offered() -> impl Iterator<Item = &'static Provider> {
    PROVIDERS
        .iter()
        .filter(|provider| !provider.base_url.is_empty())
}

fn show_menu() {
    let mut rows = Vec::new();
    if cfg!(feature = "local") {
        let note = "no key, a 700 MB download, simple questions only";
        rows.push(["0", LOCAL, "embedded", note].map(String::from).to_vec());
    }
    for (number, provider) in (1..).zip(offered()) {
        let model = provider.default_model.unwrap_or("on this machine");
        let cells = [&format!("{number}"), provider.name, model, provider.note];
        rows.push(cells.map(String::from).to_vec());
    }
    ui::tell("Which would you like?\n");
    ui::tell_rows(&rows);
}

fn provider_meant_by(answer: &str) -> Option<&'static Provider> {
    match answer.parse::<usize>() {
        Ok(number) => offered().nth(number.checked_sub(1)?),
        Err(_) => providers::find(answer).filter(|provider| !provider.base_url.is_empty()),
    }
}

/// With a scheme, or at least a port, as in `localhost:8000`.
fn is_url(answer: &str) -> bool {
    let after_host = answer.split([':', '/']).nth(1).unwrap_or_default();
    answer.contains("://") || after_host.parse::<u16>().is_ok()
}

/// The models that the server lists. It need not list any, but it must be there and take the key.
async fn try_out(entry: &ModelEntry, settings: &Settings) -> Result<Vec<String>> {
    let mut trial = settings.clone();
    if let Some(key) = &entry.api_key {
        Arc::make_mut(&mut trial.secrets).add_credential(key);
    }
    trial.file.models.insert(CHOSEN_MODEL.into(), entry.clone());
    let error = match listed(trial.model_named(CHOSEN_MODEL)?, &trial).await {
        Ok(models) => return Ok(models.into_iter().map(|(id, _)| id).collect()),
        Err(error) => error,
    };
    let provider = entry.provider.as_deref().and_then(providers::find);
    match (error.kind, provider.and_then(|provider| provider.abroad)) {
        (Failure::Key, Some(abroad)) => {
            bail!("the server refused that key; one from outside mainland China is for {abroad}")
        }
        (Failure::Key, None) => bail!("the server refused that key"),
        (Failure::Transient(_), _) => bail!(error.message),
        _ => {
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
    let must_choose = usual.is_none() && models.len() > 1;
    if must_choose {
        let mut some = models[..models.len().min(MODELS_SHOWN)].join(", ");
        if models.len() > MODELS_SHOWN {
            some.push_str(", …");
        }
        ui::tell(&format!("It has {some}"));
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
    if !typed.is_empty() {
        Some(Some(typed))
    } else if must_choose {
        Some(models.first().cloned())
    } else {
        Some(None)
    }
}
