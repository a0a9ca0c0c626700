//! `search_files`, on ripgrep's libraries.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use ignore::DirEntry;
use serde_json::{Value, json};

use super::encoding;
use super::matches::{CONTEXT_LINES, Matches};
use super::paths::path_of;
use super::walk::{Skip, Visit, Walk};
use crate::secrets::Masks;
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{parameters, text};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

/// A longer line ends the search of its file.
const LINE_MEMORY: usize = 128 << 20;

pub struct SearchFiles;

#[async_trait]
impl Tool for SearchFiles {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"pattern": "string", "path": "string", "glob": "string"});
        ToolSpec::new(
            "search_files",
            "Search inside files by regex. Use to find text or code.",
            parameters(properties, &["pattern"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        Ok(Effect::Read(path_of(arguments, cx)))
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let pattern = text(arguments, "pattern")?;
        let matcher = RegexMatcherBuilder::new()
            .case_smart(true)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(pattern)
            .context("the pattern is not a valid regex; escape characters such as ( [ * with \\")?;
        let search = Search {
            matcher,
            is_ascii: pattern.is_ascii(),
            encoding: encoding::named(arguments)?,
            masks: cx.scope.masks.clone(),
            room: cx.result_limit,
        };
        let new_visitor = move || {
            let search = search.clone();
            let mut searcher = SearcherBuilder::new()
                .before_context(CONTEXT_LINES)
                .after_context(CONTEXT_LINES)
                .heap_limit(Some(LINE_MEMORY))
                .build();
            move |entry: &DirEntry, shown: &Path| search.visit(&mut searcher, entry, shown)
        };
        let walk = Walk::new(arguments, cx)?;
        Ok(walk.run(None, "No matches", new_visitor).await?.into())
    }
}

#[derive(Clone)]
struct Search {
    matcher: RegexMatcher,
    /// An ASCII pattern is found in GBK or Latin-1 as well as in UTF-8.
    is_ascii: bool,
    /// Of the files that are not UTF-8.
    encoding: Option<&'static Encoding>,
    masks: Arc<Masks>,
    room: usize,
}

impl Search {
    fn visit(&self, searcher: &mut Searcher, entry: &DirEntry, shown: &Path) -> Visit {
        if entry.path_is_symlink() {
            return skipped(Skip::Link);
        }
        if !entry.file_type().is_some_and(|kind| kind.is_file()) {
            return Visit::default();
        }
        self.search_file(searcher, entry.path(), shown)
            .unwrap_or_else(|error| {
                log::debug!("cannot search {}: {error}", shown.display());
                skipped(Skip::Unreadable)
            })
    }

    fn search_file(&self, searcher: &mut Searcher, path: &Path, shown: &Path) -> io::Result<Visit> {
        let mut matches = Matches::new(shown, &self.matcher, &self.masks, self.room);
        searcher.set_binary_detection(BinaryDetection::quit(0));
        searcher.search_path(&self.matcher, path, &mut matches)?;

        let has_nul = matches.saw_nul;
        if has_nul && is_binary(path)? {
            return Ok(skipped(Skip::Binary));
        }
        let encoding_matters = !self.is_ascii || self.encoding.is_some();
        let is_other_encoding = encoding_matters && !is_unicode(path)?;
        if has_nul || (is_other_encoding && self.encoding.is_some()) {
            let encoding = if is_other_encoding {
                self.encoding
            } else {
                None
            };
            let decoded = DecodeReaderBytesBuilder::new()
                .encoding(encoding)
                .build(File::open(path)?);
            matches = Matches::new(shown, &self.matcher, &self.masks, self.room);
            searcher.set_binary_detection(BinaryDetection::none());
            searcher.search_reader(&self.matcher, decoded, &mut matches)?;
        }
        let lines = matches.into_lines();
        let may_hide_a_match = is_other_encoding && self.encoding.is_none() && lines.is_empty();
        Ok(Visit {
            lines,
            skip: may_hide_a_match.then_some(Skip::NotUtf8),
        })
    }
}

fn skipped(skip: Skip) -> Visit {
    Visit {
        lines: String::new(),
        skip: Some(skip),
    }
}

fn is_binary(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(8 << 10).read_to_end(&mut start)?;
    Ok(encoding::is_binary(&start))
}

/// Whether the whole file is UTF-8, or has a byte order mark.
fn is_unicode(path: &Path) -> io::Result<bool> {
    let mut reader = BufReader::with_capacity(64 << 10, File::open(path)?);
    if Encoding::for_bom(reader.fill_buf()?).is_some() {
        return Ok(true);
    }
    let mut pending = Vec::new();
    while reader.by_ref().take(64 << 10).read_to_end(&mut pending)? > 0 {
        match str::from_utf8(&pending) {
            Ok(_) => pending.clear(),
            // The block ends inside a character.
            Err(error) if error.error_len().is_none() => drop(pending.drain(..error.valid_up_to())),
            Err(_) => return Ok(false),
        }
    }
    Ok(pending.is_empty())
}
