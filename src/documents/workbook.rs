//! The sheets of an xlsx or xls file.

use std::collections::BTreeMap;
use std::io::Cursor;

use anyhow::{Result, anyhow, ensure};
use calamine::{Data, Dimensions, Reader, SheetType, SheetVisible, Style, Xls, XlsError, Xlsx};

use super::document::{BROKEN, Document, LOCKED};
use super::numbers::{date_text, number_text};
use super::package::Package;
use super::sheet::{Cell, Merged, Row, Sheet, Stored};
use super::xls_formats::Formats;
use super::xlsx_search;
use crate::util::text::count;

const MOST_CELLS: usize = 10_000_000;
/// Days between the two dates from which workbooks count.
const FROM_1900_TO_1904: f64 = 1_462.0;

type Source<'a> = Cursor<&'a [u8]>;

fn broken(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{BROKEN} ({error})")
}

pub fn read_xlsx(bytes: &[u8], package: &mut Package, main: &str) -> Result<Document> {
    let mut features = xlsx_search::features(package, main)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(broken)?;
    let mut grid = Grid::new(book.has_1904_epoch());
    for mut sheet in sheets_of(&book) {
        let mut reader = book.worksheet_cells_reader(&sheet.name).map_err(broken)?;
        let formats: Vec<String> = reader.styles().iter().map(format_code).collect();
        // Cell by cell, because one cell in a far corner would make a dense range of billions.
        while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(broken)? {
            let data = Data::from(cell.get_value().clone());
            let format = formats.get(style).map_or("", String::as_str);
            grid.put(cell.get_position(), grid.cell_of(data, format))?;
        }
        drop(reader);
        let features = features.remove(&sheet.name).unwrap_or_default();
        if features.has_formulas_without_values {
            grid.show_formulas_without_values(&mut book, &sheet.name)?;
        }
        grid.merge(&features.merged_ranges)?;
        sheet.rows = grid.take_rows();
        grid.document.sheets.push(sheet);
    }
    grid.finish()
}

pub fn read_xls(bytes: &[u8]) -> Result<Document> {
    let mut book = match Xls::new(Cursor::new(bytes)) {
        Err(XlsError::Password) => return Err(anyhow!(LOCKED)),
        other => other.map_err(broken)?,
    };
    let formats = Formats::read(bytes).unwrap_or_default();
    let mut grid = Grid::new(book.has_1904_epoch());
    for mut sheet in sheets_of(&book) {
        let range = book.worksheet_range(&sheet.name).map_err(broken)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, data) in range.used_cells() {
            let position = (top + row as u32, left + column as u32);
            let format = formats.code(&sheet.name, position);
            grid.put(position, grid.cell_of(data.clone(), format))?;
        }
        grid.merge(
            &book
                .merge_cells_by_sheet_name(&sheet.name)
                .map_err(broken)?,
        )?;
        sheet.rows = grid.take_rows();
        grid.document.sheets.push(sheet);
    }
    grid.finish()
}

/// The sheets that hold cells, as yet without them.
fn sheets_of<'a>(book: &impl Reader<Source<'a>>) -> Vec<Sheet> {
    let mut sheets = Vec::new();
    for sheet in book.sheets_metadata() {
        if sheet.typ == SheetType::WorkSheet {
            sheets.push(Sheet {
                name: sheet.name.clone(),
                hidden: sheet.visible != SheetVisible::Visible,
                rows: Vec::new(),
            });
        }
    }
    sheets
}

/// Empty for the ordinary format.
fn format_code(style: &Style) -> String {
    match &style.number_format {
        Some(format) if format.format_code != "General" => format.format_code.clone(),
        _ => String::new(),
    }
}

/// Collects a workbook, one sheet at a time.
struct Grid {
    document: Document,
    /// The present sheet's, by index.
    rows: BTreeMap<u32, Vec<Cell>>,
    /// Of all sheets, with the empty ones between others.
    cells: usize,
    counts_from_1904: bool,
}

impl Grid {
    fn new(counts_from_1904: bool) -> Self {
        Self {
            document: Document::default(),
            rows: BTreeMap::new(),
            cells: 0,
            counts_from_1904,
        }
    }

