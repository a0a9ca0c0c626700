//! A Word document as Markdown: its headings, numbered clauses, tables, notes and comments.
//! Tracked changes are read as if they were accepted.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use roxmltree::Node;

use super::document::{BROKEN, Document};
use super::numbering::{Numbering, attribute, child, value_of};
use super::package::{Link, Package};

/// More than Word allows in a row.
const MOST_COLUMNS: usize = 64;

pub fn read(package: &mut Package, main: &str) -> Result<Document> {
    let links = package.links(&format!("word/_rels/{}.rels", &main["word/".len()..]))?;
    let styles = package.text("word/styles.xml")?;
    let lists = package.text("word/numbering.xml")?;
    let mut reader = Reader {
        numbering: Numbering::new(styles.as_deref(), lists.as_deref()).context(BROKEN)?,
        links: &links,
        pictures: 0,
    };
    let body = package.text(main)?.context(BROKEN)?;
    let body = roxmltree::Document::parse(&body).context(BROKEN)?;
    let mut text = reader.text_of(body.root_element());
    let has_text = !text.replace(PICTURE, "").trim().is_empty();
    ensure!(
        has_text || reader.pictures == 0,
        "it holds only pictures, as if it were scanned; attach those as images"
    );
    let mut warnings = Vec::new();
    for link in &links {
        let kind = link.kind.as_str();
        if kind == "aFChunk" {
            warnings.push("a part that is embedded in another format is left out".to_owned());
        }
        if !["header", "footer", "footnotes", "endnotes", "comments"].contains(&kind) {
            continue;
        }
        let path = format!("word/{}", link.target.trim_start_matches("/word/"));
        let Some(xml) = package.text(&path)? else {
            continue;
        };
        let xml = roxmltree::Document::parse(&xml).context(BROKEN)?;
        reader.add_notes(kind, xml.root_element(), &mut text);
    }
    warnings.dedup();
    Ok(Document {
        warnings,
        ..Document::of_text(text)
    })
}

const PICTURE: &str = "[picture]";

struct Reader<'a> {
    numbering: Numbering,
    links: &'a [Link],
    pictures: usize,
}

