//! CSV as spreadsheets save it: any usual separator, and perhaps titles above the header.

use std::io::{BufRead, Cursor, Read};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::rows::{Inputs, LONGEST_ROW, fields_of, key};
use crate::util::text;

/// How far down the header may be, below titles and empty rows.
const HEADER_SEARCH: usize = 30;
/// The last is no separator at all: in a file of one column, a comma is text.
const SEPARATORS: [u8; 5] = [b'|', b';', b'\t', b',', 0x1f];

/// Lets the CSV parser read from checked lines.
struct LineReader<I>(I, Cursor<String>);

impl<I: Iterator<Item = Result<String>>> Read for LineReader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.1.fill_buf()?.is_empty() {
            self.1 = Cursor::new(
                self.0
                    .next()
                    .transpose()
                    .map_err(std::io::Error::other)?
                    .unwrap_or_default(),
            );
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
        let fields = csv_reader(line.as_bytes(), separator)
            .into_records()
            .next()
            .and_then(Result::ok)
            .unwrap_or_default();
        (
            fields
                .iter()
                .map(|field| field.trim_matches('"').to_owned())
                .collect::<Vec<_>>(),
            separator,
        )
    };
    SEPARATORS
        .map(split)
        .into_iter()
        .max_by_key(|(fields, _)| fields.len())
        .unwrap_or_default()
}

/// The lines of one record. The parser would let a stray quote swallow rows, up to the next quote or the end.
fn next_record(
    lines: &mut impl Iterator<Item = Result<String>>,
    separators: &[u8],
) -> Result<Option<String>> {
    let Some(mut record) = lines.next().transpose()? else {
        return Ok(None);
    };
    let (mut at, mut opened) = (0, None);
    let unclosed = |record: &str| {
        let start = text::one_line(record.lines().next().unwrap_or_default(), 60);
        anyhow!("a quote is opened and never closed, in the row that begins `{start}`")
    };
    loop {
        let Some(quote) = record[at..].find('"').map(|found| at + found) else {
            if opened.is_none() {
                return Ok(Some(record));
            }
            at = record.len();
            let more = lines
                .next()
                .filter(|_| (at as u64) < LONGEST_ROW)
                .ok_or_else(|| unclosed(&record))??;
            record += &more;
            continue;
        };
        at = quote + 1;
        match opened {
            None => {
                opened = (quote == 0 || separators.contains(&record.as_bytes()[quote - 1]))
                    .then_some(quote)
            }
            Some(_) if record[at..].starts_with('"') => at += 1,
            Some(start) => {
                let next = record[at..].trim_start_matches(' ').bytes().next();
                let ends_field =
                    next.is_none_or(|next| next == b'\n' || separators.contains(&next));
                ensure!(
                    ends_field || !record[start..quote].contains('\n'),
                    unclosed(&record)
                );
                opened = None;
            }
        }
    }
}

pub fn inputs(
    mut lines: impl Iterator<Item = Result<String>> + Send + 'static,
    template: &str,
) -> Result<Inputs> {
    let wanted = fields_of(template);
    let mut seen: Vec<Vec<String>> = Vec::new();
    let (columns, separator) = loop {
        let Some(line) =
            next_record(&mut lines, &SEPARATORS)?.filter(|_| seen.len() < HEADER_SEARCH)
        else {
            let Some(widest) = seen.iter().rev().max_by_key(|columns| columns.len()) else {
                return Ok(Box::new(std::iter::empty()));
            };
            let missing = wanted
                .iter()
                .find(|name| !widest.iter().any(|column| key(column) == **name))
                .map_or("", String::as_str);
            let nearest = text::did_you_mean(missing, widest.iter().map(String::as_str));
            bail!(
                "there is no column `{missing}`.{nearest} The columns are: {}. Name one in --template. For plain lines, pipe the file in and write {{line}}",
                text::one_line(&widest.join(", "), 200)
            );
        };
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
    if let [only] = &columns[..]
        && wanted.is_empty()
        && !key(template).contains(&format!("{{{}}}", key(only)))
    {
        let only = text::one_line(only, 60);
        bail!(
            "is the first line a header? If so, write {{{only}}} in --template; if it is a row, pipe the file in"
        );
    }
    let checked = std::iter::from_fn(move || next_record(&mut lines, &[separator]).transpose());
    let records = csv_reader(LineReader(checked, Cursor::default()), separator).into_records();
    let has_content = |record: &csv::StringRecord| record.iter().any(|field| !field.is_empty());
    Ok(Box::new(records.filter(move |record| record.as_ref().map_or(true, has_content)).map(move |record| {
        let record = record.map_err(|error| anyhow!("{error}"))?;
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
