//! Long-term memory. Until something is stored there is no file, and a run pays one `stat` for it.

mod keywords;
mod store;
pub mod tools;
mod vectors;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
pub use store::Entry;
use store::Store;

use crate::secrets::Secrets;
use crate::types::model::{Delta, Embedder, Sink};
use crate::util::sync::Locked;
use crate::util::text;

const LONGEST_MEMORY: usize = 4_000;
const PASSAGE_BYTES: usize = 800;
const EMBEDDING_BATCH: i64 = 64;
/// Below this cosine, a memory is not added to a prompt unasked.
const RELATED: f32 = 0.35;
/// The share of the fused score that meaning has.
const MEANING: f32 = 0.5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Method {
    Keywords,
    Meaning,
    Both,
}

pub struct Query<'a> {
    pub text: &'a str,
    pub limit: usize,
    pub method: Method,
    /// Leave out weak matches, because nobody asked for this search.
    pub strict: bool,
}

pub struct Memory {
    path: PathBuf,
    folder: String,
    embedder: Option<Arc<dyn Embedder>>,
    secrets: Arc<Secrets>,
    store: Mutex<Option<Store>>,
}

impl Memory {
    pub fn new(
        path: PathBuf,
        folder: &Path,
        embedder: Option<Arc<dyn Embedder>>,
        secrets: Arc<Secrets>,
    ) -> Self {
        Self {
            path,
            folder: folder.to_string_lossy().into_owned(),
            embedder,
            secrets,
            store: Mutex::default(),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        match &mut *self.store.locked() {
            Some(store) => work(store),
            unopened => work(unopened.insert(Store::open(&self.path, &self.folder)?)),
        }
    }

    /// Stores one fact. Returns its id, and whether it is new.
    pub async fn add(
        &self,
        fact: &str,
        source: &str,
        here_only: bool,
        sink: Sink<'_>,
    ) -> Result<(i64, bool)> {
        let fact = fact.trim();
        ensure!(!fact.is_empty(), "there is nothing to remember");
        ensure!(
            fact.len() <= LONGEST_MEMORY,
            "a memory is at most {LONGEST_MEMORY} bytes; add a document with `agent memory add -f`"
        );
        ensure!(
            !self.secrets.found_in(fact) && !fact.contains(crate::secrets::MARK),
            "this holds a secret, and secrets are never stored"
        );
        Ok(self
            .store_all(vec![(fact.to_owned(), source.to_owned())], here_only, sink)
            .await?[0])
    }

    /// Stores a document, without its secrets, as passages that name where they are from. They replace its earlier ones.
    pub async fn add_document(
        &self,
        name: &str,
        content: &str,
        here_only: bool,
        sink: Sink<'_>,
    ) -> Result<Vec<(i64, bool)>> {
        let passages = passages(&self.secrets.scrub(content));
        let texts = passages
            .into_iter()
            .map(|(line, text)| (text, format!("{name}:{line}")))
            .collect();
        let added = self.store_all(texts, here_only, sink).await?;
        self.with(|store| {
            store.prune(name, here_only, &added.iter().map(|(id, _)| *id).collect())
        })?;
        Ok(added)
    }

    async fn store_all(
        &self,
        texts: Vec<(String, String)>,
        here_only: bool,
        sink: Sink<'_>,
    ) -> Result<Vec<(i64, bool)>> {
        let added = self.with(|store| store.add(&texts, here_only))?;
        if let Err(error) = self.embed_the_rest(sink).await {
            sink(Delta::Notice(&format!(
                "it is stored, but can be found by meaning only once embedding works: {error:#}"
            )));
        }
        Ok(added)
    }

    pub fn newest(&self, limit: usize) -> Result<Vec<Entry>> {
        if self.path.exists() {
            self.with(|store| store.newest(limit))
        } else {
            Ok(Vec::new())
        }
    }

    pub fn remove(&self, id: i64) -> Result<()> {
        self.with(|store| store.remove(id))
    }

    /// Returns how many passages there were.
    pub fn remove_document(&self, name: &str) -> Result<usize> {
        self.with(|store| {
            Ok(store.prune(name, true, &Default::default())?
                + store.prune(name, false, &Default::default())?)
        })
    }

    async fn embed_the_rest(&self, sink: Sink<'_>) -> Result<()> {
        let Some(embedder) = &self.embedder else {
            return Ok(());
        };
        loop {
            let entries = self.with(|store| store.unembedded(embedder.name(), EMBEDDING_BATCH))?;
            let Some(first) = entries.first() else {
                return Ok(());
            };
            if entries.len() == EMBEDDING_BATCH as usize {
                sink(Delta::Progress(
                    "embedding memories",
                    first.id as u64,
                    self.newest(1)?.first().map(|last| last.id as u64),
                ));
            }
            let vectors = embedder
                .embed(
                    &entries
                        .iter()
                        .map(|entry| entry.text.clone())
                        .collect::<Vec<_>>(),
                    sink,
                )
                .await?;
            self.with(|store| store.save_vectors(embedder.name(), &entries, &vectors))?;
        }
    }

    async fn by_meaning(
        &self,
        query: &str,
        limit: usize,
        sink: Sink<'_>,
    ) -> Result<Vec<(i64, f32)>> {
        let Some(embedder) = &self.embedder else {
            return Ok(Vec::new());
        };
        self.embed_the_rest(sink).await?;
        let vector = embedder.embed(&[query.to_owned()], sink).await?.concat();
        self.with(|store| store.nearest(&vector, limit))
    }

    pub async fn search(&self, query: Query<'_>, sink: Sink<'_>) -> Result<Vec<Entry>> {
        ensure!(
            query.method != Method::Meaning || self.embedder.is_some(),
            "search by meaning needs `embedding_model` in the settings"
        );
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let (words, candidates) = (
            self.secrets.scrub(text::head(query.text, 2_000)),
            query.limit.saturating_mul(10),
        );
        let (mut by_keyword, mut by_meaning) = (Vec::new(), Vec::new());
        if query.method != Method::Meaning {
            by_keyword = self.with(|store| store.by_keyword(&words, !query.strict, candidates))?;
        }
        if query.method != Method::Keywords {
            by_meaning = self
                .by_meaning(&words, candidates, sink)
                .await
                .unwrap_or_else(|error| {
                    sink(Delta::Notice(&format!(
                        "memory is searched by keyword only: {error:#}"
                    )));
                    Vec::new()
                });
            by_meaning.retain(|(_, cosine)| !query.strict || *cosine >= RELATED);
        }
        // BM25 has no fixed scale, so each list is measured against its own best.
        let mut fused = HashMap::<i64, f32>::new();
        for (list, weight) in [(&by_keyword, 1.0 - MEANING), (&by_meaning, MEANING)] {
            list.iter().for_each(|(id, score)| {
                *fused.entry(*id).or_default() += weight * score / list[0].1
            });
        }
        let chosen = best(fused.into_iter().collect(), query.limit);
        self.with(|store| {
            chosen
                .iter()
                .filter_map(|(id, _)| store.get(*id).transpose())
                .collect()
        })
    }
}

/// The `limit` highest scores, and of equal ones the newest.
fn best(mut scored: Vec<(i64, f32)>, limit: usize) -> Vec<(i64, f32)> {
    let order = |a: &(i64, f32), b: &(i64, f32)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
    if scored.len() > limit {
        scored.select_nth_unstable_by(limit, order);
        scored.truncate(limit);
    }
    scored.sort_unstable_by(order);
    scored
}

/// A document in pieces of a paragraph or a few, each with the number of its first line.
fn passages(document: &str) -> Vec<(usize, String)> {
    let mut passages = vec![(1, String::new())];
    for (number, line) in (1..).zip(document.lines()) {
        let sentences = line
            .split_inclusive(['。', '！', '？', '；', ' '])
            .flat_map(|mut rest| {
                std::iter::from_fn(move || {
                    let piece = text::head(rest, PASSAGE_BYTES);
                    rest = &rest[piece.len()..];
                    (!piece.is_empty()).then_some(piece)
                })
            });
        for (index, piece) in sentences.chain(["\n"]).enumerate() {
            let current = passages.last().map_or("", |(_, text)| text.as_str());
            let new_paragraph = index == 0 && (current.ends_with("\n\n") || line.starts_with('#'));
            let new_line = index == 0 && current.len() + line.len() > PASSAGE_BYTES;
            let full = current.len() + piece.len() > PASSAGE_BYTES + 1;
            if full || ((new_paragraph || new_line) && current.len() > PASSAGE_BYTES / 4) {
                passages.push((number, String::new()));
            }
            passages
                .last_mut()
                .into_iter()
                .for_each(|(_, text)| text.push_str(piece));
        }
    }
    passages
        .into_iter()
        .map(|(line, text)| (line, text.trim().to_owned()))
        .filter(|(_, text)| !text.is_empty())
        .collect()
}
