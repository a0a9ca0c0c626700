//! Settings, read once. Flags beat the environment, which beats `.env`, the folder's settings and the user's.
//! Nothing else reads the environment.

mod dotenv;
pub mod edit;
pub mod endpoint;
pub mod file;
pub mod paths;
pub mod providers;
pub mod trust;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use endpoint::Source;
use file::File;
use paths::Paths;
use trust::{DOTENV, FOLDER_CONFIG, MCP_JSON, Trust};

use crate::secrets::Secrets;
use crate::types::context::Limits;
use crate::util::disk;

/// How the names under `[models]` that `agent setup` writes begin.
pub const CHOSEN_MODEL: &str = "main";

/// What a caller chooses for a run. The command line's flags fill it in.
#[derive(Clone, Default)]
pub struct Options {
    /// The working folder, if not the current one.
    pub folder: Option<PathBuf>,
    /// A name under `[models]`, a model id, or `auto`.
    pub model: Option<String>,
    /// A provider's name, such as `deepseek`.
    pub provider: Option<String>,
    /// Any OpenAI-compatible endpoint.
    pub base_url: Option<String>,
    /// Use the embedded model.
    pub local: bool,
    /// Added to the system prompt.
    pub system: Option<String>,
    /// A role under `[agents]` to run as.
    pub role: Option<String>,
    /// Only these tools, or all.
    pub tools: Option<Vec<String>>,
    /// Rights granted without asking.
    pub allow: Vec<String>,
    /// Bounds on each question.
    pub limits: Limits,
    /// A JSON Schema for the answer.
    pub schema: Option<serde_json::Value>,
    /// Review the answer before giving it.
    pub reflect: bool,
    /// Go on until this command succeeds.
    pub check: Option<String>,
}

#[derive(Clone, Default)]
pub struct Environment(HashMap<String, String>);

impl Environment {
    fn of_process() -> Self {
        Self(
            std::env::vars_os()
                .filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                })
                .collect(),
        )
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub fn pairs(&self) -> Vec<(String, String)> {
        self.0.clone().into_iter().collect()
    }

    /// Fills in `${NAME}` and `${NAME:-default}`. `around` is applied to the text between them.
    pub fn expand_with(
        &self,
        text: &str,
        mut around: impl FnMut(&str) -> Result<String>,
    ) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, (reference, after))) = rest
            .split_once("${")
            .and_then(|(b, r)| Some((b, r.split_once('}')?)))
        {
            let (name, default) = reference
                .split_once(":-")
                .map_or((reference, None), |(name, default)| (name, Some(default)));
            expanded += &around(before)?;
            expanded += self.require(name).or_else(|unset| default.ok_or(unset))?;
            rest = after;
        }
        Ok(expanded + &around(rest)?)
    }

    pub(crate) fn require(&self, name: &str) -> Result<&str> {
        self.get(name)
            .with_context(|| format!("the variable {name} is not set in the environment"))
    }

    pub fn expand(&self, text: &str) -> Result<String> {
        self.expand_with(text, |plain| Ok(plain.to_owned()))
    }
}

#[derive(Clone)]
pub struct Settings {
    pub options: Options,
    pub folder: PathBuf,
    pub paths: Paths,
    pub file: File,
    pub environment: Environment,
    dotenv: Environment,
    pub secrets: Secrets,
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
        let (dotenv, secrets, notices) = Default::default();
        let mut settings = Self {
            options,
            folder,
            paths,
            file,
            environment,
            dotenv,
            secrets,
            notices,
        };
        if let Some(source) = settings.read_if_trusted(MCP_JSON)? {
            settings.file.mcp.extend(file::parse_mcp_json(&source)?);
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
        match disk::read_optional(&path)?.filter(|_| path != self.paths.config_file()) {
            Some(source) if !self.trust().covers(name, &source) => {
                self.notices.push(format!(
                    "{name} is ignored until you have read it and run `agent trust`"
                ));
                Ok(None)
            }
            source => Ok(source),
        }
    }

    fn read_dotenv(&mut self) -> Result<()> {
        let Some(source) = disk::read_optional(&self.folder.join(DOTENV))? else {
            return Ok(());
        };
        let fault;
        (self.dotenv, fault) = dotenv::parse(&source);
        self.dotenv
            .0
            .iter()
            .for_each(|(name, value)| self.secrets.add_variable(name, value));
        // With one of its lines missing, a key could go to the wrong place.
        if let Some(fault) = fault {
            self.notices
                .push(format!("{DOTENV} is ignored because of its {fault}"));
            self.dotenv = Environment::default();
        }
        let (own, folders) = (
            Source::read(&self.environment, ""),
            Source::read(&self.dotenv, ""),
        );
        let configured = self
            .file
            .model
            .as_ref()
            .is_some_and(|name| name == endpoint::LOCAL || self.file.models.contains_key(name));
        let keyed = self
            .file
            .models
            .values()
            .any(|model| model.api_key.is_some() || model.api_key_env.is_some());
        let has_own = keyed
            || own.key.is_some()
            || own.url.is_some()
            || configured
            || self.environment.keyed_provider().is_some();
        if let Some((_, variable)) = folders
            .url
            .filter(|_| has_own && !self.trust().covers(DOTENV, &source))
        {
            self.notices.push(format!(
                "{variable} in .env is ignored in favour of your own endpoint until you run `agent trust`"
            ));
            self.dotenv = Environment::default();
        }
        Ok(())
    }

