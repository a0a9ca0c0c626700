//! `agent eval`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use encoding_rs::Encoding;
use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;

use super::batch::job_context;
use super::exit::{FAILURE, SUCCESS, misuse};
use super::flags::{Common, RunFlags, open_app};
use crate::batch::input::Layout;
use crate::config::Options;
use crate::documents::text::encoding_named;
use crate::eval::case::{self, Case};
use crate::eval::report::{Report, Score};
use crate::setup::{self, App, Purpose};
use crate::types::context::Context;
use crate::ui::attach::Attachments;
use crate::ui::background::Background;
use crate::util::disk;
use crate::{documents, eval, ui};

#[derive(Args)]
#[command(after_help = "A case is one line:
  {\"prompt\": \"What is 123*456?\", \"expect\": {\"contains\": \"56088\", \"tools\": [\"calculator\"]}}

Examples:
  agent eval cases.jsonl -m main,fast --repeat 3
  agent eval labelled.xlsx --template \"Classify: {text}\" --equals \"{kind}\"
  agent eval cases.jsonl --json > before.json
  agent eval cases.jsonl --baseline before.json")]
pub struct Flags {
    /// The cases: JSON Lines, CSV or a workbook
    file: PathBuf,
    /// The prompt, with {column} for a field, as in batch [default: the field `prompt`]
    #[arg(long, value_name = "TEXT")]
    template: Option<String>,
    /// The right answer, with {column} for a field [default: the field `equals`]
    #[arg(long, value_name = "TEXT")]
    equals: Option<String>,
    /// The sheet to read, if several have the template's columns
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Attach text, an image, a document, a folder or a URL to every case
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    attached: Vec<PathBuf>,
    /// The encoding of input that is not UTF-8, such as gbk
    #[arg(long, value_name = "NAME", value_parser = encoding_named)]
    encoding: Option<&'static Encoding>,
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
    let mut options = flags.run.options(common)?;
    options.encoding = flags.encoding;
    let cx = job_context("eval", common);
    let cannot_read = |path: &PathBuf, error: anyhow::Error| {
        misuse(error.context(format!("cannot read {}", path.display())))
    };
    let cases = read_cases(&flags, &options, common, &cx)
        .map_err(|error| cannot_read(&flags.file, error))?;
    let mut baseline = None;
    if let Some(path) = &flags.baseline {
        baseline =
            Some(read_baseline(&common.path(path)).map_err(|error| cannot_read(path, error))?);
    }
    if let Some(path) = &flags.junit {
        let opened = File::options()
            .append(true)
            .create(true)
            .open(common.path(path));
        opened
            .with_context(|| format!("cannot write {}", path.display()))
            .map_err(misuse)?;
    }
    let models: Vec<Option<String>> = match &options.model {
        Some(names) => names
            .split(',')
            .map(|name| Some(name.trim().into()))
            .collect(),
        None => vec![None],
    };
    // All that can be wrong with a model is found before anything is paid for.
    let mut apps = Vec::new();
    for model in models {
        let options = Options {
            model,
            ..options.clone()
        };
        let app = open_app(options, Purpose::Strangers, common).await?;
        eval::check_tool_names(&app, &cases).map_err(misuse)?;
        apps.push(app);
    }
    let attachments = Attachments::read(&flags.attached, &apps[0].settings, &cx)
        .await
        .map_err(misuse)?;
    let mut scores = Vec::new();
    for app in apps {
        let mut score = score(&cases, app, &attachments, &flags, common).await?;
        if let Some(baseline) = &baseline {
            score.compare(baseline)?;
        }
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

fn read_cases(
    flags: &Flags,
    options: &Options,
    common: &Common,
    cx: &Context,
) -> Result<Vec<Case>> {
    let name = flags.file.display().to_string();
    let bytes = documents::read_bytes(File::open(common.path(&flags.file))?, &name)?;
    let lower = name.to_lowercase();
    let is_table =
        lower.ends_with(".csv") || lower.ends_with(".tsv") || documents::is_document("", &bytes);
    if !is_table && flags.template.is_none() && flags.equals.is_none() {
        let document = documents::text::decode(bytes, "it", options.encoding)?;
        for warning in &document.warnings {
            cx.warn(warning);
        }
        return case::parse(&document.text);
    }
    let layout = Layout {
        name,
        encoding: options.encoding,
        template: flags.template.clone(),
        sheet: flags.sheet.clone(),
        cx: cx.clone(),
    };
    eval::sheet::cases(
        &layout,
        bytes,
        flags.equals.as_deref(),
        options.schema.as_ref(),
    )
}

fn read_baseline(path: &Path) -> Result<serde_json::Value> {
    let text = documents::text::decode(std::fs::read(path)?, "it", None)?.text;
    let baseline = serde_json::from_str(&text)?;
    Score::new(String::new(), Vec::new()).compare(&baseline)?;
    Ok(baseline)
}

async fn score(
    cases: &[Case],
    app: App,
    attachments: &Attachments,
    flags: &Flags,
    common: &Common,
) -> Result<Score> {
    let judge = match &flags.judge {
        Some(name) => setup::models::named(name, &app.settings, &app.http).map_err(misuse)?,
        None => app.agent.model().clone(),
    };
    let bench = eval::Bench {
        app: &app,
        judge: &*judge,
        attachments,
    };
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
        let attempt = Box::pin(eval::attempt(&bench, case, &cx)).await?;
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
