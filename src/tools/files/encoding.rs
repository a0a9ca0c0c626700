//! A file's bytes as text and back again, with nothing changed on the way.
//!
//! Text is UTF-8 unless a byte order mark or the call's `encoding` says otherwise. That argument is in no schema,
//! because each request would pay for it: the model hears of it from the first file that needs it.

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, X_USER_DEFINED};
use memchr::memmem;
use serde_json::Value;

use crate::tools::optional_text;

pub const NAME_IT: &str = r#"call again with `encoding`, such as "gbk""#;

/// The call's `encoding` argument.
pub fn named(arguments: &Value) -> Result<Option<&'static Encoding>> {
    let Some(label) = optional_text(arguments, "encoding") else {
        return Ok(None);
    };
    let encoding = Encoding::for_label_no_replacement(label.as_bytes()).with_context(|| {
        format!("`{label}` is no encoding; some are utf-8, gbk, big5, shift_jis and latin1")
    })?;
    Ok(Some(encoding))
}

/// How a file's text is stored.
#[derive(Clone, Copy)]
pub struct Form {
    pub encoding: &'static Encoding,
    pub has_bom: bool,
}

impl Form {
    /// With no `named` encoding, the bytes of a file that is not UTF-8 are carried along unread.
    pub fn decode(bytes: &[u8], named: Option<&'static Encoding>) -> Result<(Self, String)> {
        let bom = Encoding::for_bom(bytes);
        let is_utf8 = str::from_utf8(bytes).is_ok();
        let encoding = match (bom, named) {
            (Some((encoding, _)), _) => encoding,
            (None, Some(named)) if named != UTF_8 && (!is_utf8 || bytes.is_ascii()) => named,
            _ if is_utf8 => UTF_8,
            _ => X_USER_DEFINED,
        };
        let form = Self {
            encoding,
            has_bom: bom.is_some(),
        };
        let body = &bytes[bom.map_or(0, |(_, length)| length)..];
        let text = encoding.decode_without_bom_handling(body).0.into_owned();
        let is_lossless =
            (is_utf8 && encoding == UTF_8) || form.encode(&text).is_ok_and(|again| again == bytes);
        ensure!(
            is_lossless,
            "the file is not valid {}, so it cannot be changed without loss; change it with a command",
            encoding.name()
        );
        Ok((form, text))
    }

    /// Whether only the ASCII in the file can be read.
    pub fn is_unknown(self) -> bool {
        self.encoding == X_USER_DEFINED
    }

    pub fn encode(self, text: &str) -> Result<Vec<u8>> {
        let bom = if self.has_bom { "\u{feff}" } else { "" };
        // encoding_rs writes no UTF-16.
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let to_bytes = if self.encoding == UTF_16LE {
                u16::to_le_bytes
            } else {
                u16::to_be_bytes
            };
            return Ok(bom
                .encode_utf16()
                .chain(text.encode_utf16())
                .flat_map(to_bytes)
                .collect());
        }
        let (bytes, _, has_unmappable) = self.encoding.encode(text);
        ensure!(
            !has_unmappable,
            "the file is in {}, which lacks a character of the new text",
            self.encoding.name()
        );
        Ok([bom.as_bytes(), &bytes].concat())
    }
}

/// Whether most lines end in CRLF.
pub fn uses_crlf(content: &[u8]) -> bool {
    memmem::find_iter(content, "\r\n").count() * 2 > memchr::memchr_iter(b'\n', content).count()
}

pub fn with_endings(text: &str, crlf: bool) -> String {
    let plain = text.replace("\r\n", "\n");
    if crlf {
        plain.replace('\n', "\r\n")
    } else {
        plain
    }
}

/// Whether `bytes` are no text. A log may have a few holes of NUL bytes, where a crash or a rotation left them.
pub fn is_binary(bytes: &[u8]) -> bool {
    if memchr::memchr(0, bytes).is_none() {
        return false;
    }
    let holes = bytes
        .chunk_by(|a, b| (*a == 0) == (*b == 0))
        .filter(|run| run[0] == 0)
        .count();
    let is_odd = |byte: &u8| matches!(byte, 1..=6 | 14..=26 | 28..=31 | 0xf8..);
    let lines = memchr::memchr_iter(b'\n', bytes).count();
    holes > lines || holes > 8 || bytes.iter().any(is_odd)
}

/// `text` with each hole of NUL bytes named.
pub fn without_holes(text: &str) -> String {
    let mut shown = String::new();
    let mut rest = text;
    while let Some(start) = rest.find('\0') {
        let after = rest[start..].trim_start_matches('\0');
        shown += &format!(
            "{}[{} NUL bytes]",
            &rest[..start],
            rest.len() - start - after.len()
        );
        rest = after;
    }
    shown + rest
}
