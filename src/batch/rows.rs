//! Reads a batch's input one row at a time: lines, JSON Lines, or CSV as spreadsheets save it.

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::Encoding;
use serde_json::{Map, Value};

use crate::{json, template, text};

const LONGEST_ROW: u64 = 16 << 20;
/// How far down the header may be, below titles and empty rows.
const HEADER_SEARCH: usize = 30;
/// Appended to the input. If it turns up inside a field, a quote was never closed.
const END_MARK: &str = "\u{1e}end";
const ENCODING_HINT: &str = "is not valid in its encoding; name the right one, as in --encoding gbk";

pub struct Row {
    /// From 1, not counting the header and empty rows.
    pub number: u64,
    pub input: Value,
    /// The prompt, or why this row has none.
    pub prompt: Result<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Lines,
    JsonLines,
    Csv,
}

#[derive(Clone)]
pub struct Layout {
    pub extension: Option<String>,
    pub encoding: Option<&'static Encoding>,
    pub template: Option<String>,
}

pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;
type Inputs = Box<dyn Iterator<Item = Result<Result<Value, (Value, String)>>> + Send>;

/// Names match whatever their case, and with a space, `_` or `-` between words.
fn key(name: &str) -> String {
    name.to_lowercase()
        .split(|c: char| c.is_whitespace() || c == '_' || c == '-')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

impl Layout {
    pub fn read(&self, source: impl Read + Send + 'static) -> Result<Rows> {
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        let mut lines = text_lines(BufReader::new(decoded), self.encoding.is_some());
        let mut start = Vec::new();
        while start.last().is_none_or(|line: &String| line.trim().is_empty())
            && let Some(line) = lines.next()
        {
            start.push(line?);
        }
        let first_line = start.last().map_or("", |line| line.trim());
        ensure!(!first_line.is_empty(), "the input is empty");
        let format = self.format(first_line);
        ensure!(
            format != Format::JsonLines || !first_line.starts_with('['),
            "this is a JSON array; `jq -c '.[]'` turns it into JSON Lines"
        );
        let template =
            self.template.clone().unwrap_or(if format == Format::Lines { "{line}" } else { "{prompt}" }.into());
        let lines = start.into_iter().map(Ok).chain(lines);
        let inputs: Inputs = match format {
            Format::Csv => csv_rows(lines, &template)?,
            _ => Box::new(lines.filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty())).map(
                move |line| {
                    let line = line?.trim().to_owned();
                    Ok(match format {
                        Format::Lines => Ok(line.into()),
                        _ => serde_json::from_str(&line)
                            .map_err(|error| (line.into(), format!("this line is not JSON ({error})"))),
                    })
                },
            )),
        };
        Ok(Box::new((1..).zip(inputs).map(move |(number, input)| {
            Ok(match input? {
                Ok(input) => {
                    Row { number, prompt: prompt(&template, &input).map_err(|error| error.to_string()), input }
                }
                Err((input, fault)) => Row { number, input, prompt: Err(fault) },
            })
        })))
    }

    fn format(&self, first_line: &str) -> Format {
        let names = template::names(self.template.as_deref().unwrap_or_default());
        match self.extension.as_deref() {
            Some("csv" | "tsv") => Format::Csv,
            Some("jsonl" | "ndjson" | "json") => Format::JsonLines,
            _ if serde_json::from_str::<Map<String, Value>>(first_line).is_ok() => Format::JsonLines,
            _ if names.iter().any(|name| !matches!(key(name).as_str(), "line" | "input")) => Format::Csv,
            _ => Format::Lines,
        }
    }
}

/// Lines with their endings, each checked for its encoding and its length.
fn text_lines(mut reader: impl BufRead + Send, transcoded: bool) -> impl Iterator<Item = Result<String>> + Send {
    let read = move |number: u64| {
        let mut bytes = Vec::new();
        reader.by_ref().take(LONGEST_ROW).read_until(b'\n', &mut bytes).context("cannot read the input")?;
        ensure!((bytes.len() as u64) < LONGEST_ROW, "line {number} is over the limit of {} MB", LONGEST_ROW >> 20);
        ensure!(!bytes.starts_with(b"PK\x03\x04"), "this is a workbook or an archive; save it as CSV");
        let line = String::from_utf8(bytes)
            .ok()
            .filter(|line| !(line.contains('\0') || transcoded && line.contains('\u{fffd}')));
        line.with_context(|| format!("line {number} {ENCODING_HINT}"))
    };
    let lines = (1..).map(read).take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    // Old Mac programs end lines with a carriage return alone.
    lines.flat_map(|line| match line {
        Ok(line) => line.replace("\r\n", "\n").split_inclusive('\r').map(|part| Ok(part.replace('\r', "\n"))).collect(),
        Err(error) => vec![Err(error)],
    })
}

