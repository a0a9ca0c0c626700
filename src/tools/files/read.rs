//! `read_file`: a page of a file of any size, in bounded memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{path_of, regular_file, version};
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{number, parameters};
use crate::types::effect::Effect;
use crate::types::message::Image;
use crate::types::model::ToolSpec;
use crate::workspace::real_path;

const LARGEST_IMAGE: u64 = 10 << 20;
/// Up to this size, reading takes less time than handing the work to another thread.
const SMALL_FILE: u64 = 1 << 20;

const NOT_UTF_8: &str = "\n[This is not UTF-8, so characters were lost. Convert it with a command, such as iconv -f gb18030]";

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
        let meta = regular_file(&path, cx)?;
        let file = File::open(&path)
            .with_context(|| format!("cannot open {}", cx.workspace().relative(&path).display()))?;
        let page = Page {
            first_line: number(arguments, "offset").unwrap_or(1).max(1),
            skip_bytes: number(arguments, "skip_bytes").unwrap_or(0),
            lines: number(arguments, "limit")
                .filter(|limit| *limit > 0)
                .unwrap_or(usize::MAX),
            bytes: cx.result_limit,
        };
        let size = meta.len();
        let read = move || page.read(file, size);
        let output = if size <= SMALL_FILE {
            read()?
        } else {
            tokio::task::spawn_blocking(read).await??
        };
        cx.scope.journal.note_seen(&path, version(&meta));
        Ok(output)
    }
}

struct Page {
    first_line: usize,
    /// Of the first line. The model hears of it only when a line is longer than a page.
    skip_bytes: usize,
    lines: usize,
    bytes: usize,
}

impl Page {
    fn read(self, file: File, size: u64) -> Result<Output> {
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        let mut reader = BufReader::with_capacity(size.clamp(1_024, 65_536) as usize, decoded);
        let mut bytes = Vec::new();
        if self.first_line == 1 {
            reader.by_ref().take(8_192).read_to_end(&mut bytes)?;
            if Image::from_bytes(&bytes).is_some() {
                ensure!(
                    size <= LARGEST_IMAGE,
                    "the image is over {} MB",
                    LARGEST_IMAGE >> 20
                );
                reader.read_to_end(&mut bytes)?;
                return Ok(Output {
                    text: format!("An image of {size} bytes."),
                    images: Image::from_bytes(&bytes).into_iter().collect(),
                    keep: false,
                });
            }
        }
        let mut reader = BufReader::with_capacity(reader.capacity(), bytes.chain(reader));
        let skipped = skip_lines(&mut reader, self.first_line - 1)?;
        std::io::copy(
            &mut reader.by_ref().take(self.skip_bytes as u64),
            &mut std::io::sink(),
        )?;
        let mut bytes = Vec::new();
        reader.take(self.bytes as u64 + 1).read_to_end(&mut bytes)?;
        match () {
            () if bytes.contains(&0) => bail!("this is a binary file of {size} bytes, not text"),
            () if bytes.is_empty() && self.first_line > 1 => {
                bail!("the file ends at line {}", skipped + 1)
            }
            () if bytes.is_empty() => Ok("(the file is empty)".to_owned().into()),
            () if str::from_utf8(&bytes).is_err_and(|error| error.error_len().is_some()) => {
                Ok((self.cut(&bytes, size) + NOT_UTF_8).into())
            }
            () => Ok(self.cut(&bytes, size).into()),
        }
    }

    fn cut(&self, bytes: &[u8], size: u64) -> String {
        let ends = memchr::memchr_iter(b'\n', bytes)
            .take(self.lines)
            .enumerate()
            .last();
        let (end, next) = match ends {
            _ if bytes.len() <= self.bytes
                && ends.is_none_or(|(index, end)| {
                    index + 1 < self.lines || end + 1 == bytes.len()
                }) =>
            {
                return String::from_utf8_lossy(bytes).into_owned();
            }
            Some((index, end)) => (end, format!("offset={}", self.first_line + index + 1)),
            None => {
                // After a whole word if there is one near: half a key would not be recognised as a secret.
                let near = self.bytes - 300..=self.bytes;
                let between_words = near.clone().rfind(|at| {
                    bytes[*at].is_ascii()
                        && !bytes[*at].is_ascii_alphanumeric()
                        && !b"-_".contains(&bytes[*at])
                });
                let end = between_words
                    .or(near.clone().rfind(|at| bytes[*at] & 0xc0 != 0x80))
                    .unwrap_or(self.bytes);
                (
                    end,
                    format!(
                        "offset={} and skip_bytes={}",
                        self.first_line,
                        self.skip_bytes + end
                    ),
                )
            }
        };
        format!(
            "{}\n[The file has {size} bytes. For more, call again with {next}]",
            String::from_utf8_lossy(&bytes[..end])
        )
    }
}

/// Returns how many lines there were to skip.
fn skip_lines(reader: &mut impl BufRead, lines: usize) -> Result<usize> {
    let mut skipped = 0;
    while skipped < lines {
        let block = reader.fill_buf()?;
        if block.is_empty() {
            break;
        }
        let found = memchr::memchr_iter(b'\n', block).count();
        let last = (found >= lines - skipped)
            .then(|| memchr::memchr_iter(b'\n', block).nth(lines - skipped - 1))
            .flatten();
        let used = last.map_or(block.len(), |end| end + 1);
        skipped += found.min(lines - skipped);
        reader.consume(used);
    }
    Ok(skipped)
}
