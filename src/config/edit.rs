//! Changes a `config.toml` and keeps its comments and layout.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

use super::Settings;
use super::file::File;
use super::trust::FOLDER_CONFIG;
use crate::util::disk;

impl Settings {
    /// Edits the user's settings, or with `here` the folder's. Nothing is saved unless the result is valid.
    pub(crate) fn edit(
        &self,
        here: bool,
        change: impl FnOnce(&mut DocumentMut) -> Result<()>,
    ) -> Result<std::path::PathBuf> {
        let path = if here {
            self.folder.join(FOLDER_CONFIG)
        } else {
            self.paths.config_file()
        };
        let _alone =
            lock_folder_of(&path).with_context(|| format!("cannot write {}", path.display()))?;
        let before = disk::read_optional(&path)?;
        File::parse(&path, before.as_deref().unwrap_or_default())?;
        let mut document: DocumentMut = before.as_deref().unwrap_or("version = 1\n").parse()?;
        change(&mut document)?;
        let after = document.to_string();
        // Its line is not in the file yet, so the place would mislead.
        File::parse(&path, &after)
            .map_err(|error| anyhow!("nothing was saved: {}", error.root_cause()))?;
        disk::save_private(&path, after.as_bytes())?;
        // The user's own edit needs no second look, but it does not vouch for what was there before.
        if here && before.is_none_or(|before| self.trust().covers(FOLDER_CONFIG, &before)) {
            self.trust().accept(FOLDER_CONFIG, &after)?;
        }
        Ok(path)
    }

    /// Saves the rights that this folder always has, or none.
    pub(crate) fn save_folder_rights(
        &self,
        change: impl FnOnce(&mut Vec<String>),
    ) -> Result<std::path::PathBuf> {
        let folder = self.folder.to_string_lossy();
        self.edit(false, |document| {
            let folders = section(document, "folders")?;
            let saved = folders
                .get(&folder)
                .and_then(|entry| entry.get("allow")?.as_array());
            let mut rights: Vec<String> = saved
                .into_iter()
                .flatten()
                .filter_map(|right| Some(right.as_str()?.into()))
                .collect();
            change(&mut rights);
            if rights.is_empty() {
                folders.remove(&folder);
            } else {
                folders.insert(
                    &folder,
                    Item::Table(Table::from_iter([(
                        "allow",
                        toml_edit::Array::from_iter(rights),
                    )])),
                );
            }
            Ok(())
        })
    }
}

fn lock_folder_of(path: &Path) -> std::io::Result<std::fs::File> {
    let folder = path.parent().unwrap_or(path);
    disk::create_private_dir(folder)?;
    let handle = std::fs::File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

/// The table that holds `[name.*]`, made if need be.
pub fn section<'a>(
    document: &'a mut DocumentMut,
    name: &str,
) -> Result<&'a mut dyn toml_edit::TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    document
        .entry(name)
        .or_insert(Item::Table(empty))
        .as_table_like_mut()
        .with_context(|| format!("`{name}` is not a table"))
}

/// A TOML table with the fields of a JSON object. Empty and false ones are left out.
pub fn table(fields: &Value) -> Item {
    let mut table = Table::new();
    for (name, field) in fields.as_object().into_iter().flatten() {
        let says_nothing = matches!(field.to_string().as_str(), "false" | "[]" | "{}");
        if !says_nothing && let Some(value) = to_toml(field) {
            table.insert(name, value.into());
        }
    }
    Item::Table(table)
}

/// `None` for null, which TOML does not have.
fn to_toml(json: &Value) -> Option<toml_edit::Value> {
    Some(match json {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64()?.into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(to_toml).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(name, field)| Some((name, to_toml(field)?)))
            .collect(),
    })
}
