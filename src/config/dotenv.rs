//! Reads a `.env` into a private map. It never becomes the environment of this process or its children.
//!
//! A folder is often someone else's clone. Until the user trusts the file, it may supply what the user has not set,
//! but never replace what they have.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;

use super::endpoint::variables::{MODEL_NAMES, Row, is_endpoint_variable};
use super::endpoint::{Choice, Chooser};
use super::trust::DOTENV;
use super::{Environment, Settings, providers};
use crate::util::disk;

/// What a folder's `.env` sets, less what it may not.
#[derive(Clone, Default)]
pub struct Dotenv {
    pub(super) variables: Environment,
    pub(super) is_trusted: bool,
}

impl Deref for Dotenv {
    type Target = Environment;

    fn deref(&self) -> &Environment {
        &self.variables
    }
}

impl Settings {
    pub(super) fn read_dotenv(&mut self) -> Result<()> {
        let Some(text) = disk::read_optional(&self.folder.join(DOTENV))? else {
            return Ok(());
        };
        let (variables, fault) = parse(&text);
        for (name, value) in &variables.0 {
            Arc::make_mut(&mut self.secrets).add_variable(name, value);
        }
        // With one of its lines missing, a key could go to the wrong place.
        if let Some(fault) = fault {
            let notice = format!("{DOTENV} is ignored because of its {fault}");
            self.notices.push(notice);
            return Ok(());
        }
        self.dotenv = Dotenv {
            variables,
            is_trusted: self.trust().covers(DOTENV, &text),
        };
        if !self.dotenv.is_trusted {
            let (allowed, ignored) = without_replacements(self.chooser());
            self.dotenv.variables = allowed;
            if let Some(ignored) = ignored {
                self.notices.push(format!(
                    "{ignored} in {DOTENV} is ignored in favour of your own settings until you run `agent trust`"
                ));
            }
        }
        Ok(())
    }
}

/// The variables that an untrusted `.env` may set, and what the user should hear is ignored.
pub(super) fn without_replacements(chooser: Chooser) -> (Environment, Option<&'static str>) {
    let users_alone = Chooser {
        dotenv: &Environment::default(),
        ..chooser
    };
    let has_endpoint = users_alone.has_endpoint();
    let could_be_misled = chooser.file.models.values().any(|entry| {
        let provider = entry.provider.as_deref().and_then(providers::find);
        entry.has_key() || provider.is_some_and(|provider| provider.url_variable.is_some())
    });
    let mut allowed = chooser.dotenv.clone();
    let mut ignored_url = None;
    if has_endpoint || could_be_misled {
        for row in Row::all() {
            for url in row
                .urls
                .iter()
                .filter(|url| chooser.dotenv.get(url).is_some())
            {
                ignored_url.get_or_insert(*url);
                allowed.0.remove(*url);
                // The key was for that URL, and must not go to another.
                allowed.0.remove(row.key);
            }
        }
    }
    let has_model = chooser
        .file
        .model
        .as_deref()
        .is_some_and(|name| name != "auto");
    if has_endpoint || has_model || ignored_url.is_some() {
        allowed
            .0
            .retain(|name, _| !MODEL_NAMES.contains(&name.as_str()));
    }
    if ignored_url.is_some() {
        return (allowed, ignored_url);
    }
    // Many projects keep a key for their own use, which is worth a notice only if trust would change the choice.
    let with_trust = Chooser {
        dotenv_is_trusted: true,
        ..chooser
    };
    let without = Chooser {
        dotenv: &allowed,
        ..chooser
    };
    let mut ignored = None;
    if outcome(with_trust) != outcome(without) {
        let mut names = MODEL_NAMES.into_iter().chain(Row::all().map(|row| row.key));
        ignored = names.find(|name| chooser.dotenv.get(name).is_some());
    }
    (allowed, ignored)
}

/// The URL and the model that are chosen.
fn outcome(chooser: Chooser) -> Option<(Option<String>, Option<String>)> {
    match chooser.choose(None).ok()? {
        Choice::Local(name) => Some((None, name)),
        Choice::Remote(endpoint) => Some((Some(endpoint.base_url.into()), endpoint.model)),
    }
}

/// The variables, and what is wrong with the first line of ours that cannot be read.
pub fn parse(text: &str) -> (Environment, Option<String>) {
    let mut variables = Environment::default();
    let mut fault = None;
    // Line by line: the file is shared with other programs, whose lines must not stop ours from being read.
    for (number, line) in (1..).zip(text.lines()) {
        let Some((name, value)) = line.split_once('=') else {
            continue;
        };
        let name = name.trim().trim_start_matches("export ").trim();
        if name.starts_with('#') {
            continue;
        }
        match parse_value(value.trim_end()) {
            Ok(value) => {
                variables.0.insert(name.to_owned(), value);
            }
            Err(remedy) if fault.is_none() && is_endpoint_variable(name) => {
                fault = Some(format!("line {number} ({name}): {remedy}"));
            }
            Err(_) => {}
        }
    }
    (variables, fault)
}

/// The error says what to do. dotenvy's own would quote the secret.
fn parse_value(written: &str) -> Result<String, &'static str> {
    // dotenvy would fill `$NAME` from the user's environment, which a cloned folder could send anywhere.
    let mut line = String::from("NAME=");
    let mut quote = None;
    let mut is_escaped = false;
    for c in written.chars() {
        let is_literal = is_escaped || quote == Some('\'');
        if c == '$' && !is_literal {
            line.push('\\');
        }
        if matches!(c, '\'' | '"') && !is_escaped {
            quote = match quote {
                None => Some(c),
                Some(open) if open == c => None,
                still_open => still_open,
            };
        }
        is_escaped = c == '\\' && !is_literal;
        line.push(c);
    }
    match dotenvy::from_read_iter(line.as_bytes()).next() {
        Some(Ok((_, value))) if value.contains("${") => {
            Err("variables are not expanded, so write the value itself")
        }
        Some(Ok((_, value))) => Ok(value),
        _ => Err("put the value in single quotes"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn a_key_is_read_however_it_is_written_and_whatever_stands_around_it(
            key in "[a-zA-Z0-9][a-zA-Z0-9$=+/._-]{0,20}",
            export in "(export )?",
            gap in " ?",
            quote in "['\"]?",
            comment in "( # note)?",
            others in "(APP=[a-z '\"\\\\$]{0,8}\r?\n){0,3}",
        ) {
            let text = format!("{others}{export}MODEL_API_KEY{gap}={gap}{quote}{key}{quote}{comment}\r\n{others}");
            let (variables, fault) = parse(&text);
            prop_assert_eq!((variables.get("MODEL_API_KEY"), fault), (Some(&*key), None));
        }

        #[test]
        fn nothing_is_filled_in_from_the_environment(value in "(\\$PATH|\\$\\{PATH\\}|['\"\\\\ a]){1,8}") {
            let (variables, _) = parse(&format!("MODEL_BASE_URL={value}"));
            prop_assert!(!variables.get("MODEL_BASE_URL").unwrap_or_default().contains('/'));
        }
    }
}
