//! The documents that a role answers from. They are read once, at the start, and nothing of them is saved.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::store::{Source, Store};
use super::{files, passages, recall};
use crate::agent::hook::Recall;
use crate::secrets::{self, Secrets};
use crate::session::Session;
use crate::types::context::Context;
use crate::util::sync::Locked;
use crate::util::text;

/// Up to this size, the documents go whole into the system prompt, where providers cache them and nothing is missed.
const SMALL_BYTES: usize = 24_000;
const FOUND_PASSAGES: usize = 8;
const LONGEST_QUERY: usize = 2_000;
const PICTURES: [&str; 7] = ["png", "jpg", "jpeg", "gif", "webp", "svg", "ico"];

pub enum Library {
    /// The text for the system prompt.
    Whole(String),
    Searched(Index),
}

pub struct Index(Mutex<Store>);

/// Reads these files, and the files in these folders.
pub fn read(paths: &[PathBuf], secrets: &Secrets) -> Result<Library> {
    let mut documents = Vec::new();
    for path in paths {
        let files = files_at(path)?;
        ensure!(!files.is_empty(), "{} holds no documents", path.display());
        for file in files {
            // Whoever asks need not learn where the server keeps its files.
            let name = file
                .strip_prefix(path.parent().unwrap_or(path))?
                .display()
                .to_string();
            let text = secrets.scrub(&files::read(&file, None)?.text).into_owned();
            documents.push((name, text));
        }
    }
    if documents.iter().map(|(_, text)| text.len()).sum::<usize>() <= SMALL_BYTES {
        let quoted: Vec<String> = documents
            .iter()
            .map(|(name, text)| quote(name, text))
            .collect();
        return Ok(Library::Whole(format!(
            "Documents to answer from:\n{}",
            quoted.join("\n")
        )));
    }
    let store = Store::in_memory()?;
    for (mut name, text) in documents {
        // Two folders may each have a README.md, and the second must not replace the first.
        while store.has_document(&name)? {
            name.push('\'');
        }
        store.replace_document(
            &Source {
                path: name,
                ..Source::default()
            },
            &passages::split(&text),
        )?;
    }
    Ok(Library::Searched(Index(Mutex::new(store))))
}

/// The file itself, or those in the folder that `.gitignore` does not name, less pictures and secret files.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    let walk = ignore::WalkBuilder::new(path)
        .parents(false)
        .require_git(false)
        .sort_by_file_path(Path::cmp)
        .build();
    for entry in walk {
        let entry = entry?;
        let file = entry.path();
        let extension = file.extension().unwrap_or_default();
        let is_picture = PICTURES
            .iter()
            .any(|picture| extension.eq_ignore_ascii_case(picture));
        let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
        if is_file && !is_picture && !secrets::is_secret_file(file) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn quote(name: &str, text: &str) -> String {
    format!("<document name={name:?}>\n{}\n</document>", text.trim())
}

impl Index {
    fn passages_for(&self, question: &str) -> Result<Vec<String>> {
        let store = self.0.locked();
        let found = store.by_keyword(text::head(question, LONGEST_QUERY), true, FOUND_PASSAGES)?;
        Ok(store
            .entries(&found)?
            .iter()
            .map(|entry| quote(&entry.source, &entry.text))
            .collect())
    }
}

#[async_trait]
impl Recall for Index {
    async fn recall(&self, question: &str, session: &Session, cx: &Context) -> Option<String> {
        let mut passages = match self.passages_for(question) {
            Ok(passages) => passages,
            Err(error) => {
                cx.warn(&format!("going on without the role's documents: {error:#}"));
                return None;
            }
        };
        passages.retain(|passage| !recall::was_sent(passage, session));
        if passages.is_empty() {
            return None;
        }
        Some(format!(
            "Passages that a search of your documents found:\n{}",
            passages.join("\n")
        ))
    }
}
