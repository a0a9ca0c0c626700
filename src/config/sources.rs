//! Where each setting came from, as `agent doctor` shows it.

use super::Settings;
use super::file::File;
use super::trust::FOLDER_CONFIG;

/// The settings to which the folder's file adds, where it replaces the others.
const ADDED_TO: [&str; 3] = ["allow", "tools", "agents"];

impl Settings {
    /// The name, the value and the source of each setting that has a value.
    pub fn sources_of_settings(&self) -> Vec<(&'static str, String, &'static str)> {
        let users_file = File::read(&self.paths.config_file()).unwrap_or_default();
        let mut found = Vec::new();
        for ((name, value), (_, users_value)) in
            values(&self.file).into_iter().zip(values(&users_file))
        {
            if name == "model"
                && let Some((model, source)) = self.model_outside_files()
            {
                found.push((name, model, source));
                continue;
            }
            let source = if value == users_value {
                "your settings"
            } else if !users_value.is_empty() && ADDED_TO.contains(&name) {
                "your settings and the folder's"
            } else {
                FOLDER_CONFIG
            };
            found.push((name, value, source));
        }
        found.push((
            "allow",
            self.saved_rights().join(", "),
            "approvals saved for this folder",
        ));
        found.retain(|(_, value, _)| !value.is_empty());
        found
    }
}

/// A value is empty where it is not set.
fn values(file: &File) -> [(&'static str, String); 7] {
    [
        ("model", list(&file.model)),
        ("small_model", list(&file.small_model)),
        ("embedding_model", list(&file.embedding_model)),
        ("fallback", list(file.fallback.iter().flatten())),
        ("allow", list(&file.allow)),
        ("tools", list(file.tools.keys())),
        ("agents", list(file.agents.keys())),
    ]
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    names.join(", ")
}
