//! `-o FILE`, which can be resumed. FILE has the rows in input order. Each finished row also goes to FILE.partial
//! at once, so that one which finished ahead of its turn is not paid for again. That file is removed at the end.

use std::collections::{BTreeSet, HashMap};
use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::types::outcome::Status;
use crate::util::disk;

const LINE_START: &[u8] = b"{\"row\":";

#[derive(Deserialize)]
struct Head {
    row: u64,
    fingerprint: String,
    status: Status,
    model: String,
    #[serde(default)]
    denied: bool,
}

impl Head {
    /// Other rows are done again: the input, or the rights, may have been put right since.
    fn is_finished(&self) -> bool {
        self.status == Status::Ok && !self.denied
    }
}

/// A row that an earlier run finished.
struct Earlier {
    fingerprint: u64,
    /// Where its line is in the partial file, once it is there.
    kept: Option<(u64, u32)>,
}

pub struct Results {
    path: PathBuf,
    ordered: File,
    partial_path: PathBuf,
    partial: File,
    earlier: HashMap<u64, Earlier>,
    /// The models that answered those rows.
    pub earlier_models: BTreeSet<String>,
}

fn number(fingerprint: &str) -> u64 {
    u64::from_str_radix(fingerprint, 16).unwrap_or(0)
}

/// Calls `each` with every whole line, and returns their length. Fails on anything that batch did not write.
fn scan(
    mut file: &File,
    path: &Path,
    mut each: impl FnMut(Head, u64, &[u8]) -> Result<()>,
) -> Result<u64> {
    file.rewind()?;
    let (mut reader, mut offset, mut line) = (BufReader::new(file), 0, Vec::new());
    let foreign = || {
        format!(
            "{} holds something other than results of batch; name another file",
            path.display()
        )
    };
    while reader.read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            ensure!(
                line.starts_with(LINE_START) || LINE_START.starts_with(&line),
                foreign()
            );
            break;
        }
        if !line.trim_ascii().is_empty() {
            each(
                serde_json::from_slice(&line).ok().with_context(foreign)?,
                offset,
                &line,
            )?;
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(offset)
}

impl Results {
    /// Changes nothing until `rows`, each with its fingerprint, have shown that the file came from this input.
    pub fn open(path: &Path, rows: impl Iterator<Item = Result<(u64, String)>>) -> Result<Self> {
        ensure!(
            (!path.starts_with("/dev") || path.starts_with("/dev/shm"))
                && (!path.exists() || path.is_file()),
            "-o needs a regular file; leave it out to print the results"
        );
        let cannot = || format!("cannot write {}", path.display());
        let ordered = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .with_context(cannot)?;
        ensure!(
            ordered.try_lock().is_ok(),
            "another batch is writing {}",
            path.display()
        );
        let mut partial_path = path.as_os_str().to_owned();
        partial_path.push(".partial");
        let (partial_path, mut earlier) = (PathBuf::from(partial_path), HashMap::new());
        let mut earlier_models = BTreeSet::new();
        scan(&ordered, path, |head, _, _| {
            earlier_models.extend(head.is_finished().then(|| head.model.clone()));
            earlier.extend(head.is_finished().then(|| {
                (
                    head.row,
                    Earlier {
                        fingerprint: number(&head.fingerprint),
                        kept: None,
                    },
                )
            }));
            Ok(())
        })?;
        let mut whole_length = 0;
        if let Ok(partial) = File::open(&partial_path) {
            whole_length = scan(&partial, &partial_path, |head, offset, line| {
                earlier_models.insert(head.model);
                earlier.insert(
                    head.row,
                    Earlier {
                        fingerprint: number(&head.fingerprint),
                        kept: Some((offset, line.len() as u32)),
                    },
                );
                Ok(())
            })?;
        }
        let mut matched = 0;
        for row in rows {
            let (row, fingerprint) = row?;
            matched += usize::from(
                earlier
                    .get(&row)
                    .is_some_and(|earlier| earlier.fingerprint == number(&fingerprint)),
            );
        }
        ensure!(
            matched == earlier.len(),
            "{} came from other input, or another --template, --system, --schema, --check, --reflect, --agent or --shard; name another file, or remove it and {}",
            path.display(),
            partial_path.display()
        );
        let partial = disk::open_private(&partial_path, OpenOptions::new().read(true).append(true))
            .with_context(cannot)?;
        partial.set_len(whole_length)?;
        let mut results = Self {
            path: path.to_owned(),
            ordered,
            partial_path,
            partial,
            earlier,
            earlier_models,
        };
        results
            .move_finished_rows_aside(whole_length)
            .with_context(cannot)?;
        Ok(results)
    }

    /// Failed rows are done again in their places, so the file is written anew from its start.
    fn move_finished_rows_aside(&mut self, mut end: u64) -> Result<()> {
        let length = scan(&self.ordered, &self.path, |head, _, line| {
            if let Some(earlier) = self
                .earlier
                .get_mut(&head.row)
                .filter(|earlier| earlier.kept.is_none() && head.is_finished())
            {
                (&self.partial).write_all(line)?;
                earlier.kept = Some((end, line.len() as u32));
                end += line.len() as u64;
            }
            Ok(())
        })?;
        if length > 0 {
            self.partial.sync_data()?;
        }
        Ok(self.ordered.set_len(0)?)
    }

    /// The line of a row that an earlier run finished.
    pub fn finished(&self, row: u64) -> Result<Option<String>> {
        let Some((offset, length)) = self.earlier.get(&row).and_then(|earlier| earlier.kept) else {
            return Ok(None);
        };
        let mut line = vec![0; length as usize];
        self.partial.read_exact_at(&mut line, offset)?;
        Ok(Some(String::from_utf8(line)?))
    }

    pub fn keep(&self, line: &str) -> Result<()> {
        (&self.partial)
            .write_all(line.as_bytes())
            .with_context(|| format!("cannot write {}", self.partial_path.display()))
    }

    pub fn write_in_order(&self, line: &str) -> Result<()> {
        (&self.ordered)
            .write_all(line.as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn complete(&self) -> Result<()> {
        self.ordered.sync_data()?;
        Ok(std::fs::remove_file(&self.partial_path)?)
    }
}
