//! A server's entry in the settings, with all else that it takes to start it or reach it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};

use crate::config::Environment;
use crate::config::sections::mcp::ServerEntry;
use crate::sandbox::{self, Process, Sandbox};
use crate::util::net::Http;
use crate::util::text;

pub struct Launch {
    pub name: String,
    pub entry: ServerEntry,
    pub environment: Environment,
    pub http: Http,
    /// It only picks the variables that a server gets. Servers run outside the sandbox.
    pub sandbox: Sandbox,
    pub workspace: PathBuf,
    /// Where tool lists and logins are kept.
    pub data: PathBuf,
}

impl Launch {
    pub fn expand(&self, value: &str) -> Result<String> {
        if self.entry.literal {
            return Ok(value.to_owned());
        }
        self.environment.expand(value)
    }

    pub fn url(&self) -> Result<Url> {
        let url = self
            .entry
            .url
            .as_ref()
            .context("only a server with a URL has a login")?;
        self.expand(url)?.parse().context("its url is not valid")
    }

    pub fn headers(&self) -> Result<HashMap<HeaderName, HeaderValue>> {
        let mut headers = HashMap::new();
        for (name, value) in &self.entry.headers {
            let invalid = || format!("its header {name} is not valid");
            let value = self.expand(value)?.parse().with_context(invalid)?;
            headers.insert(name.parse().with_context(invalid)?, value);
        }
        Ok(headers)
    }

    pub fn spawn(&self) -> Result<Process> {
        let words: Result<Vec<String>> = self
            .entry
            .command
            .iter()
            .map(|word| self.expand(word))
            .collect();
        let mut command = self.sandbox.command(&words?, false);
        for (name, value) in &self.entry.env {
            command.env(name, self.expand(value)?);
        }
        if let Some(cwd) = &self.entry.cwd {
            let folder = self.workspace.join(self.expand(cwd)?);
            ensure!(
                folder.is_dir(),
                "its cwd, {}, is not a folder",
                folder.display()
            );
            command.current_dir(folder);
        }
        command.stdin(Stdio::piped());
        sandbox::spawn_unconfined(command)
    }

    /// Named by all that could make it another server, so that a change of settings lists its tools again.
    pub fn catalog_file(&self) -> PathBuf {
        let ServerEntry {
            command,
            url,
            cwd,
            env,
            headers,
            ..
        } = &self.entry;
        let mut identity = vec![self.name.clone()];
        // Relative words in a command can mean another server in another folder.
        if url.is_none() {
            identity.push(self.workspace.display().to_string());
        }
        let pairs = |map: &BTreeMap<String, String>| {
            Vec::from_iter(map.iter().map(|(name, value)| format!("{name}={value}")))
        };
        for word in command
            .iter()
            .chain(url)
            .chain(cwd)
            .chain(&pairs(env))
            .chain(&pairs(headers))
        {
            identity.push(self.expand(word).unwrap_or_default());
        }
        self.data.join(format!(
            "{}.tools.json",
            text::fingerprint(identity.join("\n"))
        ))
    }

    /// Named by the URL, since a token must not follow a name to another server.
    pub fn login_file(&self) -> PathBuf {
        let url = self.expand(self.entry.url.as_deref().unwrap_or_default());
        self.data.join(format!(
            "{}.login.json",
            text::fingerprint(url.unwrap_or_default())
        ))
    }
}
