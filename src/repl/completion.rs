//! What Tab offers: commands and their words, files after `@`, and programs after `!`.

use std::path::{Path, PathBuf};

use crate::session::store::Store;
use crate::util::text;

const MOST_WORDS: usize = 60;

pub struct Completer {
    /// Some have what may follow them, as `/rights revoke` does.
    pub commands: Vec<String>,
    pub folder: PathBuf,
    /// Where programs are.
    pub path: String,
    pub store: Option<Store>,
}

impl Completer {
    /// Where the last word of `line` begins, and what it could become.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let word = line.rsplit(char::is_whitespace).next().unwrap_or_default();
        let before = &line[..line.len() - word.len()];
        let mut begun = word;
        let mut candidates = Vec::new();
        if let Some((_, path)) = word.rsplit_once('@') {
            begun = path;
            candidates = self.paths(path);
        } else if line.starts_with('/') {
            candidates = self.command_words(before, word);
        } else if line.starts_with('!') {
            begun = word.trim_start_matches('!');
            let is_program = before.is_empty() && !begun.contains('/');
            candidates = if is_program {
                self.programs(begun)
            } else {
                self.paths(begun)
            };
        }
        candidates.sort();
        candidates.dedup();
        (line.len() - begun.len(), candidates)
    }

    fn paths(&self, begun: &str) -> Vec<String> {
        let (folder, start) = begun.split_at(begun.rfind('/').map_or(0, |slash| slash + 1));
        let mut paths = Vec::new();
        for name in names_in(&self.folder.join(folder), start) {
            let path = format!("{folder}{name}");
            let slash = if self.folder.join(&path).is_dir() {
                "/"
            } else {
                ""
            };
            paths.push(format!("{}{slash}", path.replace(' ', "\\ ")));
        }
        paths
    }

    fn programs(&self, start: &str) -> Vec<String> {
        let folders = std::env::split_paths(&self.path);
        folders
            .flat_map(|folder| names_in(&folder, start))
            .collect()
    }

    fn command_words(&self, before: &str, begun: &str) -> Vec<String> {
        let mut words = Vec::new();
        for command in &self.commands {
            if let Some(rest) = command.strip_prefix(before) {
                words.push(rest.split(' ').next().unwrap_or(rest).to_owned());
            }
        }
        if before == "/resume "
            && let Some(store) = &self.store
        {
            words.extend(store.newest_first().into_iter().map(|(_, id)| id));
        }
        words.retain(|word| word.starts_with(begun));
        words.truncate(MOST_WORDS);
        words
    }
}

/// The names in `folder` that begin with `start` and are safe to show. Hidden ones need their dot.
fn names_in(folder: &Path, start: &str) -> Vec<String> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for entry in entries.flatten() {
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        let is_hidden = name.starts_with('.') && !start.starts_with('.');
        if name.starts_with(start) && !is_hidden && text::printable(&name) == name {
            names.push(name);
        }
    }
    names
}
