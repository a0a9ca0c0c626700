//! Tells the kinds of Office file apart.

use anyhow::{Result, bail, ensure};

use super::document::{Document, LOCKED};
use super::package::Package;
use super::{word, workbook};

pub fn read(bytes: &[u8]) -> Result<Document> {
    if !bytes.starts_with(b"PK") {
        return read_compound(bytes);
    }
    let mut package = Package::open(bytes)?;
    let main = package.main_part()?;
    if main.starts_with("word/") {
        word::read(&mut package, &main)
    } else if main.ends_with("workbook.bin") {
        bail!("it is a binary workbook; save it as xlsx")
    } else if main.contains("workbook") {
        workbook::read_xlsx(bytes, &mut package, &main)
    } else if main.starts_with("ppt/") {
        bail!("it is a presentation; save it as a PDF")
    } else {
        match package.text("mimetype")? {
            Some(kind) if kind.contains("opendocument") => {
                bail!("it is an OpenDocument file; save it as docx, xlsx or PDF")
            }
            _ => bail!("it is a zip archive; unpack it first"),
        }
    }
}

fn read_compound(bytes: &[u8]) -> Result<Document> {
    // The container's directory has the names of its streams in UTF-16.
    let has_stream = |name: &str| {
        let wide: Vec<u8> = name.bytes().chain([0]).flat_map(|byte| [byte, 0]).collect();
        bytes.chunks(128).any(|entry| entry.starts_with(&wide))
    };
    ensure!(!has_stream("EncryptedPackage"), LOCKED);
    let read = workbook::read_xls(bytes);
    if read.is_err() && !has_stream("Workbook") {
        ensure!(
            !has_stream("WordDocument"),
            "it is in Word's old format; save it as docx or PDF"
        );
        ensure!(
            !has_stream("PowerPoint Document"),
            "it is a presentation; save it as a PDF"
        );
    }
    read
}
