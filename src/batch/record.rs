//! What one row holds, and the prompt that a template makes of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::fields::{self, Fields};
use crate::documents::sheet::Cell;
use crate::util::template;

pub struct Row {
    /// From 1, not counting the header and empty rows.
    pub number: u64,
    pub record: Record,
    /// The prompt, or why this row has none.
    pub prompt: Result<String, String>,
}

pub enum Record {
    Line(String),
    Json(Box<RawValue>),
    /// A column may have no name, and a row may be shorter or longer than the header.
    Cells {
        columns: Arc<[String]>,
        cells: Vec<Cell>,
        is_csv: bool,
    },
}

/// Names match whatever their case, and with a space, `_` or `-` between words.
pub fn key(name: &str) -> String {
    let name = name.to_lowercase().replace(['_', '-'], " ");
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The fields that a template names, by their keys. `{line}` and `{input}` stand for the whole row.
pub fn fields_of(template: &str) -> BTreeSet<String> {
    let keys = template::names(template).into_iter().map(|name| key(&name));
    keys.filter(|key| !means_whole_row(key)).collect()
}

fn means_whole_row(key: &str) -> bool {
    key == "line" || key == "input"
}

impl Record {
    /// The row as the results show it.
    pub fn json(&self) -> Result<Box<RawValue>> {
        Ok(match self {
            Self::Line(line) => to_raw_value(line)?,
            Self::Json(json) => json.clone(),
            Self::Cells { .. } => {
                let fields = self.fields().into_iter().flatten();
                let object: Map<String, Value> =
                    fields.map(|(name, text)| (name, text.into())).collect();
                to_raw_value(&object)?
            }
        })
    }

    /// Names and texts, or `None` for a row that is one value.
    pub fn fields(&self) -> Option<Vec<(String, String)>> {
        let mut named = Vec::new();
        match self {
            Self::Line(_) => return None,
            Self::Json(json) => {
                for (name, value) in Fields::parse(json.get())?.0 {
                    named.push((name, fields::plain(&value)));
                }
            }
            Self::Cells { columns, cells, .. } => {
                for (index, name) in columns.iter().enumerate() {
                    let text = cells.get(index).map_or("", |cell| cell.text.trim());
                    if !name.is_empty() {
                        named.push((name.clone(), text.to_owned()));
                    }
                }
            }
        }
        Some(named)
    }

    pub fn prompt(&self, template: &str) -> Result<String> {
        let fields = self.fields();
        let whole = || -> Result<String> { Ok(fields::plain(&self.json()?)) };
        let mut used = Vec::new();
        let is_field = |name: &str| {
            fields
                .as_ref()
                .is_some_and(|fields| find(fields, name).is_some())
        };
        let prompt = template::fill_with_names(template, is_field, |name| {
            let value = match &fields {
                None => {
                    ensure!(
                        fields_of(template).len() <= 1,
                        "this row is no JSON object, so it has no `{name}`"
                    );
                    whole()?
                }
                Some(fields) => match find(fields, name) {
                    Some(text) => text.to_owned(),
                    None if means_whole_row(&key(name)) => whole()?,
                    None => {
                        let names: Vec<&str> = fields.iter().map(|(name, _)| &**name).collect();
                        let names = names.join(", ");
                        bail!(
                            "this row has no `{name}`; its fields are {names}. --template says which to use"
                        )
                    }
                },
            };
            used.push(!value.trim().is_empty());
            Ok(Some(value))
        })?;
        if !used.is_empty() {
            ensure!(
                used.contains(&true),
                "this row is empty where the prompt would come from"
            );
            return Ok(prompt);
        }
        if template.contains("{}") && self.json()?.get().starts_with('"') {
            return Ok(template.replace("{}", &whole()?));
        }
        Ok(format!("{template}\n\n{}", whole()?))
    }
}

/// The field of exactly this name, or else one that matches it.
pub fn find<'a>(fields: &'a [(String, String)], name: &str) -> Option<&'a str> {
    let wanted = key(name);
    let exact = fields.iter().rfind(|(field, _)| field == name);
    let found = exact.or_else(|| fields.iter().find(|(field, _)| key(field) == wanted));
    found.map(|(_, text)| text.as_str())
}
