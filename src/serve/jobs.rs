//! Jobs: the runs that must outlast their request, because they are asynchronous or have an `Idempotency-Key`.
//!
//! A job is on disk before it starts, and each of its calls before that runs. It is never started twice: if its
//! server dies, it is reported as interrupted. Several servers may share the file. Each holds a lock on a file of
//! its own while it lives, which is how the others tell its jobs from abandoned ones.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::http::StatusCode;
use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::database::Database;
use super::report::Report;
use super::request::IdempotencyKey;
use crate::util::disk;
use crate::util::sync::Locked;

/// How long a finished job and its key are remembered.
const KEPT_FOR_SECONDS: i64 = 30 * 24 * 3_600;

#[derive(Clone)]
pub struct Jobs {
    database: Database,
    server: Arc<Server>,
}

pub struct NewJob {
    pub id: String,
    pub user: String,
    pub key: Option<IdempotencyKey>,
    pub callback_url: Option<String>,
}

pub struct Job {
    pub id: String,
    pub user: String,
    pub request_hash: Option<String>,
    /// With the job's `id` in it.
    pub report: Report,
    pub callback: Option<Callback>,
}

pub struct Callback {
    pub url: String,
    pub state: String,
    pub attempts: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Pending,
    Delivered,
    Failed,
}

impl Delivery {
    fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Delivered => "delivered",
            Self::Failed => "failed",
        }
    }
}

impl Jobs {
    pub fn new(database: Database, lock_folder: PathBuf) -> Self {
        let server = Arc::new(Server {
            lock_folder,
            lock: Mutex::default(),
        });
        Self { database, server }
    }

    /// Stores `job`, unless its key is taken. Then the job that has the key is returned.
    pub async fn add(&self, job: NewJob) -> Result<Option<Job>> {
        let server = self.server.clone();
        let adding = self.database.run(move |db| {
            let now = Timestamp::now().as_second();
            db.execute(
                "DELETE FROM jobs WHERE created < ? AND report IS NOT NULL",
                [now - KEPT_FOR_SECONDS],
            )?;
            if let Some(key) = &job.key
                && let Some(earlier) = read_by_key(db, &job.user, &key.text)?
            {
                return Ok(Some(earlier));
            }
            db.execute(
                "INSERT INTO jobs (id, user, server, created, idempotency_key, request_hash, callback_url, callback_state)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    job.id,
                    job.user,
                    server.name()?,
                    now,
                    job.key.as_ref().map(|key| &key.text),
                    job.key.as_ref().map(|key| &key.request_hash),
                    job.callback_url,
                    job.callback_url.as_ref().map(|_| Delivery::Pending.name()),
                ],
            )?;
            Ok(None)
        });
        adding.await
    }

    pub async fn find(&self, id: &str) -> Result<Option<Job>> {
        if !self.database.exists() {
            return Ok(None);
        }
        let id = id.to_owned();
        self.database.run(move |db| read(db, &id)).await
    }

    pub async fn find_by_key(&self, user: &str, key: &str) -> Result<Option<Job>> {
        let user = user.to_owned();
        let key = key.to_owned();
        let finding = self.database.run(move |db| read_by_key(db, &user, &key));
        finding.await
    }

    pub async fn note_call(&self, id: &str, call: Value) -> Result<()> {
        let id = id.to_owned();
        let noting = self.database.run(move |db| {
            db.execute("INSERT INTO calls VALUES (?, ?)", [id, call.to_string()])?;
            Ok(())
        });
        noting.await
    }

    /// Stores the result. With `free_key`, the next request with the job's key starts a new run.
    pub async fn finish(&self, id: &str, report: Report, free_key: bool) -> Result<()> {
        let id = id.to_owned();
        let finishing = self.database.run(move |db| {
            if free_key {
                db.execute("UPDATE jobs SET idempotency_key = NULL WHERE id = ?", [&id])?;
            }
            write_report(db, &id, &report)
        });
        finishing.await
    }

    pub async fn note_delivery(&self, id: &str, state: Delivery, attempts: usize) -> Result<()> {
        let id = id.to_owned();
        let noting = self.database.run(move |db| {
            db.execute(
                "UPDATE jobs SET callback_state = ?, callback_attempts = ? WHERE id = ?",
                params![state.name(), attempts as u32, id],
            )?;
            Ok(())
        });
        noting.await
    }

    /// Takes over from servers that have ended: their running jobs become interrupted.
    /// Returns the ids of the jobs whose results this server now has to deliver.
    pub async fn take_over_abandoned(&self) -> Result<Vec<String>> {
        if !self.database.exists() {
            return Ok(Vec::new());
        }
        let server = self.server.clone();
        self.database.run(move |db| take_over(db, &server)).await
    }
}

