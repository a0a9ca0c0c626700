//! `agent memory`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use encoding_rs::Encoding;
use serde_json::json;

use super::exit::misuse;
use super::flags::Common;
use crate::documents::text::encoding_named;
use crate::memory::{Memory, Method, Query};
use crate::setup;
use crate::types::context::Context;
use crate::types::model::Delta;
use crate::ui::terminal::{Live, Terminal};
use crate::ui::{self, listings};
use crate::util::net::Http;
use crate::util::text;
use crate::workspace::real_path;

const SEARCH_RESULTS: usize = 10;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    /// Show only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Subcommand)]
enum Action {
    /// List them; the same as no command
    #[command(alias = "ls")]
    List {
        /// Show only the newest N
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Remember a fact, or whole documents
    Add {
        #[arg(required_unless_present = "files", conflicts_with = "files")]
        text: Vec<String>,
        /// Text, PDF, Word or Excel files; each is read again when it changes
        #[arg(short = 'f', long = "file", value_name = "FILE", num_args = 1..)]
        files: Vec<PathBuf>,
        /// The encoding of files that are not UTF-8, such as gbk
        #[arg(long, value_name = "NAME", value_parser = encoding_named, requires = "files")]
        encoding: Option<&'static Encoding>,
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
        /// How many to show [default: 10]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Remove memories, leaving no trace of them in the file
    Rm {
        /// The id of a memory, or a file whose passages were added
        #[arg(required = true, value_name = "ID|FILE")]
        entries: Vec<String>,
    },
}

pub async fn run(flags: Flags, common: &Common) -> Result<()> {
    let settings = common.settings()?;
    let memory = setup::extensions::open_memory(&settings, &Http::default()).map_err(misuse)?;
    let terminal = Arc::new(Terminal::new(Live::Nothing, common.verbosity()));
    let cx = Context::new(terminal.clone()).hiding(&settings.secrets);
    let sink = |news: Delta| cx.relay(news);
    match flags.action.unwrap_or(Action::List { limit: None }) {
        Action::List { limit } => {
            let limit = limit.or(flags.limit).unwrap_or(usize::MAX);
            listings::memories(&memory.newest(limit)?, common.json)
        }
        Action::Search { text, by, limit } => {
            let limit = limit.or(flags.limit).unwrap_or(SEARCH_RESULTS);
            let query = Query {
                text: &text.join(" "),
                limit,
                method: by,
                strict: false,
            };
            let found = memory.search(query, &sink).await;
            terminal.clear();
            listings::memories(&found?, common.json)
        }
        Action::Rm { entries } => {
            for entry in &entries {
                remove(&memory, entry, common)?;
            }
            Ok(())
        }
        Action::Add {
            text, files, here, ..
        } if files.is_empty() => {
            let (id, is_new) = memory.add(&text.join(" "), "user", here, &sink).await?;
            terminal.clear();
            if common.json {
                return ui::print_json(&json!({"id": id, "new": is_new}));
            }
            let what = if is_new {
                "remembered"
            } else {
                "known already"
            };
            ui::print(&format!("{what} as {id}"))
        }
        Action::Add {
            files,
            encoding,
            here,
            ..
        } => {
            for file in &files {
                let added = memory
                    .add_document(&stored_path(file, common)?, encoding, here, &sink)
                    .await?;
                terminal.clear();
                let passages = text::count(added.len(), "passage");
                let new = added.iter().filter(|passage| passage.is_new).count();
                ui::print(&format!("{}: {passages}, {new} new", file.display()))?;
            }
            Ok(())
        }
    }
}

fn remove(memory: &Memory, id_or_file: &str, common: &Common) -> Result<()> {
    if let Ok(id) = id_or_file.parse() {
        memory.remove(id)?;
        return ui::print(&format!("removed {id}"));
    }
    let removed = memory.remove_document(&stored_path(id_or_file.as_ref(), common)?)?;
    ensure!(
        removed > 0,
        "no memory is from {id_or_file}; `agent memory` lists them"
    );
    ui::print(&format!(
        "removed {} of {id_or_file}",
        text::count(removed, "passage")
    ))
}

/// The path that a document's passages are stored under.
fn stored_path(path: &Path, common: &Common) -> Result<PathBuf> {
    Ok(real_path(&std::path::absolute(common.path(path))?))
}
