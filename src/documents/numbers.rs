//! A number or a date in a cell, as text that cannot be misread.
//!
//! A format is followed where it carries meaning: leading zeros and percent. One that only rounds or groups digits is
//! not, and a date is always in ISO form, because 01/02/03 means three things.

use calamine::ExcelDateTime;

/// Past this, a float no longer holds every whole number.
const LARGEST_EXACT: f64 = 9_007_199_254_740_992.0;

pub fn number_text(value: f64, format: &str) -> String {
    if format.is_empty() {
        return plain(value);
    }
    let parts = parts_of(format);
    if parts.contains(&Part::Code('%')) {
        return plain(value * 100.0) + "%";
    }
    as_id(value, &parts).unwrap_or_else(|| plain(value))
}

fn plain(value: f64) -> String {
    if value.abs() >= LARGEST_EXACT {
        // The last digits were lost when the file was saved. Writing them out would make some up.
        return format!("{value:E}");
    }
    if value.fract() == 0.0 {
        return (value as i64).to_string();
    }
    // Spreadsheets show 15 digits, which hides that 0.1 + 0.2 is stored as 0.30000000000000004.
    let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
    rounded.to_string()
}

#[derive(PartialEq)]
enum Part {
    Code(char),
    Literal(char),
}

/// The format's section for positive numbers, less its colours and padding.
fn parts_of(format: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut chars = format.chars();
    while let Some(c) = chars.next() {
        match c {
            ';' => break,
            '"' => parts.extend(chars.by_ref().take_while(|c| *c != '"').map(Part::Literal)),
            '\\' | '!' => parts.extend(chars.next().map(Part::Literal)),
            '_' | '*' => drop(chars.next()),
            '[' => drop(chars.find(|c| *c == ']')),
            '-' | ' ' | '(' | ')' => parts.push(Part::Literal(c)),
            _ => parts.push(Part::Code(c)),
        }
    }
    parts
}

/// A whole number under a format such as `00000`, `"NO."000` or `000-0000`.
fn as_id(value: f64, parts: &[Part]) -> Option<String> {
    let is_zero = |part: &&Part| **part == Part::Code('0');
    let width = parts.iter().filter(is_zero).count();
    let codes = parts.iter().filter(|part| matches!(part, Part::Code(_)));
    let is_whole = value.fract() == 0.0 && (0.0..LARGEST_EXACT).contains(&value);
    if width < 2 || codes.count() != width || !is_whole {
        return None;
    }
    let digits = format!("{:0width$}", value as u64);
    // Digits beyond the format's go before its first.
    let (mut extra, rest) = digits.split_at(digits.len() - width);
    let mut rest = rest.chars();
    let mut text = String::new();
    for part in parts {
        match part {
            Part::Literal(c) => text.push(*c),
            Part::Code(_) => {
                text.push_str(std::mem::take(&mut extra));
                text.extend(rest.next());
            }
        }
    }
    Some(text.trim().to_owned())
}

/// The text of a date or time, and a format code that shows it the same way.
pub fn date_text(date: &ExcelDateTime) -> (String, &'static str) {
    let days = date.as_f64();
    let seconds = (days.abs() * 86_400.0).round() as u64;
    let clock = |seconds: u64| {
        let (hours, minutes) = (seconds / 3_600, seconds / 60 % 60);
        format!("{hours:02}:{minutes:02}:{:02}", seconds % 60)
    };
    if date.is_duration() {
        let sign = if days < 0.0 { "-" } else { "" };
        return (format!("{sign}{}", clock(seconds)), "[h]:mm:ss");
    }
    // The last day that a spreadsheet can show is 9999-12-31.
    if !(0.0..2_958_466.0).contains(&days) {
        return (plain(days), "General");
    }
    if days < 1.0 {
        return (clock(seconds), "hh:mm:ss");
    }
    let (year, month, day, hour, ..) = date.to_ymd_hms_milli();
    let day = format!("{year:04}-{month:02}-{day:02}");
    match seconds % 86_400 {
        // Rounding must not turn the day's last instant into its first.
        0 if hour == 23 => (format!("{day} 23:59:59"), "yyyy-mm-dd hh:mm:ss"),
        0 => (day, "yyyy-mm-dd"),
        time => (format!("{day} {}", clock(time)), "yyyy-mm-dd hh:mm:ss"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_followed_only_where_it_carries_meaning() {
        let cases = [
            (0.1 + 0.2, "", "0.3"),
            (13_800_138_000.0, "", "13800138000"),
            (1234.567, "#,##0.00", "1234.567"),
            (1.5, "0", "1.5"),
            (-3.0, "000", "-3"),
            (7.0, "000", "007"),
            (12_345.0, "000", "12345"),
            (7.0, "\"NO.\"000", "NO.007"),
            (1_000_001.0, "000\\-0000", "100-0001"),
            (0.125, "0%", "12.5%"),
            (0.07, "0.00%;[Red]-0.00%", "7%"),
            (12.0, "0.0\"%\"", "12"),
            (1.10101199003071e17, "0", "1.10101199003071E17"),
        ];
        for (value, format, text) in cases {
            assert_eq!(number_text(value, format), text, "{value} as {format}");
        }
    }
}
