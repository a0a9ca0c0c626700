//! A large table in a few lines: its size, what each column holds, and its first and last rows.

use std::collections::HashMap;
use std::fmt::Write;

use super::csv;
use super::sheet::{Cell, Row, Sheet, column_letters};
use crate::util::text::{count, head};

/// A table whose text is longer than this is worth sampling. It is about 12,000 tokens of English.
pub const LARGE_BYTES: usize = 50_000;
/// A sheet with no more rows is shown whole, as a few rows are a table's notes or its totals.
const SMALL_ROWS: usize = 40;
const FIRST_ROWS: usize = 12;
const LAST_ROWS: usize = 4;
const LONGEST_VALUE_BYTES: usize = 100;
const LONGEST_ROW_BYTES: usize = 1_500;
/// A column with no more different values has them all listed, with their counts.
const FEW_VALUES: usize = 12;

/// The rows of a CSV or TSV file, unless it is too odd to be one.
pub fn sheet_of_csv(text: &str, name: &str) -> Option<Sheet> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let fields_at_top = |separator: &char| -> usize {
        let top = text.lines().take(SMALL_ROWS);
        top.map(|line| csv::split(line, *separator).len()).sum()
    };
    let separator = csv::SEPARATORS.into_iter().max_by_key(fields_at_top)?;
    let mut lines = csv::lines_of(&text);
    let mut sheet = Sheet {
        name: name.to_owned(),
        ..Sheet::default()
    };
    for number in 1.. {
        let Some(record) = csv::next_record(&mut lines, &[separator]).ok()? else {
            break;
        };
        let cells: Vec<Cell> = record.fields.into_iter().map(Cell::of_text).collect();
        if !cells.iter().all(Cell::is_blank) {
            sheet.rows.push(Row { number, cells });
        }
    }
    Some(sheet)
}

/// Whether `describe` would leave rows of this sheet out.
pub fn is_long(sheet: &Sheet) -> bool {
    sheet.rows.len() > SMALL_ROWS
}

pub fn describe(sheet: &Sheet) -> String {
    let mut text = sheet.heading() + "\n";
    if !is_long(sheet) {
        for row in &sheet.rows {
            row.write(&mut text);
        }
        return text;
    }
    let at = header_index(&sheet.rows);
    let header = &sheet.rows[at];
    let body = &sheet.rows[at + 1..];
    let _ = writeln!(
        text,
        "The columns, if row {} is the header, over the {} below it:",
        header.number,
        count(body.len(), "row")
    );
    for (column, name) in header.cells.iter().enumerate() {
        let letters = column_letters(column);
        let name = shortened(name.text.trim(), LONGEST_VALUE_BYTES);
        let _ = writeln!(text, "- {letters} {name:?}: {}", summary(body, column));
    }
    let first = &sheet.rows[..at + 1 + FIRST_ROWS];
    let last = &sheet.rows[sheet.rows.len() - LAST_ROWS..];
    text.push_str("The first and last rows:\n");
    write_shortened(first, &mut text);
    let left_out = sheet.rows.len() - first.len() - last.len();
    let _ = writeln!(text, "[{} left out]", count(left_out, "row"));
    write_shortened(last, &mut text);
    text
}

/// The first row near the top that is about as full as any. Titles above a header fill a cell or two.
pub fn header_index(rows: &[Row]) -> usize {
    let filled = |row: &Row| {
        row.cells
            .iter()
            .filter(|cell| cell.starts_a_value())
            .count()
    };
    let top = &rows[..rows.len().min(SMALL_ROWS / 2)];
    let most = top.iter().map(filled).max().unwrap_or(0);
    let found = top.iter().position(|row| filled(row) * 4 >= most * 3);
    found.unwrap_or(0)
}

/// There is no sum here, because a row of totals would double it.
fn summary(rows: &[Row], column: usize) -> String {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let mut filled = 0;
    for row in rows {
        if let Some(cell) = row.cells.get(column)
            && !cell.is_blank()
        {
            *counts.entry(cell.text.trim()).or_default() += 1;
            filled += 1;
        }
    }
    let mut text = format!("{filled} filled, {} different", counts.len());
    if counts.len() <= FEW_VALUES {
        let mut values: Vec<(&str, usize)> = counts.into_iter().collect();
        values.sort_by_key(|&(value, times)| (std::cmp::Reverse(times), value));
        for (value, times) in values {
            let _ = write!(
                text,
                "; {:?} ×{times}",
                shortened(value, LONGEST_VALUE_BYTES)
            );
        }
    } else if let Some((least, most)) = range_of(counts.into_keys().collect()) {
        let _ = write!(text, "; from {least} to {most}");
    }
    text
}

/// The ends of a column that is all numbers, or all ISO dates.
fn range_of(values: Vec<&str>) -> Option<(&str, &str)> {
    let is_date = |value: &&str| head(value, 10).parse::<jiff::civil::Date>().is_ok();
    if values
        .iter()
        .all(|value| value.contains('-') && is_date(value))
    {
        return Some((values.iter().min()?, values.iter().max()?));
    }
    let mut numbers = Vec::with_capacity(values.len());
    for value in values {
        numbers.push((value.parse::<f64>().ok()?, value));
    }
    let order = |a: &&(f64, &str), b: &&(f64, &str)| a.0.total_cmp(&b.0);
    Some((
        numbers.iter().min_by(order)?.1,
        numbers.iter().max_by(order)?.1,
    ))
}

fn write_shortened(rows: &[Row], text: &mut String) {
    for row in rows {
        let mut line = String::new();
        row.write(&mut line);
        text.push_str(&shortened(line.trim_end_matches('\n'), LONGEST_ROW_BYTES));
        text.push('\n');
    }
}

/// The cut falls between words, because half a secret would not be recognised and masked.
fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let start = head(text, bytes).trim_end_matches(|c: char| c.is_ascii_graphic() && c != ',');
    format!("{start}[the rest is left out]")
}
