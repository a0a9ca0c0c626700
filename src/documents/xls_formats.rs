//! The number formats of an xls file's cells. The library that reads its values does not give them, and without them
//! the id `001` would be read as 1.
//!
//! The file is a row of records, each a type, a length and a body, as Microsoft's MS-XLS describes them.

use std::collections::HashMap;
use std::io::{Cursor, Read};

const START: u16 = 0x0809;
const END: u16 = 0x000a;
const SHEET: u16 = 0x0085;
const FORMAT: u16 = 0x041e;
const STYLE: u16 = 0x00e0;
/// A number, a short number and a formula. Each begins with its row, its column and its style.
const NUMBERS: [u16; 3] = [0x0203, 0x027e, 0x0006];
/// Short numbers side by side: a row, the first column, six bytes for each cell, and the last column.
const RUN_OF_NUMBERS: u16 = 0x00bd;

#[derive(Default)]
pub struct Formats {
    codes: HashMap<u16, String>,
    /// For each style, the number of its format.
    styles: Vec<u16>,
    /// By sheet, and then by row and column, the cells that have a format in `codes`.
    cells: HashMap<String, HashMap<(u32, u32), u16>>,
}

fn number_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(bytes.get(at..at + 2)?.try_into().ok()?))
}

/// The records of the part that starts `stream`, less those of charts inside it.
fn records(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let mut depth = 0;
    std::iter::from_fn(move || {
        loop {
            let kind = number_at(stream, 0)?;
            let length = usize::from(number_at(stream, 2)?);
            let (body, rest) = stream[4..].split_at_checked(length)?;
            stream = rest;
            match kind {
                START => depth += 1,
                END if depth <= 1 => return None,
                END => depth -= 1,
                _ if depth == 1 => return Some((kind, body)),
                _ => {}
            }
        }
    })
}

/// `bytes` begins with a flag that says whether a character takes two bytes or one.
fn text_of(bytes: &[u8], length: usize) -> Option<String> {
    let (flags, bytes) = bytes.split_first()?;
    if flags & 1 == 0 {
        return Some(
            bytes
                .get(..length)?
                .iter()
                .copied()
                .map(char::from)
                .collect(),
        );
    }
    let wide = bytes.get(..length * 2)?;
    Some(
        encoding_rs::UTF_16LE
            .decode_without_bom_handling(wide)
            .0
            .into_owned(),
    )
}

impl Formats {
    /// `None` for a file from before Excel 97, or a broken one.
    pub fn read(file: &[u8]) -> Option<Self> {
        let mut container = cfb::CompoundFile::open(Cursor::new(file)).ok()?;
        let mut stream = Vec::new();
        container
            .open_stream("/Workbook")
            .ok()?
            .read_to_end(&mut stream)
            .ok()?;
        let mut formats = Self::default();
        // Of the built-in formats, only these change what is read.
        formats.codes.insert(9, "0%".into());
        formats.codes.insert(10, "0.00%".into());
        let mut sheets = Vec::new();
        for (kind, body) in records(&stream) {
            match kind {
                STYLE => formats.styles.push(number_at(body, 2)?),
                FORMAT => {
                    let code = text_of(body.get(4..)?, number_at(body, 2)?.into())?;
                    if !code.eq_ignore_ascii_case("general") {
                        formats.codes.insert(number_at(body, 0)?, code);
                    }
                }
                SHEET => {
                    let start = u32::from_le_bytes(*body.first_chunk()?);
                    sheets.push((text_of(body.get(7..)?, body[6].into())?, start as usize));
                }
                _ => {}
            }
        }
        for (name, start) in sheets {
            let cells = formats.cells_of(stream.get(start..)?)?;
            formats.cells.insert(name, cells);
        }
        Some(formats)
    }

    fn cells_of(&self, sheet: &[u8]) -> Option<HashMap<(u32, u32), u16>> {
        let mut cells = HashMap::new();
        for (kind, body) in records(sheet) {
            let count = match kind {
                RUN_OF_NUMBERS => body.len().saturating_sub(6) / 6,
                _ => usize::from(NUMBERS.contains(&kind)),
            };
            for index in 0..count {
                let row = u32::from(number_at(body, 0)?);
                let column = u32::from(number_at(body, 2)?) + index as u32;
                let style = usize::from(number_at(body, 4 + 6 * index)?);
                if let Some(format) = self.styles.get(style)
                    && self.codes.contains_key(format)
                {
                    cells.insert((row, column), *format);
                }
            }
        }
        Some(cells)
    }

    /// Empty for the ordinary format.
    pub fn code(&self, sheet: &str, position: (u32, u32)) -> &str {
        let format = self.cells.get(sheet).and_then(|cells| cells.get(&position));
        format.map_or("", |format| &self.codes[format])
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn record(kind: u16, numbers: &[u16], rest: &[u8]) -> Vec<u8> {
        let start = [kind, (numbers.len() * 2 + rest.len()) as u16];
        let numbers = start
            .iter()
            .chain(numbers)
            .flat_map(|number| number.to_le_bytes());
        numbers.chain(rest.iter().copied()).collect()
    }

    #[test]
    fn each_number_gets_the_format_of_its_style() {
        let globals = |sheet_start: usize| {
            let records = [
                record(START, &[], &[]),
                record(FORMAT, &[164, 3], b"\x00000"),
                record(STYLE, &[0, 0], &[]),
                record(STYLE, &[0, 164], &[]),
                record(STYLE, &[0, 9], &[]),
                record(SHEET, &[sheet_start as u16, 0, 0], b"\x01\x01\x68\x88"),
                record(END, &[], &[]),
            ];
            records.concat()
        };
        let stream = [
            globals(globals(0).len()),
            record(START, &[], &[]),
            record(NUMBERS[0], &[4, 0, 1], &[0; 8]),
            record(RUN_OF_NUMBERS, &[5, 1, 0, 0, 0, 2, 0, 0, 2], &[]),
            record(END, &[], &[]),
        ];
        let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
        let mut part = file.create_stream("/Workbook").unwrap();
        part.write_all(&stream.concat()).unwrap();
        drop(part);
        let formats = Formats::read(file.into_inner().get_ref()).unwrap();
        let codes = [(4, 0), (5, 1), (5, 2)].map(|cell| formats.code("表", cell));
        assert_eq!(codes, ["000", "", "0%"]);
    }
}
