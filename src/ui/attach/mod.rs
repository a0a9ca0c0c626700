//! Turns what `-f` and `@` name, and piped input, into parts of a question.
//!
//! Attachments are read once, and may then go with many questions, as with each row of a batch.

mod folder;
mod table;

use std::fs::File;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use encoding_rs::Encoding;
use reqwest::Url;
use table::LargeTable;

use crate::agent::Agent;
use crate::config::Settings;
use crate::documents::download::{self, Fetched};
use crate::documents::{self, Document};
use crate::session::Session;
use crate::setup;
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::message::Image;
use crate::util::net::Http;
use crate::util::text;
use crate::workspace::real_path;

const LARGEST_IMAGE_MB: usize = 20;

#[derive(Default)]
pub struct Attachments {
    files: Vec<Attached>,
    images: Vec<Image>,
}

struct Attached {
    /// As the user named it.
    label: String,
    text: String,
    table: Option<LargeTable>,
}

impl Attachments {
    /// Reads files, folders and URLs. Paths are taken from the working folder.
    pub async fn read(
        names: &[impl AsRef<Path>],
        settings: &Settings,
        cx: &Context,
    ) -> Result<Self> {
        let mut all = Self::default();
        let encoding = settings.options.encoding;
        for name in names {
            let label = name.as_ref().to_string_lossy().into_owned();
            if label.starts_with("http://") || label.starts_with("https://") {
                let added = Box::pin(all.add_url(&label, encoding, cx)).await;
                added.with_context(|| format!("cannot read {label}"))?;
                continue;
            }
            let path = settings.folder.join(name);
            let mut workspace = None;
            if path.is_dir() {
                workspace = Some(setup::scope_config(settings, &settings.folder)?.workspace);
            }
            let cx = cx.clone();
            // On a thread, so that Ctrl-C works while a large file is read.
            let read = move || -> Result<Self> {
                let Some(workspace) = workspace else {
                    all.add_file(&path, &label, encoding, &cx)?;
                    return Ok(all);
                };
                let listing = folder::list(&path, &label, &workspace)?;
                all.add_folder(listing, &label, encoding, &cx)?;
                Ok(all)
            };
            all = tokio::task::spawn_blocking(read).await??;
        }
        Ok(all)
    }

    /// Adds them to a question that `agent` is about to be asked in `session`.
    pub fn add_to(&self, input: &mut Input, agent: &Agent, session: &mut Session, cx: &Context) {
        let mut parts = Vec::new();
        for Attached { label, text, table } in &self.files {
            let mut sample = None;
            if let Some(table) = table {
                sample = table.sample(label, text, agent, session, cx);
            }
            let text = sample.as_ref().unwrap_or(text).trim_end();
            parts.push(tagged(label, text));
        }
        input.append(Input {
            material: parts.join("\n\n"),
            images: self.images.clone(),
            ..Input::default()
        });
    }

    /// Changes whenever their content does. `None` if nothing is attached.
    pub fn fingerprint(&self) -> Option<String> {
        let texts = self.files.iter().map(|file| &*file.text);
        let images = self.images.iter().map(|image| &*image.data);
        let parts: Vec<String> = texts.chain(images).map(text::fingerprint).collect();
        if parts.is_empty() {
            return None;
        }
        Some(text::fingerprint(parts.concat()))
    }

    fn add_file(
        &mut self,
        path: &Path,
        label: &str,
        encoding: Option<&'static Encoding>,
        cx: &Context,
    ) -> Result<()> {
        let file = File::open(path).with_context(|| format!("cannot read {label}"))?;
        let bytes = documents::read_bytes(file, label)?;
        match image_of(&bytes, label)? {
            Some(image) => self.images.push(image),
            None => self.add_document(
                documents::read(bytes, label, encoding)?,
                label,
                Some(path),
                cx,
            ),
        }
        Ok(())
    }

