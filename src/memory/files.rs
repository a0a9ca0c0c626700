//! Documents in memory. Each is stored as passages, with what it takes to notice a change and read it again.

use std::fs::File;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;

use super::store::{Added, Source};
use super::{Memory, passages};
use crate::documents::{self, Document};
use crate::secrets;
use crate::types::model::{Delta, Sink};
use crate::workspace::real_path;

/// The text of a file of any kind. One that cannot be read whole is refused, since its gaps would last.
pub fn read(path: &Path, encoding: Option<&'static Encoding>) -> Result<Document> {
    let name = path.display().to_string();
    ensure!(
        !secrets::is_secret_file(path),
        "{name} holds secrets, and secrets are never stored"
    );
    ensure!(
        path.is_file() || !path.exists(),
        "{name} is not a file; name the files in it"
    );
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let document = documents::read(documents::read_bytes(file, &name)?, &name, encoding)?;
    if document.lossy {
        bail!("{}; nothing of it was stored", document.warnings.join("; "));
    }
    Ok(document)
}

/// Differs whenever the file has been written. `None` if it is gone.
fn version_of(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    let modified = metadata
        .modified()
        .ok()?
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    Some(format!("{}:{}", metadata.len(), modified.as_nanos()))
}

impl Memory {
    /// Stores the file at this real path, without its secrets, in the place of its earlier passages.
    pub async fn add_document(
        &self,
        path: &Path,
        encoding: Option<&'static Encoding>,
        here_only: bool,
        sink: Sink<'_>,
    ) -> Result<Vec<Added>> {
        // Taken first, so that a write during the reading shows as a change.
        let version = version_of(path).unwrap_or_default();
        let owned_path = path.to_owned();
        let document = tokio::task::spawn_blocking(move || read(&owned_path, encoding)).await??;
        for warning in &document.warnings {
            sink(Delta::Warning(warning));
        }
        let source = Source {
            path: path.to_string_lossy().into_owned(),
            here_only,
            version,
            encoding: encoding.map(|encoding| encoding.name().to_owned()),
        };
        let passages = passages::split(&self.secrets.scrub(&document.text));
        let added = self.with(|store| store.replace_document(&source, &passages))?;
        self.embed_or_say_why_not(sink).await;
        Ok(added)
    }

    /// Returns how many passages it had.
    pub fn remove_document(&self, path: &Path) -> Result<usize> {
        self.with(|store| store.remove_document(&path.to_string_lossy()))
    }

    pub(super) async fn read_changed_documents(&self, sink: Sink<'_>) -> Result<()> {
        for source in self.with(|store| store.documents())? {
            let path = Path::new(&source.path);
            // People add a download and then delete it, so a file that is gone keeps its passages.
            if version_of(path).is_none_or(|version| version == source.version) {
                continue;
            }
            log::debug!("{} has changed, so memory reads it again", source.path);
            if let Err(error) = self.read_again(&source, sink).await {
                sink(Delta::Warning(&format!(
                    "{} has changed, but memory still has its old text, until `agent memory add -f` or `rm`: {error:#}",
                    source.path
                )));
            }
        }
        Ok(())
    }

    async fn read_again(&self, source: &Source, sink: Sink<'_>) -> Result<Vec<Added>> {
        let path = Path::new(&source.path);
        // The user chose this file, and not whatever a `git pull` has since made it point to.
        ensure!(real_path(path) == path, "it is now a link");
        let encoding = source
            .encoding
            .as_ref()
            .and_then(|name| Encoding::for_label(name.as_bytes()));
        self.add_document(path, encoding, source.here_only, sink)
            .await
    }
}
