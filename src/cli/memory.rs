//! `agent memory`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};

use super::exit::misuse;
use super::flags::Common;
use crate::memory::{Method, Query};
use crate::setup;
use crate::types::context::Context;
use crate::types::model::Delta;
use crate::ui::terminal::{Live, Terminal};
use crate::ui::{self, attach, listings};
use crate::util::net::Http;
use crate::util::text;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    /// How many to show [default: 10 for a search, otherwise all]
    #[arg(long, value_name = "N", global = true)]
    limit: Option<usize>,
}

#[derive(Subcommand)]
enum Action {
    /// List them; the same as no command
    #[command(alias = "ls")]
    List,
    /// Remember a fact, or whole documents
    Add {
        #[arg(required_unless_present = "files", conflicts_with = "files")]
        text: Vec<String>,
        /// Text files, which are stored in passages
        #[arg(short = 'f', long = "file", value_name = "FILE", num_args = 1..)]
        files: Vec<PathBuf>,
        /// For this folder only
        #[arg(long)]
        here: bool,
    },
    /// Find memories by keyword and, with an embedding model, by meaning
    Search {
        #[arg(required = true)]
        text: Vec<String>,
        #[arg(long, value_enum, default_value = "both")]
        by: Method,
    },
    /// Remove memories, leaving no trace of them in the file
    Rm {
        /// The id of a memory, or a file whose passages were added
        #[arg(required = true, value_name = "ID|FILE")]
        entries: Vec<String>,
    },
}

/// The name that a document's passages are stored under.
fn source_of(path: &Path, common: &Common) -> Result<String> {
    Ok(
        crate::workspace::real_path(&std::path::absolute(common.path(path))?)
            .to_string_lossy()
            .into_owned(),
    )
}

pub async fn run(flags: Flags, common: &Common) -> Result<()> {
    let settings = common.settings()?;
    let memory = setup::extensions::open_memory(&settings, &Http::default()).map_err(misuse)?;
    let terminal = Arc::new(Terminal::new(Live::Nothing, common.verbosity()));
    let cx = Context::new(terminal.clone()).hiding(&settings.secrets);
    let sink = |news: Delta| cx.relay(news);
    match flags.action {
        None | Some(Action::List) => listings::memories(
            &memory.newest(flags.limit.unwrap_or(usize::MAX))?,
            common.json,
        ),
        Some(Action::Search { text, by }) => {
            let found = memory
                .search(
                    Query {
                        text: &text.join(" "),
                        limit: flags.limit.unwrap_or(10),
                        method: by,
                        strict: false,
                    },
                    &sink,
                )
                .await;
            terminal.clear();
            listings::memories(&found?, common.json)
        }
        Some(Action::Rm { entries }) => entries.iter().try_for_each(|entry| match entry.parse() {
            Ok(id) => memory
                .remove(id)
                .and_then(|()| ui::print(&format!("removed {id}"))),
            Err(_) => {
                let removed = memory.remove_document(&source_of(entry.as_ref(), common)?)?;
                anyhow::ensure!(
                    removed > 0,
                    "no memory is from {entry}; `agent memory` lists them"
                );
                ui::print(&format!(
                    "removed {} of {entry}",
                    text::count(removed, "passage")
                ))
            }
        }),
        Some(Action::Add { text, files, here }) if files.is_empty() => {
            let (id, is_new) = memory.add(&text.join(" "), "user", here, &sink).await?;
            terminal.clear();
            if common.json {
                return ui::print_json(&serde_json::json!({"id": id, "new": is_new}));
            }
            ui::print(&format!(
                "{} as {id}",
                if is_new {
                    "remembered"
                } else {
                    "known already"
                }
            ))
        }
        Some(Action::Add { files, here, .. }) => {
            for path in &files {
                let name = path.to_string_lossy();
                anyhow::ensure!(
                    !crate::secrets::is_secret_file(&common.path(path)),
                    "{name} holds secrets, and secrets are never stored"
                );
                let file = std::fs::File::open(common.path(path))
                    .with_context(|| format!("cannot read {name}"))?;
                let content =
                    attach::decode(attach::read_within_limit(file, &name)?, &name, &|text| {
                        terminal.notice(text)
                    })?;

                let added = memory
                    .add_document(&source_of(path, common)?, &content, here, &sink)
                    .await?;
                terminal.clear();
                let new = added.iter().filter(|(_, is_new)| *is_new).count();
                ui::print(&format!(
                    "{name}: {}, {new} new",
                    text::count(added.len(), "passage")
                ))?;
            }
            Ok(())
        }
    }
}
