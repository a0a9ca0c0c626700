//! Turns files and piped input into parts of a question.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::agent::turn::Input;
use crate::message::Image;

const LARGEST_TEXT_MB: u64 = 64;
const LARGEST_IMAGE_MB: usize = 20;

pub fn read_within_limit(source: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 16);
    source.take((LARGEST_TEXT_MB << 20) + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= LARGEST_TEXT_MB << 20,
        "{name} is over the limit of {LARGEST_TEXT_MB} MB; name a file in the prompt instead, and the model will search it"
    );
    Ok(bytes)
}

/// `bytes` as text. Bad bytes are replaced, with a notice.
pub fn decode(bytes: &[u8], name: &str, notice: &dyn Fn(&str)) -> Result<String> {
    let (text, _, had_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    ensure!(
        text.bytes().take(8_192).filter(|byte| *byte == 0).count() < 8,
        "{name} is neither text nor a PNG, JPEG, GIF or WebP image"
    );
    if had_bad_bytes {
        notice(&format!("{name} is not all UTF-8, so some bytes were replaced; convert it with iconv if that matters"));
    }
    Ok(text.into_owned())
}

/// Adds an image, or text. `label` names a file for the model; piped text has none.
pub fn add_bytes(input: &mut Input, bytes: &[u8], label: Option<&str>, notice: &dyn Fn(&str)) -> Result<()> {
    let name = label.unwrap_or("standard input");
    if let Some(image) = Image::from_bytes(bytes) {
        ensure!(
            bytes.len() <= LARGEST_IMAGE_MB << 20,
            "{name} is over the limit of {LARGEST_IMAGE_MB} MB for an image"
        );
        input.images.push(image);
        return Ok(());
    }
    let text = decode(bytes, name, notice)?;
    let material = match label {
        Some(label) => format!("<file path={label:?}>\n{}\n</file>", text.trim_end()),
        None => text.trim_end().to_owned(),
    };
    input.append(Input { material, ..Input::default() });
    Ok(())
}

pub fn add_file(input: &mut Input, path: &Path, label: &str, notice: &dyn Fn(&str)) -> Result<()> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {label}"))?;
    add_bytes(input, &read_within_limit(file, label)?, Some(label), notice)
}
