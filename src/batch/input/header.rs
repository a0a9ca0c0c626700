//! Finds a table's header below its titles: it is the first row that has the template's columns.

use std::collections::BTreeSet;

use anyhow::{Error, Result, anyhow, bail, ensure};

use crate::batch::record::{fields_of, key};
use crate::documents::sheet::Cell;
use crate::types::context::Context;
use crate::util::text::{did_you_mean, one_line};

/// How far down the header may be, not counting empty rows.
pub const SEARCHED_ROWS: usize = 30;

pub struct Search<'a> {
    template: &'a str,
    wanted: BTreeSet<String>,
    /// The row that came nearest to being the header, for the message if none is.
    nearest: Vec<String>,
}

fn named(columns: &[String]) -> Vec<&str> {
    let names = columns.iter().map(String::as_str);
    names.filter(|name| !name.is_empty()).collect()
}

impl<'a> Search<'a> {
    pub fn new(template: &'a str) -> Self {
        Self {
            template,
            wanted: fields_of(template),
            nearest: Vec::new(),
        }
    }

    /// Whether the template uses whole rows, so that it says nothing of the header.
    pub fn wants_nothing(&self) -> bool {
        self.wanted.is_empty()
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wanted.contains(&key(name))
    }

    pub fn accepts(&mut self, columns: &[String]) -> bool {
        let likeness = |columns: &[String]| {
            let keys: BTreeSet<String> = columns.iter().map(|name| key(name)).collect();
            (
                keys.intersection(&self.wanted).count(),
                named(columns).len(),
            )
        };
        let (found, width) = likeness(columns);
        if (found, width) > likeness(&self.nearest) {
            self.nearest = columns.to_vec();
        }
        width > 0 && found == self.wanted.len()
    }

    /// Refuses a header that leaves open what is meant.
    pub fn check(&self, columns: &[String]) -> Result<()> {
        for wanted in &self.wanted {
            let matches = columns.iter().filter(|name| key(name) == *wanted).count();
            ensure!(
                matches == 1,
                "two columns are called `{wanted}`, which --template uses; rename one"
            );
        }
        if let [only] = named(columns)[..]
            && self.wants_nothing()
            && !key(self.template).contains(&format!("{{{}}}", key(only)))
        {
            let only = one_line(only, 60);
            bail!(
                "is the first line a header? If so, write {{{only}}} in --template. If it is a title, name a column there; if it is a row, pipe in plain lines"
            );
        }
        Ok(())
    }

    pub fn not_found(&self) -> Error {
        let columns = named(&self.nearest);
        let is_missing = |wanted: &&String| !columns.iter().any(|name| key(name) == **wanted);
        let (Some(missing), [_, ..]) = (self.wanted.iter().find(is_missing), &columns[..]) else {
            return anyhow!("the input is empty");
        };
        anyhow!(
            "there is no column `{missing}`.{} The columns are: {}. Name one in --template. For plain lines, pipe the file in and write {{line}}",
            did_you_mean(missing, columns.iter().copied()),
            one_line(&columns.join(", "), 200)
        )
    }
}

/// Printed reports, and files that were joined, have their header again further down.
pub fn is_repeated_header(cells: &[Cell], header: &[String]) -> bool {
    let texts = cells
        .iter()
        .map(|cell| cell.text.trim_start_matches('\u{feff}').trim());
    named(header).len() > 1 && texts.filter(|text| !text.is_empty()).eq(named(header))
}

pub const REPEATED_HEADER: &str = "a row that repeats the header was skipped";

/// Tells of a row that may be no data. It is run all the same, since it may be. `is_first` is for the row right below
/// the header, where units stand.
pub fn warn_if_odd(cells: &[Cell], is_first: bool, cx: &Context) {
    let mut texts = cells.iter().map(|cell| cell.text.trim());
    let Some(first) = texts.find(|text| !text.is_empty()) else {
        return;
    };
    let label = first
        .trim_end_matches([':', '：'])
        .replace(' ', "")
        .to_lowercase();
    if ["total", "subtotal", "grandtotal", "合计", "总计", "小计"].contains(&label.as_str()) {
        cx.warn(&format!(
            "the row that begins `{first}` looks like totals, and is run like any other"
        ));
    }
    let is_unit = |cell: &Cell| {
        let text = cell
            .text
            .trim()
            .trim_matches(['(', ')', '（', '）', '[', ']']);
        text.is_empty() || UNITS.split(' ').any(|unit| unit.eq_ignore_ascii_case(text))
    };
    if is_first && cells.len() > 1 && cells.iter().all(is_unit) {
        cx.warn("the row below the header looks like units, and is run like any other");
    }
}

const UNITS: &str =
    "$ € £ ¥ ￥ % usd eur cny rmb 元 万元 个 件 人 天 kg g t m cm mm km s ms min h pcs °C";
