//! The text of a PDF, page by page. The library draws each page, and we note the glyphs in place of painting them.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::object::{self, Dict};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::{BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, SoftMask, TransformExt, interpret_page,
};

use super::document::{BROKEN, Document, LOCKED};
use super::pdf_layout::{Layout, Placed};

/// Glyphs are designed on a grid of this many units to the font's size.
const UNITS: f64 = 1_000.0;
/// A scanner's stamp or a page number is shorter than this.
const STAMP_CHARS: usize = 40;
const USE_OCR: &str = "run OCR on it first, as with ocrmypdf, or attach its pages as images";

/// Why a page's text is missing.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Scanned,
    NoCharacters,
    Broken,
}

impl Fault {
    fn words(self) -> &'static str {
        match self {
            Self::Scanned => "scanned or a picture, with no text to read",
            Self::NoCharacters => "in a font that does not say which characters it draws",
            Self::Broken => "broken",
        }
    }
}

pub fn read(bytes: Vec<u8>) -> Result<Document> {
    let end = &bytes[bytes.len().saturating_sub(1 << 16)..];
    // The library would recover some pages of half a download, and nobody would know of the rest.
    let is_whole = memchr::memmem::find(end, b"%EOF").is_some();
    ensure!(is_whole, "{BROKEN}: the PDF has no end");
    let pdf = match Pdf::new(bytes) {
        Ok(pdf) => pdf,
        Err(LoadPdfError::Decryption(_)) => bail!(LOCKED),
        Err(LoadPdfError::Invalid) => bail!(BROKEN),
    };
    ensure!(!pdf.pages().is_empty(), "{BROKEN}: the PDF has no pages");
    let cache = InterpreterCache::new();
    let mut document = Document::default();
    let mut faults = Vec::new();
    let mut has_text = false;
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        let (text, fault) = read_page(page, &cache);
        let _ = writeln!(document.text, "[Page {number}]");
        match fault {
            Some(fault) => {
                let _ = writeln!(document.text, "[This page is {}]", fault.words());
                faults.push((number, fault));
            }
            None => has_text |= !text.is_empty(),
        }
        let _ = writeln!(document.text, "{text}");
    }
    if !has_text {
        match faults.first() {
            Some((_, Fault::Broken)) => bail!(BROKEN),
            Some((_, fault)) => bail!("it is {}; {USE_OCR}", fault.words()),
            None => bail!("it has no text, as if it were scanned; {USE_OCR}"),
        }
    }
    for kind in [Fault::Scanned, Fault::NoCharacters, Fault::Broken] {
        let pages = faults.iter().filter(|(_, fault)| *fault == kind);
        let pages: Vec<String> = pages.map(|(number, _)| number.to_string()).collect();
        let list = crate::util::text::one_line(&pages.join(", "), 80);
        let words = kind.words();
        match pages.len() {
            0 => {}
            1 => document.warnings.push(format!("page {list} is {words}")),
            _ => document.warnings.push(format!("pages {list} are {words}")),
        }
    }
    Ok(document)
}

fn read_page<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> (String, Option<Fault>) {
    let (width, height) = page.render_dimensions();
    let area = Rect::new(0.0, 0.0, width.into(), height.into());
    let upright = page.initial_transform(true).to_kurbo();
    let settings = InterpreterSettings::default();
    let mut context = Context::new(upright, area, cache, page.xref(), settings);
    let mut reader = PageReader::default();
    interpret_page(page, &mut context, &mut reader);
    let text = reader.layout.into_text();
    let chars = text.chars().filter(|c| !c.is_whitespace()).count();
    if reader.unknown_glyphs * 2 > chars {
        return (String::new(), Some(Fault::NoCharacters));
    }
    let is_scan = chars < STAMP_CHARS && reader.picture_area > area.area() / 2.0;
    let fault = if reader.unknown_glyphs * 10 > chars {
        Some(Fault::NoCharacters)
    } else if is_scan || (chars == 0 && reader.picture_area > 0.0) {
        Some(Fault::Scanned)
    } else if page.raw().contains_key(b"Contents") && page.page_stream().is_none() {
        Some(Fault::Broken)
    } else {
        None
    };
    (text, fault)
}

#[derive(Default)]
struct PageReader {
    layout: Layout,
    unknown_glyphs: usize,
    picture_area: f64,
    /// For each marked section that is open, the text that it says its glyphs stand for, less what was used.
    actual_texts: Vec<Option<String>>,
}

impl PageReader {
    fn text_of(&mut self, glyph: &Glyph) -> String {
        if let Some(actual) = self.actual_texts.iter_mut().flatten().next() {
            return std::mem::take(actual);
        }
        match glyph.as_unicode() {
            Some(BfString::Char(c)) if !c.is_control() || c.is_whitespace() => c.to_string(),
            Some(BfString::String(text)) => text,
            _ => {
                self.unknown_glyphs += 1;
                '\u{fffd}'.to_string()
            }
        }
    }
}

impl Device<'_> for PageReader {
    fn draw_glyph_run(&mut self, run: &GlyphRun, props: DrawProps, _: &DrawMode) {
        let mut placed = Vec::with_capacity(run.glyphs().len());
        for glyph in run.glyphs() {
            let advance = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let transform = props.transform * glyph.transform();
            let start = transform * Point::ZERO;
            let along: Vec2 = transform * Point::new(UNITS, 0.0) - start;
            let up: Vec2 = transform * Point::new(0.0, UNITS) - start;
            placed.push(Placed {
                text: self.text_of(glyph),
                start,
                direction: along.normalize(),
                width: along.length() * advance.map_or(0.5, |units| f64::from(units) / UNITS),
                size: up.length(),
            });
        }
        self.layout.add_run(placed);
    }

    fn draw_image(&mut self, image: Image, props: ImageDrawProps) {
        let pixels = f64::from(image.width()) * f64::from(image.height());
        self.picture_area += props.transform.determinant().abs() * pixels;
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict>) {
        let actual = properties.and_then(|dict| dict.get::<object::String>(b"ActualText"));
        let decode = |text: object::String| {
            let (text, ..) = encoding_rs::WINDOWS_1252.decode(text.as_bytes());
            text.into_owned()
        };
        self.actual_texts.push(actual.map(decode));
    }

    fn end_marked_content(&mut self) {
        self.actual_texts.pop();
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps, _: &DrawMode) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_transparency_group(&mut self) {}
}
