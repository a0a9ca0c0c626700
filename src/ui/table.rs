//! Aligned columns: plain listings, and the tables in an answer.

use super::style::{self, Paint};
use super::wrap::{self, Span, visible_width};

/// With less room than this, the last column of a listing goes below the others.
const NARROWEST_LAST_COLUMN: usize = 24;
/// If a table's columns would have to be narrower than this, its rows are written one below the other.
const NARROWEST_CELL: usize = 8;
const DIVIDER: &str = " │ ";

type Cell = Vec<Span>;

/// The width of the widest cell in each column.
fn column_widths<T>(rows: &[Vec<T>], width_of: impl Fn(&T) -> usize) -> Vec<usize> {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (column, cell) in row.iter().enumerate() {
            widths[column] = width_of(cell).max(widths[column]);
        }
    }
    widths
}

fn padding(cell: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(visible_width(cell)))
}

/// A plain listing. On a terminal its last column wraps, or goes below the others if there is no room beside them.
pub fn columns(rows: &[Vec<String>], terminal_width: Option<usize>) -> String {
    let widths = column_widths(rows, |cell| visible_width(cell));
    let mut listing = String::new();
    for row in rows {
        let Some((last, others)) = row.split_last() else {
            continue;
        };
        let mut start = String::new();
        for (cell, width) in others.iter().zip(&widths) {
            start += &format!("{cell}{}  ", padding(cell, *width));
        }
        let used = visible_width(&start);
        let needed = widths[others.len()].min(NARROWEST_LAST_COLUMN);
        let line = match terminal_width {
            Some(width) if used + needed > width => {
                format!("{}\n    {}", start.trim_end(), wrap::plain(last, 4, width))
            }
            Some(width) => start + &wrap::plain(last, used, width),
            None => start + last,
        };
        listing += line.trim_end();
        listing.push('\n');
    }
    listing
}

/// A Markdown table, whose first row is the header. Cells wrap when it is wider than the terminal.
pub fn ruled(rows: &[Vec<Cell>], right_aligned: &[bool], paint: Paint, width: usize) -> String {
    let natural = column_widths(rows, |cell| visible_width(&Paint::OFF.spans(cell)));
    let Some(widths) = narrowed(&natural, width) else {
        return as_records(rows, paint, width);
    };
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        table += &ruled_row(row, &widths, right_aligned, paint);
        if index == 0 {
            let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            table += &paint.apply(style::DIM, &dashes.join("─┼─"));
            table.push('\n');
        }
    }
    table
}

/// Narrows the widest columns until all fit, if they can.
fn narrowed(natural: &[usize], width: usize) -> Option<Vec<usize>> {
    let dividers = visible_width(DIVIDER) * natural.len().saturating_sub(1);
    for widest in (NARROWEST_CELL..=width).rev() {
        let widths: Vec<_> = natural.iter().map(|width| widest.min(*width)).collect();
        if widths.iter().sum::<usize>() + dividers <= width {
            return Some(widths);
        }
    }
    None
}

fn ruled_row(row: &[Cell], widths: &[usize], right_aligned: &[bool], paint: Paint) -> String {
    let mut cells = Vec::new();
    for (column, width) in widths.iter().enumerate() {
        let cell = row.get(column).map_or(&[][..], Vec::as_slice);
        cells.push(wrap::strict_rows(cell, *width, paint));
    }
    let height = cells.iter().map(Vec::len).max().unwrap_or(0);
    let mut text = String::new();
    for line in 0..height {
        let mut parts = Vec::new();
        for (column, cell) in cells.iter().enumerate() {
            let words = cell.get(line).map_or("", String::as_str);
            let padding = padding(words, widths[column]);
            if right_aligned.get(column) == Some(&true) {
                parts.push(format!("{padding}{words}"));
            } else {
                parts.push(format!("{words}{padding}"));
            }
        }
        text += parts.join(&paint.apply(style::DIM, DIVIDER)).trim_end();
        text.push('\n');
    }
    text
}

/// Each row as lines of `heading: cell`.
fn as_records(rows: &[Vec<Cell>], paint: Paint, width: usize) -> String {
    let header = &rows[0];
    let no_cells = [vec![Cell::new(); header.len()]];
    let body = if rows.len() > 1 {
        &rows[1..]
    } else {
        &no_cells
    };
    let mut records = Vec::new();
    for row in body {
        let mut record = String::new();
        for (column, cell) in row.iter().enumerate() {
            let mut spans = header.get(column).cloned().unwrap_or_default();
            spans.push((style::DIM, ": ".into()));
            spans.extend(cell.iter().cloned());
            record += &wrap::rows(&spans, width.saturating_sub(2), paint).join("\n  ");
            record.push('\n');
        }
        records.push(record);
    }
    records.join("\n")
}
