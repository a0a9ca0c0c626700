//! `agent batch`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use encoding_rs::Encoding;
use indicatif::ProgressBar;

use super::exit::{BOUND_HIT, DENIED, FAILURE, READER_LEFT, SUCCESS, misuse};
use super::flags::{Common, RunFlags, open_app};
use crate::batch::budget::JobBudget;
use crate::batch::input::{Layout, Rows, Source};
use crate::batch::line::Job;
use crate::batch::results::Results;
use crate::batch::spreadsheet::Spreadsheet;
use crate::batch::{Batch, Halt, Tally};
use crate::documents::text::encoding_named;
use crate::session::Session;
use crate::setup::{self, Purpose};
use crate::types::context::Context;
use crate::ui::attach::Attachments;
use crate::ui::background::Background;
use crate::util::text;
use crate::{sys, ui};

#[derive(Args)]
#[command(after_help = "Examples:
  agent batch prompts.txt -j 16
  agent batch tickets.xlsx --template \"Classify: {text}\" --no-tools \\
    --schema \"kind bug|billing|other\" --limit 5 -o classes.xlsx")]
pub struct Flags {
    /// Lines, JSON Lines, CSV or a workbook [default: standard input]
    file: Option<PathBuf>,
    /// The prompt, with {column} for a field or {line} for a whole line [default: the line, or the field `prompt`]
    #[arg(long, value_name = "TEXT")]
    template: Option<String>,
    /// The sheet to read, if several have the template's columns
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Attach text, an image, a document, a folder or a URL to every row
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    attached: Vec<PathBuf>,
    /// The encoding of input that is not UTF-8, such as gbk
    #[arg(long, value_name = "NAME", value_parser = encoding_named)]
    encoding: Option<&'static Encoding>,
    /// Rows at a time
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: u16,
    /// Write the results here (.xlsx, .csv or .jsonl), going on where an earlier run stopped
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Run only the first N rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Take every Nth row, from the Ith; I counts from 1
    #[arg(long, value_name = "I/N", value_parser = parse_shard, default_value = "1/1")]
    shard: Shard,
    /// Let rows use your long-term memory
    #[arg(long)]
    memory: bool,
    /// Save each row as a session
    #[arg(long)]
    save_sessions: bool,
    /// Save nothing, not even what `agent undo` needs
    #[arg(long, conflicts_with = "save_sessions")]
    no_session: bool,
    #[command(flatten)]
    run: RunFlags,
}

#[derive(Clone, Copy)]
struct Shard {
    /// From 1.
    index: u64,
    count: u64,
}

fn parse_shard(text: &str) -> Result<Shard> {
    if let Some((index, count)) = text.split_once('/')
        && let (Ok(index), Ok(count)) = (index.parse(), count.parse())
        && (1..=count).contains(&index)
    {
        return Ok(Shard { index, count });
    }
    bail!("write I/N with I from 1 to N, such as 2/8")
}

impl Shard {
    fn of(self, rows: Rows) -> Rows {
        Box::new(rows.filter(move |row| match row {
            Ok(row) => (row.number - 1) % self.count == self.index - 1,
            Err(_) => true,
        }))
    }
}

/// For what concerns a whole job, and no one row of it.
pub fn job_context(label: &str, common: &Common) -> Context {
    Context::new(Arc::new(Background {
        label: label.to_owned(),
        bar: ProgressBar::hidden(),
        quiet: common.quiet,
    }))
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let purpose = if flags.memory {
        Purpose::Questions
    } else {
        Purpose::Strangers
    };
    let mut options = flags.run.options(common)?;
    options.encoding = flags.encoding;
    options.no_session = flags.no_session;
    let app = open_app(options, purpose, common).await?;
    sys::process::raise_open_file_limit();
    let cx = job_context("batch", common).hiding(app.agent.secrets());
    let attachments = Attachments::read(&flags.attached, &app.settings, &cx)
        .await
        .map_err(misuse)?;
    let options = &app.settings.options;
    let job = Job::new(options, flags.template.clone(), attachments.fingerprint());
    let unless_dash = |path: &Option<PathBuf>| match path {
        Some(path) if path != "-" => Some(common.path(path)),
        _ => None,
    };
    let input = unless_dash(&flags.file);
    let output = unless_dash(&flags.output);
    let mut spreadsheet = None;
    if let Some(path) = &output {
        spreadsheet = Spreadsheet::for_file(path, options.schema.as_ref()).map_err(misuse)?;
    }
    let plan = Plan {
        layout: Layout {
            name: input
                .as_ref()
                .map_or("standard input".into(), |path| path.display().to_string()),
            encoding: options.encoding,
            template: flags.template,
            sheet: flags.sheet,
            cx: cx.clone(),
        },
        input,
        output,
        spreadsheet,
        shard: flags.shard,
    };
    // On a thread, so that Ctrl-C works while a pipe keeps us waiting.
    let (opened, job) = tokio::task::spawn_blocking(move || (plan.open(&job), job)).await?;
    let Opened {
        mut rows,
        total,
        results,
    } = opened.map_err(misuse)?;
    if total == Some(0) {
        cx.warn("the input has no rows");
    }
    let limit = flags.limit.unwrap_or(usize::MAX);
    if results.is_none() {
        rows = Box::new(rows.take(limit));
    }
    let checkpoints = app.agent.scope(&mut Session::default()).checkpoints;
    let source = flags.file.unwrap_or_default();
    checkpoints.name_turn(format!("batch {}", source.display()).trim_end());
    for path in results.iter().flat_map(Results::paths) {
        checkpoints.leave_out(path);
    }
    let batch = Batch {
        checkpoints,
        job,
        attachments,
        jobs: flags.jobs.into(),
        limit,
        budget: options
            .limits
            .cost
            .map(|most| Arc::new(JobBudget::new(most))),
        store: flags
            .save_sessions
            .then(|| setup::session_store(&app.settings, false)),
        results,
        bar: progress_bar(total.map(|total| total.min(limit as u64)), common),
        quiet: common.quiet,
        app,
    };
    let tally = batch.run(rows, &cx).await;
    batch.bar.finish_and_clear();
    if let Some(changes) = ui::changes::summary(&batch.checkpoints.end_turn()) {
        cx.notice(&changes);
    }
    batch.app.close().await;
    report(&batch, tally?)
}