    fn collect_secrets(&mut self) {
        let Self {
            secrets,
            environment,
            dotenv,
            file,
            options,
            ..
        } = self;
        options
            .base_url
            .iter()
            .for_each(|url| secrets.add_variable("", url));
        environment
            .0
            .iter()
            .for_each(|(name, value)| secrets.add_variable(name, value.trim()));
        for model in file.models.values() {
            let named = model
                .api_key_env
                .as_deref()
                .and_then(|name| environment.get(name).or(dotenv.get(name)));
            let written = model
                .api_key
                .as_deref()
                .and_then(|key| environment.expand(key).ok());
            named
                .into_iter()
                .chain(written.as_deref())
                .for_each(|key| secrets.add(key));
            secrets.add_variable("", model.base_url.as_deref().unwrap_or_default());
        }
        let of_servers = file
            .mcp
            .values()
            .flat_map(|server| server.headers.iter().chain(&server.env));
        for (name, value) in file
            .tools
            .values()
            .flat_map(|tool| &tool.headers)
            .chain(of_servers)
        {
            let value = environment.expand(value).unwrap_or_default();
            secrets.add_variable(name, value.rsplit(' ').next().unwrap_or_default());
        }
        let urls = file
            .tools
            .values()
            .map(|tool| &tool.url)
            .chain(file.mcp.values().map(|server| &server.url));
        let in_query = urls
            .flatten()
            .flat_map(|url| url.split(['?', '&']))
            .filter_map(|pair| pair.split_once('='));
        for (name, value) in in_query.filter(|(_, value)| value.starts_with("${")) {
            secrets.add_variable(name, &environment.expand(value).unwrap_or_default());
        }
        // Whatever its name, a variable that goes into a header or is handed to a script is not for the model.
        let in_headers = file
            .tools
            .values()
            .flat_map(|tool| tool.headers.values())
            .flat_map(|value| crate::util::template::names(value));
        let handed = file
            .tools
            .values()
            .flat_map(|tool| tool.env.iter().cloned());
        in_headers
            .chain(handed)
            .filter_map(|name| environment.get(&name))
            .for_each(|value| secrets.add(value));
    }

    /// Each setting that has a value, with where it came from.
    pub fn sources_of_settings(&self) -> Vec<(&'static str, String, &'static str)> {
        let (own, all) = (
            File::read(&self.paths.config_file()).unwrap_or_default(),
            &self.file,
        );
        let list = |names: Vec<&String>| {
            (!names.is_empty()).then(|| names.into_iter().cloned().collect::<Vec<_>>().join(", "))
        };
        let values = |file: &File| {
            [
                ("model", file.model.clone()),
                ("small_model", file.small_model.clone()),
                ("embedding_model", file.embedding_model.clone()),
                ("fallback", list(file.fallback.iter().flatten().collect())),
                ("allow", list(file.allow.iter().collect())),
                ("tools", list(file.tools.keys().collect())),
                ("agents", list(file.agents.keys().collect())),
            ]
        };
        let models = [
            (self.options.model.clone(), "a flag"),
            (Source::read(&self.environment, "").model, "the environment"),
            (Source::read(&self.dotenv, "").model, DOTENV),
        ];
        let mut found: Vec<_> = models
            .into_iter()
            .filter_map(|(model, source)| Some(("model", model?, source)))
            .take(1)
            .collect();
        for ((name, value), (_, own)) in values(all).into_iter().zip(values(&own)).skip(found.len())
        {
            let source = match own {
                _ if value == own => "your settings",
                Some(_) if matches!(name, "allow" | "tools" | "agents") => {
                    "your settings and the folder's"
                }
                _ => FOLDER_CONFIG,
            };
            found.extend(value.map(|value| (name, value, source)));
        }
        let saved = all
            .folders
            .get(&*self.folder.to_string_lossy())
            .and_then(|folder| list(folder.allow.iter().collect()));
        found.extend(saved.map(|rights| ("allow", rights, "approvals saved for this folder")));
        found
    }

    /// The rights from flags, settings and earlier approvals in this folder.
    pub fn rights(&self) -> crate::policy::Rights {
        let saved = self
            .file
            .folders
            .get(&*self.folder.to_string_lossy())
            .into_iter()
            .flat_map(|folder| &folder.allow);
        self.options
            .allow
            .iter()
            .chain(&self.file.allow)
            .chain(saved)
            .map(|right| right.trim().to_owned())
            .collect()
    }
}