    /// One file that cannot be read does not spoil the folder, but both the user and the model hear of it.
    fn add_folder(
        &mut self,
        listing: folder::Listing,
        label: &str,
        encoding: Option<&'static Encoding>,
        cx: &Context,
    ) -> Result<()> {
        let mut left_out = listing.left_out;
        let before = self.files.len();
        let mut size = 0;
        for (path, name) in listing.files {
            match folder::read(&path, &name, encoding) {
                Ok(Some(document)) => {
                    size += document.text.len();
                    folder::check_size(size, label)?;
                    self.add_document(document, &name, Some(&path), cx);
                }
                Ok(None) => left_out.push(format!("{name} (not text)")),
                Err(error) => {
                    cx.warn(&format!("left out: {error:#}"));
                    left_out.push(format!("{name} (cannot be read)"));
                }
            }
        }
        ensure!(
            self.files.len() > before,
            "{label} holds no text or documents, beside what .gitignore names; attach pictures one by one"
        );
        if !left_out.is_empty() {
            let list = left_out.join(", ");
            let files = text::count(left_out.len(), "file");
            cx.warn(&format!(
                "left out {files} of {label}: {}",
                text::one_line(&list, 200)
            ));
            self.files.push(Attached {
                label: label.to_owned(),
                text: format!(
                    "[Left out {files} of this folder: {}]",
                    text::one_line(&list, 2_000)
                ),
                table: None,
            });
        }
        Ok(())
    }

    async fn add_url(
        &mut self,
        label: &str,
        encoding: Option<&'static Encoding>,
        cx: &Context,
    ) -> Result<()> {
        let first = Url::parse(label)?;
        // The user named this server, and not the private places to which it may point.
        let permit = |url: Url, is_private: bool| {
            let allowed = !is_private || url.origin() == first.origin();
            async move {
                ensure!(
                    allowed,
                    "it redirects to the private address {url}; attach that if you mean it"
                );
                Ok(())
            }
        };
        match download::fetch(&Http::default(), &first, encoding, permit).await? {
            Fetched::Image(image) => self.images.push(image),
            Fetched::Document(document) => self.add_document(document, label, None, cx),
        }
        Ok(())
    }

    fn add_document(
        &mut self,
        mut document: Document,
        label: &str,
        path: Option<&Path>,
        cx: &Context,
    ) {
        for warning in &document.warnings {
            cx.warn(warning);
        }
        let table = LargeTable::of(&mut document, label, path.map(real_path));
        self.files.push(Attached {
            label: label.to_owned(),
            text: document.text,
            table,
        });
    }
}

fn image_of(bytes: &[u8], name: &str) -> Result<Option<Image>> {
    let image = Image::from_bytes(bytes);
    ensure!(
        image.is_none() || bytes.len() <= LARGEST_IMAGE_MB << 20,
        "{name} is over the limit of {LARGEST_IMAGE_MB} MB for an image"
    );
    Ok(image)
}

/// Adds what came on standard input: text, a document or an image.
pub fn add_piped(
    input: &mut Input,
    bytes: Vec<u8>,
    encoding: Option<&'static Encoding>,
    cx: &Context,
) -> Result<()> {
    input.append(part_of(bytes, None, encoding, &|text| cx.warn(text))?);
    Ok(())
}

/// Adds content that has no path, as an editor sends it. `label` names it for the model.
pub fn add_bytes(
    input: &mut Input,
    bytes: Vec<u8>,
    label: Option<&str>,
    warn: &dyn Fn(&str),
) -> Result<()> {
    input.append(part_of(bytes, label, None, warn)?);
    Ok(())
}

fn part_of(
    bytes: Vec<u8>,
    label: Option<&str>,
    encoding: Option<&'static Encoding>,
    warn: &dyn Fn(&str),
) -> Result<Input> {
    let name = label.unwrap_or("standard input");
    let mut part = Input::default();
    if let Some(image) = image_of(&bytes, name)? {
        part.images.push(image);
        return Ok(part);
    }
    let document = documents::read(bytes, name, encoding)?;
    for warning in &document.warnings {
        warn(warning);
    }
    part.material = document.text;
    part.material.truncate(part.material.trim_end().len());
    if let Some(label) = label {
        part.material = tagged(label, &part.material);
    }
    Ok(part)
}

fn tagged(label: &str, text: &str) -> String {
    format!("<file path={label:?}>\n{text}\n</file>")
}
