//! The memory database: one SQLite file with the entries, their keyword index and their vectors.

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;

use crate::util::disk;
use crate::util::text::is_cjk;

const FORMAT_VERSION: u32 = 1;

/// `secure-delete` and the pragma of that name overwrite what is removed, so that no trace of it stays in the file.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS memories (
        id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, gist TEXT NOT NULL, source TEXT NOT NULL, folder TEXT, date TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS memories_by_gist ON memories (gist);
    CREATE INDEX IF NOT EXISTS memories_by_folder ON memories (folder) WHERE folder IS NOT NULL;
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, content='', tokenize='porter unicode61');
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
    CREATE TABLE IF NOT EXISTS vectors (block INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS embedding (one INTEGER PRIMARY KEY CHECK (one = 1), model TEXT NOT NULL, through INTEGER NOT NULL);";

#[derive(Clone, Serialize)]
pub struct Entry {
    pub id: i64,
    pub text: String,
    pub source: String,
    /// `None` for a memory that holds everywhere.
    pub folder: Option<String>,
    pub date: String,
}

pub struct Store {
    pub(super) db: Connection,
    /// The working folder, whose memories are seen beside the general ones.
    pub(super) folder: String,
}

/// The text as the index takes it. Chinese characters are spaced out, so that a word of any length is a phrase.
pub fn spaced(text: &str) -> String {
    text.chars()
        .flat_map(|c| {
            if is_cjk(c) {
                [Some(' '), Some(c), Some(' ')]
            } else {
                [Some(c), None, None]
            }
        })
        .flatten()
        .collect()
}

/// What near-duplicates share: their words in order, without case, closing punctuation and articles.
/// Anything looser would merge facts that differ in a number or a "not".
fn gist(text: &str) -> String {
    let lower = spaced(&text.to_lowercase());
    let words = lower
        .split(|c: char| c.is_whitespace() || "，。！？、；：“”".contains(c))
        .map(|word| word.trim_end_matches([',', '.', '!', ';', ':']));
    let words: Vec<_> = words
        .filter(|word| !matches!(*word, "" | "the" | "的" | "了"))
        .collect();
    crate::util::text::fingerprint(words.join(" "))
}

impl Store {
    pub fn open(path: &Path, folder: &str) -> Result<Self> {
        let open = || {
            if !path.exists() {
                disk::open_private(path, OpenOptions::new().append(true))?;
            }
            let mut db = Connection::open(path)?;
            db.busy_timeout(Duration::from_secs(10))?;
            db.execute_batch("PRAGMA secure_delete = ON; PRAGMA mmap_size = 1000000000")?;
            let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(
                version <= FORMAT_VERSION,
                "it was saved by a newer agent; upgrade to open it"
            );
            if version == 0 {
                let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
                setup.execute_batch(SCHEMA)?;
                setup.pragma_update(None, "user_version", FORMAT_VERSION)?;
                setup.commit()?;
            }
            Ok(Self {
                db,
                folder: folder.to_owned(),
            })
        };
        open().with_context(|| format!("cannot open the memory {}", path.display()))
    }

    pub(super) fn write<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let result = change()?;
        transaction.commit()?;
        Ok(result)
    }

    /// Stores each text with its source, all or none. Returns its id, and whether it is new.
    pub fn add(&self, texts: &[(String, String)], here_only: bool) -> Result<Vec<(i64, bool)>> {
        let (folder, date) = (
            here_only.then_some(&self.folder),
            jiff::ZonedDateTime::now().date().to_string(),
        );
        let add = |(text, source): &(String, String)| {
            let gist = gist(text);
            let merge =
                "UPDATE memories SET date = ?3 WHERE gist = ?1 AND folder IS ?2 RETURNING id";
            if let Some(id) = self
                .db
                .prepare_cached(merge)?
                .query_row(params![gist, folder, date], |row| row.get(0))
                .optional()?
            {
                return Ok((id, false));
            }
            let insert =
                "INSERT INTO memories (text, gist, source, folder, date) VALUES (?, ?, ?, ?, ?)";
            let id = self
                .db
                .prepare_cached(insert)?
                .insert(params![text, gist, source, folder, date])?;
            Ok((id, true))
        };
        self.write(|| {
            let added = texts.iter().map(add).collect::<Result<Vec<_>>>()?;
            // Apart from the rest: every other statement would make the index flush.
            let mut index = self
                .db
                .prepare("INSERT INTO words (rowid, text) VALUES (?, ?)")?;
            for ((id, _), (text, _)) in added.iter().zip(texts).filter(|((_, is_new), _)| *is_new) {
                index.execute(params![id, spaced(text)])?;
            }
            Ok(added)
        })
    }

    pub fn remove(&self, id: i64) -> Result<()> {
        self.write(|| self.delete(id))
    }

    /// Removes the passages of `document` that are not `current`, and returns their number.
    pub fn prune(&self, document: &str, here_only: bool, current: &HashSet<i64>) -> Result<usize> {
        let passages = self.select(
            "instr(source, ?) = 1 AND folder IS ?",
            params![format!("{document}:"), here_only.then_some(&self.folder)],
        )?;
        let old = passages.iter().filter(|entry| !current.contains(&entry.id));
        self.write(|| old.map(|entry| self.delete(entry.id).map(|()| 1)).sum())
    }

    fn delete(&self, id: i64) -> Result<()> {
        let text: Option<String> = self
            .db
            .query_row(
                "DELETE FROM memories WHERE id = ? RETURNING text",
                [id],
                |row| row.get(0),
            )
            .optional()?;
        let text =
            text.with_context(|| format!("there is no memory {id}; `agent memory` lists them"))?;
        self.db.execute(
            "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
            params![id, spaced(&text)],
        )?;
        self.remove_vector(id)
    }

    pub(super) fn select(
        &self,
        rest: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<Entry>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT id, text, source, folder, date FROM memories WHERE {rest}"
        ))?;
        let entry = |row: &rusqlite::Row| {
            Ok(Entry {
                id: row.get(0)?,
                text: row.get(1)?,
                source: row.get(2)?,
                folder: row.get(3)?,
                date: row.get(4)?,
            })
        };
        Ok(query
            .query_map(parameters, entry)?
            .collect::<Result<_, _>>()?)
    }

    pub fn newest(&self, limit: usize) -> Result<Vec<Entry>> {
        self.select(
            "(folder IS NULL OR folder = ?) ORDER BY id DESC LIMIT ?",
            params![self.folder, limit.min(1 << 40) as i64],
        )
    }

    pub fn get(&self, id: i64) -> Result<Option<Entry>> {
        Ok(self.select("id = ?", [id])?.pop())
    }

    /// The memories of other folders, which no search may return.
    pub(super) fn foreign_ids(&self) -> Result<HashSet<i64>> {
        let mut query = self
            .db
            .prepare_cached("SELECT id FROM memories WHERE folder IS NOT NULL AND folder != ?")?;
        Ok(query
            .query_map([&self.folder], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }
}
