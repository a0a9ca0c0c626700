//! Reads a `.env` into a private map. It never becomes the environment of this process or its children.

use std::collections::HashMap;

use super::Environment;
use super::endpoint::is_endpoint_variable;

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
