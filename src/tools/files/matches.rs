//! The matching lines of one file, with their secrets masked.
//!
//! A line by itself may not show that it is a secret: one of a private key does not. So the searcher also hands
//! over the lines around each match, which are scanned with it and never shown.

use std::io;
use std::ops::Range;
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};

use super::encoding;
use crate::secrets::Masks;
use crate::util::text;

/// From any line of a key of up to twice this many, one of its two markers is in reach.
pub const CONTEXT_LINES: usize = 64;
/// Of a longer line, the part where the match is.
const LONGEST_SHOWN: usize = 300;
/// A block is scanned once it has this size, so that memory stays bounded.
const LARGEST_BLOCK: usize = 1 << 20;

pub struct Matches<'a> {
    shown: &'a Path,
    matcher: &'a RegexMatcher,
    masks: &'a Masks,
    /// How many more bytes are wanted.
    room: usize,
    /// Lines that follow each other in the file, and the number and place of each that matches.
    block: String,
    in_block: Vec<(u64, Range<usize>)>,
    lines: String,
    pub saw_nul: bool,
}

impl<'a> Matches<'a> {
    pub fn new(shown: &'a Path, matcher: &'a RegexMatcher, masks: &'a Masks, room: usize) -> Self {
        Self {
            shown,
            matcher,
            masks,
            room,
            block: String::new(),
            in_block: Vec::new(),
            lines: String::new(),
            saw_nul: false,
        }
    }

    pub fn into_lines(mut self) -> String {
        self.end_block();
        self.lines
    }

    fn end_block(&mut self) {
        if !self.in_block.is_empty() {
            let secrets = self.masks.find(&self.block);
            for (number, line) in std::mem::take(&mut self.in_block) {
                let masked = self.masks.mask_part(&self.block, &secrets, line);
                let excerpt = self.excerpt(&encoding::without_holes(masked.trim_end()));
                self.lines += &format!("{}:{number}: {excerpt}\n", self.shown.display());
            }
        }
        self.block.clear();
    }

    fn excerpt(&self, line: &str) -> String {
        if line.len() <= LONGEST_SHOWN {
            return line.to_owned();
        }
        let start = match self.matcher.find(line.as_bytes()) {
            Ok(Some(found)) => found.start(),
            _ => 0,
        };
        let from = line.floor_char_boundary(start.saturating_sub(LONGEST_SHOWN / 3));
        format!("…{}…", text::head(&line[from..], LONGEST_SHOWN))
    }
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let start = self.block.len();
        self.block += &String::from_utf8_lossy(found.bytes());
        self.in_block.push((
            found.line_number().unwrap_or_default(),
            start..self.block.len(),
        ));
        if self.block.len() > LARGEST_BLOCK {
            self.end_block();
        }
        // The least that the lines in the block will take.
        let waiting = self.in_block.len() * (self.shown.as_os_str().len() + ":1: \n".len());
        Ok(self.lines.len() + waiting <= self.room)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        // The lines of a key, and those that name a password, are short.
        let line = context.bytes();
        self.block += &String::from_utf8_lossy(&line[line.len().saturating_sub(1_000)..]);
        Ok(true)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.end_block();
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.saw_nul = true;
        Ok(false)
    }
}
