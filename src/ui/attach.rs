//! Turns files and piped input into parts of a question.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::types::input::Input;
use crate::types::message::Image;

const LARGEST_TEXT_MB: u64 = 64;
const LARGEST_IMAGE_MB: usize = 20;

pub fn read_within_limit(source: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 16);
    source
        .take((LARGEST_TEXT_MB << 20) + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= LARGEST_TEXT_MB << 20,
        "{name} is over the limit of {LARGEST_TEXT_MB} MB; name a file in the prompt instead, and the model will search it"
    );
    Ok(bytes)
}

/// `bytes` as text. Bad bytes are replaced, with a notice.
pub fn decode(bytes: Vec<u8>, name: &str, notice: &dyn Fn(&str)) -> Result<String> {
    let (text, had_bad_bytes) = match encoding_rs::UTF_8.decode(&bytes) {
        // Nothing had to be changed, so a large input is not copied.
        (Cow::Borrowed(text), ..) if text.len() == bytes.len() => {
            (String::from_utf8(bytes)?, false)
        }
        (text, _, had_bad_bytes) => (text.into_owned(), had_bad_bytes),
    };
    ensure!(
        text.bytes().take(8_192).filter(|byte| *byte == 0).count() < 8,
        "{name} is neither text nor a PNG, JPEG, GIF or WebP image"
    );
    if had_bad_bytes {
        notice(&format!(
            "{name} is not all UTF-8, so some bytes were replaced; convert it with iconv if that matters"
        ));
    }
    Ok(text)
}

/// Adds an image, or text. `label` names a file for the model; piped text has none.
pub fn add_bytes(
    input: &mut Input,
    bytes: Vec<u8>,
    label: Option<&str>,
    notice: &dyn Fn(&str),
) -> Result<()> {
    let name = label.unwrap_or("standard input");
    if let Some(image) = Image::from_bytes(&bytes) {
        ensure!(
            bytes.len() <= LARGEST_IMAGE_MB << 20,
            "{name} is over the limit of {LARGEST_IMAGE_MB} MB for an image"
        );
        input.images.push(image);
        return Ok(());
    }
    let mut material = decode(bytes, name, notice)?;
    material.truncate(material.trim_end().len());
    if let Some(label) = label {
        material.insert_str(0, &format!("<file path={label:?}>\n"));
        material.push_str("\n</file>");
    }
    input.append(Input {
        material,
        ..Input::default()
    });
    Ok(())
}

pub fn add_file(input: &mut Input, path: &Path, label: &str, notice: &dyn Fn(&str)) -> Result<()> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {label}"))?;
    add_bytes(input, read_within_limit(file, label)?, Some(label), notice)
}
