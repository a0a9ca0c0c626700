//! All that belongs to one session beside its messages. Two sessions of one process share none of it, so an
//! approval, a scratch file or a secret's mask never passes from one user to another.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::journal::Journal;
use super::state::Update;
use super::usage::UsageLog;
use crate::sandbox::{self, Sandbox};
use crate::secrets::{Masks, Scanned, Secrets};
use crate::types::rights::{Right, Rights};
use crate::util::sync::Locked;
use crate::workspace::Workspace;
use crate::workspace::checkpoints::Checkpoints;

/// What each session of an agent starts with.
#[derive(Clone)]
pub struct ScopeConfig {
    pub(crate) user: Option<String>,
    pub(crate) rights: Rights,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) sandbox: Arc<sandbox::Config>,
    /// The agent's data folder, under which checkpoints are kept.
    pub(crate) data: Option<PathBuf>,
    /// False where the user chose to save nothing.
    pub(crate) can_undo: bool,
    pub(crate) usage_log: Option<UsageLog>,
}

impl ScopeConfig {
    /// Commands get `environment`, less its secrets. Nothing is stored, so changes cannot be undone.
    pub fn new(
        workspace: Workspace,
        rights: Rights,
        secrets: Secrets,
        environment: Vec<(String, String)>,
    ) -> Self {
        let workspace = Arc::new(workspace);
        Self {
            user: None,
            rights,
            sandbox: Arc::new(sandbox::Config::new(workspace.clone(), environment, None)),
            workspace,
            secrets: Arc::new(secrets),
            data: None,
            can_undo: false,
            usage_log: None,
        }
    }
}

/// One session's scope. Clones share everything.
#[derive(Clone)]
pub struct Scope {
    /// Who is asking, where a server has several users.
    pub user: Option<String>,
    /// When this process took the session up.
    pub started: SystemTime,
    /// Those that the session started with, and those that the user has approved since.
    rights: Arc<Mutex<Rights>>,
    /// Held while the user is asked, since one answer may settle the next question.
    pub asking: Arc<tokio::sync::Mutex<()>>,
    pub workspace: Arc<Workspace>,
    /// Runs commands, and holds the session's scratch folder and jobs.
    pub sandbox: Arc<Sandbox>,
    pub secrets: Arc<Secrets>,
    pub masks: Arc<Masks>,
    mask_salt: u64,
    pub checkpoints: Arc<Checkpoints>,
    pub usage_log: Option<UsageLog>,
    /// The log and the state, such as the plan and the files that this model has seen.
    pub journal: Journal,
}

impl Scope {
    /// Nothing is opened or started until it is used.
    pub fn new(config: &ScopeConfig, journal: Journal) -> Self {
        let mask_salt = journal.state().mask_salt.unwrap_or_else(random_salt);
        // `all` opens secret files, but their values stay masked unless `secrets` is named too.
        let reveal = config.rights.names(&Right::Secrets);
        let mut checkpoints = Checkpoints::new(config.workspace.clone(), config.data.clone());
        if !config.can_undo {
            checkpoints = checkpoints.without_saving();
        }
        Self {
            user: config.user.clone(),
            started: SystemTime::now(),
            rights: Arc::new(Mutex::new(config.rights.clone())),
            asking: Arc::default(),
            workspace: config.workspace.clone(),
            sandbox: Arc::new(Sandbox::new(config.sandbox.clone(), config.user.clone())),
            secrets: config.secrets.clone(),
            masks: Arc::new(Masks::new(config.secrets.clone(), mask_salt, reveal)),
            mask_salt,
            checkpoints: Arc::new(checkpoints),
            usage_log: config.usage_log.clone(),
            journal,
        }
    }

    /// The same scope for the sub-agent that this call starts, which has seen no file yet.
    pub fn for_sub_agent(&self, call_id: &str) -> Self {
        Self {
            journal: self.journal.for_sub_agent(call_id),
            ..self.clone()
        }
    }

    pub fn rights(&self) -> Rights {
        self.rights.locked().clone()
    }

    pub fn has(&self, right: &Right) -> bool {
        self.rights.locked().has(right)
    }

    /// Grants `rights` for the rest of the session.
    pub fn grant(&self, rights: &Rights) {
        self.rights.locked().extend(rights.iter().cloned());
    }

    pub fn revoke_all(&self) {
        *self.rights.locked() = Rights::default();
    }

    /// Masks the secrets in text that is about to enter the conversation.
    pub fn scan(&self, text: String) -> Scanned {
        self.masks.learn_files(self.sandbox.secret_files());
        let scanned = self.masks.scan(text);
        self.save_salt();
        scanned
    }

    /// `scan` for a question, whose secrets may come back in its answer.
    pub fn scan_input(&self, text: String) -> Scanned {
        let scanned = self.masks.scan_input(text);
        self.save_salt();
        scanned
    }

    /// No secret's value is saved. So a resumed session that had masked one reads the files that the model has seen
    /// again, to know those values where they stand without their names.
    pub(super) fn learn_secrets_again(&self) {
        const LARGEST_FILE: u64 = 1 << 20;
        if self.journal.state().mask_salt.is_none() {
            return;
        }
        for path in self.journal.model_state().seen_files.keys() {
            let is_small =
                fs::metadata(path).is_ok_and(|meta| meta.is_file() && meta.len() <= LARGEST_FILE);
            if is_small && let Ok(text) = fs::read_to_string(path) {
                self.masks.find(&text);
            }
        }
    }

    fn save_salt(&self) {
        if self.masks.count() > 0 {
            self.journal.update(Update::MaskSalt(self.mask_salt));
        }
    }
}

/// The standard hasher's keys come from the system's random numbers. Whoever could guess the salt could test
/// guesses of a weak password against its mask.
fn random_salt() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(())
}
