//! Results as CSV or xlsx: the user's columns as they were, then the schema's fields or `answer`, then `error`.
//! No text ever becomes a formula, whether the model wrote it or it came with the input.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fields::{self, Fields};
use super::record::{Record, Row, key};
use super::xlsx;
use crate::documents::csv;
use crate::documents::sheet::{Cell, Stored};
use crate::types::context::Context;

/// A spreadsheet shows a longer number as 1.23457E+11, and forgets its digits after the fifteenth.
const MOST_DIGITS: usize = 11;

pub struct Spreadsheet {
    is_xlsx: bool,
    /// Whether answers are JSON objects, whose fields each get a column.
    has_schema: bool,
    is_from_csv: bool,
    input: Columns,
    answers: Columns,
    errors: Vec<Cell>,
}

/// Part of the table. Columns are added as rows bring them.
#[derive(Default)]
struct Columns {
    names: Vec<String>,
    places: HashMap<String, usize>,
    rows: Vec<Vec<Cell>>,
}

impl Columns {
    fn place_of(&mut self, name: &str) -> usize {
        *self.places.entry(name.to_owned()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    fn add_row(&mut self, fields: Vec<(String, Cell)>) {
        let mut cells = Vec::new();
        for (name, cell) in fields {
            let place = self.place_of(&name);
            cells.resize(cells.len().max(place + 1), Cell::default());
            cells[place] = cell;
        }
        self.rows.push(cells);
    }

    /// A CSV file has no types. A column of it is taken for numbers only if each would be shown just as it is.
    fn find_numbers(&mut self) {
        for column in 0..self.names.len() {
            let mut cells = self.rows.iter().filter_map(|row| row.get(column));
            if cells.all(|cell| cell.is_blank() || number_in(&cell.text).is_some()) {
                for cell in self.rows.iter_mut().filter_map(|row| row.get_mut(column)) {
                    cell.value = number_in(&cell.text);
                }
            }
        }
    }
}

impl Spreadsheet {
    /// `None` if the name asks for JSON Lines.
    pub fn for_file(path: &Path, schema: Option<&Value>) -> Result<Option<Self>> {
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        match extension.as_str() {
            "csv" | "xlsx" => {}
            "xls" | "xlsm" | "xlsb" | "ods" | "tsv" | "numbers" | "et" | "docx" | "pdf" => {
                bail!("-o writes .xlsx, .csv or .jsonl, and not .{extension}")
            }
            _ => return Ok(None),
        }
        let mut answers = Columns::default();
        let properties = schema.and_then(|schema| schema["properties"].as_object());
        for name in properties
            .into_iter()
            .flat_map(|properties| properties.keys())
        {
            answers.place_of(name);
        }
        Ok(Some(Self {
            is_xlsx: extension == "xlsx",
            has_schema: schema.is_some(),
            is_from_csv: false,
            input: Columns::default(),
            answers,
            errors: Vec::new(),
        }))
    }

    /// How many rows it can hold below its header.
    pub fn most_rows(&self) -> u64 {
        if self.is_xlsx {
            xlsx::MOST_ROWS - 1
        } else {
            u64::MAX
        }
    }

    pub fn add(&mut self, row: &Row, answer: Option<&str>, error: Option<&str>) {
        match &row.record {
            Record::Cells {
                columns,
                cells,
                is_csv,
            } => {
                self.is_from_csv = *is_csv;
                let names = &mut self.input.names;
                if names.is_empty() {
                    *names = columns.to_vec();
                }
                names.resize(names.len().max(cells.len()), String::new());
                self.input.rows.push(cells.iter().map(unmerged).collect());
            }
            Record::Json(json) => {
                let whole = || vec![("input".to_owned(), cell_of(json))];
                self.input
                    .add_row(cells_of(json.get()).unwrap_or_else(whole));
            }
            Record::Line(line) => self
                .input
                .add_row(vec![("input".to_owned(), Cell::of_text(line))]),
        }
        let mut fields = Vec::new();
        if let Some(answer) = answer {
            fields = match cells_of(answer) {
                Some(fields) if self.has_schema => fields,
                _ => vec![("answer".to_owned(), Cell::of_text(answer))],
            };
        }
        self.answers.add_row(fields);
        self.errors.push(Cell::of_text(error.unwrap_or_default()));
    }

    /// The bytes of the file.
    pub fn content(&mut self, cx: &Context) -> Result<Vec<u8>> {
        if self.answers.names.is_empty() {
            self.answers.place_of("answer");
        }
        if self.is_from_csv {
            self.input.find_numbers();
        }
        let table = self.take_table();
        if self.is_xlsx {
            return xlsx::content(&table, cx);
        }
        Ok(csv_content(&table, cx).into_bytes())
    }

    /// The header, and then the rows.
    fn take_table(&mut self) -> Vec<Vec<Cell>> {
        let input = std::mem::take(&mut self.input);
        let answers = std::mem::take(&mut self.answers);
        let is_used = |column: &usize| {
            let mut cells = input.rows.iter().filter_map(|row| row.get(*column));
            !input.names[*column].is_empty() || cells.any(|cell| !cell.is_blank())
        };
        let used: Vec<usize> = (0..input.names.len()).filter(is_used).collect();
        let mut header: Vec<String> = used
            .iter()
            .map(|column| input.names[*column].clone())
            .collect();
        for name in answers.names.iter().map(String::as_str).chain(["error"]) {
            header.push(unused_name(name, &header));
        }
        let mut table = vec![header.into_iter().map(Cell::of_text).collect()];
        let rows = input
            .rows
            .into_iter()
            .zip(answers.rows)
            .zip(self.errors.drain(..));
        for ((mut own, mut answer), error) in rows {
            own.resize(input.names.len(), Cell::default());
            answer.resize(answers.names.len(), Cell::default());
            let own = used.iter().map(|column| std::mem::take(&mut own[*column]));
            table.push(own.chain(answer).chain([error]).collect());
        }
        table
    }
}

/// Our column must not pass for one of the user's.
fn unused_name(name: &str, taken: &[String]) -> String {
    let mut candidate = name.to_owned();
    for number in 2.. {
        if !taken.iter().any(|other| key(other) == key(&candidate)) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}

/// A merged label goes into each of its rows. An amount stays in its first, or a sum would count it twice.
fn unmerged(cell: &Cell) -> Cell {
    if cell.continues_left() || (cell.continues_above() && cell.is_amount()) {
        return Cell::default();
    }
    cell.clone()
}

fn cells_of(object: &str) -> Option<Vec<(String, Cell)>> {
    let fields = Fields::parse(object)?.0.into_iter();
    Some(
        fields
            .map(|(name, value)| (name, cell_of(&value)))
            .collect(),
    )
}

fn cell_of(json: &RawValue) -> Cell {
    let value = match json.get() {
        "true" => Some(Stored::Bool(true)),
        "false" => Some(Stored::Bool(false)),
        // A fraction is no id, however long.
        text if text.contains('.') => number_in(text).or(text.parse().ok().map(Stored::Number)),
        text => number_in(text),
    };
    Cell {
        value,
        ..Cell::of_text(fields::plain(json))
    }
}

/// The number that a spreadsheet would show as exactly `text`. So `001` and long ids are none.
fn number_in(text: &str) -> Option<Stored> {
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())?;
    let decimals = text
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len());
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    if digits > MOST_DIGITS || decimals > MOST_DIGITS || format!("{number:.decimals$}") != text {
        return None;
    }
    Some(match decimals {
        0 => Stored::Number(number),
        _ => Stored::Formatted(number, format!("0.{}", "0".repeat(decimals)).into()),
    })
}

/// Excel needs the BOM to read UTF-8.
fn csv_content(table: &[Vec<Cell>], cx: &Context) -> String {
    let mut text = String::from('\u{feff}');
    for row in table {
        let fields: Vec<String> = row.iter().map(defused).collect();
        csv::write_record(&mut text, fields.iter().map(String::as_str));
        text.push_str("\r\n");
    }
    let is_fragile = |cell: &&Cell| {
        let digits = &cell.text;
        let is_odd = digits.len() > 15 || (digits.len() > 1 && digits.starts_with('0'));
        is_odd && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    if let Some(cell) = table.iter().flatten().find(is_fragile) {
        cx.notice(&format!(
            "ids such as {} are whole in the file, but Excel changes them when it opens any CSV; -o with .xlsx keeps them",
            cell.text
        ));
    }
    text
}

/// CSV cannot mark a cell as text. An apostrophe goes before what a spreadsheet would run.
fn defused(cell: &Cell) -> String {
    let text = cell.text.trim();
    let is_number = text
        .trim_end_matches('%')
        .parse::<f64>()
        .is_ok_and(f64::is_finite);
    if text.starts_with(['=', '+', '-', '@']) && text != "-" && !is_number {
        return format!("'{}", cell.text);
    }
    cell.text.clone()
}
