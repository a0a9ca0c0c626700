//! One reader for what people have: text in any encoding, PDF, Word, workbooks, notebooks and web pages.
//!
//! A file is known by its content, since names lie and a pipe has none. Whatever is left out is said, both to the
//! model (in the text) and to the user (as a warning). Reading blocks, so async callers use `spawn_blocking`.

pub mod csv;
mod document;
pub mod download;
mod html;
mod notebook;
mod numbering;
mod numbers;
mod office;
mod package;
mod pdf;
mod pdf_layout;
pub mod sample;
pub mod sheet;
pub mod text;
mod word;
mod workbook;
pub mod worker;
mod xls_formats;
mod xlsx_search;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
pub use document::Document;
use encoding_rs::Encoding;
use worker::Job;

const LARGEST_TEXT_MB: usize = 64;
/// Pictures make documents far larger than their text.
const LARGEST_DOCUMENT_MB: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Pdf,
    /// The container of docx and xlsx.
    Zip,
    /// The container of xls and doc, and of any Office file that has a password.
    Compound,
    Notebook,
    Text,
}

fn format_of(name: &str, start: &[u8]) -> Format {
    let after_bom = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start);
    let name = name.to_lowercase();
    // Readers allow some bytes before a PDF's mark. Text that merely speaks of that mark is no PDF.
    let has_mark = memchr::memmem::find(&start[..start.len().min(1_024)], b"%PDF-").is_some();
    if after_bom.trim_ascii_start().starts_with(b"%PDF-") || (has_mark && name.ends_with(".pdf")) {
        Format::Pdf
    } else if start.starts_with(b"PK\x03\x04") {
        Format::Zip
    } else if start.starts_with(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1") {
        Format::Compound
    } else if name.ends_with(".ipynb") {
        Format::Notebook
    } else {
        Format::Text
    }
}

/// Whether a file that begins with `start` has to be read whole, by `read`, and not as plain text.
pub fn is_document(name: &str, start: &[u8]) -> bool {
    format_of(name, start) != Format::Text
}

/// All of `source`, unless it is over the limit for its kind.
pub fn read_bytes(mut source: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 16);
    let mut read_up_to = |megabytes: usize, bytes: &mut Vec<u8>| {
        let room = (megabytes << 20) + 1 - bytes.len();
        let read = source.by_ref().take(room as u64).read_to_end(bytes);
        read.with_context(|| format!("cannot read {name}"))
    };
    read_up_to(LARGEST_TEXT_MB, &mut bytes)?;
    if bytes.len() > LARGEST_TEXT_MB << 20 {
        ensure!(
            is_document(name, &bytes),
            "{name} is over the limit of {LARGEST_TEXT_MB} MB; name a file in the prompt instead, and the model will search it"
        );
        read_up_to(LARGEST_DOCUMENT_MB, &mut bytes)?;
        ensure!(
            bytes.len() <= LARGEST_DOCUMENT_MB << 20,
            "{name} is over the limit of {LARGEST_DOCUMENT_MB} MB for a document; split it"
        );
    }
    Ok(bytes)
}

/// Reads a file of any kind but a picture. `encoding` is for text that is not UTF-8.
pub fn read(bytes: Vec<u8>, name: &str, encoding: Option<&'static Encoding>) -> Result<Document> {
    let parsed = match format_of(name, &bytes) {
        Format::Text => {
            // Such as a failed export, or an error page that was saved in the place of a download.
            let extension = Path::new(name).extension().unwrap_or_default();
            let extension = extension.to_string_lossy().to_lowercase();
            let is_named_document = extension == "pdf" || extension == "docx";
            let is_empty_workbook = bytes.is_empty() && extension.starts_with("xls");
            ensure!(
                !is_named_document && !is_empty_workbook,
                "cannot read {name}: it is empty or broken, and no {extension} despite its name"
            );
            return text::decode(bytes, name, encoding);
        }
        Format::Notebook => notebook::read(&bytes),
        Format::Pdf => worker::run(Job::Pdf, bytes),
        Format::Zip | Format::Compound => worker::run(Job::Office, bytes),
    };
    let mut document = parsed.map_err(|error| anyhow!("cannot read {name}: {error:#}"))?;
    if !document.sheets.is_empty() {
        document.text = sheet::as_text(&document.sheets);
    }
    for warning in &mut document.warnings {
        *warning = format!("{name}: {warning}");
    }
    Ok(document)
}

/// A web page as Markdown.
pub fn read_html(page: String) -> Result<String> {
    Ok(worker::run(Job::Html, page.into_bytes())?.text)
}
