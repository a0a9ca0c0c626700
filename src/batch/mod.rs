//! Many prompts through one agent: side by side, and written in input order.

pub mod budget;
mod earlier;
pub mod fields;
pub mod input;
pub mod line;
pub mod record;
pub mod results;
pub mod spreadsheet;
mod xlsx;

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use budget::JobBudget;
use futures_util::{Stream, StreamExt};
use indicatif::ProgressBar;
use input::Rows;
use line::Job;
use record::Row;
use results::Results;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::session::Session;
use crate::session::store::Store;
use crate::setup::App;
use crate::types::context::{Budget, Context};
use crate::types::input::Input;
use crate::types::outcome::{Outcome, Status};
use crate::types::reply::Usage;
use crate::ui;
use crate::ui::attach::Attachments;
use crate::ui::background::Background;
use crate::util::panics;
use crate::workspace::checkpoints::Checkpoints;

/// How many finished rows may wait for a slow one before them.
const LOOK_AHEAD: usize = 512;

pub struct Batch {
    pub app: App,
    pub job: Job,
    pub attachments: Attachments,
    /// How many rows run at a time.
    pub jobs: usize,
    /// Only so many rows from the top are run.
    pub limit: usize,
    pub budget: Option<Arc<JobBudget>>,
    /// Where rows are saved as sessions, if they are.
    pub store: Option<Store>,
    pub results: Option<Results>,
    /// All rows are one turn for `agent undo`.
    pub checkpoints: Arc<Checkpoints>,
    pub bar: ProgressBar,
    pub quiet: bool,
}

/// Why a batch ended before its rows did.
#[derive(Clone)]
pub enum Halt {
    /// The key or the account was refused.
    Refused(String),
    Cost(String),
    ReaderLeft,
}

#[derive(Default)]
pub struct Tally {
    /// Those that were written, whether answered now, answered earlier or failed.
    pub rows: usize,
    pub failed: usize,
    pub resumed: usize,
    pub not_run: usize,
    pub denied: bool,
    pub usage: Option<Usage>,
    pub halt: Option<Halt>,
}

/// What became of a row.
enum Done {
    Now(String, Box<Outcome>),
    Earlier(String),
    Halted,
    PastLimit,
}

/// What the rows of one run share.
struct Shared {
    permits: Semaphore,
    halt: OnceLock<Halt>,
    /// No more rows start.
    halted: CancellationToken,
    /// Rows that have started stop too.
    aborted: CancellationToken,
    /// What there is to say about the attachments is said for the first row only.
    has_attached: AtomicBool,
}

impl Shared {
    fn halt(&self, halt: Halt) {
        if !matches!(halt, Halt::Cost(_)) {
            self.aborted.cancel();
        }
        let _ = self.halt.set(halt);
        self.halted.cancel();
    }
}

impl Batch {
    /// Warnings about the whole job go to `cx`.
    pub async fn run(&self, rows: Rows, cx: &Context) -> Result<Tally> {
        let shared = Shared {
            permits: Semaphore::new(self.jobs),
            halt: OnceLock::new(),
            halted: CancellationToken::new(),
            aborted: CancellationToken::new(),
            has_attached: AtomicBool::new(false),
        };
        // A file of results is written anew, so its remaining rows are gone through for their earlier answers.
        let end_of_input = async {
            match self.results {
                Some(_) => std::future::pending().await,
                None => shared.halted.cancelled().await,
            }
        };
        let work = async |(index, row): (usize, Result<Row>)| {
            let row = row?;
            let done = self.work_on(&row, index, &shared).await?;
            anyhow::Ok((row, done))
        };
        let rows = read_on_a_thread(rows).take_until(end_of_input).enumerate();
        let mut in_order = pin!(rows.map(&work).buffered(self.jobs + LOOK_AHEAD));
        let mut tally = Tally::default();
        while let Some(next) = in_order.next().await {
            let (row, done) = next?;
            self.write(&row, &done, &shared)?;
            self.count(&mut tally, done);
        }
        if let Some(results) = &self.results {
            self.bar.finish_and_clear();
            results.complete(cx)?;
        }
        tally.halt = shared.halt.get().cloned();
        Ok(tally)
    }

    async fn work_on(&self, row: &Row, index: usize, shared: &Shared) -> Result<Done> {
        if let Some(results) = &self.results
            && let Some(line) = results.earlier.line(row.number)?
        {
            return Ok(Done::Earlier(self.job.renewed_line(row, &line)?));
        }
        if index >= self.limit {
            return Ok(Done::PastLimit);
        }
        let _permit = shared.permits.acquire().await?;
        if shared.halted.is_cancelled() {
            return Ok(Done::Halted);
        }
        if let Some(budget) = &self.budget
            && let Err(reason) = budget.start_row().await
        {
            shared.halt(Halt::Cost(reason));
            return Ok(Done::Halted);
        }
        let frontend = Arc::new(Background {
            label: format!("row {}", row.number),
            bar: self.bar.clone(),
            quiet: self.quiet,
        });
        let mut cx = Context::new(frontend.clone()).stopped_by(&shared.aborted);
        if let Some(budget) = &self.budget {
            cx = cx.with_budget(budget.clone());
        }
        let outcome = failing_on_panic(Box::pin(self.answer(row, &cx, shared))).await;
        if let Some(budget) = &self.budget {
            budget.end_row(cx.totals().usage.and_then(|usage| usage.cost_usd));
            if let (Status::Limit, Err(reason)) = (outcome.status, budget.check()) {
                shared.halt(Halt::Cost(reason));
            }
        }
        if let Some(error) = &outcome.error {
            if outcome.account_refused {
                shared.halt(Halt::Refused(error.clone()));
            }
            if shared.aborted.is_cancelled() {
                return Ok(Done::Halted);
            }
            frontend.say(error);
        }
        let line = self.job.line(row, &outcome)?;
        if let Some(results) = &self.results
            && outcome.status == Status::Ok
            && !outcome.denied
        {
            results.keep(&line)?;
        }
        Ok(Done::Now(line, Box::new(outcome)))
    }

