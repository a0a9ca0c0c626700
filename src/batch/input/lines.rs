//! The lines of a stream, each checked for its encoding and its length.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context as _, Result, ensure};
use encoding_rs::{Encoding, UTF_8};

use crate::documents::csv::LONGEST_RECORD;
use crate::documents::text::{ENCODING_HINT, are_stray};
use crate::types::context::Context;

/// More bad characters in one line are a word in another encoding.
const MOST_STRAY_IN_A_LINE: usize = 2;

/// Each line ends in `\n`, except perhaps the last.
pub fn read(
    source: impl Read + Send,
    encoding: &'static Encoding,
    cx: Context,
) -> impl Iterator<Item = Result<String>> + Send {
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(if encoding == UTF_8 {
            None
        } else {
            Some(encoding)
        })
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    let mut lines = Lines {
        reader: BufReader::new(decoded),
        encoding,
        cx,
        number: 0,
        bytes: 0,
        bad: 0,
    };
    std::iter::from_fn(move || lines.next().transpose()).flat_map(split_at_returns)
}

struct Lines<R> {
    reader: R,
    encoding: &'static Encoding,
    cx: Context,
    number: u64,
    /// How much has been read, and how many characters of it were replaced.
    bytes: usize,
    bad: usize,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        let mut bounded = self.reader.by_ref().take(LONGEST_RECORD as u64);
        if bounded
            .read_until(b'\n', &mut bytes)
            .context("cannot read the input")?
            == 0
        {
            return Ok(None);
        }
        self.number += 1;
        self.bytes += bytes.len();
        let number = self.number;
        ensure!(
            bytes.len() < LONGEST_RECORD,
            "line {number} is over the limit of {} MB",
            LONGEST_RECORD >> 20
        );
        let line = String::from_utf8_lossy(&bytes).into_owned();
        let encoding = self.encoding.name();
        let refusal = || format!("line {number} is not {encoding}; {ENCODING_HINT}");
        ensure!(
            !line.contains('\0'),
            "line {number} holds a zero byte; remove it, or if this is UTF-16, add --encoding utf-16le"
        );
        // In good UTF-8, a replacement character is the user's own.
        if self.encoding == UTF_8 && line.as_bytes() == bytes {
            return Ok(Some(line));
        }
        let bad = line.matches('\u{fffd}').count();
        if bad > 0 {
            self.bad += bad;
            let is_stray = bad <= MOST_STRAY_IN_A_LINE && are_stray(bad, line.chars().count());
            ensure!(is_stray && are_stray(self.bad, self.bytes), refusal());
            self.cx.warn(&format!(
                "line {number} is not all {encoding}, so a stray byte was replaced; if it is in another encoding, {ENCODING_HINT}"
            ));
        }
        Ok(Some(line))
    }
}

/// Old Mac programs end lines with a carriage return alone.
fn split_at_returns(line: Result<String>) -> Vec<Result<String>> {
    match line {
        Ok(line) if line.contains('\r') => {
            let line = line.replace("\r\n", "\n").replace('\r', "\n");
            crate::documents::csv::lines_of(&line).collect()
        }
        other => vec![other],
    }
}
