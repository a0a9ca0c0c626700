//! The calculator's sums with dates. Read as plain arithmetic, `2027-01-04 - 2026-12-25` would be -41.

use anyhow::{Context, Result};
use jiff::Span;
use jiff::civil::Date;

const DATE_LENGTH: usize = "2027-01-04".len();
const FORMS: &str = "with dates, write 2027-01-04 - 2026-12-25, or 2027-01-04 + 90 days. \
To subtract plain numbers, put spaces around the signs";

/// The value of `expression`, or `None` if it has no date in it.
pub fn calculate(expression: &str) -> Option<Result<String>> {
    let stands_alone = |at: usize| !expression[..at].ends_with(|c: char| c.is_ascii_digit() || c == '.');
    let mut starts = expression.char_indices().map(|(at, _)| at);
    starts.find(|at| leading_date(&expression[*at..]).is_some() && stands_alone(*at))?;
    Some(sum(&expression.replace(['(', ')', '@', '"', '\''], "")).context(FORMS))
}

fn leading_date(text: &str) -> Option<(&str, &str)> {
    let (date, rest) = text.split_at_checked(DATE_LENGTH)?;
    let fits = |(byte, form): (u8, u8)| if form == b'-' { byte == b'-' } else { byte.is_ascii_digit() };
    let in_use = date.starts_with("19") || date.starts_with("20");
    let shaped =
        in_use && date.bytes().zip("0000-00-00".bytes()).all(fits) && (&date[5..7], &date[8..]) <= ("12", "31");
    (shaped && !rest.starts_with(|c: char| c.is_ascii_digit() || c == '.')).then_some((date, rest.trim()))
}

fn sum(expression: &str) -> Option<String> {
    let (date, rest) = leading_date(expression.trim())?;
    let (date, (sign, other)) = (date.parse::<Date>().ok()?, rest.split_at_checked(1)?);
    if let ("-", Some((earlier, "" | "in days" | "to days"))) = (sign, leading_date(other.trim())) {
        return Some(format!("{} days", date.since(earlier.parse::<Date>().ok()?).ok()?.get_days()));
    }
    let span: Span = other.trim().parse().ok()?;
    let day = match sign {
        "+" => date.checked_add(span),
        "-" => date.checked_sub(span),
        _ => return None,
    };
    Some(day.ok()?.strftime("%Y-%m-%d, a %A").to_string())
}