    async fn answer(&self, row: &Row, cx: &Context, shared: &Shared) -> Outcome {
        let prompt = match &row.prompt {
            Ok(prompt) => prompt,
            Err(fault) => return Outcome::failure(fault.clone()),
        };
        let agent = &self.app.agent;
        let mut session = match &self.store {
            Some(store) => store.create(),
            None => Session::default(),
        };
        let mut scope = agent.scope(&mut session);
        scope.checkpoints = Arc::new(self.checkpoints.for_row());
        // A template drops the name that shows `{password}` to be a secret, so the scanner learns it from the row.
        if let Ok(json) = row.record.json() {
            scope.masks.find(json.get());
        }
        let mut session = Session::within(scope);
        // Attachments go first: all rows then begin alike, and a provider's cache makes them cheap.
        let mut input = Input::default();
        let silent = Context::default();
        let has_attached = shared.has_attached.swap(true, Ordering::Relaxed);
        let told = if has_attached { &silent } else { cx };
        self.attachments
            .add_to(&mut input, agent, &mut session, told);
        input.append(Input::untrusted(prompt));
        self.app.run(agent, &mut session, input, cx).await
    }

    fn write(&self, row: &Row, done: &Done, shared: &Shared) -> Result<()> {
        match (done, &self.results) {
            (Done::Now(line, _) | Done::Earlier(line), Some(results)) => results.add(row, line)?,
            (Done::Now(line, _) | Done::Earlier(line), None) => {
                if !ui::still_read(self.bar.suspend(|| ui::stdout::write_text(line)))? {
                    shared.halt(Halt::ReaderLeft);
                }
            }
            (Done::Halted, Some(results)) => {
                if let Some(Halt::Refused(reason) | Halt::Cost(reason)) = shared.halt.get() {
                    results.add_unanswered(row, reason);
                }
            }
            // Left out, it would move the answered rows below it up.
            (Done::PastLimit, Some(results)) if row.number < results.earlier.last_claimed => {
                results.add_unanswered(row, "it is past --limit");
            }
            (Done::Halted | Done::PastLimit, _) => {}
        }
        Ok(())
    }

    fn count(&self, tally: &mut Tally, done: Done) {
        match done {
            Done::Halted | Done::PastLimit => {
                tally.not_run += 1;
                return;
            }
            Done::Earlier(_) => {
                tally.resumed += 1;
                self.bar.reset_eta();
            }
            Done::Now(_, outcome) => {
                tally.failed += usize::from(outcome.status != Status::Ok);
                tally.denied |= outcome.denied;
                if outcome.steps > 0 {
                    *tally.usage.get_or_insert(Usage::NOTHING) += outcome.usage;
                }
                let cost = ui::cost(tally.usage.and_then(|usage| usage.cost_usd));
                self.bar
                    .set_message(format!("{} failed · {cost}", tally.failed));
            }
        }
        tally.rows += 1;
        self.bar.inc(1);
    }
}

/// A bug that one row meets fails that row, and not the rows that were paid for beside it.
pub async fn failing_on_panic(run: impl Future<Output = Outcome>) -> Outcome {
    match panics::catch_async(run).await {
        Ok(outcome) => outcome,
        Err(error) => Outcome::failure(error.to_string()),
    }
}

/// A pipe may keep the reader waiting while rows finish.
fn read_on_a_thread(mut rows: Rows) -> impl Stream<Item = Result<Row>> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(64);
    std::thread::spawn(move || {
        // Uncaught, a panic would look like the end of the input.
        while let Some(row) = panics::catch(|| rows.next()).unwrap_or_else(|error| Some(Err(error)))
        {
            let is_last = row.is_err();
            if sender.blocking_send(row).is_err() || is_last {
                break;
            }
        }
    });
    futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_a_row_becomes_that_rows_error() {
        let outcome = failing_on_panic(async { panic!("odd reply") }).await;
        assert_eq!(outcome.status, Status::Error);
        assert!(outcome.error.unwrap().contains("odd reply"));
    }

    #[tokio::test]
    async fn a_panic_in_the_reader_is_not_the_end_of_the_input() {
        let rows = read_on_a_thread(Box::new(std::iter::from_fn(|| panic!("odd row"))));
        let read: Vec<_> = rows.collect().await;
        assert!(matches!(&read[..], [Err(error)] if error.to_string().contains("odd row")));
    }
}
