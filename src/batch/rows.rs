//! Reads a batch's input one row at a time: lines, JSON Lines, or CSV as spreadsheets save it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::Encoding;
use serde_json::{Map, Value};

use crate::util::{json, template};

pub(super) const LONGEST_ROW: u64 = 16 << 20;
const ENCODING_HINT: &str =
    "is not valid in its encoding; name the right one, as in --encoding gbk";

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
/// Each row's content, which comes with the reason if it cannot be used.
pub(super) type Inputs = Box<dyn Iterator<Item = Result<Result<Value, (Value, String)>>> + Send>;

/// Names match whatever their case, and with a space, `_` or `-` between words.
pub(super) fn key(name: &str) -> String {
    name.to_lowercase()
        .split(|c: char| c.is_whitespace() || c == '_' || c == '-')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The fields that a template names, by their keys.
pub(super) fn fields_of(template: &str) -> BTreeSet<String> {
    template::names(template)
        .iter()
        .map(|name| key(name))
        .filter(|name| name != "line" && name != "input")
        .collect()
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
        while start
            .last()
            .is_none_or(|line: &String| line.trim().is_empty())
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
        let template = self.template.clone().unwrap_or(
            if format == Format::Lines {
                "{line}"
            } else {
                "{prompt}"
            }
            .into(),
        );
        let lines = start.into_iter().map(Ok).chain(lines);
        let inputs: Inputs = match format {
            Format::Csv => super::csv_file::inputs(lines, &template)?,
            _ => Box::new(
                lines
                    .filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))
                    .map(move |line| {
                        let line = line?.trim().to_owned();
                        Ok(match format {
                            Format::Lines => Ok(line.into()),
                            _ => serde_json::from_str(&line).map_err(|error| {
                                (line.into(), format!("this line is not JSON ({error})"))
                            }),
                        })
                    }),
            ),
        };
        Ok(Box::new((1..).zip(inputs).map(move |(number, input)| {
            Ok(match input? {
                Ok(input) => Row {
                    number,
                    prompt: prompt(&template, &input).map_err(|error| error.to_string()),
                    input,
                },
                Err((input, fault)) => Row {
                    number,
                    input,
                    prompt: Err(fault),
                },
            })
        })))
    }

    fn format(&self, first_line: &str) -> Format {
        match self.extension.as_deref() {
            Some("csv" | "tsv") => Format::Csv,
            Some("jsonl" | "ndjson" | "json") => Format::JsonLines,
            _ if serde_json::from_str::<Map<String, Value>>(first_line).is_ok() => {
                Format::JsonLines
            }
            _ if !fields_of(self.template.as_deref().unwrap_or_default()).is_empty() => Format::Csv,
            _ => Format::Lines,
        }
    }
}

/// Lines with their endings, each checked for its encoding and its length.
fn text_lines(
    mut reader: impl BufRead + Send,
    transcoded: bool,
) -> impl Iterator<Item = Result<String>> + Send {
    let read = move |number: u64| {
        let mut bytes = Vec::new();
        reader
            .by_ref()
            .take(LONGEST_ROW)
            .read_until(b'\n', &mut bytes)
            .context("cannot read the input")?;
        ensure!(
            (bytes.len() as u64) < LONGEST_ROW,
            "line {number} is over the limit of {} MB",
            LONGEST_ROW >> 20
        );
        ensure!(
            !bytes.starts_with(b"PK\x03\x04"),
            "this is a workbook or an archive; save it as CSV"
        );
        let line = String::from_utf8(bytes)
            .ok()
            .filter(|line| !(line.contains('\0') || transcoded && line.contains('\u{fffd}')));
        line.with_context(|| format!("line {number} {ENCODING_HINT}"))
    };
    let lines = (1..)
        .map(read)
        .take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    // Old Mac programs end lines with a carriage return alone.
    lines.flat_map(|line| match line {
        Ok(line) => line
            .replace("\r\n", "\n")
            .split_inclusive('\r')
            .map(|part| Ok(part.replace('\r', "\n")))
            .collect(),
        Err(error) => vec![Err(error)],
    })
}

fn prompt(template: &str, input: &Value) -> Result<String> {
    let is_field = |name: &str| {
        input
            .as_object()
            .is_some_and(|fields| fields.keys().any(|field| key(field) == key(name)))
    };
    let mut has_content = None;
    let prompt = template::fill_with_names(template, is_field, |name| {
        let value = json::plain(field(input, name, template)?);
        *has_content.get_or_insert(false) |= !value.trim().is_empty();
        Ok(Some(value))
    })?;
    match has_content {
        Some(true) => Ok(prompt),
        Some(false) => bail!("this row is empty where the prompt would come from"),
        None if template.contains("{}") && input.is_string() => {
            Ok(template.replace("{}", &json::plain(input)))
        }
        None => Ok(format!("{template}\n\n{}", json::plain(input))),
    }
}

fn field<'a>(input: &'a Value, name: &str, template: &str) -> Result<&'a Value> {
    let Some(fields) = input.as_object() else {
        ensure!(
            fields_of(template).len() <= 1,
            "this row is no JSON object, so it has no `{name}`"
        );
        return Ok(input);
    };
    let alike = || {
        fields
            .iter()
            .find(|(field, _)| key(field) == key(name))
            .map(|(_, value)| value)
    };
    let whole = matches!(key(name).as_str(), "line" | "input").then_some(input);
    fields.get(name).or_else(alike).or(whole).ok_or_else(|| {
        let names = fields.keys().cloned().collect::<Vec<_>>().join(", ");
        anyhow!("this row has no `{name}`; its fields are {names}. --template says which to use")
    })
}
