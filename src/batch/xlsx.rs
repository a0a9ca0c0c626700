//! Writes a table as a workbook. Text is stored as text, so a spreadsheet never runs it or turns it into a number.

use anyhow::Result;
use rust_xlsxwriter::{Format, Workbook};
use unicode_width::UnicodeWidthStr;

use crate::documents::sheet::{Cell, Stored};
use crate::types::context::Context;

pub const MOST_ROWS: u64 = 1 << 20;
/// Excel holds 32,767 UTF-16 units in a cell.
const LONGEST_CELL: usize = 32_767;
const CUT: &str = "… [cut here; the whole text is in the .jsonl file beside this one]";
const WIDEST_COLUMN: usize = 60;

/// The first row of `table` is its header.
pub fn content(table: &[Vec<Cell>], cx: &Context) -> Result<Vec<u8>> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    let bold = Format::new().set_bold();
    let mut widths = vec![0; table[0].len()];
    for (row, cells) in (0..).zip(table) {
        for (index, cell) in cells.iter().enumerate() {
            let column = u16::try_from(index)?;
            widths[index] = widths[index].max(cell.text.width());
            match &cell.value {
                Some(Stored::Number(number)) => sheet.write_number(row, column, *number)?,
                Some(Stored::Formatted(number, code)) => {
                    let format = Format::new().set_num_format(&**code);
                    sheet.write_number_with_format(row, column, *number, &format)?
                }
                Some(Stored::Bool(yes)) => sheet.write_boolean(row, column, *yes)?,
                None if row == 0 => {
                    sheet.write_string_with_format(row, column, fitted(cell, row, cx), &bold)?
                }
                None => sheet.write_string(row, column, fitted(cell, row, cx))?,
            };
        }
    }
    for (column, width) in (0..).zip(widths) {
        // With room to spare, because a date that does not fit is shown as ####.
        sheet.set_column_width(column, (width + 6).min(WIDEST_COLUMN) as f64)?;
    }
    sheet.set_freeze_panes(1, 0)?;
    Ok(workbook.save_to_buffer()?)
}

fn fitted(cell: &Cell, row: u32, cx: &Context) -> String {
    if cell.text.encode_utf16().count() <= LONGEST_CELL {
        return cell.text.clone();
    }
    cx.warn(&format!(
        "row {row} has a text longer than the {LONGEST_CELL} characters that a cell holds; it is whole in the .jsonl file"
    ));
    let units: Vec<u16> = cell
        .text
        .encode_utf16()
        .take(LONGEST_CELL - CUT.len())
        .collect();
    let start: String = char::decode_utf16(units).map_while(Result::ok).collect();
    start + CUT
}
