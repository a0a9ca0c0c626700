//! The server's SQLite file, which holds jobs and each user's spending. It is created on first use.
//!
//! A commit waits for the disk, so all work on it is done in order by a thread of its own.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use crate::util::disk;

const FORMAT_VERSION: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        user TEXT NOT NULL,
        server TEXT NOT NULL,           -- the process that runs it, or delivers its result
        created INTEGER NOT NULL,       -- in seconds since 1970
        idempotency_key TEXT,
        request_hash TEXT,
        http_status INTEGER,            -- this and the report are null while it runs
        report TEXT,
        callback_url TEXT,
        callback_state TEXT,            -- pending, delivered or failed
        callback_attempts INTEGER NOT NULL DEFAULT 0,
        UNIQUE (user, idempotency_key));
    CREATE INDEX jobs_by_age ON jobs (created);
    CREATE INDEX open_jobs ON jobs (server) WHERE report IS NULL OR callback_state = 'pending';

    -- The calls that running jobs have started.
    CREATE TABLE calls (job TEXT NOT NULL, call TEXT NOT NULL);
    CREATE INDEX calls_by_job ON calls (job);

    CREATE TABLE spending (user TEXT, day TEXT, usd REAL NOT NULL, PRIMARY KEY (user, day));";

type Task = Box<dyn FnOnce(Result<&mut Connection>) + Send>;

#[derive(Clone)]
pub struct Database {
    path: PathBuf,
    tasks: mpsc::Sender<Task>,
}

impl Database {
    pub fn new(path: PathBuf) -> Result<Self> {
        let (tasks, queue) = mpsc::channel();
        let file = path.clone();
        std::thread::Builder::new().spawn(move || work_through(&file, queue))?;
        Ok(Self { path, tasks })
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Queues `work` as one transaction. It is done whether or not anyone waits for the result.
    pub fn run<T, Work>(&self, work: Work) -> impl Future<Output = Result<T>> + use<T, Work>
    where
        T: Send + 'static,
        Work: FnOnce(&Connection) -> Result<T> + Send + 'static,
    {
        let (sender, result) = oneshot::channel();
        let _ = self.tasks.send(Box::new(move |opened| {
            let result = opened.and_then(|connection| in_transaction(connection, work));
            let _ = sender.send(result);
        }));
        async move {
            let result = result.await.context("the server's database has stopped")?;
            result.context("the server cannot use its database")
        }
    }

    /// Waits for all work that was queued so far.
    pub async fn flush(&self) {
        if self.exists() {
            let _ = self.run(|_| Ok(())).await;
        }
    }
}

fn work_through(path: &Path, queue: mpsc::Receiver<Task>) {
    let mut connection = None;
    for task in queue {
        if let Some(connection) = &mut connection {
            task(Ok(connection));
            continue;
        }
        match open(path) {
            Ok(opened) => task(Ok(connection.insert(opened))),
            Err(error) => task(Err(error.context(path.display().to_string()))),
        }
    }
}

/// Takes the write lock first, so that two servers on one file cannot both find a key unused.
fn in_transaction<T>(
    connection: &mut Connection,
    work: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let result = work(&transaction)?;
    transaction.commit()?;
    Ok(result)
}

fn open(path: &Path) -> Result<Connection> {
    disk::open_private(path, OpenOptions::new().append(true))?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
    )?;
    in_transaction(&mut connection, |db| {
        let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            version <= FORMAT_VERSION,
            "it was saved by a newer agent; upgrade to open it"
        );
        if version == 0 {
            db.execute_batch(SCHEMA)?;
            db.pragma_update(None, "user_version", FORMAT_VERSION)?;
        }
        Ok(())
    })?;
    Ok(connection)
}