/// This process, as the other servers on the same file see it.
struct Server {
    lock_folder: PathBuf,
    lock: Mutex<Option<NamedTempFile>>,
}

impl Server {
    /// The name of its lock file, which is made on first use.
    fn name(&self) -> Result<String> {
        let mut slot = self.lock.locked();
        let lock = match &mut *slot {
            Some(lock) => lock,
            None => {
                disk::create_private_dir(&self.lock_folder)?;
                let lock = NamedTempFile::with_prefix_in("server-", &self.lock_folder)?;
                lock.as_file().try_lock()?;
                slot.insert(lock)
            }
        };
        let name = lock.path().file_name().unwrap_or_default();
        Ok(name.to_string_lossy().into_owned())
    }
}

fn has_ended(lock_file: &Path) -> bool {
    match File::open(lock_file) {
        Ok(file) => file.try_lock().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}

fn take_over(db: &Connection, this: &Server) -> Result<Vec<String>> {
    const IS_OPEN: &str = "(report IS NULL OR callback_state = 'pending')";
    let mut to_deliver = Vec::new();
    let servers = format!("SELECT DISTINCT server FROM jobs WHERE {IS_OPEN}");
    for server in texts(db, &servers, [])? {
        let lock_file = this.lock_folder.join(&server);
        if !has_ended(&lock_file) {
            continue;
        }
        let jobs = format!("SELECT id FROM jobs WHERE server = ? AND {IS_OPEN}");
        for id in texts(db, &jobs, [&server])? {
            let Some(job) = read(db, &id)? else { continue };
            if job.report.is_running() {
                log::debug!("{id} is marked as interrupted: its server has ended");
                write_report(db, &id, &Report::lost(started_calls(db, &id)?))?;
            }
            if job.callback.is_some() {
                db.execute(
                    "UPDATE jobs SET server = ? WHERE id = ?",
                    [&this.name()?, &id],
                )?;
                to_deliver.push(id);
            }
        }
        let _ = fs::remove_file(lock_file);
    }
    Ok(to_deliver)
}

/// The rows of a query for one column of text.
fn texts(db: &Connection, sql: &str, values: impl rusqlite::Params) -> Result<Vec<String>> {
    let mut statement = db.prepare_cached(sql)?;
    let rows = statement.query_map(values, |row| row.get(0))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

fn started_calls(db: &Connection, id: &str) -> Result<Vec<Value>> {
    let mut calls = Vec::new();
    for call in texts(
        db,
        "SELECT call FROM calls WHERE job = ? ORDER BY rowid",
        [id],
    )? {
        calls.push(serde_json::from_str(&call)?);
    }
    Ok(calls)
}

fn write_report(db: &Connection, id: &str, report: &Report) -> Result<()> {
    db.execute(
        "UPDATE jobs SET http_status = ?, report = ? WHERE id = ?",
        params![report.status.as_u16(), report.json.to_string(), id],
    )?;
    db.execute("DELETE FROM calls WHERE job = ?", [id])?;
    Ok(())
}

fn read_by_key(db: &Connection, user: &str, key: &str) -> Result<Option<Job>> {
    let sql = "SELECT id FROM jobs WHERE user = ? AND idempotency_key = ?";
    match texts(db, sql, [user, key])?.first() {
        Some(id) => read(db, id),
        None => Ok(None),
    }
}

fn read(db: &Connection, id: &str) -> Result<Option<Job>> {
    let mut statement = db.prepare_cached("SELECT * FROM jobs WHERE id = ?")?;
    let mut rows = statement.query([id])?;
    let Some(row) = rows.next()? else {
        return Ok(None);
    };
    let mut report = match row.get::<_, Option<String>>("report")? {
        Some(json) => Report {
            status: StatusCode::from_u16(row.get("http_status")?)?,
            json: serde_json::from_str(&json)?,
        },
        None => Report::running(started_calls(db, id)?),
    };
    report.json["id"] = id.into();
    let callback = match row.get("callback_url")? {
        Some(url) => Some(Callback {
            url,
            state: row.get("callback_state")?,
            attempts: row.get::<_, u32>("callback_attempts")? as usize,
        }),
        None => None,
    };
    Ok(Some(Job {
        id: id.to_owned(),
        user: row.get("user")?,
        request_hash: row.get("request_hash")?,
        report,
        callback,
    }))
}
