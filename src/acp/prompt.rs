//! An editor's prompt, which is a list of content blocks, as a question.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::Value;

use crate::types::input::Input;
use crate::ui::attach;
use crate::util::text;

/// None of it counts as typed, since a program may be writing it: a URL in it is fetched only once approved.
pub fn read(blocks: &Value, folder: &Path, warn: &dyn Fn(&str)) -> Result<Input> {
    // An editor cuts a sentence into blocks wherever a file is mentioned, so the words are joined as they are.
    let mut words = String::new();
    let mut attached = Input::default();
    for block in blocks
        .as_array()
        .context("`prompt` must be a list of content blocks")?
    {
        match block["type"].as_str().unwrap_or_default() {
            "text" => add_words(&mut words, field(block, "text")?),
            // The model reads the file if it wants to, through the gate.
            "resource_link" => add_words(&mut words, &name_of(field(block, "uri")?, folder)),
            "resource" => {
                let resource = &block["resource"];
                let name = name_of(field(resource, "uri")?, folder);
                let bytes = match resource["text"].as_str() {
                    Some(text) => text.as_bytes().to_vec(),
                    None => decoded(resource, "blob")?,
                };
                attach::add_bytes(&mut attached, bytes, Some(&name), warn)?;
                add_words(&mut words, &name);
            }
            "image" => attach::add_bytes(
                &mut attached,
                decoded(block, "data")?,
                Some("the image"),
                warn,
            )?,
            other => bail!(
                "content of the type `{}` is not taken",
                text::one_line(other, 40)
            ),
        }
    }
    let mut input = Input::untrusted(words.trim());
    input.append(attached);
    ensure!(!input.is_empty(), "the prompt is empty");
    Ok(input)
}

/// Keeps two blocks from running into one word.
fn add_words(words: &mut String, more: &str) {
    if !words.ends_with(char::is_whitespace) && !more.starts_with(char::is_whitespace) {
        words.push(' ');
    }
    words.push_str(more);
}

fn field<'a>(block: &'a Value, name: &str) -> Result<&'a str> {
    block[name]
        .as_str()
        .with_context(|| format!("a content block lacks its `{name}`"))
}

fn decoded(block: &Value, name: &str) -> Result<Vec<u8>> {
    let bytes = BASE64_STANDARD.decode(field(block, name)?);
    bytes.with_context(|| format!("a content block's `{name}` is not base64"))
}

/// A file's path as the tools take it, with the lines that are selected. Any other address stays as it is.
fn name_of(uri: &str, folder: &Path) -> String {
    let Ok(url) = Url::parse(uri) else {
        return uri.to_owned();
    };
    let Ok(path) = url.to_file_path() else {
        return uri.to_owned();
    };
    if url.scheme() != "file" {
        return uri.to_owned();
    }
    let name = path.strip_prefix(folder).unwrap_or(&path).display();
    match url.fragment() {
        Some(lines) => format!("{name} ({lines})"),
        None => name.to_string(),
    }
}
