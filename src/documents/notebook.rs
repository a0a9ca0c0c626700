//! A Jupyter notebook as its cells and their printed output, without the pictures that make up most of the file.

use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;

use super::document::Document;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[A-Za-z]").unwrap());
static INLINE_PICTURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"data:image/[a-z+]+;base64,[A-Za-z0-9+/=]+").unwrap());

pub fn read(bytes: &[u8]) -> Result<Document> {
    let notebook: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0)
        .context("it is a broken notebook")?;
    // Notebooks of version 3 keep their cells one level down, and name some keys differently.
    let cells = notebook["cells"].as_array();
    let cells = cells.or(notebook["worksheets"][0]["cells"].as_array());
    let mut text = String::new();
    for (number, cell) in (1..).zip(cells.context("it is a notebook with no `cells`")?) {
        let kind = cell["cell_type"].as_str().unwrap_or("raw");
        let source = joined(&cell["source"]) + &joined(&cell["input"]);
        let source = INLINE_PICTURE.replace_all(&source, "(a picture)");
        let _ = writeln!(text, "[Cell {number}, {kind}]\n{}", source.trim_end());
        for output in cell["outputs"].as_array().into_iter().flatten() {
            let _ = writeln!(text, "[Output]\n{}", output_text(output).trim_end());
        }
        text.push('\n');
    }
    Ok(Document::of_text(text))
}

/// A notebook keeps text either whole or as a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn output_text(output: &Value) -> String {
    if let Some(traceback) = output["traceback"].as_array() {
        let lines: Vec<&str> = traceback.iter().filter_map(Value::as_str).collect();
        let error = format!(
            "{}: {}",
            joined(&output["ename"]),
            joined(&output["evalue"])
        );
        return format!("{error}\n{}", COLOUR.replace_all(&lines.join("\n"), ""));
    }
    let Some(forms) = output["data"].as_object() else {
        return COLOUR
            .replace_all(&joined(&output["text"]), "")
            .into_owned();
    };
    if forms.keys().any(|kind| kind.starts_with("image/")) {
        return "(a picture, left out)".to_owned();
    }
    match forms.get("text/markdown").or(forms.get("text/plain")) {
        Some(text) => joined(text),
        None => "(not text, left out)".to_owned(),
    }
}
