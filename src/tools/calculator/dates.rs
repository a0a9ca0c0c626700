//! The calculator's sums with dates.

use anyhow::{Context, Result, bail};
use jiff::Span;
use jiff::civil::Date;

pub const FORMS: &str = "with dates, write 2027-01-04 - 2026-12-25, or 2027-01-04 + 90 days. \
To work with plain numbers, put spaces around the signs";

/// `count` days, weeks, months or years after `date`. Months and years are the calendar's, not so many days.
pub fn add(date: Date, count: i64, unit: &str) -> Result<Date> {
    let span = match unit {
        "d" | "day" | "days" => Span::new().try_days(count),
        "week" | "weeks" => Span::new().try_weeks(count),
        "month" | "months" => Span::new().try_months(count),
        "year" | "years" => Span::new().try_years(count),
        _ => bail!(FORMS),
    };
    let moved = span.and_then(|span| date.checked_add(span));
    moved.ok().context("that date is too far away")
}
