//! Parsers run in a process of their own. A broken file can overflow a parser's stack, exhaust memory or loop for
//! ever, and none of those can be caught from inside.
//!
//! The worker is this same program, started with `ARGUMENT` and an empty environment. It reads the file from standard
//! input and answers with JSON.

use std::io::{self, BufWriter, Read, Write};
use std::panic;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::document::Document;
use super::{html, office, pdf};
use crate::sys;

const ARGUMENT: &str = "--read-document";
const SECONDS: u64 = 60;
const MEMORY_MB: u64 = 2048;

/// Set once `main` has shown that this program knows `ARGUMENT`. A program that uses the library does not.
static AVAILABLE: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(super) enum Job {
    Pdf,
    Office,
    Html,
}

impl Job {
    const ALL: [Self; 3] = [Self::Pdf, Self::Office, Self::Html];

    fn name(self) -> &'static str {
        match self {
            Self::Pdf => "pdf",
            Self::Office => "office",
            Self::Html => "html",
        }
    }

    fn parse(self, bytes: Vec<u8>) -> Result<Document, String> {
        let parsed = panic::catch_unwind(|| match self {
            Self::Pdf => pdf::read(bytes),
            Self::Office => office::read(&bytes),
            Self::Html => {
                let page = String::from_utf8_lossy(&bytes);
                Ok(Document::of_text(html::as_markdown(&page)))
            }
        });
        match parsed {
            Ok(result) => result.map_err(|error| format!("{error:#}")),
            Err(_) => Err("it is broken in a way that the reader does not know".into()),
        }
    }
}

/// Call this first in `main`. In a worker it does the job and exits.
pub fn run_if_asked() {
    let mut words = std::env::args_os().skip(1);
    if words.next().is_none_or(|word| word != ARGUMENT) {
        AVAILABLE.store(true, Ordering::Relaxed);
        return;
    }
    let name = words.next().unwrap_or_default();
    if let Some(job) = Job::ALL.into_iter().find(|job| name == job.name()) {
        // The limit on processor time ends a worker whose parent was killed.
        sys::worker::limit_this_process(MEMORY_MB << 20, SECONDS + 1);
        std::process::exit(if answer(job).is_ok() { 0 } else { 1 });
    }
}

fn answer(job: Job) -> Result<()> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let mut out = BufWriter::with_capacity(1 << 16, sys::worker::pipe_to_parent());
    serde_json::to_writer(&mut out, &job.parse(bytes))?;
    Ok(out.flush()?)
}

pub(super) fn run(job: Job, bytes: Vec<u8>) -> Result<Document> {
    if !AVAILABLE.load(Ordering::Relaxed) {
        return job.parse(bytes).map_err(|message| anyhow!(message));
    }
    let mut child = Command::new(sys::worker::this_program()?)
        .args([ARGUMENT, job.name()])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("the reader could not be started")?;
    let mut input = child.stdin.take().context("the reader has no input")?;
    let mut output = child.stdout.take().context("the reader has no output")?;
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        // If the worker dies early, the missing answer tells of it.
        let _ = input.write_all(&bytes);
        drop((input, bytes));
        let mut answer = Vec::new();
        let _ = output.read_to_end(&mut answer);
        let _ = sender.send(answer);
    });
    let answer = receiver.recv_timeout(Duration::from_secs(SECONDS));
    let _ = child.kill();
    let status = child.wait();
    let Ok(answer) = answer else {
        bail!("reading it took over the limit of {SECONDS} seconds; split it");
    };
    let Ok(result) = serde_json::from_slice::<Result<Document, String>>(&answer) else {
        log::debug!("the reader gave no answer, and ended with {status:?}");
        bail!("it is broken, or needs over the limit of {MEMORY_MB} MB of memory");
    };
    result.map_err(|message| anyhow!(message))
}
