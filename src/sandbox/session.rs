//! What the commands of one session share. Each part is made when it is first needed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;

use super::caches::Caches;
use super::scratch::Scratch;
use super::{Config, Jail};
use crate::util::sync::Locked;

pub struct Session {
    pub config: Arc<Config>,
    user: Option<String>,
    // Before `scratch` and `caches`, so that its mounts go before the folders that they are on.
    pub jail: Box<Jail>,
    pub caches: OnceLock<Caches>,
    pub scratch: OnceLock<Scratch>,
    /// Held while either of those two is made.
    making: Mutex<()>,
    pub secret_files: Mutex<Vec<PathBuf>>,
    pub kept_read_only: Mutex<Vec<PathBuf>>,
    /// The notes that the model needs to hear only once.
    told: Mutex<BTreeSet<String>>,
}

impl Session {
    pub fn new(config: Arc<Config>, user: Option<String>, jail: Jail) -> Self {
        Self {
            config,
            user,
            jail: Box::new(jail),
            caches: OnceLock::new(),
            scratch: OnceLock::new(),
            making: Mutex::default(),
            secret_files: Mutex::default(),
            kept_read_only: Mutex::default(),
            told: Mutex::default(),
        }
    }

    pub fn scratch(&self) -> Result<&Scratch> {
        let _making = self.making.locked();
        if let Some(scratch) = self.scratch.get() {
            return Ok(scratch);
        }
        let scratch = Scratch::new(self.config.workspace.scratch_parent())?;
        Ok(self.scratch.get_or_init(|| scratch))
    }

    pub fn caches(&self, can_mount: bool) -> Result<&Caches> {
        let scratch = self.scratch()?;
        let _making = self.making.locked();
        if let Some(caches) = self.caches.get() {
            return Ok(caches);
        }
        let caches = Caches::open(&self.config, self.user.as_deref(), scratch, can_mount)?;
        Ok(self.caches.get_or_init(|| caches))
    }

    pub fn is_news(&self, note: &str) -> bool {
        self.told.locked().insert(note.to_owned())
    }
}
