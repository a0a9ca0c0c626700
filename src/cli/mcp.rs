//! `agent mcp`: list servers with their health, add and remove them, log in, or be a server.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::exit::misuse;
use super::flags::{Common, RunFlags, open_app};
use super::tools::{Removal, Target, pairs};
use crate::config::Settings;
use crate::mcp::{self, Server};
use crate::setup::{self, Purpose};
use crate::util::net::Http;
use crate::util::{json, text};
use crate::{serve, ui};

/// A server's first start, by `npx` or `uvx`, may download it.
const FIRST_START: Duration = Duration::from_secs(300);
const LISTED_START: Duration = Duration::from_secs(45);
/// After this long, the user is told what is being waited for.
const NOTICEABLE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List them; the same as no command
    #[command(alias = "ls")]
    List,
    /// Add a server, by its command or its URL
    #[command(
        after_help = "Examples:\n  agent mcp add time -- uvx mcp-server-time\n  agent mcp add docs --url https://mcp.example/mcp"
    )]
    Add {
        name: String,
        /// A variable for the server, such as 'TOKEN=${MY_TOKEN}'; repeatable
        #[arg(long, value_name = "NAME=VALUE", conflicts_with = "url")]
        env: Vec<String>,
        /// None of its tools changes anything, so they may run unasked
        #[arg(long)]
        read_only: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Remove a server, and its login
    Rm(Removal),
    /// Log in to a server through the browser
    Login { name: String },
    /// Offer `ask` and the tools to an MCP client, over standard input and output
    Serve(Box<RunFlags>),
}

pub async fn run(flags: Flags, common: &Common) -> Result<()> {
    match flags.action {
        None | Some(Action::List) => list(common).await,
        Some(Action::Add {
            name,
            env,
            read_only,
            target,
        }) => {
            let fields = json!({"env": pairs(&env, '=').map_err(misuse)?, "read_only": read_only});
            target
                .save("mcp", &name, fields, &common.settings()?)
                .map_err(misuse)?;
            start_once(&name, &common.settings()?).await
        }
        Some(Action::Rm(removal)) => {
            let settings = common.settings()?;
            removal.apply("mcp", &settings).map_err(misuse)?;
            if let Some(server) = server_named(&removal.name, &settings)? {
                server.forget();
            }
            Ok(())
        }
        Some(Action::Login { name }) => login(&name, &common.settings()?).await,
        Some(Action::Serve(flags)) => {
            let app = open_app(flags.options(common)?, Purpose::Strangers, common).await?;
            serve::mcp::run(app).await
        }
    }
}

fn servers(settings: &Settings) -> Result<Vec<Arc<Server>>> {
    let scope_config = setup::scope_config(settings, &settings.folder)?;
    Ok(setup::extensions::mcp_servers(
        settings,
        &Http::default(),
        &scope_config,
    ))
}

fn server_named(name: &str, settings: &Settings) -> Result<Option<Arc<Server>>> {
    Ok(servers(settings)?
        .into_iter()
        .find(|server| server.name() == name))
}

/// Starts each server as a run would, and asks for its tools.
pub async fn health(settings: &Settings) -> Result<Vec<Value>> {
    check_all(Duration::ZERO, settings).await
}

async fn check_all(least_wait: Duration, settings: &Settings) -> Result<Vec<Value>> {
    let servers = servers(settings)?;
    let checks = servers
        .iter()
        .map(|server| check(server, least_wait, settings));
    Ok(futures_util::future::join_all(checks).await)
}

async fn check(server: &Server, least_wait: Duration, settings: &Settings) -> Value {
    let name = server.name();
    let limit = server.start_limit().max(least_wait);
    let mut starting = std::pin::pin!(server.refresh(limit));
    let catalog = match tokio::time::timeout(NOTICEABLE, &mut starting).await {
        Ok(catalog) => catalog,
        Err(_) => {
            ui::tell(&format!(
                "waiting up to {} s for {name}, which may be downloading itself",
                limit.as_secs()
            ));
            starting.await
        }
    };
    server.close().await;
    match catalog {
        Ok(catalog) => {
            json!({"name": name, "ok": true, "tools": catalog.tools.len(), "error": null})
        }
        Err(error) => {
            json!({"name": name, "ok": false, "tools": null, "error": settings.secrets.scrub(&format!("{error:#}"))})
        }
    }
}

pub fn describe_health(health: &Value) -> String {
    if let Some(tools) = health["tools"].as_u64() {
        return text::count(tools as usize, "tool");
    }
    // The cause is at the start of a Node trace, and at the end of a Python one.
    let error = text::without_middle(&json::plain(&health["error"]), 500, "see --json");
    text::one_line(&error, 600)
}

/// Gets a download over with, so that no run has to wait for it. A server that fails stays added.
async fn start_once(name: &str, settings: &Settings) -> Result<()> {
    // One in a folder's settings that are not trusted yet is not there, and must not run.
    let Some(server) = server_named(name, settings)? else {
        return Ok(());
    };
    let health = check(&server, FIRST_START, settings).await;
    if health["ok"] == true {
        return ui::print(&format!("{name} has {}", describe_health(&health)));
    }
    ui::tell(&format!(
        "warning: {name} does not work yet: {}",
        describe_health(&health)
    ));
    Ok(())
}

async fn list(common: &Common) -> Result<()> {
    let settings = common.settings()?;
    for notice in &settings.notices {
        ui::tell(notice);
    }
    let servers = check_all(LISTED_START, &settings).await?;
    if common.json {
        return ui::print_json(&servers);
    }
    let mut rows = Vec::new();
    for health in &servers {
        let state = if health["ok"] == true { "ok" } else { "failed" };
        rows.push(vec![
            json::plain(&health["name"]),
            state.into(),
            describe_health(health),
        ]);
    }
    ui::print_rows(rows, "no MCP servers; `agent mcp add` adds one")
}

async fn login(name: &str, settings: &Settings) -> Result<()> {
    let server = server_named(name, settings)?
        .with_context(|| format!("there is no MCP server `{name}`; `agent mcp` lists them"))
        .map_err(misuse)?;
    mcp::login(&server, |url| open_browser(url, settings)).await?;
    let catalog = server.refresh(server.start_limit()).await?;
    server.close().await;
    let tools = text::count(catalog.tools.len(), "tool");
    ui::print(&format!("logged in to {name}, which has {tools}"))
}

fn open_browser(url: &str, settings: &Settings) {
    ui::tell(&format!(
        "Log in at this address, if it does not open by itself:\n{url}"
    ));
    let usual = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    let mut opener =
        tokio::process::Command::new(settings.environment.get("BROWSER").unwrap_or(usual));
    opener
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    if let Err(error) = opener.spawn() {
        log::debug!("no browser was opened: {error}");
    }
}
