//! Many prompts through one agent: side by side, written in input order, in memory that does not grow with them.

mod csv_file;
pub mod results;
pub mod rows;

use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use indicatif::ProgressBar;
use results::Results;
use rows::{Row, Rows};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::session::Session;
use crate::session::store::Store;
use crate::setup::App;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::outcome::{Outcome, Status};
use crate::types::reply::Usage;
use crate::ui;
use crate::ui::background::Background;
use crate::util::text;

/// How many finished rows may wait for a slow one before them.
const LOOK_AHEAD: usize = 512;

pub struct Batch {
    pub app: App,
    pub jobs: usize,
    /// Where rows are saved as sessions, if they are.
    pub store: Option<Store>,
    pub results: Option<Results>,
    pub bar: ProgressBar,
    pub quiet: bool,
}

#[derive(Default)]
pub struct Tally {
    pub rows: usize,
    pub failed: usize,
    pub resumed: usize,
    pub denied: bool,
    pub usage: Option<Usage>,
}

#[derive(Serialize)]
struct Line<'a> {
    row: u64,
    input: &'a Value,
    #[serde(flatten)]
    outcome: &'a Outcome,

    fingerprint: String,
}

/// Names a row's question, so that a file of results can be told from one for other input.
pub fn fingerprint(row: &Row, app: &App) -> String {
    let options = &app.settings.options;
    let mut parts = vec![
        json!(row.prompt.as_ref().ok()),
        row.input.clone(),
        json!(options.system),
        json!(options.schema),
    ];
    parts.extend(options.role.as_ref().map(|role| json!({"agent": role})));
    parts.extend(options.check.as_ref().map(|check| json!({"check": check})));
    parts.extend(options.reflect.then(|| json!("reflect")));
    text::fingerprint(Value::from(parts).to_string())
}

impl Batch {
    pub async fn run(&self, rows: Rows) -> Result<Tally> {
        // On a thread, because a pipe may keep the reader waiting while rows finish.
        let (sender, mut receiver) = tokio::sync::mpsc::channel(64);
        std::thread::spawn(move || {
            rows.into_iter()
                .try_for_each(|row| sender.blocking_send(row).ok())
        });
        let (places, stop) = (Semaphore::new(self.jobs), CancellationToken::new());
        let refusal = std::sync::OnceLock::new();
        let work = async |row: Result<Row>| {
            let row = row?;
            if let Some(line) = self
                .results
                .as_ref()
                .map(|results| results.finished(row.number))
                .transpose()?
                .flatten()
            {
                return anyhow::Ok((line, None));
            }
            let _place = places.acquire().await?;
            let (line, outcome) = Box::pin(self.answer(row, &stop)).await?;
            if outcome.account_refused && refusal.set(outcome.error.clone()).is_ok() {
                stop.cancel();
            }
            Ok((line, Some(outcome)))
        };
        let mut finished = futures_util::stream::poll_fn(|cx| receiver.poll_recv(cx))
            .map(&work)
            .buffered(self.jobs + LOOK_AHEAD);
        let mut tally = Tally::default();
        while let Some(next) = finished.next().await {
            let (line, outcome) = next?;
            if let Some(Some(error)) = refusal.get().filter(|_| {
                outcome
                    .as_ref()
                    .is_some_and(|outcome| outcome.status != Status::Ok)
            }) {
                bail!("stopped after {}: {error}", text::count(tally.rows, "row"));
            }
            if !self.write(&line)? {
                return Ok(tally);
            }
            self.count(&mut tally, outcome);
        }
        self.results.iter().try_for_each(Results::complete)?;
        Ok(tally)
    }

    async fn answer(&self, mut row: Row, stop: &CancellationToken) -> Result<(String, Outcome)> {
        let frontend = Arc::new(Background {
            label: format!("row {}", row.number),
            bar: self.bar.clone(),
            quiet: self.quiet,
        });
        let mut session = self
            .store
            .as_ref()
            .map_or_else(Session::default, Store::create);
        let outcome = match &row.prompt {
            Ok(prompt) => {
                self.app
                    .run(
                        &self.app.agent,
                        &mut session,
                        Input::untrusted(prompt),
                        &Context::new(frontend.clone()).stopped_by(stop),
                    )
                    .await
            }
            Err(fault) => Outcome::failure(fault.clone()),
        };
        if let Some(error) = outcome
            .error
            .as_ref()
            .filter(|_| !stop.is_cancelled() && !outcome.account_refused)
        {
            frontend.say(error);
        }
        let fingerprint = fingerprint(&row, &self.app);
        self.app.agent.secrets().scrub_json(&mut row.input);
        let denied = outcome.denied;
        let line = Line {
            row: row.number,
            input: &row.input,
            outcome: &outcome,
            fingerprint,
        };
        let line = serde_json::to_string(&line)? + "\n";
        if let Some(results) = self
            .results
            .as_ref()
            .filter(|_| outcome.status == Status::Ok && !denied)
        {
            results.keep(&line)?;
        }
        Ok((line, outcome))
    }

    /// False when the reader of standard output has gone away.
    fn write(&self, line: &str) -> Result<bool> {
        match &self.results {
            Some(results) => results.write_in_order(line).map(|()| true),
            None => ui::still_read(self.bar.suspend(|| ui::stdout::write_text(line))),
        }
    }

    fn count(&self, tally: &mut Tally, outcome: Option<Outcome>) {
        tally.rows += 1;
        self.bar.inc(1);
        let Some(outcome) = outcome else {
            tally.resumed += 1;
            return self.bar.reset_eta();
        };
        tally.failed += usize::from(outcome.status != Status::Ok);
        tally.denied |= outcome.denied;
        if outcome.steps > 0 {
            *tally.usage.get_or_insert(Usage::NOTHING) += outcome.usage;
        }
        self.bar.set_message(format!(
            "{} failed · {}",
            tally.failed,
            ui::cost(tally.usage.and_then(|usage| usage.cost_usd))
        ));
    }
}
