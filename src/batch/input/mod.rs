//! Reads the rows of a batch or a test set: lines, JSON Lines, CSV or a workbook. Text is read a row at a time.

mod csv_file;
mod header;
mod lines;
mod workbook;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use encoding_rs::Encoding;

use super::fields::Fields;
use super::record::{Record, Row, fields_of};
use crate::documents;
use crate::types::context::Context;

pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;
/// Each row's content, and the reason if it cannot be used.
type Records = Box<dyn Iterator<Item = Result<(Record, Option<String>)>> + Send>;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Lines,
    JsonLines,
    Csv,
}

/// How to read the input.
#[derive(Clone)]
pub struct Layout {
    /// The file's, for its extension and for messages.
    pub name: String,
    pub encoding: Option<&'static Encoding>,
    pub template: Option<String>,
    pub sheet: Option<String>,
    /// Where warnings go.
    pub cx: Context,
}

/// Input that can be read more than once.
pub struct Source {
    layout: Layout,
    content: Content,
}

enum Content {
    Text(File),
    Table(Arc<workbook::Table>),
}

impl Source {
    pub fn new(layout: Layout, mut file: File) -> Result<Self> {
        file.rewind()?;
        let mut reader = BufReader::new(&file);
        let content = if documents::is_document("", reader.fill_buf()?) {
            Content::Table(layout.table(reader)?)
        } else {
            Content::Text(file)
        };
        Ok(Self { layout, content })
    }

    /// From the first. The rows of an earlier call must not be read after this.
    pub fn rows(&self) -> Result<Rows> {
        match &self.content {
            Content::Table(table) => Ok(self.layout.table_rows(table)),
            Content::Text(file) => {
                let mut file = file.try_clone()?;
                file.rewind()?;
                self.layout.rows(file)
            }
        }
    }
}

impl Layout {
    pub fn rows(&self, source: impl Read + Send + 'static) -> Result<Rows> {
        let mut source = BufReader::new(source);
        let start = source
            .fill_buf()
            .with_context(|| format!("cannot read {}", self.name))?;
        if documents::is_document("", start) {
            return Ok(self.table_rows(&self.table(source)?));
        }
        let encoding = documents::text::encoding_of(start, self.encoding);
        let mut lines = lines::read(source, encoding, self.cx.clone());
        let first = loop {
            let line = lines.next().context("the input is empty")??;
            if !line.trim().is_empty() {
                break line;
            }
        };
        let format = self.format(first.trim())?;
        let usual = if format == Format::Lines {
            "{line}"
        } else {
            "{prompt}"
        };
        let template = self.template.as_deref().unwrap_or(usual);
        let lines = std::iter::once(Ok(first)).chain(lines);
        let records: Records = match format {
            Format::Csv => Box::new(csv_file::records(lines, template, self.cx.clone())?),
            _ => Box::new(lines.filter_map(move |line| record_of(line, format).transpose())),
        };
        Ok(with_prompts(records, template.to_owned()))
    }

    fn table_template(&self) -> &str {
        self.template.as_deref().unwrap_or("{prompt}")
    }

    fn table(&self, source: impl Read) -> Result<Arc<workbook::Table>> {
        let name = &self.name;
        let document = documents::read(documents::read_bytes(source, name)?, name, None)?;
        ensure!(
            !document.sheets.is_empty(),
            "{name} is a document and has no rows; attach it to each row with -f"
        );
        for warning in &document.warnings {
            self.cx.warn(warning);
        }
        let sheet = self.sheet.as_deref();
        let table = workbook::Table::find(document.sheets, sheet, self.table_template(), &self.cx)?;
        Ok(Arc::new(table))
    }

    fn table_rows(&self, table: &Arc<workbook::Table>) -> Rows {
        let records = table.clone().records().map(|record| Ok((record, None)));
        with_prompts(Box::new(records), self.table_template().to_owned())
    }

    fn format(&self, first_line: &str) -> Result<Format> {
        let name = self.name.to_lowercase();
        ensure!(
            self.sheet.is_none(),
            "--sheet needs a workbook, and {} is none",
            self.name
        );
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let template = self.template.as_deref().unwrap_or_default();
        Ok(match extension {
            "csv" | "tsv" => Format::Csv,
            // Many programs export HTML or TSV under these names.
            "xls" | "xlsx" => bail!(
                "{} is no workbook, despite its name; open it and save it as xlsx or CSV",
                self.name
            ),
            "jsonl" | "ndjson" | "json" => {
                ensure!(
                    !first_line.starts_with('['),
                    "this is a JSON array; `jq -c '.[]'` turns it into JSON Lines"
                );
                Format::JsonLines
            }
            _ if Fields::parse(first_line).is_some() => Format::JsonLines,
            _ if !fields_of(template).is_empty() => Format::Csv,
            _ => Format::Lines,
        })
    }
}

/// `None` for an empty line.
fn record_of(line: Result<String>, format: Format) -> Result<Option<(Record, Option<String>)>> {
    let line = line?.trim().to_owned();
    if line.is_empty() {
        return Ok(None);
    }
    if format == Format::Lines {
        return Ok(Some((Record::Line(line), None)));
    }
    Ok(Some(match serde_json::from_str(&line) {
        Ok(json) => (Record::Json(json), None),
        Err(error) => (
            Record::Line(line),
            Some(format!("this line is not JSON ({error})")),
        ),
    }))
}

fn with_prompts(records: Records, template: String) -> Rows {
    Box::new((1..).zip(records).map(move |(number, next)| {
        let (record, fault) = next?;
        let prompt = match fault {
            Some(fault) => Err(fault),
            None => record.prompt(&template).map_err(|error| error.to_string()),
        };
        Ok(Row {
            number,
            record,
            prompt,
        })
    }))
}
