//! CSV and TSV as people's programs save them.
//!
//! The usual parsers guess in two places where a guess loses data. They let a stray quote swallow the rows after it,
//! and they drop the quotes of `"Best" phone ever`, which a TSV does not escape. So records are split here.

use anyhow::{Result, anyhow};

use crate::util::text::one_line;

pub const LONGEST_RECORD: usize = 16 << 20;
/// In a file of one column, a comma is text.
pub const NO_SEPARATOR: char = '\u{1f}';
/// Of those that give as many fields, the last is taken.
pub const SEPARATORS: [char; 5] = ['|', ';', '\t', ',', NO_SEPARATOR];

/// One record as it was written, and its fields.
pub struct Record {
    pub text: String,
    pub fields: Vec<String>,
}

/// Takes the next record's lines, which end in `\n`. Any of `separators` ends a field.
pub fn next_record(
    lines: &mut impl Iterator<Item = Result<String>>,
    separators: &[char],
) -> Result<Option<Record>> {
    let Some(mut text) = lines.next().transpose()? else {
        return Ok(None);
    };
    let mut fields = Vec::new();
    let mut start = 0;
    loop {
        let is_padding = |c: char| c == ' ';
        let opening = text.len() - text[start..].trim_start_matches(is_padding).len();
        let mut literal_from = start;
        let mut quoted = None;
        if text[opening..].starts_with('"') {
            let closing = closing_quote(&mut text, opening + 1, lines)?;
            let inside = &text[opening + 1..closing];
            let after = text[closing + 1..].trim_start_matches(is_padding);
            if after.is_empty() || after.starts_with('\n') || after.starts_with(separators) {
                quoted = Some(inside.replace("\"\"", "\""));
            } else if inside.contains('\n') {
                return Err(unclosed(&text));
            }
            literal_from = closing + 1;
        }
        let ends_field = |c: char| c == '\n' || separators.contains(&c);
        let length = text[literal_from..].find(ends_field);
        let end = length.map_or(text.len(), |length| literal_from + length);
        fields.push(quoted.unwrap_or_else(|| text[start..end].to_owned()));
        if !text[end..].starts_with(separators) {
            return Ok(Some(Record { text, fields }));
        }
        start = end + 1;
    }
}

/// Where the quoted field that began before `at` ends. Lines are added to `text` until it does.
fn closing_quote(
    text: &mut String,
    mut at: usize,
    lines: &mut impl Iterator<Item = Result<String>>,
) -> Result<usize> {
    loop {
        match text[at..].find('"') {
            Some(found) if text[at + found + 1..].starts_with('"') => at += found + 2,
            Some(found) => return Ok(at + found),
            None => {
                at = text.len();
                match lines.next() {
                    Some(line) if at < LONGEST_RECORD => text.push_str(&line?),
                    _ => return Err(unclosed(text)),
                }
            }
        }
    }
}

fn unclosed(text: &str) -> anyhow::Error {
    let start = one_line(text.lines().next().unwrap_or_default(), 60);
    anyhow!("a quote is opened and never closed, in the row that begins `{start}`")
}

/// The fields of one whole record, or none if its quotes do not fit this separator.
pub fn split(record: &str, separator: char) -> Vec<String> {
    match next_record(&mut lines_of(record), &[separator]) {
        Ok(Some(record)) => record.fields,
        _ => Vec::new(),
    }
}

/// The separator that splits `record` into the most fields.
pub fn separator_of(record: &str) -> char {
    let fields = |separator: &char| split(record, *separator).len();
    SEPARATORS.into_iter().max_by_key(fields).unwrap_or(',')
}

pub fn lines_of(text: &str) -> impl Iterator<Item = Result<String>> {
    text.split_inclusive('\n').map(|line| Ok(line.to_owned()))
}

/// Adds one record, without a line ending.
pub fn write_record<'a>(text: &mut String, fields: impl Iterator<Item = &'a str>) {
    for (index, field) in fields.enumerate() {
        if index > 0 {
            text.push(',');
        }
        // A spreadsheet may also split at semicolons and tabs, and start a formula after one.
        if field.contains([',', ';', '\t', '"', '\n', '\r']) {
            text.push('"');
            text.push_str(&field.replace('"', "\"\""));
            text.push('"');
        } else {
            text.push_str(field);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn records(text: &str, separator: char) -> Result<Vec<Vec<String>>> {
        let mut lines = lines_of(text);
        let mut records = Vec::new();
        while let Some(record) = next_record(&mut lines, &[separator])? {
            records.push(record.fields);
        }
        Ok(records)
    }

    #[test]
    fn quotes_that_do_not_wrap_a_field_are_text() {
        let fields = split("1\t\"Best\" phone, they said\tthe 5\" one\n", '\t');
        assert_eq!(fields, ["1", "\"Best\" phone, they said", "the 5\" one"]);
    }

    #[test]
    fn a_stray_quote_swallows_no_rows() {
        assert!(records("1,\"Great\n2,meh\n3,the 5\" screen\n", ',').is_err());
        assert!(records("1,\"Great\n2,meh\n", ',').is_err());
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn what_is_written_is_read_back(table in vec(vec("[a杭 ,;|\"\n\t]{0,6}", 1..4), 1..4)) {
            let mut text = String::new();
            for row in &table {
                write_record(&mut text, row.iter().map(String::as_str));
                text.push('\n');
            }
            prop_assert_eq!(records(&text, ',').unwrap(), table);
        }

        #[test]
        fn any_text_is_refused_or_keeps_its_letters(text in "[a杭 ,\"\n]{0,24}") {
            if let Ok(records) = records(&text, ',') {
                let letters = |text: &str| text.replace([' ', ',', '"', '\n'], "");
                prop_assert_eq!(letters(&records.concat().concat()), letters(&text));
            }
        }
    }
}
