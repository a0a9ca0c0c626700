//! `agent mcp`: list servers with their health, add and remove them, log in, or be a server.

use std::sync::Arc;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::exit::misuse;
use super::flags::open_app;
use super::flags::{Common, RunFlags};
use super::tools::{Removal, Target, pairs};
use crate::config::Settings;
use crate::mcp::Server;
use crate::setup::{self, Purpose};
use crate::util::net::Http;
use crate::util::{json, text};
use crate::{serve, ui};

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

fn servers(settings: &Settings) -> Result<Vec<Arc<Server>>> {
    Ok(setup::extensions::mcp_servers(
        settings,
        &Http::default(),
        &setup::scope_config(settings, &settings.folder)?,
    ))
}

/// Starts each server and asks for its tools.
pub async fn health(settings: &Settings) -> Result<Vec<Value>> {
    let check = async |server: Arc<Server>| {
        let tools = server
            .refresh()
            .await
            .map_err(|error| settings.secrets.scrub(&format!("{error:#}")).into_owned());
        server.close().await;
        json!({"name": server.name, "ok": tools.is_ok(), "tools": tools.as_ref().ok().map(Vec::len), "error": tools.err()})
    };
    Ok(futures_util::future::join_all(servers(settings)?.into_iter().map(&check)).await)
}

pub fn describe_health(server: &Value) -> String {
    server["tools"].as_u64().map_or_else(
        || text::one_line(&json::plain(&server["error"]), 400),
        |tools| text::count(tools as usize, "tool"),
    )
}

pub async fn run(flags: Flags, common: &Common) -> Result<()> {
    let named = |name: &str, settings: &Settings| {
        Ok::<_, anyhow::Error>(
            servers(settings)?
                .into_iter()
                .find(|server| server.name == name),
        )
    };
    match flags.action {
        Some(Action::Serve(flags)) => {
            serve::mcp::run(open_app(flags.options(common)?, Purpose::Strangers, common).await?)
                .await
        }
        Some(Action::Add {
            name,
            env,
            read_only,
            target,
        }) => {
            let fields = json!({"env": pairs(&env, '=').map_err(misuse)?, "read_only": read_only});
            target
                .save("mcp", &name, fields, &common.settings()?)
                .map_err(misuse)
        }
        Some(Action::Rm(removal)) => {
            let settings = common.settings()?;
            removal.apply("mcp", &settings).map_err(misuse)?;
            named(&removal.name, &settings)?.inspect(|server| server.forget());
            Ok(())
        }
        Some(Action::Login { name }) => {
            let settings = common.settings()?;
            let server = named(&name, &settings)?
                .with_context(|| format!("there is no MCP server `{name}`"))
                .map_err(misuse)?;
            server.login(|url| open_browser(url, &settings)).await?;
            let tools = server.refresh().await?;
            server.close().await;
            ui::print(&format!(
                "logged in to {name}, which has {}",
                text::count(tools.len(), "tool")
            ))
        }
        None | Some(Action::List) => {
            let settings = common.settings()?;
            settings.notices.iter().for_each(|notice| ui::tell(notice));
            let servers = health(&settings).await?;
            let row = |server: &Value| {
                vec![
                    json::plain(&server["name"]),
                    if server["ok"] == true { "ok" } else { "failed" }.into(),
                    describe_health(server),
                ]
            };
            if common.json {
                ui::print_json(&servers)
            } else {
                ui::print_rows(
                    servers.iter().map(row).collect(),
                    "no MCP servers; `agent mcp add` adds one",
                )
            }
        }
    }
}

fn open_browser(url: &str, settings: &Settings) {
    ui::tell(&format!(
        "Log in at this address, if it does not open by itself:\n{url}"
    ));
    let opener = settings
        .environment
        .get("BROWSER")
        .unwrap_or(if cfg!(target_os = "macos") {
            "open"
        } else {
            "xdg-open"
        });
    let quiet = std::process::Stdio::null;
    let _ = tokio::process::Command::new(opener)
        .arg(url)
        .stdin(quiet())
        .stdout(quiet())
        .stderr(quiet())
        .spawn();
}
