//! Reads a `.env` into a private map. It never becomes the environment of this process or its children.

use std::collections::HashMap;

use super::Environment;
use super::Settings;
use super::endpoint::is_endpoint_variable;
use super::endpoint::{LOCAL, Source};
use super::trust::DOTENV;
use crate::util::disk;
use anyhow::Result;
use std::sync::Arc;

/// The variables, and what is wrong with the first line of ours that cannot be read.
pub fn parse(text: &str) -> (Environment, Option<String>) {
    let (mut variables, mut fault) = (HashMap::new(), None);
    // Line by line: the file is shared with other programs, whose lines must not stop ours from being read.
    for (number, line) in (1..).zip(text.lines()) {
        let Some((name, value)) = line
            .trim()
            .split_once('=')
            .filter(|(name, _)| !name.starts_with('#'))
        else {
            continue;
        };
        let name = name.trim_start_matches("export ").trim();
        // dotenvy would fill `$NAME` from the user's environment, which a cloned folder could send anywhere.
        let value = if value.trim_start().starts_with('\'') {
            value.into()
        } else {
            value.replace("\\$", "$").replace('$', "\\$")
        };
        // dotenvy's own error would quote the secret.
        let remedy = match dotenvy::from_read_iter(format!("NAME={value}").as_bytes()).next() {
            Some(Ok((_, value))) if value.contains("${") => {
                "variables are not expanded, so write the value itself"
            }
            Some(Ok((_, value))) => {
                variables.insert(name.to_owned(), value);
                continue;
            }
            _ => "put the value in single quotes",
        };
        fault = fault
            .or(is_endpoint_variable(name).then(|| format!("line {number} ({name}): {remedy}")));
    }
    (Environment(variables), fault)
}

impl Settings {
    pub(super) fn read_dotenv(&mut self) -> Result<()> {
        let Some(source) = disk::read_optional(&self.folder.join(DOTENV))? else {
            return Ok(());
        };
        let fault;
        (self.dotenv, fault) = parse(&source);
        for (name, value) in &self.dotenv.0 {
            Arc::make_mut(&mut self.secrets).add_variable(name, value);
        }
        // With one of its lines missing, a key could go to the wrong place.
        if let Some(fault) = fault {
            self.notices
                .push(format!("{DOTENV} is ignored because of its {fault}"));
            self.dotenv = Environment::default();
        }
        let (own, folders) = (
            Source::read(&self.environment, ""),
            Source::read(&self.dotenv, ""),
        );
        let configured = self
            .file
            .model
            .as_ref()
            .is_some_and(|name| name == LOCAL || self.file.models.contains_key(name));
        let keyed = self
            .file
            .models
            .values()
            .any(|model| model.api_key.is_some() || model.api_key_env.is_some());
        let has_own = keyed
            || own.key.is_some()
            || own.url.is_some()
            || configured
            || self.environment.keyed_provider().is_some();
        if let Some((_, variable)) = folders
            .url
            .filter(|_| has_own && !self.trust().covers(DOTENV, &source))
        {
            self.notices.push(format!(
                "{variable} in .env is ignored in favour of your own endpoint until you run `agent trust`"
            ));
            self.dotenv = Environment::default();
        }
        Ok(())
    }
}

/// What a folder's `.env` sets.
pub type Dotenv = Environment;
