//! Finds the table in a workbook as people save it: on one of several sheets, below titles, with merged cells.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::header::{REPEATED_HEADER, SEARCHED_ROWS, Search, is_repeated_header, warn_if_odd};
use crate::batch::record::{Record, key};
use crate::documents::sample;
use crate::documents::sheet::{Cell, Row, Sheet};
use crate::types::context::Context;

pub struct Table {
    columns: Arc<[String]>,
    rows: Vec<Row>,
}

impl Table {
    /// The table that has the template's columns. If several sheets have one, `named` must say which.
    pub fn find(
        mut sheets: Vec<Sheet>,
        named: Option<&str>,
        template: &str,
        cx: &Context,
    ) -> Result<Self> {
        let all_names = names_of(sheets.iter());
        match named {
            Some(name) => sheets.retain(|sheet| key(&sheet.name) == key(name)),
            None => sheets.retain(|sheet| !sheet.hidden),
        }
        ensure!(
            !sheets.is_empty(),
            "name a sheet with --sheet; those that hold something are {all_names}"
        );
        let has_choice = sheets.len() > 1;
        let mut search = Search::new(template);
        let mut found = Vec::new();
        for sheet in sheets {
            if let Some(at) = header_index(&sheet.rows, &mut search) {
                found.push((sheet, at));
            }
        }
        if found.len() > 1 {
            let names = names_of(found.iter().map(|(sheet, _)| sheet));
            bail!("several sheets could be meant: {names}; name one with --sheet");
        }
        let Some((sheet, at)) = found.pop() else {
            return Err(search.not_found());
        };
        if has_choice {
            cx.notice(&format!("reading the sheet {:?}", sheet.name));
        }
        let columns = column_names(&sheet.rows, at, &search);
        search.check(&columns)?;
        let header: Vec<String> = sheet.rows[at].cells.iter().map(trimmed).collect();
        let mut rows = Vec::new();
        for row in sheet.rows.into_iter().skip(at + 1) {
            if is_repeated_header(&row.cells, &header) {
                cx.warn(REPEATED_HEADER);
            } else if is_banner(&row, &columns) {
                cx.warn(&format!(
                    "row {} of the sheet is one cell merged across the table, like a heading or a note, and was skipped",
                    row.number
                ));
            } else {
                warn_if_odd(&row.cells, rows.is_empty(), cx);
                rows.push(row);
            }
        }
        let columns = columns.into();
        Ok(Self { columns, rows })
    }

    pub fn records(self: Arc<Self>) -> impl Iterator<Item = Record> + Send {
        (0..self.rows.len()).map(move |index| Record::Cells {
            columns: self.columns.clone(),
            cells: self.rows[index].cells.clone(),
            is_csv: false,
        })
    }
}

fn names_of<'a>(sheets: impl Iterator<Item = &'a Sheet>) -> String {
    let names: Vec<String> = sheets.map(|sheet| format!("{:?}", sheet.name)).collect();
    names.join(", ")
}

fn trimmed(cell: &Cell) -> String {
    cell.text.trim().to_owned()
}

fn values_in(row: &Row) -> usize {
    row.cells
        .iter()
        .filter(|cell| cell.starts_a_value())
        .count()
}

/// How many of its values are text, as a column's name is.
fn names_in(row: &Row) -> usize {
    let values = row.cells.iter().filter(|cell| cell.starts_a_value());
    values.filter(|cell| cell.value.is_none()).count()
}

/// The header's row, or its last if it has several.
fn header_index(rows: &[Row], search: &mut Search) -> Option<usize> {
    let first = if search.wants_nothing() {
        sample::header_index(rows)
    } else {
        0
    };
    let mut lone_match = None;
    let mut best: Option<usize> = None;
    for at in first..rows.len().min(SEARCHED_ROWS) {
        let columns = column_names(rows, at, search);
        if !search.accepts(&columns) {
            continue;
        }
        // A title may be the same word as a column. If it is, a fuller row below has that word too.
        if values_in(&rows[at]) == 1 && !search.wants_nothing() {
            lone_match = lone_match.or(Some(at));
            continue;
        }
        if search.wants_nothing() {
            return Some(last_of_header(rows, at));
        }
        // So may the label of a note above the table, as in `Customer | Ann`.
        if best.is_none_or(|best| names_in(&rows[at]) > names_in(&rows[best])) {
            best = Some(at);
        }
    }
    best.map(|at| last_of_header(rows, at)).or(lone_match)
}

/// A header of two levels has cells that are merged down through both.
fn last_of_header(rows: &[Row], mut at: usize) -> usize {
    while rows
        .get(at + 1)
        .is_some_and(|below| below.cells.iter().any(Cell::continues_above))
    {
        at += 1;
    }
    at
}

/// Under a group's name, a column is called by both, as in `Sales Q1`, unless the template uses its own name alone.
fn column_names(rows: &[Row], at: usize, search: &Search) -> Vec<String> {
    let cells = &rows[at].cells;
    let has_groups = at > 0 && cells.iter().any(Cell::continues_above);
    let mut names = Vec::new();
    for (index, cell) in cells.iter().enumerate() {
        let own = if cell.continues_left() {
            String::new()
        } else {
            trimmed(cell)
        };
        if !has_groups || cell.merged.is_some() || search.wants(&own) {
            names.push(own);
            continue;
        }
        let group = rows[at - 1]
            .cells
            .get(index)
            .map(trimmed)
            .unwrap_or_default();
        names.push(format!("{group} {own}").trim().to_owned());
    }
    names
}

fn is_banner(row: &Row, columns: &[String]) -> bool {
    let mut places = (0..columns.len()).filter(|index| !columns[*index].is_empty());
    places.next();
    let mut later_cells = places.map(|index| row.cells.get(index)).peekable();
    later_cells.peek().is_some() && later_cells.all(|cell| cell.is_some_and(Cell::continues_left))
}
