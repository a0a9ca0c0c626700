//! The zip file that a docx or an xlsx is, with a bound on what it unpacks to.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::document::{BROKEN, LOCKED};

const LARGEST_UNPACKED_MB: u64 = 512;

pub struct Package<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).context(BROKEN)?;
        let mut unpacked = 0_u64;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).context(BROKEN)?;
            ensure!(!entry.encrypted(), LOCKED);
            unpacked = unpacked.saturating_add(entry.size());
        }
        // A file that lies about its sizes meets the worker's limits instead.
        ensure!(
            unpacked <= LARGEST_UNPACKED_MB << 20,
            "it unpacks to {} MB, over the limit of {LARGEST_UNPACKED_MB} MB; split it",
            unpacked >> 20
        );
        Ok(Self(archive))
    }

    /// The path of the document's body, or nothing if this is no Office file.
    pub fn main_part(&mut self) -> Result<String> {
        let links = self.links("_rels/.rels")?;
        if let Some(link) = links.iter().find(|link| link.kind == "officeDocument") {
            return Ok(link.target.trim_start_matches('/').to_owned());
        }
        let usual = ["word/document.xml", "xl/workbook.xml"];
        let found = usual
            .iter()
            .find(|path| self.0.index_for_name(path).is_some());
        Ok(found.map_or(String::new(), |path| path.to_string()))
    }

    /// One file of the package, if it is there.
    pub fn text(&mut self, path: &str) -> Result<Option<String>> {
        // Office ignores the letter case of these paths.
        let is_meant = |name: &[u8]| name.eq_ignore_ascii_case(path.as_bytes());
        let exact = self.0.index_for_name(path);
        let Some(index) = exact.or_else(|| self.0.file_names_raw().position(is_meant)) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        let entry = self.0.by_index(index).context(BROKEN)?;
        let mut bounded = entry.take(LARGEST_UNPACKED_MB << 20);
        bounded.read_to_end(&mut bytes).context(BROKEN)?;
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }

    /// What a `.rels` file lists.
    pub fn links(&mut self, path: &str) -> Result<Vec<Link>> {
        let Some(xml) = self.text(path)? else {
            return Ok(Vec::new());
        };
        let xml = roxmltree::Document::parse(&xml).context(BROKEN)?;
        let mut links = Vec::new();
        for node in xml.root_element().children() {
            let Some(kind) = node.attribute("Type") else {
                continue;
            };
            links.push(Link {
                id: node.attribute("Id").unwrap_or_default().to_owned(),
                kind: kind.rsplit('/').next().unwrap_or_default().to_owned(),
                target: node.attribute("Target").unwrap_or_default().to_owned(),
            });
        }
        Ok(links)
    }
}

/// From one file of a package to another, or to a URL.
pub struct Link {
    pub id: String,
    /// The last word of its type, such as `footnotes`.
    pub kind: String,
    pub target: String,
}
