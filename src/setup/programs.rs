//! The user's own programs: tools, MCP servers and hooks. Most run outside the sandbox, so a cloned folder must not
//! supply them, and the model must not rewrite them.

use std::path::{Path, PathBuf};

use crate::config::Settings;
use crate::workspace::real_path;

/// A file with one of these endings is a program's data, not its code.
const DATA_EXTENSIONS: [&str; 7] = ["txt", "md", "csv", "tsv", "log", "db", "sqlite"];

/// The files that the configured commands run, as seen from `folder`.
pub fn all(settings: &Settings, folder: &Path) -> Vec<PathBuf> {
    // Each command with the folder that it runs in.
    let mut commands = Vec::new();
    for command in settings.file.hooks.commands() {
        commands.push((command, folder.to_owned()));
    }
    for tool in settings.file.tools.values() {
        commands.push((&tool.command, folder.to_owned()));
    }
    for server in settings.file.mcp.values() {
        commands.push((
            &server.command,
            folder.join(server.cwd.as_deref().unwrap_or(".")),
        ));
    }
    files_of(commands, settings)
}

/// Those of them that run inside the sandbox, which must be able to read them wherever they are.
pub fn run_inside_sandbox(settings: &Settings, folder: &Path) -> Vec<PathBuf> {
    let mut commands = Vec::new();
    for hooks in settings.file.hooks.tables() {
        commands.push((&hooks.after_tool, folder.to_owned()));
    }
    for tool in settings.file.tools.values().filter(|tool| tool.sandbox) {
        commands.push((&tool.command, folder.to_owned()));
    }
    files_of(commands, settings)
}

fn files_of(commands: Vec<(&Vec<String>, PathBuf)>, settings: &Settings) -> Vec<PathBuf> {
    let mut programs = Vec::new();
    for (command, folder) in commands {
        let mut located = command.clone();
        locate_program(&mut located, settings);
        // A server with a `cwd` of its own takes its words as they were written.
        for (index, word) in located.iter().enumerate().chain(command.iter().enumerate()) {
            let path = folder.join(word);
            let is_program = index == 0 && word.contains('/');
            // A later word that names a file may be the script that an interpreter runs.
            if is_program || (path.is_file() && !is_data(&path)) {
                programs.push(real_path(&path));
            }
        }
    }
    programs.sort();
    programs.dedup();
    programs
}

fn is_data(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    DATA_EXTENSIONS.iter().any(|data| extension == *data)
}

/// Makes the files of `command` absolute. Each is looked for beside the user's settings first, so that a clone cannot
/// stand in for it.
pub(super) fn locate_program(command: &mut [String], settings: &Settings) {
    for (index, word) in command.iter_mut().enumerate() {
        if let Some(path) = locate(word, index == 0, settings) {
            *word = path.to_string_lossy().into_owned();
        }
    }
}

fn locate(word: &str, is_program: bool, settings: &Settings) -> Option<PathBuf> {
    if let Some(rest) = word.strip_prefix("~/") {
        return Some(std::env::home_dir()?.join(rest));
    }
    if is_program && !word.contains('/') {
        // It is looked for on the PATH.
        return None;
    }
    let beside_settings = settings.paths.config.join(word);
    if beside_settings.is_file() && beside_settings != settings.paths.config_file() {
        return Some(beside_settings);
    }
    if is_program && !word.starts_with('$') {
        return Some(settings.folder.join(word));
    }
    None
}