fn progress_bar(total: Option<u64>, common: &Common) -> ProgressBar {
    if common.quiet {
        return ProgressBar::hidden();
    }
    let template = match total {
        Some(_) => "{wide_bar} {pos}/{len} · {per_sec:1} · {eta} left · {msg}",
        None => "{spinner} {pos} rows · {per_sec:1} · {msg}",
    };
    ui::progress_bar(total, template)
}

/// Prints the closing line, and returns the exit status.
fn report(batch: &Batch, tally: Tally) -> Result<u8> {
    let rows = text::count(tally.rows, "row");
    let mut summary = rows.clone();
    if let Some(results) = &batch.results {
        if tally.resumed > 0 {
            let models = Vec::from_iter(results.earlier.models.iter().cloned()).join(" and ");
            summary += &format!(", {} from an earlier run with {models}", tally.resumed);
        }
        if tally.not_run > 0 {
            summary += &format!(", {} not run", tally.not_run);
        }
    }
    let usage = ui::usage(tally.usage.unwrap_or_default());
    summary += &format!(", {} failed · {usage}", tally.failed);
    let status = match tally.halt {
        Some(Halt::Refused(error)) => bail!("stopped after {rows}: {error}"),
        Some(Halt::ReaderLeft) => return Ok(READER_LEFT),
        Some(Halt::Cost(reason)) => {
            let way_on = match batch.results {
                Some(_) => "run it again to go on",
                None => "raise it to go further",
            };
            ui::error(&format!("{reason}; {way_on}"));
            BOUND_HIT
        }
        None if tally.failed > 0 => FAILURE,
        None if tally.denied => DENIED,
        None => SUCCESS,
    };
    if !batch.quiet {
        ui::tell(&summary);
    }
    Ok(status)
}

/// What to read and where to write.
struct Plan {
    layout: Layout,
    input: Option<PathBuf>,
    output: Option<PathBuf>,
    spreadsheet: Option<Spreadsheet>,
    shard: Shard,
}

struct Opened {
    rows: Rows,
    /// Unknown for a pipe.
    total: Option<u64>,
    results: Option<Results>,
}

impl Plan {
    fn open(self, job: &Job) -> Result<Opened> {
        let open = |path: &Path| {
            File::open(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let file = match &self.input {
            Some(path) if path.is_file() => open(path)?,
            other => {
                let mut stream: Box<dyn Read + Send> = Box::new(io::stdin());
                let mut is_pipe = true;
                if let Some(path) = other {
                    stream = Box::new(open(path)?);
                } else {
                    ensure!(
                        !io::stdin().is_terminal(),
                        "there is no input; name a file, or pipe one in"
                    );
                    // A redirected file can be checked to its end first, like a named one.
                    is_pipe = !Path::new("/dev/stdin").is_file();
                }
                // Rows from a pipe are answered as they come, unless a file of results must be matched first.
                if is_pipe && self.output.is_none() {
                    return Ok(Opened {
                        rows: self.shard.of(self.layout.rows(stream)?),
                        total: None,
                        results: None,
                    });
                }
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut stream, &mut copy)
                    .with_context(|| format!("cannot read {}", self.layout.name))?;
                copy
            }
        };
        let source = Source::new(self.layout, file)?;
        // A first pass finds what is wrong with the input before anything is paid for.
        let first_pass = self.shard.of(source.rows()?);
        let mut total = 0;
        let mut results = None;
        if let Some(path) = &self.output {
            let most = self
                .spreadsheet
                .as_ref()
                .map_or(u64::MAX, Spreadsheet::most_rows);
            let (opened, rows) = Results::open(path, self.spreadsheet, first_pass, job)?;
            ensure!(
                rows <= most,
                "a sheet holds at most {most} rows; write .csv, or use --shard"
            );
            total = rows;
            results = Some(opened);
        } else {
            for row in first_pass {
                row?;
                total += 1;
            }
        }
        Ok(Opened {
            rows: self.shard.of(source.rows()?),
            total: Some(total),
            results,
        })
    }
}
