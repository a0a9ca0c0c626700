//! Variables, read once into a map. Nothing else reads the environment of the process.

use std::collections::HashMap;

use anyhow::{Context, Result};

#[derive(Clone, Default)]
pub struct Environment(pub(super) HashMap<String, String>);

impl Environment {
    pub(super) fn of_process() -> Self {
        let mut variables = HashMap::new();
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                variables.insert(name, value);
            }
        }
        Self(variables)
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name)?.trim();
        if value.is_empty() { None } else { Some(value) }
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name)
            .with_context(|| format!("the variable {name} is not set in the environment"))
    }

    pub fn pairs(&self) -> Vec<(String, String)> {
        self.0.clone().into_iter().collect()
    }

    /// Fills in `${NAME}` and `${NAME:-default}`.
    pub fn expand(&self, text: &str) -> Result<String> {
        self.expand_with(text, |plain| Ok(plain.to_owned()))
    }

    /// `expand`, with `around` applied to the text between the variables.
    pub fn expand_with(
        &self,
        text: &str,
        mut around: impl FnMut(&str) -> Result<String>,
    ) -> Result<String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("${")
            && let Some((reference, after)) = opened.split_once('}')
        {
            expanded += &around(before)?;
            expanded += match reference.split_once(":-") {
                Some((name, default)) => self.get(name).unwrap_or(default),
                None => self.require(reference)?,
            };
            rest = after;
        }
        Ok(expanded + &around(rest)?)
    }
}
