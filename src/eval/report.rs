//! Scores, as JSON, as a table and as JUnit XML.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use crate::types::outcome::Outcome;
use crate::types::reply::Usage;
use crate::ui;
use crate::util::text;

/// One run of one case.
#[derive(Serialize)]
pub struct Attempt {
    pub case: String,
    pub passed: bool,
    /// Why it did not pass.
    pub causes: Vec<String>,
    /// `None` where the case expects no particular calls.
    pub tools_right: Option<bool>,
    pub completed: bool,
    pub seconds: f64,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The timeline, for one that did not pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub passed: usize,
    pub total: usize,
    pub models: Vec<Score>,
}

#[derive(Serialize)]
pub struct Score {
    model: String,
    pub passed: usize,
    pub total: usize,
    /// The 95% Wilson interval of the pass rate.
    interval: [f64; 2],
    completion_rate: f64,
    tool_accuracy: Option<f64>,
    mean_steps: f64,
    mean_seconds: f64,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Comparison>,
    attempts: Vec<Attempt>,
}

#[derive(Serialize)]
struct Comparison {
    pass_rate: f64,
    worse: Vec<String>,
    better: Vec<String>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.collect();
    if values.is_empty() {
        return None;
    }
    Some(values.iter().sum::<f64>() / values.len() as f64)
}

fn wilson(rate: f64, runs: f64) -> [f64; 2] {
    const Z: f64 = 1.96;
    let spread = Z * (rate * (1.0 - rate) / runs + Z * Z / (4.0 * runs * runs)).sqrt();
    [-spread, spread]
        .map(|side| ((rate + Z * Z / (2.0 * runs) + side) / (1.0 + Z * Z / runs)).clamp(0.0, 1.0))
}

fn rates<'a>(attempts: impl Iterator<Item = (&'a str, bool)>) -> BTreeMap<&'a str, f64> {
    let mut by_case = BTreeMap::<&str, Vec<f64>>::new();
    for (case, passed) in attempts {
        by_case.entry(case).or_default().push(passed.into());
    }
    by_case
        .into_iter()
        .map(|(case, runs)| (case, mean(runs.into_iter()).unwrap_or(0.0)))
        .collect()
}

impl Score {
    pub fn new(model: String, attempts: Vec<Attempt>) -> Self {
        let average =
            |figure: fn(&Attempt) -> f64| mean(attempts.iter().map(figure)).unwrap_or(0.0);
        let mut usage = Usage::NOTHING;
        for attempt in &attempts {
            if attempt.outcome.steps > 0 {
                usage += attempt.outcome.usage;
            }
        }
        Self {
            model,
            passed: attempts.iter().filter(|attempt| attempt.passed).count(),
            total: attempts.len(),
            interval: wilson(
                average(|attempt| attempt.passed.into()),
                attempts.len() as f64,
            ),
            completion_rate: average(|attempt| attempt.completed.into()),
            tool_accuracy: mean(
                attempts
                    .iter()
                    .filter_map(|attempt| attempt.tools_right.map(f64::from)),
            ),
            mean_steps: average(|attempt| attempt.outcome.steps as f64),
            mean_seconds: average(|attempt| attempt.seconds),
            usage,
            baseline: None,
            attempts,
        }
    }

    /// Compares with the same model in an earlier report, or else with its first.
    pub fn compare(&mut self, baseline: &Value) -> Result<()> {
        let earlier = baseline["models"].as_array().and_then(|all| {
            all.iter()
                .find(|score| score["model"] == self.model)
                .or(all.first())
        });
        let attempts = earlier
            .and_then(|score| score["attempts"].as_array())
            .context("the baseline is not the output of `agent eval --json`")?;
        let before =
            rates(attempts.iter().filter_map(|attempt| {
                Some((attempt["case"].as_str()?, attempt["passed"].as_bool()?))
            }));
        let now = rates(
            self.attempts
                .iter()
                .map(|attempt| (attempt.case.as_str(), attempt.passed)),
        );
        let moved = |direction: f64| {
            now.iter()
                .filter(|(case, rate)| {
                    before
                        .get(*case)
                        .is_some_and(|was| (*rate - was) * direction > 0.0)
                })
                .map(|(case, _)| case.to_string())
                .collect()
        };
        self.baseline = Some(Comparison {
            pass_rate: mean(before.values().copied()).unwrap_or(0.0),
            worse: moved(-1.0),
            better: moved(1.0),
        });
        Ok(())
    }
}

impl Report {
    pub fn new(models: Vec<Score>) -> Self {
        Self {
            version: 1,
            passed: models.iter().map(|score| score.passed).sum(),
            total: models.iter().map(|score| score.total).sum(),
            models,
        }
    }

    pub fn print(&self) -> Result<()> {
        let percent = |share: f64| format!("{:.0}%", share * 100.0);
        let mut details = String::new();
        let mut rows = vec![
            [
                "model",
                "passed",
                "95% interval",
                "completed",
                "tool accuracy",
                "steps",
                "time",
                "tokens and cost",
            ]
            .map(String::from)
            .to_vec(),
        ];
        for score in &self.models {
            // A case that fails in the same way at each repeat is shown once.
            let mut shown = HashSet::new();
            for attempt in &score.attempts {
                if attempt.passed || !shown.insert((&attempt.case, &attempt.causes)) {
                    continue;
                }
                writeln!(
                    details,
                    "FAILED {} ({}): {}",
                    attempt.case,
                    score.model,
                    attempt.causes.join("; ")
                )?;
                for line in attempt.trace.as_deref().unwrap_or_default().lines() {
                    writeln!(details, "    {line}")?;
                }
            }
            if let Some(Comparison {
                pass_rate,
                worse,
                better,
            }) = &score.baseline
            {
                writeln!(
                    details,
                    "{} against a baseline of {}: worse [{}], better [{}]",
                    score.model,
                    percent(*pass_rate),
                    worse.join(", "),
                    better.join(", ")
                )?;
            }
            rows.push(vec![
                score.model.clone(),
                format!(
                    "{}/{} {}",
                    score.passed,
                    score.total,
                    percent(score.passed as f64 / score.total as f64)
                ),
                score.interval.map(percent).join("–"),
                percent(score.completion_rate),
                score.tool_accuracy.map_or("-".into(), percent),
                format!("{:.1}", score.mean_steps),
                ui::duration(score.mean_seconds * 1e3),
                ui::usage(score.usage),
            ]);
        }
        if !details.is_empty() {
            ui::write_out(&text::printable(&(details + "\n")))?;
        }
        ui::print_rows(rows, "")
    }

    pub fn junit(&self) -> Result<String> {
        let escaped = |text: &str| {
            let legal = text::printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            legal
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('"', "&quot;")
        };
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for score in &self.models {
            let model = escaped(&score.model);
            writeln!(
                xml,
                r#"<testsuite name="{model}" tests="{}" failures="{}">"#,
                score.total,
                score.total - score.passed
            )?;
            for attempt in &score.attempts {
                write!(
                    xml,
                    r#"<testcase classname="{model}" name="{}" time="{:.3}">"#,
                    escaped(&attempt.case),
                    attempt.seconds
                )?;
                if !attempt.passed {
                    let trace = escaped(attempt.trace.as_deref().unwrap_or_default());
                    write!(
                        xml,
                        r#"<failure message="{}">{trace}</failure>"#,
                        escaped(&attempt.causes.join("; "))
                    )?;
                }
                xml += "</testcase>\n";
            }
            xml += "</testsuite>\n";
        }
        Ok(xml + "</testsuites>\n")
    }
}
