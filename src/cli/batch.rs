//! `agent batch`.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use encoding_rs::Encoding;
use indicatif::ProgressBar;

use super::exit::{DENIED, FAILURE, SUCCESS, misuse};
use super::flags::open_app;
use super::flags::{Common, RunFlags};
use crate::batch::results::Results;
use crate::batch::rows::{Layout, Rows};
use crate::batch::{self, Batch};
use crate::setup::{self, App, Purpose};
use crate::ui;
use crate::util::text;

#[derive(Args)]
#[command(after_help = "Examples:
  agent batch prompts.txt -j 16
  agent batch tickets.csv --template \"Bug, billing or other? {text}\" \\
    --no-tools -o classes.jsonl")]
pub struct Flags {
    /// Lines, JSON Lines or CSV [default: standard input]
    file: Option<PathBuf>,
    /// The prompt, with {column} for a field or {line} for a whole line [default: the line, or the field `prompt`]
    #[arg(long, value_name = "TEXT")]
    template: Option<String>,
    /// Rows at a time
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: u16,
    /// Write the results here, going on where an earlier run stopped
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Take every Nth row, from the Ith; I counts from 1
    #[arg(long, value_name = "I/N", value_parser = shard, default_value = "1/1")]
    shard: (u64, u64),
    /// The input's encoding, such as gbk [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Save each row as a session
    #[arg(long)]
    save_sessions: bool,
    #[command(flatten)]
    run: RunFlags,
}

fn shard(text: &str) -> Result<(u64, u64)> {
    let parsed = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    parsed
        .filter(|(index, count)| (1..=*count).contains(index))
        .context("write I/N with I from 1 to N, such as 2/8")
}

fn encoding(name: &str) -> Result<&'static Encoding> {
    // Windows calls GBK by its code page.
    Encoding::for_label(name.to_lowercase().replace("cp936", "gbk").as_bytes())
        .context("try gbk, gb18030, big5, shift_jis, windows-1252 or utf-16le")
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let app = open_app(flags.run.options(common)?, Purpose::Questions, common).await?;
    crate::sys::process::raise_open_file_limit();
    let store = flags
        .save_sessions
        .then(|| setup::session_store(&app.settings, false));
    let (jobs, output) = (
        flags.jobs.into(),
        flags
            .output
            .as_ref()
            .filter(|path| *path != "-")
            .map(|path| common.path(path)),
    );
    let input = flags
        .file
        .as_ref()
        .filter(|path| *path != "-")
        .map(|path| common.path(path));
    // On a thread, so that Ctrl-C works while a pipe keeps us waiting.
    let opening = move || open(&flags, input, output, &app).map(|opened| (opened, app));
    let ((rows, total, results), app) = tokio::task::spawn_blocking(opening)
        .await?
        .map_err(misuse)?;
    let template = if total.is_some() {
        "{wide_bar} {pos}/{len} · {per_sec:1} · {eta} left · {msg}"
    } else {
        "{spinner} {pos} rows · {per_sec:1} · {msg}"
    };
    let bar = if common.quiet {
        ProgressBar::hidden()
    } else {
        ui::progress_bar(total, template)
    };
    let batch = Batch {
        app,
        jobs,
        store,
        results,
        bar,
        quiet: common.quiet,
    };
    let tally = batch.run(rows).await;
    batch.bar.finish_and_clear();
    batch.app.close().await;
    let tally = tally?;
    if !common.quiet {
        let models: Vec<_> = batch
            .results
            .iter()
            .flat_map(|results| results.earlier_models.clone())
            .collect();
        let earlier = format!(
            ", {} from an earlier run with {}",
            tally.resumed,
            models.join(" and ")
        );
        let resumed = if tally.resumed > 0 {
            earlier.as_str()
        } else {
            ""
        };
        ui::tell(&format!(
            "{}{resumed}, {} failed · {}",
            text::count(tally.rows, "row"),
            tally.failed,
            ui::usage(tally.usage.unwrap_or_default())
        ));
    }
    Ok(match () {
        () if tally.failed > 0 => FAILURE,
        () if tally.denied => DENIED,
        () => SUCCESS,
    })
}

/// The rows, their number if it can be known, and the file of results.
fn open(
    flags: &Flags,
    input: Option<PathBuf>,
    output: Option<PathBuf>,
    app: &App,
) -> Result<(Rows, Option<u64>, Option<Results>)> {
    let extension = input
        .as_ref()
        .and_then(|path| Some(path.extension()?.to_string_lossy().to_lowercase()));
    let layout = Layout {
        extension,
        encoding: flags.encoding,
        template: flags.template.clone(),
    };
    let (index, count) = flags.shard;
    let read = |file: File| -> Result<Rows> {
        Ok(Box::new(layout.read(file)?.filter(move |row| {
            row.as_ref()
                .map_or(true, |row| (row.number - 1) % count == index - 1)
        })))
    };
    ensure!(
        input.is_some() || !io::stdin().is_terminal(),
        "there is no input; name a file, or pipe one in"
    );
    let mut file = match &input {
        Some(path) => {
            File::open(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => std::os::fd::AsFd::as_fd(&io::stdin())
            .try_clone_to_owned()?
            .into(),
    };
    if !file.metadata()?.is_file() {
        if output.is_none() {
            return Ok((read(file)?, None, None));
        }
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut file, &mut copy)?;
        copy.rewind()?;
        file = copy;
    }
    // A first pass finds what is wrong with the file before anything is paid for.
    let start = file.stream_position()?;
    let mut total = 0;
    let mut first_pass = read(file.try_clone()?)?.inspect(|_| total += 1);
    let results = match output {
        Some(path) => Some(Results::open(
            &path,
            first_pass.map(|row| row.map(|row| (row.number, batch::fingerprint(&row, app)))),
        )?),
        None => first_pass
            .try_for_each(|row| row.map(drop))
            .map(|()| None)?,
    };
    file.seek(io::SeekFrom::Start(start))?;
    Ok((read(file)?, Some(total), results))
}
