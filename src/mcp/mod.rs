//! MCP servers as tools. What a server offers is cached, so it starts only when one of its tools is called.

mod callers;
mod catalog;
mod connection;
mod content;
mod elicit;
mod errors;
mod handshake;
mod last_words;
mod launch;
mod login_file;
mod oauth;
mod server;
mod tool;

use std::sync::Arc;

pub use oauth::login;
pub use server::Server;

use crate::tool::registry::Registry;
use crate::types::context::Context;

/// Registers the servers' tools, and returns what the servers say about using them. One that fails is warned of.
pub async fn register(servers: &[Arc<Server>], registry: &Registry, cx: &Context) -> Vec<String> {
    let catalogs =
        futures_util::future::join_all(servers.iter().map(|server| server.catalog())).await;
    let mut instructions = Vec::new();
    for (server, catalog) in servers.iter().zip(catalogs) {
        let name = server.name();
        let catalog = match catalog {
            Ok(catalog) => catalog,
            Err(error) => {
                cx.warn(&format!(
                    "going on without the MCP server {name}: {error:#}"
                ));
                continue;
            }
        };
        let taken_names = registry
            .all()
            .iter()
            .map(|entry| entry.spec.name.clone())
            .collect();
        registry.replace_from(name, tool::tools_of(server, catalog.tools, taken_names));
        if !catalog.instructions.is_empty() {
            instructions.push(format!(
                "The MCP server {name} says this of its own tools ({name}__…):\n{}",
                catalog.instructions
            ));
        }
    }
    instructions
}
