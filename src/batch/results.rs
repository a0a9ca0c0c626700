//! `-o FILE`, which can be resumed.
//!
//! The log is the results as JSON Lines, in input order: FILE itself, or FILE.jsonl beside a spreadsheet. A first run
//! appends to it. A later run writes a new one elsewhere and swaps it in at the end, so that no failure can empty it.
//! Each answer also goes to FILE.partial at once, so that a kill loses none. That file is removed at the end.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Context as _, Result, bail, ensure};

use super::earlier::Earlier;
use super::input::Rows;
use super::line::{Head, Job, LINE_START};
use super::record::Row;
use super::spreadsheet::Spreadsheet;
use crate::types::context::Context;
use crate::util::disk;
use crate::util::sync::Locked;
use crate::util::text::count;
use crate::workspace::real_path;

pub struct Results {
    path: PathBuf,
    log_path: PathBuf,
    /// The log itself, or the draft that will replace it.
    log: File,
    is_draft: bool,
    partial: Partial,
    pub earlier: Earlier,
    spreadsheet: Option<Mutex<Spreadsheet>>,
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn cannot_write(path: &Path) -> impl Fn() -> String {
    move || format!("cannot write {}", path.display())
}

/// FILE.partial. Its lock keeps a second batch away from FILE.
struct Partial {
    path: PathBuf,
    file: File,
}

impl Partial {
    fn open(output: &Path) -> Result<Self> {
        let path = with_suffix(output, ".partial");

        ensure!(
            output.parent().is_some_and(Path::is_dir),
            "cannot write {}: its folder does not exist",
            output.display()
        );
        let file = disk::open_private(&path, OpenOptions::new().read(true).append(true))
            .with_context(cannot_write(output))?;
        ensure!(
            file.try_lock().is_ok(),
            "another batch is writing {}",
            output.display()
        );
        Ok(Self { path, file })
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Results {
    /// Reads all `rows`, and changes nothing unless they show that the file came from this job. Also counts them.
    pub fn open(
        path: &Path,
        spreadsheet: Option<Spreadsheet>,
        rows: Rows,
        job: &Job,
    ) -> Result<(Self, u64)> {
        let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        ensure!(
            !is_device && (!path.exists() || path.is_file()),
            "-o needs a regular file; leave it out to print the results"
        );
        let path = real_path(&std::path::absolute(path)?);
        let partial = Partial::open(&path)?;
        let mut earlier = Earlier::default();
        let mut log_path = path.clone();
        if spreadsheet.is_some() {
            log_path = with_suffix(&path, ".jsonl");
            // Format 1 was JSON Lines whatever the name. Anything else with no log is not ours, and is refused here.
            if path.exists() && (holds_lines(&path) || !log_path.exists()) {
                earlier.add_file(&path, job)?;
            }
        }
        let mut is_draft = false;
        if log_path.exists() {
            earlier.add_file(&log_path, job)?;
            is_draft = log_path.metadata()?.len() > 0;
        }
        let whole_lines = earlier.add_file(&partial.path, job)?;
        let mut total = 0;
        for row in rows {
            earlier.claim(&row?, job);
            total += 1;
        }
        if earlier.is_other_job || earlier.is_other_input() {
            let mut files = vec![&path, &log_path, &partial.path];
            files.dedup();
            files.retain(|file| file.metadata().is_ok_and(|file| file.len() > 0));
            let files: Vec<String> = files
                .iter()
                .map(|file| file.display().to_string())
                .collect();
            bail!(
                "these results came from other input, or another --template, -f, --system, --schema, --check, --reflect, --agent or --shard; name another file, or remove {}",
                files.join(" and ")
            );
        }
        if whole_lines < partial.file.metadata()?.len() {
            partial.file.set_len(whole_lines)?;
        }
        if whole_lines > 0 {
            // A kill may have come between a line and its line break.
            (&partial.file).write_all(b"\n")?;
        }
        let appending = OpenOptions::new().append(true).create(true).open(&log_path);
        let mut log = appending.with_context(cannot_write(&log_path))?;
        if is_draft {
            log = tempfile::tempfile_in(log_path.parent().unwrap_or(&log_path))?;
        }
        let results = Self {
            path,
            log_path,
            log,
            is_draft,
            partial,
            earlier,
            spreadsheet: spreadsheet.map(Mutex::new),
        };
        Ok((results, total))
    }

    /// The files that are written while rows run.
    pub fn paths(&self) -> [&Path; 3] {
        [&self.path, &self.log_path, &self.partial.path]
    }

    /// Saves an answer as soon as it is there.
    pub fn keep(&self, line: &str) -> Result<()> {
        let written = (&self.partial.file).write_all(line.as_bytes());
        written.with_context(cannot_write(&self.partial.path))
    }

    /// Adds the next row in input order.
    pub fn add(&self, row: &Row, line: &str) -> Result<()> {
        let written = (&self.log).write_all(line.as_bytes());
        written.with_context(cannot_write(&self.log_path))?;
        if let Some(spreadsheet) = &self.spreadsheet {
            let head: Head = serde_json::from_str(line)?;
            let mut error = head.error.as_deref();
            if head.denied {
                error = error.or(Some("a tool call was denied; grant the right with --allow"));
            }
            spreadsheet.locked().add(row, head.answer.as_deref(), error);
        }
        Ok(())
    }

    /// A spreadsheet keeps a row that was not run, so that it still lines up with the input.
    pub fn add_unanswered(&self, row: &Row, reason: &str) {
        if let Some(spreadsheet) = &self.spreadsheet {
            spreadsheet
                .locked()
                .add(row, None, Some(&format!("not run: {reason}")));
        }
    }

    pub fn complete(&self, cx: &Context) -> Result<()> {
        self.save_unclaimed_answers(cx)?;
        if self.spreadsheet.is_some() {
            self.save_users_edits(cx)?;
        }
        let log_path = &self.log_path;
        if self.is_draft {
            let replaced = disk::replace_with(log_path, disk::ORDINARY, |new| {
                (&self.log).rewind()?;
                io::copy(&mut &self.log, new)?;
                Ok(())
            });
            replaced.with_context(cannot_write(log_path))?;
        } else {
            self.log.sync_data().with_context(cannot_write(log_path))?;
        }
        self.partial.file.set_len(0)?;
        let Some(spreadsheet) = &self.spreadsheet else {
            return Ok(());
        };
        let content = spreadsheet.locked().content(cx)?;
        disk::replace(&self.path, &content, disk::ORDINARY).with_context(|| {
            let path = self.path.display();
            format!("cannot write {path}; the answers are saved, so close it and run this again")
        })?;
        // The next run tells by these two times whether someone has saved the spreadsheet since.
        let now = SystemTime::now();
        for path in [&self.path, log_path] {
            let _ = OpenOptions::new()
                .append(true)
                .open(path)
                .and_then(|file| file.set_modified(now));
        }
        Ok(())
    }

    /// A few answers lose their rows when those are corrected. If many do, the input was cut down, perhaps by mistake.
    fn save_unclaimed_answers(&self, cx: &Context) -> Result<()> {
        let unclaimed = self.earlier.unclaimed();
        if unclaimed <= (self.earlier.claimed() / 100).max(1) {
            return Ok(());
        }
        let path = free_name(&self.log_path);
        let saved = disk::replace_with(&path, disk::ORDINARY, |file| {
            for line in self.earlier.unclaimed_lines() {
                writeln!(file, "{}", line?.trim_end())?;
            }
            Ok(())
        });
        saved.with_context(cannot_write(&path))?;
        let answers = count(unclaimed, "earlier answer");
        cx.warn(&format!(
            "{answers} fit no row of this input, and are now in {}",
            path.display()
        ));
        Ok(())
    }

    fn save_users_edits(&self, cx: &Context) -> Result<()> {
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let is_empty = self.path.metadata().map_or(true, |file| file.len() == 0);
        if is_empty || holds_lines(&self.path) || modified(&self.path) == modified(&self.log_path) {
            return Ok(());
        }
        let copy = free_name(&self.path);
        fs::copy(&self.path, &copy).with_context(cannot_write(&copy))?;
        cx.warn(&format!(
            "{} was saved by someone since batch wrote it; that version is now {}",
            self.path.display(),
            copy.display()
        ));
        Ok(())
    }
}

fn holds_lines(path: &Path) -> bool {
    let mut start = [0; LINE_START.len()];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == LINE_START
}

/// `out.old-1.csv` for `out.csv`, or the next such name that is free.
fn free_name(path: &Path) -> PathBuf {
    let extension = path
        .extension()
        .unwrap_or("jsonl".as_ref())
        .to_string_lossy();
    let mut names = (1..).map(|number| path.with_extension(format!("old-{number}.{extension}")));
    names
        .find(|name| name.symlink_metadata().is_err())
        .unwrap_or_default()
}
