//! `agent usage`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use jiff::civil::Date;
use jiff::{ToSpan, ZonedDateTime};
use serde::Serialize;

use super::flags::Common;
use crate::types::reply::Usage;
use crate::{setup, ui};

#[derive(Args)]
pub struct Flags {
    /// How many days to show, today included
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
}

/// What one model was used for on one day.
#[derive(Serialize)]
struct Row {
    day: Date,
    model: String,
    #[serde(flatten)]
    sum: Sum,
}

#[derive(Default, Serialize)]
struct Sum {
    replies: u64,
    /// Its cost is that of the replies that have one.
    #[serde(flatten)]
    usage: Usage,
    unpriced_replies: u64,
}

impl Sum {
    fn add(&mut self, usage: Usage) {
        let cost_so_far = self.usage.cost_usd;
        self.replies += 1;
        self.usage += usage;
        self.usage.cost_usd = match usage.cost_usd {
            Some(cost) => Some(cost_so_far.unwrap_or(0.0) + cost),
            None => {
                self.unpriced_replies += 1;
                cost_so_far
            }
        };
    }

    fn cells(&self, day: &str, model: &str) -> Vec<String> {
        let usage = self.usage;
        let about = if usage.cost_is_estimate { "~" } else { "" };
        let cost = match usage.cost_usd {
            None => "unknown".to_owned(),
            Some(cost) if self.unpriced_replies == 0 => format!("{about}${cost:.4}"),
            Some(cost) => format!(
                "{about}${cost:.4}, and {} with no price",
                self.unpriced_replies
            ),
        };
        let mut cells = vec![day.to_owned(), model.to_owned()];
        for count in [
            self.replies,
            usage.input_tokens,
            usage.cached_tokens,
            usage.output_tokens,
        ] {
            cells.push(count.to_string());
        }
        cells.push(cost);
        cells
    }
}

pub fn run(flags: Flags, common: &Common) -> Result<()> {
    let today = ZonedDateTime::now().start_of_day()?;
    let first_day = today.checked_sub(i32::from(flags.days - 1).days())?;
    let mut sums = BTreeMap::<(Date, String), Sum>::new();
    let mut total = Sum::default();
    setup::usage_log(&common.settings()?).read(first_day.timestamp(), |entry| {
        let day = today.time_zone().to_datetime(entry.at).date();
        sums.entry((day, entry.model)).or_default().add(entry.usage);
        total.add(entry.usage);
    })?;

    let rows: Vec<Row> = sums
        .into_iter()
        .map(|((day, model), sum)| Row { day, model, sum })
        .collect();
    if common.json {
        return ui::print_json(&rows);
    }
    let mut table = Vec::new();
    if !rows.is_empty() {
        table.push(
            [
                "day", "model", "replies", "input", "cached", "output", "cost",
            ]
            .map(String::from)
            .into(),
        );
        table.extend(
            rows.iter()
                .map(|row| row.sum.cells(&row.day.to_string(), &row.model)),
        );
        table.push(total.cells("total", ""));
    }
    ui::print_rows(table, "no model was used in these days")
}
