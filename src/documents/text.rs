//! Bytes to text. It is UTF-8 unless a BOM or `--encoding` says otherwise, and no other encoding is guessed.

use std::fmt;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};

use super::document::Document;

pub const ENCODING_HINT: &str = "name its encoding, as in --encoding gbk";

/// The file is no kind of text or document. A folder's files of this sort are passed over.
#[derive(Debug)]
pub struct NotText(pub String);

impl fmt::Display for NotText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.0;
        write!(
            f,
            "{name} is binary: it is not text, a PDF, a docx, a workbook or a PNG, JPEG, GIF or WebP image"
        )
    }
}

impl std::error::Error for NotText {}

/// Parses the value of `--encoding`.
pub fn encoding_named(name: &str) -> Result<&'static Encoding> {
    // Windows calls these by their code pages.
    let name = name.to_lowercase();
    let label = match name.as_str() {
        "cp936" => "gbk",
        "cp950" => "big5",
        "cp932" => "shift_jis",
        "latin-1" => "latin1",
        "utf-8-sig" => "utf-8",
        other => other,
    };
    Encoding::for_label_no_replacement(label.as_bytes())
        .context("try gbk, gb18030, big5, shift_jis, windows-1252 or utf-16le")
}

/// Whether `bad` characters among `total` are stray bytes in good text, and not text in another encoding.
pub fn are_stray(bad: usize, total: usize) -> bool {
    let few = bad <= 8 + total / 10_000;
    bad <= 1 || (few && bad * 4 <= total)
}

/// `bytes` as text. A few stray bytes are replaced, with a warning; more are refused.
pub fn decode(bytes: Vec<u8>, name: &str, encoding: Option<&'static Encoding>) -> Result<Document> {
    let encoding = encoding_of(&bytes, encoding);
    let (text, bad) = replace_bad_bytes(bytes, encoding);
    let zeros = text.bytes().take(8_192).filter(|byte| *byte == 0).count();
    ensure!(zeros < 8, NotText(name.to_owned()));
    if bad == 0 {
        return Ok(Document::of_text(text));
    }
    let encoding = encoding.name();
    ensure!(
        are_stray(bad, text.chars().count()),
        "{name} is not {encoding}; {ENCODING_HINT}"
    );
    let warning = format!(
        "{name} is not all {encoding}, so {} replaced; if it is in another encoding, {ENCODING_HINT}",
        if bad == 1 {
            "1 character was".to_owned()
        } else {
            format!("{bad} characters were")
        }
    );
    Ok(Document {
        warnings: vec![warning],
        lossy: true,
        ..Document::of_text(text)
    })
}

/// The encoding of text that begins with `start`. `named` is the user's, for input that is not UTF-8.
pub fn encoding_of(start: &[u8], named: Option<&'static Encoding>) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(start) {
        return encoding;
    }
    let Some(named) = named else {
        return UTF_8;
    };
    // One run may be given files in both. A word or two of GBK can be valid UTF-8 by chance; more cannot.
    let valid = match str::from_utf8(start) {
        Ok(_) => true,
        Err(error) => error.error_len().is_none() && error.valid_up_to() > 1_000,
    };
    let wide_bytes = start.iter().filter(|byte| !byte.is_ascii()).count();
    let beyond_chance = wide_bytes >= 6 || (wide_bytes > 0 && named.is_single_byte());
    if valid && beyond_chance && named.is_ascii_compatible() {
        log::debug!("the input is valid UTF-8, so {} is not used", named.name());
        return UTF_8;
    }
    named
}

/// The text less its BOM, and how many characters had to be replaced.
fn replace_bad_bytes(mut bytes: Vec<u8>, encoding: &'static Encoding) -> (String, usize) {
    if encoding == UTF_8 {
        if bytes.starts_with(b"\xef\xbb\xbf") {
            bytes.drain(..3);
        }
        // Good input may be large, and is not copied.
        bytes = match String::from_utf8(bytes) {
            Ok(text) => return (text, 0),
            Err(error) => error.into_bytes(),
        };
    }
    let (text, had_errors) = encoding.decode_with_bom_removal(&bytes);
    let bad = if had_errors {
        text.matches('\u{fffd}').count()
    } else {
        0
    };
    (text.into_owned(), bad)
}

#[cfg(test)]
mod tests {
    use encoding_rs::GBK;

    use super::*;

    #[test]
    fn ordinary_text_passes_unchanged_whatever_encoding_is_named() {
        for text in ["plain\r\n", "订单已取消", "a \u{fffd} that was written so"] {
            let read = decode(text.into(), "f", None).unwrap();
            assert_eq!((&*read.text, read.warnings.len()), (text, 0));
        }
        let read = decode("订单已取消".into(), "f", Some(GBK)).unwrap();
        assert_eq!(read.text, "订单已取消");
    }

    #[test]
    fn gbk_is_read_when_named_and_refused_when_not() {
        for text in ["你好", "订单已取消，请勿发货"] {
            let bytes = GBK.encode(text).0.into_owned();
            assert_eq!(decode(bytes.clone(), "f", Some(GBK)).unwrap().text, text);
            let error = decode(bytes, "f", None).err().unwrap();
            assert!(error.to_string().contains("--encoding"));
        }
        // These two bytes are also valid UTF-8.
        assert_eq!(decode(vec![0xc6, 0xbd], "f", Some(GBK)).unwrap().text, "平");
    }

    #[test]
    fn a_stray_byte_is_replaced_with_a_warning() {
        let read = decode(b"caf\xe9 data".to_vec(), "f", None).unwrap();
        assert_eq!((&*read.text, read.warnings.len()), ("caf\u{fffd} data", 1));
    }
}