fn prompt(template: &str, input: &Value) -> Result<String> {
    let template = if template.contains("{}") && input.is_string() {
        template.replace("{}", "{line}")
    } else {
        template.to_owned()
    };
    if template::names(&template).is_empty() {
        return Ok(format!("{template}\n\n{}", json::plain(input)));
    }
    let prompt = template::fill(&template, |name| {
        let Some(fields) = input.as_object() else { return Ok(Some(json::plain(input))) };
        let found = fields
            .get(name)
            .or_else(|| fields.iter().find(|(field, _)| key(field) == key(name)).map(|(_, value)| value));
        let whole = matches!(key(name).as_str(), "line" | "input").then_some(input);
        let missing = || {
            anyhow!(
                "this row has no `{name}`; its fields are {}. --template says which to use",
                fields.keys().cloned().collect::<Vec<_>>().join(", ")
            )
        };
        found.or(whole).map(|value| Some(json::plain(value))).ok_or_else(missing)
    })?;
    ensure!(!prompt.trim().is_empty(), "the prompt of this row is empty");
    Ok(prompt)
}

/// Lets the CSV parser read from checked lines.
struct LineReader<I>(I, Cursor<String>);

impl<I: Iterator<Item = Result<String>>> Read for LineReader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.1.fill_buf()?.is_empty() {
            self.1 = Cursor::new(self.0.next().transpose().map_err(std::io::Error::other)?.unwrap_or_default());
        }
        self.1.read(buffer)
    }
}

fn csv_reader<R: Read>(source: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(source)
}

/// The columns of `line` and their separator, taking the one that gives the most.
fn split_header(line: &str) -> (Vec<String>, u8) {
    let split = |separator| {
        let fields =
            csv_reader(line.as_bytes(), separator).into_records().next().and_then(Result::ok).unwrap_or_default();
        (fields.iter().map(|field| field.trim_matches('"').to_owned()).collect::<Vec<_>>(), separator)
    };
    // The last is no separator at all: in a file of one column, a comma is text.
    [b'|', b';', b'\t', b',', 0x1f].map(split).into_iter().max_by_key(|(fields, _)| fields.len()).unwrap_or_default()
}

fn csv_rows(mut lines: impl Iterator<Item = Result<String>> + Send + 'static, template: &str) -> Result<Inputs> {
    let wanted: Vec<String> = template::names(template)
        .iter()
        .map(|name| key(name))
        .filter(|name| name != "line" && name != "input")
        .collect();
    let mut seen: Vec<Vec<String>> = Vec::new();
    let (columns, separator) = loop {
        let Some(line) = lines.next().filter(|_| seen.len() < HEADER_SEARCH) else {
            let Some(widest) = seen.iter().rev().max_by_key(|columns| columns.len()) else {
                return Ok(Box::new(std::iter::empty()));
            };
            let missing = wanted
                .iter()
                .find(|name| !widest.iter().any(|column| key(column) == **name))
                .map_or("", String::as_str);
            let nearest = text::did_you_mean(missing, widest.iter().map(String::as_str));
            bail!(
                "there is no column `{missing}`.{nearest} The columns are: {}. Name one in --template, or {{line}} for a plain line",
                text::one_line(&widest.join(", "), 200)
            );
        };
        let line = line?;
        let (columns, separator) = split_header(&line);
        let matches = |name: &String| columns.iter().filter(|column| key(column) == *name).count();
        if columns.iter().all(String::is_empty) || line.starts_with("sep=") {
            continue;
        }
        if wanted.iter().all(|name| matches(name) > 0) {
            ensure!(
                wanted.iter().all(|name| matches(name) == 1),
                "two columns have a name that --template uses; rename one"
            );
            break (columns, separator);
        }
        seen.push(columns);
    };
    let source = LineReader(lines.chain([Ok(format!("\n{END_MARK}\n"))]), Cursor::default());
    let records = csv_reader(source, separator).into_records();
    let has_content = |record: &csv::StringRecord| record.iter().any(|field| !field.is_empty() && field != END_MARK);
    Ok(Box::new(records.filter(move |record| record.as_ref().map_or(true, has_content)).map(move |record| {
        let record = record.map_err(|error| anyhow!("{error}"))?;
        ensure!(
            !record.as_slice().contains(END_MARK),
            "a quote is opened and never closed, in the row that begins `{}`",
            text::one_line(record.iter().collect::<Vec<_>>().join(", ").lines().next().unwrap_or_default(), 60)
        );
        let named = columns.iter().enumerate().filter(|(_, name)| !name.is_empty());
        let input: Value = named.map(|(index, name)| (name.clone(), record.get(index).unwrap_or_default())).collect();
        Ok(match record.iter().skip(columns.len()).any(|field| !field.is_empty()) {
            true => Err((
                input,
                format!(
                    "this row has more fields than the header; put a field with `{}` in it in quotes",
                    separator as char
                ),
            )),
            false => Ok(input),
        })
    })))
}
