//! `agent tools`: list them, call one with no model, declare one, remove one.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Map, Value, json};

use super::exit::{DENIED, FAILURE, SUCCESS, misuse};
use super::flags::{Common, open_app};
use crate::config::trust::FOLDER_CONFIG;
use crate::config::{Options, Settings, edit};
use crate::session::Session;
use crate::setup::{App, Purpose};
use crate::sys::process::is_executable;
use crate::tools::configured::check_code_is_fixed;
use crate::types::context::Context;
use crate::types::message::CallStatus;
use crate::types::reply::ToolCall;
use crate::ui::terminal::{Live, Terminal, Verbosity};
use crate::ui::{self, listings};
use crate::util::{disk, schema, template};

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    /// Grant without asking: read, write, net, net:HOST, secrets, all, or the name of a tool or MCP server
    #[arg(long, value_name = "RIGHTS", value_delimiter = ',', global = true)]
    allow: Vec<String>,
}

#[derive(Subcommand)]
enum Action {
    /// List them; the same as no command
    #[command(alias = "ls")]
    List,
    /// Run one tool with no model, under the same permissions
    #[command(after_help = "Example:\n  agent tools call calculator '{\"expr\": \"123*456\"}'")]
    Call {
        name: String,
        /// The arguments, as a JSON object
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
    },
    /// Declare a script or an HTTP API as a tool
    #[command(after_help = "Examples:
  agent tools add get_user_balance -d \"A user's balance\" --read-only \\
    --url 'https://billing.example/users/{user_id}/balance'
  agent tools add disk_use -d \"Disk use of a folder\" -p 'path: the folder' \\
    --read-only -- du -sh -- '{path}'")]
    Add(Declaration),
    /// Remove a declared tool
    Rm(Removal),
}

#[derive(Args)]
struct Declaration {
    name: String,
    /// What it does and when to call it; the model chooses by this
    #[arg(short, long, value_name = "TEXT")]
    description: String,
    /// Such as 'user_id, limit? int: how many', or a JSON Schema [default: a string for each {placeholder}; with this given, other braces stay as they are]
    #[arg(short, long, alias = "params", value_name = "FIELDS")]
    parameters: Option<String>,
    /// The HTTP method [default: GET]
    #[arg(long, requires = "url")]
    method: Option<String>,
    /// It changes nothing, so it may run unasked, beside other calls, and be retried
    #[arg(long)]
    read_only: bool,
    /// Run the command inside the sandbox
    #[arg(long, conflicts_with = "url")]
    sandbox: bool,
    /// [default: 30]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// A secret variable that the command may see; repeatable
    #[arg(long, value_name = "NAME", conflicts_with = "url")]
    env: Vec<String>,
    #[command(flatten)]
    target: Target,
}

/// Where a tool or an MCP server is, and which settings it is saved in.
#[derive(Args)]
pub struct Target {
    /// The URL
    #[arg(long, required_unless_present = "command", conflicts_with = "command")]
    url: Option<String>,
    /// Such as 'Authorization: Bearer ${TOKEN}'; repeatable
    #[arg(short = 'H', long = "header", value_name = "HEADER", requires = "url")]
    headers: Vec<String>,
    /// Save it in this folder's .agent/config.toml, not in your own settings
    #[arg(long)]
    here: bool,
    /// The program and its arguments; no shell is involved
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Args)]
pub struct Removal {
    pub name: String,
    /// From this folder's .agent/config.toml, not from your own settings
    #[arg(long)]
    here: bool,
}

/// `NAME<separator>VALUE` words as a JSON object.
pub fn pairs(words: &[String], separator: char) -> Result<Value> {
    let mut pairs = Map::new();
    for word in words {
        let (name, value) = word
            .split_once(separator)
            .with_context(|| format!("write it as NAME{separator}VALUE"))?;
        pairs.insert(name.trim().to_owned(), value.trim().into());
    }
    Ok(pairs.into())
}

fn check_program(program: &str, settings: &Settings) -> Result<()> {
    // These are filled in only when it runs.
    if program.starts_with(['~', '$']) {
        return Ok(());
    }
    if program.contains('/') {
        let path = settings.folder.join(program);
        ensure!(path.exists(), "cannot find {program}");
        ensure!(
            is_executable(&path),
            "{program} cannot be run; `chmod +x` makes it so"
        );
        return Ok(());
    }
    let mut folders = std::env::split_paths(settings.environment.get("PATH").unwrap_or_default());
    // Only a warning, since it may be installed later.
    if !folders.any(|folder| is_executable(&folder.join(program))) {
        ui::tell(&format!(
            "warning: `{program}` is not on the PATH. No shell reads it, so each word stands apart"
        ));
    }
    Ok(())
}