impl Reader<'_> {
    /// Adds what stands outside the body, each under the label by which the body refers to it.
    fn add_notes(&mut self, kind: &str, root: Node, text: &mut String) {
        // The ids of links in these parts are not the body's.
        self.links = &[];
        let mut notes = Vec::new();
        if kind == "header" || kind == "footer" {
            notes.push((format!("page {kind}"), root));
        } else {
            for note in root.children().filter(Node::is_element) {
                let id = attribute(note, "id").unwrap_or_default();
                let mut label = format!("{} {id}", note.tag_name().name());
                if let Some(author) = attribute(note, "author") {
                    let _ = write!(label, ", by {author}");
                }
                notes.push((label, note));
            }
        }
        for (label, note) in notes {
            let content = self.text_of(note).replace(PICTURE, "");
            if !content.trim().is_empty() {
                let _ = write!(text, "\n[{label}] {}\n", content.trim());
            }
        }
    }

    fn text_of(&mut self, parent: Node) -> String {
        let mut text = String::new();
        self.add_children(parent, &mut text);
        text
    }

    fn add_children(&mut self, parent: Node, text: &mut String) {
        for node in parent.children().filter(Node::is_element) {
            self.add(node, text);
        }
    }

    fn add(&mut self, node: Node, text: &mut String) {
        match node.tag_name().name() {
            "t" => text.push_str(node.text().unwrap_or_default()),
            "tab" | "ptab" => text.push('\t'),
            "br" | "cr" => text.push('\n'),
            "noBreakHyphen" => text.push('-'),
            "sym" => text.push_str(symbol(node)),
            "p" => self.add_paragraph(node, text),
            "r" => self.add_run(node, text),
            "tbl" => self.add_table(node, text),
            "hyperlink" => self.add_link(node, text),
            "blip" | "imagedata" | "chart" => {
                self.pictures += 1;
                text.push_str(PICTURE);
            }
            name @ ("footnoteReference" | "endnoteReference" | "commentReference") => {
                let id = attribute(node, "id").unwrap_or_default();
                let _ = write!(text, "[{} {id}]", name.trim_end_matches("Reference"));
            }
            // The parts of a formula would run together: one half would read as 12.
            "den" => self.add_wrapped("/(", node, ")", text),
            "num" => self.add_wrapped("(", node, ")", text),
            "sup" => self.add_wrapped("^(", node, ")", text),
            "sub" => self.add_wrapped("_(", node, ")", text),
            "rad" => self.add_wrapped("√(", node, ")", text),
            // Deleted text, a second copy for older programs, and formatting.
            "del" | "moveFrom" | "Fallback" | "pPr" | "rPr" | "sdtPr" | "rt" => {}
            _ => self.add_children(node, text),
        }
    }

    fn add_wrapped(&mut self, before: &str, node: Node, after: &str, text: &mut String) {
        let inside = self.text_of(node);
        if !inside.is_empty() {
            text.extend([before, &inside, after]);
        }
    }

    /// Formatting is dropped, except where it changes what the text says.
    fn add_run(&mut self, run: Node, text: &mut String) {
        let Some(format) = child(run, "rPr") else {
            return self.add_children(run, text);
        };
        let is_on = |name: &str| {
            child(format, name).is_some() && !matches!(value_of(format, name), Some("0" | "false"))
        };
        let after_digit = text.ends_with(|c: char| c.is_ascii_digit());
        if is_on("strike") || is_on("dstrike") {
            self.add_wrapped("~~", run, "~~", text);
        } else if after_digit && value_of(format, "vertAlign") == Some("superscript") {
            self.add_wrapped("^", run, "", text);
        } else {
            self.add_children(run, text);
        }
    }

    fn add_paragraph(&mut self, paragraph: Node, text: &mut String) {
        let content = self.text_of(paragraph);
        let format = child(paragraph, "pPr");
        let mark = format.and_then(|format| child(format, "rPr"));
        let was_deleted = mark.is_some_and(|mark| child(mark, "del").is_some());
        if was_deleted && content.is_empty() {
            return;
        }
        // An empty paragraph uses up its number too.
        let prefix = self.numbering.prefix(format);
        if content.trim().is_empty() {
            return;
        }
        // A text box's paragraphs lie inside another.
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let _ = writeln!(text, "{prefix}{}", content.trim_end());
    }

    fn add_link(&mut self, node: Node, text: &mut String) {
        let words = self.text_of(node);
        let id = attribute(node, "id");
        match self.links.iter().find(|link| Some(&*link.id) == id) {
            Some(link) if link.target != words => {
                let _ = write!(text, "[{words}]({})", link.target);
            }
            _ => text.push_str(&words),
        }
    }

    fn add_table(&mut self, table: Node, text: &mut String) {
        text.push('\n');
        for (index, row) in parts_named(table, "tr").into_iter().enumerate() {
            let cells = self.cells_of(row);
            if !cells.is_empty() {
                let _ = writeln!(text, "| {} |", cells.join(" | "));
            }
            if index == 0 {
                let _ = writeln!(text, "|{}", " --- |".repeat(cells.len()));
            }
        }
        text.push('\n');
    }

    /// One for each column, so that a merged cell does not move the others.
    fn cells_of(&mut self, row: Node) -> Vec<String> {
        let number = |format: Option<Node>, name: &str| -> Option<usize> {
            let number: usize = value_of(format?, name)?.parse().ok()?;
            Some(number.min(MOST_COLUMNS))
        };
        let row_format = child(row, "trPr");
        if row_format.is_some_and(|format| child(format, "del").is_some()) {
            return Vec::new();
        }
        let mut cells = vec![String::new(); number(row_format, "gridBefore").unwrap_or(0)];
        for cell in parts_named(row, "tc") {
            let format = child(cell, "tcPr");
            let merge = format.and_then(|format| child(format, "vMerge"));
            if merge.is_some_and(|merge| attribute(merge, "val") != Some("restart")) {
                cells.push("(merged ↑)".to_owned());
            } else {
                let content = self.text_of(cell);
                cells.push(content.trim().replace('|', "\\|").replace('\n', "<br>"));
            }
            for _ in 1..number(format, "gridSpan").unwrap_or(1) {
                cells.push("(merged ←)".to_owned());
            }
        }
        cells
    }
}

/// A table's rows or a row's cells, which form controls may wrap.
fn parts_named<'a, 'i>(parent: Node<'a, 'i>, name: &str) -> Vec<Node<'a, 'i>> {
    let mut parts = Vec::new();
    for node in parent.children() {
        if node.tag_name().name() == name {
            parts.push(node);
        } else {
            parts.extend(parts_named(node, name));
        }
    }
    parts
}

/// Forms are ticked with characters of the Wingdings fonts.
fn symbol(node: Node) -> &'static str {
    let code = attribute(node, "char").and_then(|code| u16::from_str_radix(code, 16).ok());
    let font = attribute(node, "font").unwrap_or_default();
    match (font, code.unwrap_or(0) & 0xff) {
        ("Wingdings", 0xfe) | ("Wingdings 2", 0x52) => "☑",
        ("Wingdings", 0xfd) | ("Wingdings 2", 0x53 | 0x54) => "☒",
        ("Wingdings", 0xa8 | 0x6f) | ("Wingdings 2", 0xa3) => "☐",
        ("Wingdings", 0xfc) | ("Wingdings 2", 0x50) => "✓",
        _ => "[symbol]",
    }
}
