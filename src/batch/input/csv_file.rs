//! CSV as spreadsheets save it: any usual separator, and perhaps titles above the header.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::header::{REPEATED_HEADER, SEARCHED_ROWS, Search, is_repeated_header, warn_if_odd};
use crate::batch::record::{Record, fields_of, key};
use crate::documents::csv;
use crate::documents::sheet::Cell;
use crate::types::context::Context;

/// Each row, and the reason if it cannot be used.
pub fn records<L: Iterator<Item = Result<String>> + Send>(
    mut lines: L,
    template: &str,
    cx: Context,
) -> Result<impl Iterator<Item = Result<(Record, Option<String>)>> + Send + use<L>> {
    let (columns, separator) = read_header(&mut lines, template)?;
    let wanted = fields_of(template);
    let header_width = columns.iter().filter(|name| !name.is_empty()).count();
    let mut is_first = true;
    let mut next = move || {
        while let Some(record) = csv::next_record(&mut lines, &[separator])? {
            let cells: Vec<Cell> = record.fields.into_iter().map(Cell::of_text).collect();
            // A table that was copied from a chat still has its fence.
            let is_fence = record.text.trim() == "```";
            if is_fence || cells.iter().all(Cell::is_blank) {
                continue;
            }
            if is_repeated_header(&cells, &columns) {
                cx.warn(REPEATED_HEADER);
                continue;
            }
            // What was taken for the header may have been a note above the table, as in `Customer,Ann`.
            let width = cells.iter().filter(|cell| !cell.is_blank()).count();
            let has_name = |name: &String| cells.iter().any(|cell| key(&cell.text) == *name);
            if width > header_width && !wanted.is_empty() && wanted.iter().all(has_name) {
                bail!(
                    "two rows could be the header; remove the lines above the real one, or name more of its columns in --template"
                );
            }
            warn_if_odd(&cells, is_first, &cx);
            is_first = false;
            let mut fault = None;
            if !cells.iter().skip(columns.len()).all(Cell::is_blank) {
                fault = Some(format!(
                    "this row has more fields than the header; put a field with `{separator}` in it in quotes"
                ));
            }
            let record = Record::Cells {
                columns: columns.clone(),
                cells,
                is_csv: true,
            };
            return Ok(Some((record, fault)));
        }
        Ok(None)
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// The columns and their separator.
fn read_header(
    lines: &mut impl Iterator<Item = Result<String>>,
    template: &str,
) -> Result<(Arc<[String]>, char)> {
    let mut search = Search::new(template);
    let mut searched = 0;
    while searched < SEARCHED_ROWS
        && let Some(record) = csv::next_record(lines, &csv::SEPARATORS)?
    {
        // Excel's note of the separator.
        if record.text.starts_with("sep=")
            || record.fields.iter().all(|field| field.trim().is_empty())
        {
            continue;
        }
        searched += 1;
        let separator = csv::separator_of(&record.text);
        let fields = csv::split(&record.text, separator);
        let columns: Vec<String> = fields.iter().map(|name| name.trim().to_owned()).collect();
        if search.accepts(&columns) {
            search.check(&columns)?;
            return Ok((columns.into(), separator));
        }
    }
    Err(search.not_found())
}