    fn cell_of(&self, data: Data, format: &str) -> Cell {
        let (text, value) = match data {
            Data::Int(number) => return self.cell_of(Data::Float(number as f64), format),
            Data::Float(number) if !number.is_finite() => (number.to_string(), None),
            Data::Float(number) if format.is_empty() => {
                (number_text(number, ""), Some(Stored::Number(number)))
            }
            Data::Float(number) => {
                let stored = Stored::Formatted(number, format.into());
                (number_text(number, format), Some(stored))
            }
            Data::DateTime(date) => {
                let (text, iso_format) = date_text(&date);
                let mut days = date.as_f64();
                if self.counts_from_1904 && iso_format.starts_with("yyyy") {
                    days += FROM_1900_TO_1904;
                }
                // A built-in date format is whatever the reader's country uses, so its code says little.
                let is_own = !matches!(format, "" | "mm-dd-yy" | "m/d/yy h:mm");
                let format = if is_own { format } else { iso_format };
                (text, Some(Stored::Formatted(days, format.into())))
            }
            Data::Bool(yes) => (yes.to_string().to_uppercase(), Some(Stored::Bool(yes))),
            Data::String(text) => (text, None),
            other => (other.to_string(), None),
        };
        Cell {
            text,
            value,
            merged: None,
        }
    }

    fn put(&mut self, (row, column): (u32, u32), cell: Cell) -> Result<()> {
        if cell.text.is_empty() {
            return Ok(());
        }
        let cells = self.rows.entry(row).or_default();
        let column = column as usize;
        if column >= cells.len() {
            self.cells += column + 1 - cells.len();
            ensure!(
                self.cells <= MOST_CELLS,
                "it has over the limit of {MOST_CELLS} cells; split it"
            );
            cells.resize_with(column + 1, Cell::default);
        }
        cells[column] = cell;
        Ok(())
    }

    fn get(&self, (row, column): (u32, u32)) -> Option<&Cell> {
        let cell = self.rows.get(&row)?.get(column as usize)?;
        if cell.text.is_empty() {
            None
        } else {
            Some(cell)
        }
    }

    /// A script can write a formula but not compute it. Such a cell must not pass for an empty one.
    fn show_formulas_without_values(&mut self, book: &mut Xlsx<Source>, name: &str) -> Result<()> {
        let mut reader = book.worksheet_cells_reader(name).map_err(broken)?;
        let mut found = 0;
        while let Some(cell) = reader.next_cell_with_formula().map_err(broken)? {
            if let Some(formula) = cell.formula
                && cell.value == calamine::DataRef::Empty
            {
                self.put(cell.pos, Cell::of_text(format!("={formula}")))?;
                found += 1;
            }
        }
        if found > 0 {
            self.document.warnings.push(format!(
                "the sheet {name:?} has {} with no saved value, read as written; open the file in a spreadsheet and save it",
                count(found, "formula")
            ));
        }
        Ok(())
    }

    /// Copies the first cell of each range into its others, in the rows that hold something.
    fn merge(&mut self, ranges: &[Dimensions]) -> Result<()> {
        for range in ranges {
            let (top, left) = range.start;
            let (bottom, right) = range.end;
            let Some(first) = self.get(range.start).cloned() else {
                continue;
            };
            let rows = self.rows.range(top..=bottom.max(top));
            for row in rows.map(|(row, _)| *row).collect::<Vec<_>>() {
                for column in left..=right {
                    let merged = match (row > top, column > left) {
                        (false, false) => continue,
                        (true, false) => Some(Merged::Above),
                        (false, true) => Some(Merged::Left),
                        (true, true) => Some(Merged::Both),
                    };
                    let copy = Cell {
                        merged,
                        ..first.clone()
                    };
                    self.put((row, column), copy)?;
                }
            }
        }
        Ok(())
    }

    fn take_rows(&mut self) -> Vec<Row> {
        let mut rows = Vec::with_capacity(self.rows.len());
        for (index, cells) in std::mem::take(&mut self.rows) {
            if !cells.iter().all(Cell::is_blank) {
                let number = index.saturating_add(1);
                rows.push(Row { number, cells });
            }
        }
        rows
    }

    fn finish(mut self) -> Result<Document> {
        self.document.sheets.retain(|sheet| !sheet.rows.is_empty());
        ensure!(!self.document.sheets.is_empty(), "all its sheets are empty");
        Ok(self.document)
    }
}
