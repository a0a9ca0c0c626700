//! What `agent serve` keeps in the data folder: each user's sessions, and the secret that signs callbacks.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::SystemRandom;

use crate::config::Settings;
use crate::config::sections::serve::{SHARED_USER, is_user_name};
use crate::session::store::Store;
use crate::setup::session_store;
use crate::util::{disk, text};

/// Where the server keeps its jobs and its secret.
pub fn data_folder(settings: &Settings) -> PathBuf {
    settings.paths.data.join("serve")
}

fn served_sessions_folder(settings: &Settings) -> PathBuf {
    settings.paths.data.join("served-sessions")
}

/// One user's sessions, which are apart from the owner's and from every other user's.
pub fn served_sessions(settings: &Settings, user: &str) -> Store {
    let mut root = served_sessions_folder(settings);
    if user != SHARED_USER {
        root = root.join("users").join(user);
    }
    Store {
        root,
        ..session_store(settings, false)
    }
}

/// The users who may have saved sessions, whether or not the settings still name them.
pub fn served_users(settings: &Settings) -> Vec<String> {
    let mut users = vec![SHARED_USER.to_owned()];
    if let Ok(entries) = fs::read_dir(served_sessions_folder(settings).join("users")) {
        for entry in entries.flatten() {
            users.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    users.retain(|name| is_user_name(name));
    users.sort();
    users
}

pub struct CallbackSecret {
    pub value: String,
    /// The variable or the file that holds it.
    pub source: String,
}

/// The secret that signs callbacks: the user's, or else one that is made once and kept.
pub fn callback_secret(settings: &Settings) -> Result<CallbackSecret> {
    let section = &settings.file.serve;
    let variable = section.callback_secret_variable();
    if section.callback_secret_env.is_some() || settings.environment.get(variable).is_some() {
        return Ok(CallbackSecret {
            value: settings.environment.require(variable)?.to_owned(),
            source: variable.to_owned(),
        });
    }
    let folder = data_folder(settings);
    let path = folder.join("callback-secret");
    let source = path.display().to_string();
    if !path.exists() {
        disk::create_private_dir(&folder).with_context(|| format!("cannot write {source}"))?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(draft, "whsec_{}", BASE64_STANDARD.encode(random_bytes()?))?;
        draft.as_file().sync_data()?;
        // Of two servers that start together, the first one's stays and both read it.
        let _ = draft.persist_noclobber(&path);
    }
    let value = disk::read_optional(&path)?.with_context(|| format!("cannot write {source}"))?;
    Ok(CallbackSecret {
        value: value.trim().to_owned(),
        source,
    })
}

pub fn random_token() -> Result<String> {
    Ok(text::hex(&random_bytes()?))
}

fn random_bytes() -> Result<[u8; 24]> {
    let random = ring::rand::generate(&SystemRandom::new());
    Ok(random
        .map_err(|_| anyhow!("the system gives no random numbers"))?
        .expose())
}
