//! The cells of a sheet, and how they are shown to a model.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::csv;
use crate::util::text::count;

#[derive(Default, Serialize, Deserialize)]
pub struct Sheet {
    pub name: String,
    pub hidden: bool,
    /// Only those that hold something, from the top.
    pub rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    /// As the spreadsheet shows it, from 1.
    pub number: u32,
    /// From column A to the last that holds something.
    pub cells: Vec<Cell>,
}

/// The names are short because a worker sends these by the million.
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// What a person reads there. A date is in ISO form, and a number is not rounded.
    #[serde(rename = "t")]
    pub text: String,
    #[serde(rename = "v", default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Stored>,
    /// Set in each cell of a merged range but its first. Those hold a copy of the first.
    #[serde(rename = "m", default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
}

/// What a cell that is not text really holds, so that it can be written again as it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stored {
    #[serde(rename = "n")]
    Number(f64),
    /// A number and its format code. A date counts days from 1900.
    #[serde(rename = "f")]
    Formatted(f64, Box<str>),
    #[serde(rename = "b")]
    Bool(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Merged {
    /// In the range's first column.
    Above,
    /// In its first row.
    Left,
    /// In neither.
    Both,
}

impl Cell {
    pub fn of_text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// Whether it holds something of its own, and not a copy from its left.
    pub fn starts_a_value(&self) -> bool {
        !self.is_blank() && !self.continues_left()
    }

    pub fn continues_above(&self) -> bool {
        matches!(self.merged, Some(Merged::Above | Merged::Both))
    }

    pub fn continues_left(&self) -> bool {
        matches!(self.merged, Some(Merged::Left | Merged::Both))
    }

    /// A label is repeated down its rows. An amount is not, or it would be added up more than once.
    fn shown(&self) -> &str {
        if self.continues_left() {
            "(merged ←)"
        } else if self.continues_above() && self.is_amount() {
            "(merged ↑)"
        } else {
            &self.text
        }
    }

    /// A number that is no date.
    pub fn is_amount(&self) -> bool {
        self.value.is_some() && self.text.trim_end_matches('%').parse::<f64>().is_ok()
    }
}

impl Row {
    /// One line of CSV, with its line break.
    pub fn write(&self, text: &mut String) {
        let values = self.cells.iter().filter(|cell| cell.starts_a_value());
        let is_title = values.count() == 1;
        let cells = self.cells.iter();
        let shown = cells.filter(|cell| !(is_title && cell.continues_left()));
        csv::write_record(text, shown.map(Cell::shown));
        text.push('\n');
    }
}

impl Sheet {
    pub fn heading(&self) -> String {
        let hidden = if self.hidden { ", hidden" } else { "" };
        let rows = count(self.rows.len(), "row");
        format!("[Sheet {:?}, {rows}{hidden}]", self.name)
    }
}

/// Each sheet as CSV under its name. One empty line stands for any run of empty rows.
pub fn as_text(sheets: &[Sheet]) -> String {
    let mut text = String::new();
    for sheet in sheets {
        if !text.is_empty() {
            text.push('\n');
        }
        let _ = writeln!(text, "{}", sheet.heading());
        let mut previous = None;
        for row in &sheet.rows {
            if previous.is_some_and(|previous| row.number > previous + 1) {
                text.push('\n');
            }
            row.write(&mut text);
            previous = Some(row.number);
        }
    }
    text
}

/// `A` for 0, and `AA` for 26.
pub fn column_letters(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    match index / 26 {
        0 => letter.to_string(),
        higher => format!("{}{letter}", column_letters(higher - 1)),
    }
}
