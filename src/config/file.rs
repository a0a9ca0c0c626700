//! `config.toml` and `.mcp.json`: their shape, and errors that name the place but never quote a value.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::policy::GENERAL_RIGHTS;
use crate::tool::registry::is_valid_name;
use crate::util::{template, text};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub version: Option<u32>,
    pub model: Option<String>,
    pub small_model: Option<String>,
    pub embedding_model: Option<String>,
    pub fallback: Option<Vec<String>>,
    pub allow: Vec<String>,
    pub models: BTreeMap<String, ModelEntry>,
    pub tools: BTreeMap<String, ToolEntry>,
    pub mcp: BTreeMap<String, ServerEntry>,
    pub agents: BTreeMap<String, RoleEntry>,
    /// Rights for one folder, as "always" at an approval saves them.
    pub folders: BTreeMap<String, FolderEntry>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelEntry {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key: Option<String>,
    pub name: Option<String>,
    pub api: Api,
    pub context_window: Option<usize>,
    pub price: Option<Price>,
    pub stall_timeout_s: Option<f64>,
    /// Further fields for every request, such as `temperature`.
    pub request: serde_json::Map<String, Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    Chat,
    Responses,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached: Option<f64>,
    pub output: f64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolEntry {
    pub description: String,
    /// A JSON Schema, or the short form.
    pub parameters: Option<Value>,
    pub command: Vec<String>,
    /// Secret variables that the command may see.
    pub env: Vec<String>,
    pub sandbox: bool,
    pub url: Option<String>,
    pub method: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub read_only: bool,
    pub timeout_s: Option<f64>,
    pub retries: Option<u32>,
    pub fallback: Option<String>,
}

#[derive(Clone, Default, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerEntry {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub read_only: ReadOnly,
    pub timeout_s: Option<f64>,
    /// For an OAuth server that does not register clients by itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of tool names")]
pub enum ReadOnly {
    All(bool),
    Tools(Vec<String>),
}

impl Default for ReadOnly {
    fn default() -> Self {
        Self::All(false)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoleEntry {
    pub description: Option<String>,
    pub instructions: String,
    pub model: Option<String>,
    pub tools: Option<Vec<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FolderEntry {
    pub allow: Vec<String>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        crate::util::disk::read_optional(path)?
            .map_or_else(|| Ok(Self::default()), |source| Self::parse(path, &source))
    }

    pub fn parse(path: &Path, source: &str) -> Result<Self> {
        let place = |offset: usize| {
            format!(
                "{} line {}",
                path.display(),
                source[..offset].matches('\n').count() + 1
            )
        };
        let mut file: Self = toml::from_str(source).map_err(|error| {
            anyhow!(
                "{}: {}",
                place(source.floor_char_boundary(error.span().map_or(0, |span| span.start))),
                reworded(error.message())
            )
        })?;
        ensure!(
            file.version.unwrap_or(1) == 1,
            "{} is for a newer agent; upgrade to read it",
            path.display()
        );
        let at = |table: &str, name: &str| {
            format!(
                "{}: [{table}.{name}]",
                place(source.find(&format!("{table}.{name}]")).unwrap_or(0))
            )
        };
        for (name, tool) in &mut file.tools {
            tool.check(name).with_context(|| at("tools", name))?;
        }
        for (name, server) in &file.mcp {
            server.check().with_context(|| at("mcp", name))?;
        }
        for (name, model) in &file.models {
            check_seconds(model.stall_timeout_s).with_context(|| at("models", name))?;
            ensure!(
                model.context_window.is_none_or(|w| w >= 512),
                "{}: context_window is below 512",
                at("models", name)
            );
        }
        Ok(file)
    }

    /// Lays `nearer` over these settings.
    pub fn overlay(&mut self, nearer: Self) {
        self.model = nearer.model.or(self.model.take());
        self.small_model = nearer.small_model.or(self.small_model.take());
        self.embedding_model = nearer.embedding_model.or(self.embedding_model.take());
        self.fallback = nearer.fallback.or(self.fallback.take());
        self.allow.extend(nearer.allow);
        self.models.extend(nearer.models);
        self.tools.extend(nearer.tools);
        self.mcp.extend(nearer.mcp);
        self.agents.extend(nearer.agents);
    }
}

/// serde's message with the nearest right key, and without the value that it may quote.
fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field") {
        let key = quoted.next().unwrap_or_default();
        let known: Vec<&str> = quoted.collect();
        return format!(
            "unknown key `{key}`.{} The keys here are {}",
            text::did_you_mean(key, known.clone()),
            known.join(", ")
        );
    }
    match message.rsplit_once(", expected") {
        Some((_, expected)) if message.starts_with("invalid") || message.starts_with("unknown") => {
            let plainly = match expected.trim() {
                "usize" | "u32" => "a whole number, without quotes",
                "f64" => "a number, without quotes",
                "a sequence" => r#"a list, such as ["a", "b"]"#,
                other => other,
            };
            format!("expected {plainly}")
        }
        _ => message.trim().to_owned(),
    }
}

fn check_seconds(seconds: Option<f64>) -> Result<()> {
    ensure!(
        seconds.is_none_or(|s| (0.01..1e7).contains(&s)),
        "a timeout is a number of seconds, from 0.01"
    );
    Ok(())
}

fn check_one_target(command: &[String], url: Option<&str>) -> Result<()> {
    ensure!(
        command.is_empty() != url.is_none(),
        "give either `command` or `url`"
    );
    let is_web = |url: &str| {
        ["http://", "https://", "${"]
            .iter()
            .any(|start| url.starts_with(start))
    };
    ensure!(
        url.is_none_or(is_web),
        "`url` must begin with http:// or https://"
    );
    Ok(())
}

impl ToolEntry {
    /// Also turns `parameters` into a full schema.
    fn check(&mut self, name: &str) -> Result<()> {
        ensure!(
            is_valid_name(name),
            "a tool's name is 1 to 64 of A-Z, a-z, 0-9, _ and -"
        );
        ensure!(
            !GENERAL_RIGHTS.contains(&name),
            "`{name}` is the name of a right"
        );
        ensure!(
            !self.description.trim().is_empty(),
            "add a `description`: the model chooses tools by it"
        );
        ensure!(
            self.read_only || self.retries.unwrap_or(0) == 0,
            "only a tool with `read_only = true` may be retried"
        );
        check_one_target(&self.command, self.url.as_deref())?;
        check_seconds(self.timeout_s)?;
        let mut schema = match self.parameters.take() {
            Some(Value::String(short)) => crate::util::schema::parse(&short)?,
            Some(schema @ Value::Object(_)) => schema,
            Some(_) => {
                bail!("`parameters` is a JSON Schema, or a text such as \"user_id, limit? int\"")
            }
            None => serde_json::json!({"type": "object"}),
        };
        ensure!(
            schema["type"] == "object",
            "`parameters` needs type = \"object\""
        );
        if schema["properties"].is_null() {
            schema["properties"] = serde_json::json!({});
        }
        let is_parameter = |name: &String| schema["properties"].get(name).is_some();
        let url = self.url.as_deref().unwrap_or_default();
        let host = url
            .split('/')
            .nth(2)
            .unwrap_or_default()
            .split('?')
            .next()
            .unwrap_or_default();
        let chosen = [host, self.command.first().map_or("", String::as_str)];
        ensure!(
            !chosen
                .iter()
                .any(|text| template::names(text).iter().any(is_parameter)),
            "an argument may not choose the host or the program"
        );
        if let Some(unknown) = template::names(&url.replace("${", ""))
            .into_iter()
            .find(|name| !is_parameter(name))
        {
            bail!("`url` has {{{unknown}}}, which is not among the parameters");
        }
        self.parameters = Some(schema);
        Ok(())
    }
}

impl ServerEntry {
    fn check(&self) -> Result<()> {
        check_one_target(&self.command, self.url.as_deref())?;
        check_seconds(self.timeout_s)
    }
}

/// The servers of the `.mcp.json` that other clients read too. Their own extra keys are ignored.
pub fn parse_mcp_json(source: &str) -> Result<BTreeMap<String, ServerEntry>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Server {
        command: Option<String>,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        url: Option<String>,
        headers: BTreeMap<String, String>,
        disabled: bool,
    }
    #[derive(Deserialize)]
    struct Servers {
        #[serde(rename = "mcpServers", alias = "servers")]
        servers: BTreeMap<String, Server>,
    }
    let parsed: Servers = serde_json::from_str(source).map_err(|error| {
        anyhow!(
            ".mcp.json line {}: {}",
            error.line(),
            reworded(&error.to_string())
        )
    })?;
    let entry = |(
        name,
        Server {
            command,
            args,
            env,
            url,
            headers,
            ..
        },
    ): (String, Server)| {
        let entry = ServerEntry {
            command: command.into_iter().chain(args).collect(),
            env,
            url,
            headers,
            ..Default::default()
        };
        entry
            .check()
            .with_context(|| format!(".mcp.json: the server `{name}`"))?;
        Ok((name, entry))
    };
    parsed
        .servers
        .into_iter()
        .filter(|(_, server)| !server.disabled)
        .map(entry)
        .collect()
}
