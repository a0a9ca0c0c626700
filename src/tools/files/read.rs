//! `read_file`: a page of a text, or an image.

use std::fs::File;
use std::io::{BufReader, Read};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::{Value, json};

use super::encoding;
use super::page::{Page, Position, Request};
use super::paths::{path_of, regular_file};
use crate::documents;
use crate::sys;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{number, parameters};
use crate::types::effect::Effect;
use crate::types::message::Image;
use crate::types::model::ToolSpec;
use crate::workspace::real_path;

const LARGEST_IMAGE: u64 = 10 << 20;
/// Up to this size, reading takes less time than handing the work to another thread.
const SMALL_FILE: u64 = 1 << 20;
/// How much of its start shows what kind a file is.
const START: u64 = 8 << 10;

pub struct ReadFile;

#[async_trait]
impl Tool for ReadFile {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"path": "string", "offset": "integer", "limit": "integer"});
        ToolSpec::new(
            "read_file",
            "Read a file. Optionally `limit` lines from line `offset`.",
            parameters(properties, &["path"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        Ok(Effect::Read(path_of(arguments, cx)))
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let path = real_path(&path_of(arguments, cx));
        let name = cx.workspace().relative(&path).display().to_string();
        // Commands have a /tmp of their own, which this process cannot reach by path.
        let mut file = match cx.scope.sandbox.open_temporary(&path) {
            Some(file) => file,
            None => {
                regular_file(&path, cx)?;
                File::open(&path).with_context(|| format!("cannot open {name}"))?
            }
        };
        let metadata = file.metadata()?;
        let mut start = Vec::new();
        file.by_ref().take(START).read_to_end(&mut start)?;

        let reading = Reading {
            is_document: documents::is_document(&name, &start) && arguments["raw"] != true,
            name,
            size: metadata.len(),
            encoding: encoding::named(arguments)?,
            request: page_request(arguments, cx),
            cx: cx.clone(),
        };
        let output = if reading.size <= SMALL_FILE && !reading.is_document {
            reading.read(&start, file)?
        } else {
            tokio::task::spawn_blocking(move || reading.read(&start, file)).await??
        };
        cx.scope
            .journal
            .note_seen(&path, sys::files::version(&metadata));
        Ok(output)
    }
}

fn page_request(arguments: &Value, cx: &CallContext) -> Request {
    Request {
        start: Position {
            line: number(arguments, "offset").unwrap_or(1).max(1),
            byte: number(arguments, "skip_bytes").unwrap_or(0),
        },
        most_lines: match number(arguments, "limit") {
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        },
        most_bytes: cx.result_limit,
    }
}

struct Reading {
    name: String,
    size: u64,
    /// A PDF, a Word or Excel file, or a notebook, whose text has to be extracted.
    is_document: bool,
    encoding: Option<&'static Encoding>,
    request: Request,
    cx: CallContext,
}

impl Reading {
    fn read(&self, start: &[u8], rest: File) -> Result<Output> {
        let content = start.chain(rest);
        if Image::from_bytes(start).is_some() {
            return self.image(content);
        }
        if self.is_document {
            return Ok(self.document(content)?.into());
        }
        let is_utf16 = Encoding::for_bom(start).is_some()
            || self
                .encoding
                .is_some_and(|named| !named.is_ascii_compatible());
        ensure!(
            is_utf16 || !encoding::is_binary(start),
            "this is a binary file of {} bytes, not text",
            self.size
        );
        if start.is_empty() {
            return Ok("(the file is empty)".to_owned().into());
        }
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(content);
        let capacity = self.size.clamp(1 << 10, 256 << 10) as usize;
        let page = self.request.read(
            BufReader::with_capacity(capacity, decoded),
            &self.cx.scope.masks,
        )?;
        Ok(with_notes(page, self.size).into())
    }

    fn image(&self, mut content: impl Read) -> Result<Output> {
        ensure!(
            self.size <= LARGEST_IMAGE,
            "the image is over {} MB",
            LARGEST_IMAGE >> 20
        );
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        Ok(Output {
            text: format!("An image of {} bytes.", self.size),
            images: Image::from_bytes(&bytes).into_iter().collect(),
            keep: false,
        })
    }

    fn document(&self, content: impl Read) -> Result<String> {
        let bytes = documents::read_bytes(content, &self.name)?;
        let document = documents::read(bytes, &self.name, None)?;
        let page = self
            .request
            .read(document.text.as_bytes(), &self.cx.scope.masks)?;
        let mut text = with_notes(page, document.text.len() as u64);
        for warning in &document.warnings {
            self.cx.warn(warning);
            text += &format!("\n[{warning}]");
        }
        if self.name.ends_with(".ipynb") && self.request.start.line == 1 {
            text += "\n[To edit it, read its JSON with raw=true]";
        }
        Ok(text)
    }
}

/// The page, and then what the model needs to know to read on.
fn with_notes(page: Page, size: u64) -> String {
    let mut text = encoding::without_holes(&page.text);
    let mut notes = Vec::new();
    if let Some(Position { line, byte }) = page.next {
        let within_line = if byte > 0 {
            format!(" and skip_bytes={byte}")
        } else {
            String::new()
        };
        notes.push(format!(
            "The file has {size} bytes. For more, call again with offset={line}{within_line}"
        ));
    }
    if page.is_lossy {
        notes.push(format!(
            "This is not UTF-8, so characters were lost; {}",
            encoding::NAME_IT
        ));
    }
    for note in notes {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text += &format!("[{note}]");
    }
    text
}
