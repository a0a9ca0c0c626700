//! Reads a `.env` into a private map. It never becomes the environment of this process or its children.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::Environment;
use super::endpoint::is_endpoint_variable;

pub fn parse(text: &str) -> Result<Environment> {
    let mut variables = HashMap::new();
    // Line by line: the file is shared with other programs, whose lines must not stop ours from being read.
    for (index, line) in text.lines().enumerate() {
        let Some((name, value)) = line.trim().split_once('=') else { continue };
        let name = name.trim_start_matches("export ").trim();
        // dotenvy would fill `$NAME` from the user's environment, which a cloned folder could send anywhere.
        let value = if value.trim_start().starts_with('\'') {
            value.into()
        } else {
            value.replace("\\$", "$").replace('$', "\\$")
        };
        match dotenvy::from_read_iter(format!("NAME={value}").as_bytes()).next() {
            _ if name.starts_with('#') => {}
            Some(Ok((_, value))) => {
                let refers = is_endpoint_variable(name) && value.contains("${");
                ensure!(
                    !refers,
                    ".env line {}: variables are not expanded; write the value of {name} itself",
                    index + 1
                );
                variables.insert(name.to_owned(), value);
            }
            // dotenvy's own error would quote the secret.
            _ => ensure!(
                !is_endpoint_variable(name),
                ".env line {}: put the value of {name} in single quotes",
                index + 1
            ),
        }
    }
    Ok(Environment(variables))
}
