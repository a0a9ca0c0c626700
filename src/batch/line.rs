//! One line of results, and the fingerprints by which a later run knows that it need not pay for a row again.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::fields::Fields;
use super::record::{Record, Row};
use crate::config::Options;
use crate::types::outcome::{Outcome, Status};
use crate::util::text;

/// Lines of format 1 say none.
const FORMAT: u32 = 2;
pub const LINE_START: &[u8] = b"{\"row\":";

#[derive(Serialize)]
struct Line<'a> {
    row: u64,
    input: &'a RawValue,
    #[serde(flatten)]
    outcome: &'a Outcome,
    fingerprint: String,
    job: &'a str,
    format: u32,
}

/// What is read back of a line.
#[derive(Deserialize)]
pub struct Head {
    pub row: u64,
    pub status: Status,
    pub answer: Option<String>,
    pub error: Option<String>,
    pub model: String,
    #[serde(default)]
    pub denied: bool,
    pub fingerprint: String,
    pub job: Option<String>,
    #[serde(default)]
    format: u32,
}

impl Head {
    /// Other rows are done again: the input, or the rights, may have been put right since.
    pub fn is_finished(&self) -> bool {
        self.status == Status::Ok && !self.denied
    }

    pub fn is_from_a_later_version(&self) -> bool {
        self.format > FORMAT
    }
}

/// All that decides an answer beside the row itself. The model is no part of it, and may change between runs.
pub struct Job {
    pub id: String,
    settings: Vec<Value>,
    template: Option<String>,
    /// A fingerprint of what `-f` attaches.
    attached: Option<String>,
}

impl Job {
    pub fn new(options: &Options, template: Option<String>, attached: Option<String>) -> Self {
        let mut settings = vec![json!(options.system), json!(options.schema)];
        if let Some(role) = &options.role {
            settings.push(json!({"agent": role}));
        }
        if let Some(check) = &options.check {
            settings.push(json!({"check": check}));
        }
        if options.reflect {
            settings.push(json!("reflect"));
        }
        Self {
            id: text::fingerprint(json!([settings, template, attached]).to_string()),
            settings,
            template,
            attached,
        }
    }

    /// Only the prompt counts, so a change to a column that it does not use costs nothing.
    pub fn fingerprint(&self, row: &Row) -> String {
        text::fingerprint(json!([self.id, row.prompt.as_ref().ok()]).to_string())
    }

    /// The fingerprint in format 1, which covered the whole row and was made after parsing its JSON.
    pub fn first_format_fingerprint(&self, row: &Row) -> Option<String> {
        if self.attached.is_some() {
            return None;
        }
        let input: Value = serde_json::from_str(row.record.json().ok()?.get()).ok()?;
        let mut prompt = row.prompt.clone().ok()?;
        if let Record::Json(_) = row.record {
            let parsed = Record::Json(to_raw_value(&input).ok()?);
            let then = parsed
                .prompt(self.template.as_deref().unwrap_or("{prompt}"))
                .ok()?;
            // Parsing rounded long ids, and the answer to a wrong id is not worth keeping.
            let mut numbers = prompt.split(|c: char| !c.is_ascii_digit());
            if numbers.any(|digits| digits.len() > 18 && !then.contains(digits)) {
                return None;
            }
            prompt = then;
        }
        let mut parts = vec![json!(prompt), input];
        parts.extend(self.settings.iter().cloned());
        Some(text::fingerprint(Value::from(parts).to_string()))
    }

    pub fn line(&self, row: &Row, outcome: &Outcome) -> Result<String> {
        let line = Line {
            row: row.number,
            input: &row.record.json()?,
            outcome,
            fingerprint: self.fingerprint(row),
            job: &self.id,
            format: FORMAT,
        };
        Ok(serde_json::to_string(&line)? + "\n")
    }

    /// An earlier run's line, for the row as it is now: it may have moved, or changed where the prompt does not look.
    pub fn renewed_line(&self, row: &Row, earlier: &str) -> Result<String> {
        let mut fields =
            Fields::parse(earlier).context("the results changed while they were read")?;
        fields.set("row", to_raw_value(&row.number)?);
        fields.set("input", row.record.json()?);
        fields.set("denied", to_raw_value(&false)?);
        for list in ["warnings", "changed"] {
            if !fields.0.iter().any(|(name, _)| name == list) {
                fields.set(list, to_raw_value(&json!([]))?);
            }
        }
        fields.set("fingerprint", to_raw_value(&self.fingerprint(row))?);
        fields.set("job", to_raw_value(&self.id)?);
        fields.set("format", to_raw_value(&FORMAT)?);
        Ok(serde_json::to_string(&fields)? + "\n")
    }
}