impl Target {
    /// Writes `[section.name]` with `fields` and this target.
    pub fn save(
        mut self,
        section: &str,
        name: &str,
        mut fields: Value,
        settings: &Settings,
    ) -> Result<()> {
        if let Some(program) = self.command.first() {
            check_program(program, settings)?;
        }
        // The user's own settings are used from any folder.
        if !self.here {
            for word in &mut self.command {
                let file = settings.folder.join(&*word);
                if word.contains(['/', '.']) && file.is_file() {
                    *word = std::path::absolute(file)?.to_string_lossy().into_owned();
                }
            }
        }
        fields["command"] = self.command.into();
        fields["url"] = self.url.into();
        fields["headers"] = pairs(&self.headers, ':')?;
        let file = settings.edit(self.here, |document| {
            let entries = edit::section(document, section)?;
            ensure!(
                !entries.contains_key(name),
                "`{name}` is there already; `agent {section} rm {name}` removes it"
            );
            entries.insert(name, edit::table(&fields));
            Ok(())
        })?;
        if self.here
            && disk::read_optional(&file)?
                .is_some_and(|saved| !settings.trust().covers(FOLDER_CONFIG, &saved))
        {
            ui::tell(
                "That file has other content, so it counts only once you have read it and run `agent trust`.",
            );
        }
        ui::print(&format!("added {name} to {}", file.display()))
    }

    /// The names in braces. Other braces are the command's own, as in `awk '{print $1}'`.
    fn placeholders(&self) -> Vec<String> {
        let mut names = Vec::new();
        for text in self.command.iter().chain(&self.url).chain(&self.headers) {
            names.extend(template::names(&text.replace("${", "")));
        }
        names.retain(|name| {
            name.chars()
                .all(|c| c.is_alphanumeric() || "_-.".contains(c))
        });
        names.sort();
        names.dedup();
        names
    }
}

impl Removal {
    pub fn apply(&self, section: &str, settings: &Settings) -> Result<()> {
        let other_place = if self.here {
            "leave out --here"
        } else {
            "try --here"
        };
        let file = settings.edit(self.here, |document| {
            let removed = edit::section(document, section)?.remove(&self.name);
            ensure!(
                removed.is_some(),
                "these settings have no [{section}.{}]; {other_place}",
                self.name
            );
            Ok(())
        })?;
        ui::print(&format!("removed {} from {}", self.name, file.display()))
    }
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let options = Options {
        allow: flags.allow,
        ..common.options()
    };
    match flags.action {
        Some(Action::Call { name, arguments }) => {
            return call(ToolCall::parse("", &name, &arguments), options, common).await;
        }
        Some(Action::Add(declaration)) => add(declaration, &options, common.settings()?)
            .await
            .map_err(misuse)?,
        Some(Action::Rm(removal)) => removal
            .apply("tools", &common.settings()?)
            .map_err(misuse)?,
        None | Some(Action::List) => {
            let app = open_app(options, Purpose::Tools, common).await?;
            app.close().await;
            listings::tools(&app.agent, common.json)?;
        }
    }
    Ok(SUCCESS)
}

async fn add(tool: Declaration, options: &Options, settings: Settings) -> Result<()> {
    ensure!(
        options.allow.is_empty(),
        "--allow lasts for one run; use --read-only, or `allow` in the settings"
    );
    let mut bare = settings.clone();
    bare.file = Default::default();
    let built_in = App::new(bare, Purpose::Tools, &Context::default())
        .await?
        .agent;
    ensure!(
        built_in.tools().get(&tool.name).is_none(),
        "`{}` is a built-in tool; choose another name",
        tool.name
    );

    let written = tool
        .parameters
        .unwrap_or_else(|| tool.target.placeholders().join(", "));
    let mut full_schema = Value::Null;
    if !written.is_empty() {
        full_schema = schema::parse(&written).context("--parameters")?;
    }
    check_code_is_fixed(&tool.target.command, |name| {
        full_schema["properties"].get(name).is_some()
    })?;
    // The short form is saved as it was written, for the user to edit.
    let is_short = !written.is_empty() && !written.trim_start().starts_with('{');
    let parameters = if is_short {
        written.into()
    } else {
        full_schema
    };
    let fields = json!({
        "description": tool.description,
        "parameters": parameters,
        "method": tool.method,
        "env": tool.env,
        "read_only": tool.read_only,
        "sandbox": tool.sandbox,
        "timeout_s": tool.timeout,
    });
    tool.target.save("tools", &tool.name, fields, &settings)
}

async fn call(call: ToolCall, options: Options, common: &Common) -> Result<u8> {
    let app = open_app(options, Purpose::Tools, common).await?;
    let terminal = Terminal::new(Live::Nothing, Verbosity::Quiet);
    terminal.settings.get_or_init(|| app.settings.clone());
    let cx = Context::new(Arc::new(terminal));
    let mut session = Session::default();
    // The user typed these arguments, so a URL among them may be fetched.
    for (_, argument) in call.arguments.as_object().into_iter().flatten() {
        session
            .journal
            .allow_urls_in(argument.as_str().unwrap_or_default());
    }
    let result = app
        .agent
        .call_tool(call, &app.agent.scope(&mut session), &cx)
        .await;
    app.close().await;
    match result.status {
        _ if common.json => ui::print_json(&result)?,
        CallStatus::Ok => ui::print(&result.text)?,
        CallStatus::Error => ui::error(result.text.trim_start_matches("Error: ")),
        CallStatus::Denied => {}
    }
    Ok(match result.status {
        CallStatus::Ok => SUCCESS,
        CallStatus::Error => FAILURE,
        CallStatus::Denied => DENIED,
    })
}
