//! Text that arrives in pieces: an answer, or the model's reasoning.

use anstyle::Style;

use super::markdown::Renderer;
use super::style::{self, Paint};
use super::wrap;
use crate::util::text;

const PREVIEW_BYTES: usize = 4_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Markdown,
    /// An answer as the model wrote it.
    Verbatim,
    Reasoning,
}

pub struct Stream {
    pub form: Form,
    paint: Paint,
    width: usize,
    markdown: Renderer,
    /// The line that has not ended yet, unless the form is Markdown.
    line: String,
}

impl Stream {
    pub fn new(form: Form, paint: Paint, width: usize) -> Self {
        Self {
            form,
            paint,
            width,
            markdown: Renderer::new(paint, width),
            line: String::new(),
        }
    }

    pub fn set_width(&mut self, width: usize) {
        self.width = width;
        self.markdown.width = width;
    }

    /// The lines that `piece` makes final.
    pub fn push(&mut self, piece: &str) -> String {
        if self.form == Form::Markdown {
            return self.markdown.push(piece);
        }
        let mut out = String::new();
        for part in piece.split_inclusive('\n') {
            self.line += part;
            if part.ends_with('\n') {
                out += &self.finish();
            }
        }
        out
    }

    /// All that is left.
    pub fn finish(&mut self) -> String {
        let line = std::mem::take(&mut self.line);
        self.markdown.finish() + &self.shown(&line)
    }

    /// What is not final yet.
    pub fn preview(&self) -> String {
        self.markdown.preview() + &self.shown(text::tail(&self.line, PREVIEW_BYTES))
    }

    fn shown(&self, line: &str) -> String {
        const REASONING: Style = style::DIM.italic();
        if line.is_empty() {
            return String::new();
        }
        let line = text::printable(line.trim_end_matches(['\r', '\n'])).into_owned();
        if self.form == Form::Verbatim {
            return line + "\n";
        }
        wrap::rows(&[(REASONING, line)], self.width, self.paint).join("\n") + "\n"
    }
}
