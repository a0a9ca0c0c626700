//! Long-term memory: facts, and passages of documents. Until something is stored there is no file, and a run pays
//! one `stat` for it.

mod files;
mod keywords;
pub mod library;
mod passages;
mod ranking;
mod recall;
mod store;
pub mod tools;
mod vectors;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use ranking::Scored;
use store::Store;
pub use store::{Added, Entry};

use crate::secrets::{self, Secrets};
use crate::types::model::{Delta, Embedder, Sink};
use crate::util::sync::Locked;
use crate::util::text;

const LONGEST_FACT: usize = 4_000;
const LONGEST_QUERY: usize = 2_000;
const EMBEDDING_BATCH: i64 = 64;
/// Below this cosine, a memory is not added to a prompt unasked.
const RELATED: f32 = 0.35;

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

    /// Opens the file, and makes it if there is none.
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
            fact.len() <= LONGEST_FACT,
            "a memory is at most {LONGEST_FACT} bytes; add a document with `agent memory add -f`"
        );
        ensure!(
            !self.secrets.found_in(fact) && !fact.contains(secrets::MARK),
            "this holds a secret, and secrets are never stored"
        );
        let Added { id, is_new } = self.with(|store| store.add_fact(fact, source, here_only))?;
        self.embed_or_say_why_not(sink).await;
        Ok((id, is_new))
    }

    pub fn newest(&self, limit: usize) -> Result<Vec<Entry>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        self.with(|store| store.newest(limit))
    }

    pub fn remove(&self, id: i64) -> Result<()> {
        self.with(|store| store.remove(id))
    }

    /// Documents that have changed are read again first.
    pub async fn search(&self, query: Query<'_>, sink: Sink<'_>) -> Result<Vec<Entry>> {
        ensure!(
            query.method != Method::Meaning || self.embedder.is_some(),
            "search by meaning needs `embedding_model` in the settings"
        );
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        self.read_changed_documents(sink).await?;
        // Scrubbed before it is cut, since half a secret would not be recognised.
        let scrubbed = self
            .secrets
            .scrub(text::head(query.text, 2 * LONGEST_QUERY));
        let words = text::head(&scrubbed, LONGEST_QUERY);
        let candidates = query.limit.saturating_mul(10);

        let mut by_keyword = Vec::new();
        if query.method != Method::Meaning {
            by_keyword = self.with(|store| store.by_keyword(words, !query.strict, candidates))?;
        }
        let mut by_meaning = Vec::new();
        if query.method != Method::Keywords {
            match self.by_meaning(words, candidates, sink).await {
                Ok(found) => by_meaning = found,
                Err(error) => sink(Delta::Notice(&format!(
                    "memory is searched by keyword only: {error:#}"
                ))),
            }
        }
        if query.strict {
            by_meaning.retain(|(_, cosine)| *cosine >= RELATED);
        }
        let chosen = ranking::fuse([by_keyword, by_meaning], query.limit);
        self.with(|store| store.entries(&chosen))
    }

    async fn by_meaning(&self, query: &str, limit: usize, sink: Sink<'_>) -> Result<Vec<Scored>> {
        let Some(embedder) = &self.embedder else {
            return Ok(Vec::new());
        };
        self.embed_new_entries(sink).await?;
        let vector = embedder.embed(&[query.to_owned()], sink).await?.concat();
        self.with(|store| store.nearest(&vector, limit))
    }

    async fn embed_or_say_why_not(&self, sink: Sink<'_>) {
        if let Err(error) = self.embed_new_entries(sink).await {
            sink(Delta::Notice(&format!(
                "it is stored, but can be found by meaning only once embedding works: {error:#}"
            )));
        }
    }

    async fn embed_new_entries(&self, sink: Sink<'_>) -> Result<()> {
        let Some(embedder) = &self.embedder else {
            return Ok(());
        };
        loop {
            let entries = self.with(|store| store.unembedded(embedder.name(), EMBEDDING_BATCH))?;
            let Some(first) = entries.first() else {
                return Ok(());
            };
            if entries.len() == EMBEDDING_BATCH as usize {
                let last_id = self.newest(1)?.first().map(|last| last.id as u64);
                sink(Delta::Progress(
                    "embedding memories",
                    first.id as u64,
                    last_id,
                ));
            }
            let texts: Vec<String> = entries.iter().map(|entry| entry.text.clone()).collect();
            let vectors = embedder.embed(&texts, sink).await?;
            self.with(|store| store.save_vectors(embedder.name(), &entries, &vectors))?;
        }
    }
}
