//! Settings, read once. Flags beat the environment, which beats `.env`, the folder's settings and the user's.

mod dotenv;
pub mod edit;
pub mod endpoint;
mod environment;
pub mod file;
mod options;
pub mod paths;
pub mod providers;
mod secrets;
pub mod sections;
mod sources;
pub mod trust;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub use environment::Environment;
use file::File;
pub use options::Options;
use paths::Paths;
use sections::mcp::parse_mcp_json;
use trust::{FOLDER_CONFIG, MCP_JSON, Trust};

use crate::secrets::Secrets;
use crate::types::rights::Rights;
use crate::util::disk;

/// How the names under `[models]` that `agent setup` writes begin.
pub const CHOSEN_MODEL: &str = "main";

#[derive(Clone)]
pub struct Settings {
    pub options: Options,
    pub folder: PathBuf,
    pub paths: Paths,
    pub file: File,
    pub environment: Environment,
    dotenv: dotenv::Dotenv,
    pub secrets: Arc<Secrets>,
    /// What was ignored and why, for the front end to show.
    pub notices: Vec<String>,
}

impl Settings {
    pub fn load(options: Options) -> Result<Self> {
        let environment = Environment::of_process();
        let paths = Paths::find(&environment)?;
        let given = options.folder.as_deref().unwrap_or(Path::new("."));
        let folder = given
            .canonicalize()
            .with_context(|| format!("cannot work in {}", given.display()))?;
        ensure!(
            folder.is_dir(),
            "cannot work in {}: it is not a folder",
            given.display()
        );
        let file = File::read(&paths.config_file())?;

        let mut settings = Self {
            options,
            folder,
            paths,
            file,
            environment,
            dotenv: Default::default(),
            secrets: Arc::default(),
            notices: Vec::new(),
        };
        if let Some(source) = settings.read_if_trusted(MCP_JSON)? {
            settings.file.mcp.extend(parse_mcp_json(&source)?);
        }
        if let Some(source) = settings.read_if_trusted(FOLDER_CONFIG)? {
            settings
                .file
                .overlay(File::parse(Path::new(FOLDER_CONFIG), &source)?);
        }
        settings.read_dotenv()?;
        settings.collect_secrets();
        Ok(settings)
    }

    pub fn trust(&self) -> Trust<'_> {
        Trust {
            paths: &self.paths,
            folder: &self.folder,
        }
    }

    fn read_if_trusted(&mut self, name: &str) -> Result<Option<String>> {
        let path = self.folder.join(name);
        // With AGENT_HOME in the workspace, this file may be the user's own settings, which are read already.
        if path == self.paths.config_file() {
            return Ok(None);
        }
        let Some(source) = disk::read_optional(&path)? else {
            return Ok(None);
        };
        if !self.trust().covers(name, &source) {
            self.notices.push(format!(
                "{name} is ignored until you have read it and run `agent trust`"
            ));
            return Ok(None);
        }
        Ok(Some(source))
    }

    /// The rights from flags, settings and earlier approvals in this folder.
    pub fn rights(&self) -> Result<Rights> {
        let words = self
            .options
            .allow
            .iter()
            .chain(&self.file.allow)
            .chain(self.saved_rights());
        words.map(|word| word.parse()).collect()
    }

    fn saved_rights(&self) -> &[String] {
        match self.file.folders.get(&*self.folder.to_string_lossy()) {
            Some(folder) => &folder.allow,
            None => &[],
        }
    }
}
