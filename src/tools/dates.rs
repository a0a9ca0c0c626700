//! The calculator's sums with dates. Read as plain arithmetic, `2027-01-04 - 2026-12-25` would be -41.

use anyhow::{Result, anyhow};
use jiff::Span;
use jiff::civil::Date;

const FORMS: &str = "with dates, write 2027-01-04 - 2026-12-25, or 2027-01-04 + 90 days. \
To subtract plain numbers, put spaces around the signs";

/// The value of `expression`, or `None` if it has no date in it, or only fend's own kind, which begins with `@`.
pub fn calculate(expression: &str) -> Option<Result<String>> {
    if let Some(value) = sum(&expression
        .replace(['(', ')', '@', '"', '\''], "")
        .replace('/', "-"))
    {
        return Some(Ok(value));
    }
    let mut words = expression.split(|c: char| !c.is_ascii_digit() && !"-.@".contains(c));
    words
        .any(|word| word.len() == "2027-01-04".len() && leading_date(word).is_some())
        .then(|| Err(anyhow!(FORMS)))
}

/// A year, a month and a day that need not exist, and the text after them.
fn leading_date(text: &str) -> Option<((i16, i8, i8), &str)> {
    let (year, rest) = text.trim().split_once('-')?;
    let (month, rest) = rest.split_once('-')?;
    let (day, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let date = (year.parse().ok()?, month.parse().ok()?, day.parse().ok()?);
    matches!(date, (1900..2100, 1..=12, 1..=31)).then_some((date, rest.trim()))
}

fn sum(expression: &str) -> Option<String> {
    let real = |(year, month, day)| Date::new(year, month, day).ok();
    let (date, rest) = leading_date(expression)?;
    let (date, (sign, other)) = (real(date)?, rest.split_at_checked(1)?);
    if let ("-", Some((earlier, "" | "in days" | "to days"))) = (sign, leading_date(other)) {
        return Some(format!(
            "{} days",
            date.since(real(earlier)?).ok()?.get_days()
        ));
    }
    let in_whole_days = ["day", "week", "month", "year"]
        .iter()
        .any(|unit| other.trim_end_matches('s').ends_with(unit));
    let span: Span = other.trim().parse().ok().filter(|_| in_whole_days)?;
    let day = match sign {
        "+" => date.checked_add(span),
        "-" => date.checked_sub(span),
        _ => return None,
    };
    Some(day.ok()?.strftime("%Y-%m-%d, a %A").to_string())
}
