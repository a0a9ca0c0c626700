//! Gets a model's files from Hugging Face, once: with progress, resumption and, for our defaults, pinned checksums.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::RANGE;
use reqwest::{StatusCode, Url};

use crate::config::Settings;
use crate::types::model::{Delta, Sink};
use crate::util::net::{self, Http};
use crate::util::{disk, text};

pub const CHAT_MODEL: &str = "ibm-granite/granite-4.0-350m";
pub const EMBEDDING_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

/// The commits that the checksums are of. A newer commit on the main branch would fail them.
const REVISIONS: &[(&str, &str)] = &[
    (CHAT_MODEL, "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"),
    (EMBEDDING_MODEL, "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"),
];

const SHA256: &[(&str, &str, &str)] = &[
    (
        CHAT_MODEL,
        "config.json",
        "089690e22b9eafadcdd385afa5b6f3ea2446674ff5398c71df23be059d7c795d",
    ),
    (
        CHAT_MODEL,
        "chat_template.jinja",
        "9524df67b77a7b25a2dfee898f75b316a157eb9d855b51e32aeac79d7c8a83ce",
    ),
    (
        CHAT_MODEL,
        "tokenizer.json",
        "e2bad66439538cb4d5a7580680932432ed9ece9d3b8577e675512bdf11599253",
    ),
    (
        CHAT_MODEL,
        "model.safetensors",
        "21bc1ccaf0eb6a8a503addd93cb7422df71129de0a641a5525e4a665813b6dfc",
    ),
    (
        EMBEDDING_MODEL,
        "config.json",
        "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
    ),
    (
        EMBEDDING_MODEL,
        "tokenizer.json",
        "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
    ),
    (
        EMBEDDING_MODEL,
        "model.safetensors",
        "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    ),
];

const TRIES: usize = 3;

#[derive(Clone)]
pub struct Hub {
    http: Http,
    endpoint: String,
    root: PathBuf,
    working_folder: PathBuf,
}

/// One model: a repository, or a folder of the user's.
#[derive(Clone)]
pub struct Source {
    hub: Hub,
    pub name: String,
    own_folder: Option<PathBuf>,
    /// Where downloads and what we derive from them are kept.
    pub store: PathBuf,
}

impl Hub {
    pub fn new(settings: &Settings, http: &Http) -> Self {
        let endpoint = settings
            .environment
            .get("HF_ENDPOINT")
            .unwrap_or("https://huggingface.co")
            .trim_end_matches('/')
            .into();
        Self {
            http: http.clone(),
            endpoint,
            root: settings.paths.data.join("models"),
            working_folder: settings.folder.clone(),
        }
    }

    /// With no `name`, `default` is a repository, whatever folders the workspace has.
    pub fn source(self, name: Option<String>, default: &str) -> Result<Source> {
        let name = name.unwrap_or_else(|| default.to_owned());
        let own_folder = if name == default {
            None
        } else {
            self.working_folder.join(&name).canonicalize().ok()
        };
        let store_name = match &own_folder {
            // New weights in the folder get a new store.
            Some(folder) => {
                let weights = folder.join("model.safetensors").metadata();
                let changed = weights.and_then(|meta| meta.modified()).ok();
                text::fingerprint(format!("{folder:?} {changed:?}"))
            }
            None if is_repository(&name) => name.replace('/', "--"),
            None => bail!("`{name}` is neither a folder nor a repository such as {default}"),
        };
        Ok(Source {
            store: self.root.join(store_name),
            hub: self,
            name,
            own_folder,
        })
    }
}

impl Source {
    pub fn path(&self, file: &str) -> PathBuf {
        self.own_folder.as_ref().unwrap_or(&self.store).join(file)
    }

    /// Removes a download that is no longer needed. The user's own files stay.
    pub fn discard(&self, file: &str) {
        let _ = std::fs::remove_file(self.store.join(file));
    }

    /// Removes what a run that was killed left half written.
    pub fn discard_drafts(&self) {
        let Ok(entries) = std::fs::read_dir(&self.store) else {
            return;
        };
        for entry in entries.flatten() {
            if entry.file_name().to_string_lossy().starts_with(disk::DRAFT) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Keeps other processes from downloading or converting the same files, until the handle is dropped.
    pub async fn lock(&self, sink: Sink<'_>) -> Result<File> {
        let handle = disk::open_private(&self.store.join("lock"), OpenOptions::new().append(true))
            .with_context(|| format!("cannot write in {}", self.store.display()))?;
        while matches!(handle.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            sink(Delta::Progress(
                "waiting for another run to fetch the model",
                0,
                None,
            ));
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(handle)
    }

    pub async fn fetch(&self, file: &str, sink: Sink<'_>) -> Result<PathBuf> {
        let path = self.path(file);
        if path.exists() {
            return Ok(path);
        }
        ensure!(self.own_folder.is_none(), "{} has no {file}", self.name);
        let partial = self.store.join(format!("{file}.partial"));
        let cannot = || {
            format!(
                "cannot download {file} of {}; HF_ENDPOINT can name a mirror, such as https://hf-mirror.com",
                self.name
            )
        };
        for tries_left in (0..TRIES).rev() {
            let had = partial.metadata().map_or(0, |meta| meta.len());
            match self.download(file, &partial, sink).await {
                // It is worth going on only if that try got somewhere.
                Err(_)
                    if tries_left > 0 && partial.metadata().is_ok_and(|meta| meta.len() > had) => {}
                done => {
                    done.with_context(cannot)?;
                    break;
                }
            }
        }
        if let Some((.., pinned)) = SHA256
            .iter()
            .find(|(model, name, _)| *model == self.name && *name == file)
            && sha256_of(partial.clone()).await? != *pinned
        {
            std::fs::remove_file(&partial)?;
            bail!(
                "{file} of {} does not have its expected checksum, and was removed; try again, or another HF_ENDPOINT",
                self.name
            );
        }
        std::fs::rename(&partial, &path)?;
        Ok(path)
    }

    async fn download(&self, file: &str, partial: &Path, sink: Sink<'_>) -> Result<()> {
        let pinned = REVISIONS.iter().find(|(name, _)| *name == self.name);
        let revision = pinned.map_or("main", |(_, commit)| commit);
        let url: Url = format!(
            "{}/{}/resolve/{revision}/{file}",
            self.hub.endpoint, self.name
        )
        .parse()
        .context("HF_ENDPOINT is not a URL")?;
        let mut output = disk::open_private(partial, OpenOptions::new().append(true))?;
        let mut done = output.metadata()?.len();
        let client = self
            .hub
            .http
            .builder(&url)?
            .read_timeout(Duration::from_secs(120))
            .no_gzip()
            .build()?;
        let request = if done > 0 {
            client.get(url).header(RANGE, format!("bytes={done}-"))
        } else {
            client.get(url)
        };
        let mut response = request.send().await.map_err(net::explain)?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
            StatusCode::OK => {
                output.set_len(0)?;
                done = 0;
            }
            status => bail!("the server answered {status}"),
        }
        let total = response.content_length().map(|rest| rest + done);
        if let Some(total) = total.filter(|total| *total > 100 << 20) {
            sink(Delta::Notice(&format!(
                "downloading {} ({} MB), once",
                self.name,
                total / 1_000_000
            )));
        }
        let mut shown_mb = 0;
        while let Some(piece) = response.chunk().await.map_err(net::explain)? {
            output
                .write_all(&piece)
                .with_context(|| format!("cannot write {}", partial.display()))?;
            done += piece.len() as u64;
            if done >> 20 > shown_mb {
                shown_mb = done >> 20;
                sink(Delta::Progress(file, done, total));
            }
        }
        Ok(output.sync_data()?)
    }
}

async fn sha256_of(path: PathBuf) -> Result<String> {
    // SAFETY: the file is ours, and the lock keeps other runs from it.
    tokio::task::spawn_blocking(|| {
        Ok(text::sha256(unsafe {
            memmap2::Mmap::map(&File::open(path)?)?
        }))
    })
    .await?
}

/// Whether `name` has the form `owner/model`.
fn is_repository(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let is_plain =
        |part: &str| !part.is_empty() && !part.starts_with('.') && part.bytes().all(is_allowed);
    name.split_once('/')
        .is_some_and(|(owner, model)| is_plain(owner) && is_plain(model))
}
