//! How much one user may ask for: runs in a minute, and dollars in a day.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::database::Database;
use super::refusal::Refusal;
use crate::types::context::Budget;
use crate::types::reply::Usage;
use crate::util::sync::Locked;

const MINUTE: Duration = Duration::from_secs(60);
const SECONDS_IN_A_DAY: i64 = 24 * 3_600;

/// Lets at most `limit` runs start within any 60 seconds.
pub struct Rate {
    limit: usize,
    starts: Mutex<VecDeque<Instant>>,
}

impl Rate {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            starts: Mutex::default(),
        }
    }

    pub fn admit(&self, now: Instant) -> Result<(), Refusal> {
        let mut starts = self.starts.locked();
        while starts.front().is_some_and(|start| now - *start >= MINUTE) {
            starts.pop_front();
        }
        if starts.len() < self.limit {
            starts.push_back(now);
            return Ok(());
        }
        let oldest = starts.front().copied().unwrap_or(now);
        let wait = MINUTE - (now - oldest);
        let message = format!("this user's `rate` is {} a minute", self.limit);
        Err(Refusal::too_many(message, wait.as_secs_f64().ceil() as u64))
    }
}

/// What a user's runs may cost together in one day, by UTC. Each reply is charged as it ends, and saved,
/// so neither runs side by side nor a restart get a fresh budget.
#[derive(Clone)]
pub struct DailyBudget {
    user: String,
    limit_usd: f64,
    database: Database,
    spending: Arc<Mutex<Spending>>,
}

#[derive(Default)]
struct Spending {
    day: String,
    usd: f64,
    /// The part of `usd` that is not in the database yet.
    unsaved_usd: f64,
    /// A reply had no price, so the limit cannot be kept.
    is_unknown: bool,
}

impl Spending {
    /// Starts from nothing if a new day has begun.
    fn of_today(&mut self) -> &mut Self {
        let today = Timestamp::now().strftime("%F").to_string();
        if self.day != today {
            *self = Self {
                day: today,
                ..Self::default()
            };
        }
        self
    }
}

impl DailyBudget {
    pub fn new(user: &str, limit_usd: f64, database: Database) -> Self {
        Self {
            user: user.to_owned(),
            limit_usd,
            database,
            spending: Arc::default(),
        }
    }

    /// Refuses a new run if the budget is used up, also by other servers on the same database.
    pub async fn admit(&self) -> Result<(), Refusal> {
        let budget = self.clone();
        let saving = self.database.run(move |db| budget.save(db));
        saving.await.map_err(Refusal::internal)?;
        let until_tomorrow = SECONDS_IN_A_DAY - Timestamp::now().as_second() % SECONDS_IN_A_DAY;
        self.check()
            .map_err(|why| Refusal::too_many(why, until_tomorrow as u64))
    }

    /// Adds what is unsaved to the database, and learns the day's total from it.
    fn save(&self, db: &Connection) -> Result<()> {
        let mut spending = self.spending.locked();
        let spending = spending.of_today();
        if spending.unsaved_usd > 0.0 {
            db.execute(
                "INSERT INTO spending VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET usd = usd + excluded.usd",
                params![self.user, spending.day, spending.unsaved_usd],
            )?;
            spending.unsaved_usd = 0.0;
        }
        spending.usd = db.query_row(
            "SELECT total(usd) FROM spending WHERE user = ? AND day = ?",
            [&self.user, &spending.day],
            |row| row.get(0),
        )?;
        Ok(())
    }
}

impl Budget for DailyBudget {
    fn check(&self) -> Result<(), String> {
        let mut spending = self.spending.locked();
        let spending = spending.of_today();
        if spending.is_unknown {
            return Err(
                "the cost of a reply is unknown, so this user's `max_cost` cannot be kept; \
                the server's settings need the model's `price`, and its provider must report each reply's tokens. \
                This holds until 00:00 UTC or a restart"
                    .into(),
            );
        }
        if spending.usd >= self.limit_usd {
            return Err(format!(
                "this user has reached the `max_cost` of ${} a day; it starts again at 00:00 UTC",
                self.limit_usd
            ));
        }
        Ok(())
    }

    fn charge(&self, usage: Usage) {
        let mut spending = self.spending.locked();
        let spending = spending.of_today();
        let Some(usd) = usage.cost_usd else {
            spending.is_unknown = true;
            return;
        };
        spending.usd += usd;
        spending.unsaved_usd += usd;
        // Not waited for. If it fails, the amount stays unsaved, and the next `admit` reports why.
        let budget = self.clone();
        drop(self.database.run(move |db| budget.save(db)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_counts_against_the_rate_for_one_minute() {
        let rate = Rate::new(2);
        let start = Instant::now();
        let admitted = [0, 30, 59, 60, 61, 90].map(|second| {
            let now = start + Duration::from_secs(second);
            rate.admit(now).is_ok()
        });
        assert_eq!(admitted, [true, true, false, true, false, true]);
    }
}
