//! The memory database: one SQLite file with the entries, their keyword index and their vectors.

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;

use super::passages::Passage;
use super::ranking::Scored;
use crate::util::{disk, text};

/// Each step takes a file from one format version to the next. A new file takes them all.
const MIGRATIONS: [&str; 2] = [FORMAT_1, FORMAT_2];

/// `secure-delete` and the pragma of that name overwrite what is removed, so that no trace of it stays in the file.
const FORMAT_1: &str = "
    CREATE TABLE IF NOT EXISTS memories (
        id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, gist TEXT NOT NULL, source TEXT NOT NULL, folder TEXT, date TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS memories_by_gist ON memories (gist);
    CREATE INDEX IF NOT EXISTS memories_by_folder ON memories (folder) WHERE folder IS NOT NULL;
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, content='', tokenize='porter unicode61');
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
    CREATE TABLE IF NOT EXISTS vectors (block INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS embedding (one INTEGER PRIMARY KEY CHECK (one = 1), model TEXT NOT NULL, through INTEGER NOT NULL);";

/// A passage names its document. Format 1 had only `PATH:LINE` as its source, and no version, so each of its
/// documents is read again at the next search.
const FORMAT_2: &str = "
    ALTER TABLE memories ADD COLUMN document TEXT;
    UPDATE memories SET document = substr(source, 1, length(rtrim(source, '0123456789')) - 1) WHERE source LIKE '/%';
    CREATE INDEX memories_by_document ON memories (document);
    CREATE TABLE documents (path TEXT NOT NULL, folder TEXT, version TEXT NOT NULL, encoding TEXT);
    CREATE INDEX documents_by_path ON documents (path);
    INSERT INTO documents SELECT DISTINCT document, folder, '', NULL FROM memories WHERE document IS NOT NULL;";

#[derive(Clone, Serialize)]
pub struct Entry {
    pub id: i64,
    pub text: String,
    pub source: String,
    /// `None` for a memory that holds everywhere.
    pub folder: Option<String>,
    pub date: String,
}

pub struct Added {
    pub id: i64,
    pub is_new: bool,
}

/// A document that passages were taken from.
#[derive(Default)]
pub struct Source {
    pub path: String,
    pub here_only: bool,
    /// Of the file, when it was read.
    pub version: String,
    pub encoding: Option<String>,
}

/// An entry that is about to be stored. Two with one `gist`, in one folder, are the same entry.
struct Draft<'a> {
    text: &'a str,
    gist: String,
    source: &'a str,
    document: Option<&'a str>,
    here_only: bool,
}

pub struct Store {
    pub(super) db: Connection,
    /// The working folder, whose memories are seen beside the general ones.
    pub(super) folder: String,
}

/// The text as the index takes it. Chinese characters are spaced out, so that a word of any length is a phrase.
pub fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        if text::is_cjk(c) {
            spaced.extend([' ', c, ' ']);
        } else {
            spaced.push(c);
        }
    }
    spaced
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
    text::fingerprint(words.join(" "))
}

fn format_version(db: &Connection) -> Result<usize> {
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version as usize <= MIGRATIONS.len(),
        "it was saved by a newer agent; upgrade to open it"
    );
    Ok(version as usize)
}

impl Store {
    pub fn open(path: &Path, folder: &str) -> Result<Self> {
        let open = || {
            if !path.exists() {
                disk::open_private(path, OpenOptions::new().append(true))?;
            }
            Self::new(Connection::open(path)?, folder)
        };
        open().with_context(|| format!("cannot open the memory {}", path.display()))
    }

    pub fn in_memory() -> Result<Self> {
        Self::new(Connection::open_in_memory()?, "")
    }

    fn new(db: Connection, folder: &str) -> Result<Self> {
        db.busy_timeout(Duration::from_secs(10))?;
        db.execute_batch("PRAGMA secure_delete = ON; PRAGMA mmap_size = 1000000000")?;
        let store = Self {
            db,
            folder: folder.to_owned(),
        };
        if format_version(&store.db)? < MIGRATIONS.len() {
            store.write(|| store.migrate())?;
        }
        Ok(store)
    }

    fn migrate(&self) -> Result<()> {
        // Asked again under the lock, since another process may have just done this.
        for step in &MIGRATIONS[format_version(&self.db)?..] {
            self.db.execute_batch(step)?;
        }
        Ok(self
            .db
            .pragma_update(None, "user_version", MIGRATIONS.len() as u32)?)
    }

