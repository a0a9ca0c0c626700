//! `agent eval`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;

use super::exit::{FAILURE, SUCCESS, misuse};
use super::flags::open_app;
use super::flags::{Common, RunFlags};
use crate::config::Options;
use crate::eval::case::{self, Case};
use crate::eval::report::{Report, Score};
use crate::setup::{self, App, Purpose};
use crate::types::context::Context;
use crate::ui::background::Background;
use crate::util::disk;
use crate::{eval, ui};

#[derive(Args)]
#[command(after_help = "A case is one line:
  {\"prompt\": \"What is 123*456?\", \"expect\": {\"contains\": \"56088\", \"tools\": [\"calculator\"]}}

Examples:
  agent eval cases.jsonl -m main,fast --repeat 3
  agent eval cases.jsonl --json > before.json
  agent eval cases.jsonl --baseline before.json")]
pub struct Flags {
    /// The cases, as JSON Lines
    file: PathBuf,
    /// The share of runs that must pass, for each model
    #[arg(long, value_name = "FRACTION", default_value_t = 1.0, value_parser = fraction)]
    min_pass: f64,
    /// Runs of each case
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Runs at a time
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// The model that judges `judge` expectations [default: the one under test]
    #[arg(long, value_name = "NAME")]
    judge: Option<String>,
    /// Compare with this earlier --json output
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Also write JUnit XML here
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    run: RunFlags,
}

fn fraction(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .context("write a number from 0 to 1, such as 0.9")
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let read = |path: &PathBuf| std::fs::read(common.path(path)).map_err(anyhow::Error::from);
    let cannot_read = |path: &PathBuf, error: anyhow::Error| {
        misuse(error.context(format!("cannot read {}", path.display())))
    };
    let cases = read(&flags.file)
        .and_then(|bytes| case::parse(&bytes))
        .map_err(|error| cannot_read(&flags.file, error))?;
    let baseline = flags.baseline.as_ref().map(|path| {
        let parsed = read(path)
            .and_then(|bytes| Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)?));
        parsed
            .and_then(|json| {
                Score::new(String::new(), Vec::new())
                    .compare(&json)
                    .map(|()| json)
            })
            .map_err(|error| cannot_read(path, error))
    });
    let baseline: Option<serde_json::Value> = baseline.transpose()?;
    if let Some(path) = flags.junit.as_ref().map(|path| common.path(path)) {
        let cannot = || format!("cannot write {}", path.display());
        std::fs::File::options()
            .append(true)
            .create(true)
            .open(&path)
            .with_context(cannot)
            .map_err(misuse)?;
    }
    let options = flags.run.options(common)?;
    let names: Vec<Option<String>> = options.model.as_ref().map_or(vec![None], |names| {
        names
            .split(',')
            .map(|name| Some(name.trim().into()))
            .collect()
    });
    // All that can be wrong with a model is found before anything is paid for.
    let mut apps = Vec::new();
    for model in names {
        let app = open_app(
            Options {
                model,
                ..options.clone()
            },
            Purpose::Strangers,
            common,
        )
        .await?;
        eval::check_tool_names(&app, &cases).map_err(misuse)?;
        apps.push(app);
    }
    let mut scores = Vec::new();
    for app in apps {
        let mut score = score(&cases, app, &flags, common).await?;
        baseline
            .iter()
            .try_for_each(|baseline| score.compare(baseline))?;
        scores.push(score);
    }
    let report = Report::new(scores);
    if common.json {
        ui::print_json(&report)?
    } else {
        report.print()?
    }
    if let Some(path) = &flags.junit {
        disk::replace(
            &common.path(path),
            report.junit()?.as_bytes(),
            disk::ORDINARY,
        )
        .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let enough = report
        .models
        .iter()
        .all(|score| score.passed as f64 / score.total as f64 >= flags.min_pass);
    Ok(if enough { SUCCESS } else { FAILURE })
}

async fn score(cases: &[Case], app: App, flags: &Flags, common: &Common) -> Result<Score> {
    let judge = flags
        .judge
        .as_ref()
        .map_or(Ok(app.agent.model().clone()), |name| {
            setup::models::named(name, &app.settings, &app.http)
        })
        .map_err(misuse)?;
    let total = cases.len() as u64 * u64::from(flags.repeat);
    let bar = if common.quiet {
        ProgressBar::hidden()
    } else {
        ui::progress_bar(Some(total), "{wide_bar} {pos}/{len} · {eta} left")
    };
    let attempt = async |(place, case): (usize, &Case)| {
        let cx = Context::new(Arc::new(Background {
            label: case.name.clone(),
            bar: bar.clone(),
            quiet: common.quiet,
        }));
        let attempt = Box::pin(eval::attempt(&app, case, &*judge, &cx)).await?;
        ensure!(!attempt.outcome.account_refused, attempt.causes.concat());
        bar.inc(1);
        Ok((place, attempt))
    };
    // The embedded model serves one run at a time, and keeps the cache of the last.
    let jobs = if app.agent.model().info().profile.one_at_a_time {
        1
    } else {
        flags.jobs.into()
    };
    let runs = cases
        .iter()
        .flat_map(|case| std::iter::repeat_n(case, flags.repeat.into()));
    let attempts: Result<BTreeMap<_, _>> = futures_util::stream::iter(runs.enumerate())
        .map(&attempt)
        .buffer_unordered(jobs)
        .try_collect()
        .await;
    bar.finish_and_clear();
    app.close().await;
    Ok(Score::new(
        app.settings
            .options
            .model
            .clone()
            .unwrap_or_else(|| app.agent.model().info().name),
        attempts?.into_values().collect(),
    ))
}