    /// Makes all of `change`, or none of it.
    pub(super) fn write<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let result = change()?;
        transaction.commit()?;
        Ok(result)
    }

    fn folder_if(&self, here_only: bool) -> Option<&str> {
        here_only.then_some(&self.folder)
    }

    pub fn add_fact(&self, text: &str, source: &str, here_only: bool) -> Result<Added> {
        let draft = Draft {
            text,
            gist: gist(text),
            source,
            document: None,
            here_only,
        };
        self.write(|| {
            let added = self.insert(&draft)?;
            if added.is_new {
                self.index(added.id, text)?;
            }
            Ok(added)
        })
    }

    /// A passage that has not changed keeps its id, and so its vector.
    pub fn replace_document(&self, source: &Source, passages: &[Passage]) -> Result<Vec<Added>> {
        let path = source.path.as_str();
        let folder = self.folder_if(source.here_only);
        self.write(|| {
            let mut added = Vec::new();
            for passage in passages {
                added.push(self.insert(&Draft {
                    text: &passage.text,
                    // With the path in it, no other document shares this passage.
                    gist: text::fingerprint(format!("{path}\n{}", passage.text)),
                    source: &format!("{path}:{}", passage.line),
                    document: Some(path),
                    here_only: source.here_only,
                })?);
            }
            // Apart from the rest: every other statement would make the index flush.
            for (added, passage) in added.iter().zip(passages) {
                if added.is_new {
                    self.index(added.id, &passage.text)?;
                }
            }
            let current = added.iter().map(|added| added.id).collect();
            self.delete_passages(path, folder, &current)?;
            let row = params![path, folder, source.version, source.encoding];
            self.db
                .execute("INSERT INTO documents VALUES (?, ?, ?, ?)", row)?;
            Ok(added)
        })
    }

    fn insert(&self, draft: &Draft) -> Result<Added> {
        let folder = self.folder_if(draft.here_only);
        let date = jiff::ZonedDateTime::now().date().to_string();
        // A passage may have moved to another line. A fact keeps its first source.
        let merge = "UPDATE memories INDEXED BY memories_by_gist SET date = ?, source = iif(document IS NULL, source, ?)
            WHERE gist = ? AND folder IS ? AND document IS ? RETURNING id";
        let values = params![date, draft.source, draft.gist, folder, draft.document];
        if let Some(id) = self
            .db
            .prepare_cached(merge)?
            .query_row(values, |row| row.get(0))
            .optional()?
        {
            return Ok(Added { id, is_new: false });
        }
        let insert = "INSERT INTO memories (text, gist, source, folder, date, document) VALUES (?, ?, ?, ?, ?, ?)";
        let values = params![
            draft.text,
            draft.gist,
            draft.source,
            folder,
            date,
            draft.document
        ];
        let id = self.db.prepare_cached(insert)?.insert(values)?;
        Ok(Added { id, is_new: true })
    }

    fn index(&self, id: i64, text: &str) -> Result<()> {
        let mut insert = self
            .db
            .prepare_cached("INSERT INTO words (rowid, text) VALUES (?, ?)")?;
        insert.execute(params![id, spaced(text)])?;
        Ok(())
    }

    pub fn remove(&self, id: i64) -> Result<()> {
        self.write(|| self.delete(id))
    }

    /// Returns how many passages it had.
    pub fn remove_document(&self, path: &str) -> Result<usize> {
        self.write(|| {
            let here = self.delete_passages(path, Some(&self.folder), &HashSet::new())?;
            let everywhere = self.delete_passages(path, None, &HashSet::new())?;
            Ok(here + everywhere)
        })
    }

    /// Deletes a document's own row, and its passages that are not `kept`. Returns their number.
    fn delete_passages(
        &self,
        path: &str,
        folder: Option<&str>,
        kept: &HashSet<i64>,
    ) -> Result<usize> {
        self.db.execute(
            "DELETE FROM documents WHERE path = ? AND folder IS ?",
            params![path, folder],
        )?;
        let mut old = self.select("document = ? AND folder IS ?", params![path, folder])?;
        old.retain(|entry| !kept.contains(&entry.id));
        for entry in &old {
            self.delete(entry.id)?;
        }
        Ok(old.len())
    }

    fn delete(&self, id: i64) -> Result<()> {
        let entry = self
            .get(id)?
            .with_context(|| format!("there is no memory {id}; `agent memory` lists them"))?;
        self.db
            .prepare_cached("DELETE FROM memories WHERE id = ?")?
            .execute([id])?;
        let mut unindex = self
            .db
            .prepare_cached("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)")?;
        unindex.execute(params![id, spaced(&entry.text)])?;
        self.remove_vector(id)
    }

    /// Those that hold in this folder.
    pub fn documents(&self) -> Result<Vec<Source>> {
        let mut query = self.db.prepare_cached(
            "SELECT path, folder IS NOT NULL, version, encoding FROM documents WHERE (folder IS NULL OR folder = ?)",
        )?;
        let source = |row: &rusqlite::Row| {
            Ok(Source {
                path: row.get(0)?,
                here_only: row.get(1)?,
                version: row.get(2)?,
                encoding: row.get(3)?,
            })
        };
        Ok(query
            .query_map([&self.folder], source)?
            .collect::<Result<_, _>>()?)
    }

    pub fn has_document(&self, path: &str) -> Result<bool> {
        Ok(self
            .db
            .prepare_cached("SELECT 1 FROM documents WHERE path = ?")?
            .exists([path])?)
    }

    /// The newest facts of at most `bytes`.
    pub fn short_facts(&self, bytes: usize, limit: usize) -> Result<Vec<Entry>> {
        self.select(
            "document IS NULL AND octet_length(text) <= ? AND (folder IS NULL OR folder = ?) ORDER BY id DESC LIMIT ?",
            params![bytes as i64, self.folder, limit as i64],
        )
    }

    pub fn entries(&self, found: &[Scored]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (id, _) in found {
            entries.extend(self.get(*id)?);
        }
        Ok(entries)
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
