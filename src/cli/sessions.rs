//! `agent sessions`, `agent trace` and `agent undo`: the commands that read saved sessions.

use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};

use super::exit::misuse;
use super::flags::Common;
use crate::session::store::{Phrase, Store};
use crate::ui::style::Paint;
use crate::ui::{self, listings};
use crate::util::sync::filter_map_on_all_cores;
use crate::util::text;
use crate::{setup, trace};

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    /// How many to list, the newest first; 0 for all
    #[arg(long, value_name = "N", default_value_t = 50, global = true)]
    limit: usize,
}

#[derive(Subcommand)]
enum Action {
    /// List them; the same as no command
    #[command(alias = "ls")]
    List,
    /// Print a conversation as Markdown, or with --json its records
    Show {
        /// The session [default: the last one here]
        id: Option<String>,
    },
    /// List the conversations that mention TEXT
    Search {
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Remove conversations
    Rm {
        #[arg(required_unless_present = "older_than", conflicts_with = "older_than")]
        ids: Vec<String>,
        /// All that were last used this long ago or more, such as 30d, 12h or 4w
        #[arg(long, value_name = "AGE", value_parser = cutoff)]
        older_than: Option<SystemTime>,
    },
}

#[derive(Args)]
pub struct TraceFlags {
    /// The session [default: the last one here]
    id: Option<String>,
    /// Print the exact request of this step as a curl command, or with --json its body alone
    #[arg(long, value_name = "STEP")]
    request: Option<usize>,
}

fn cutoff(age: &str) -> Result<SystemTime> {
    let span = age
        .parse::<jiff::Span>()
        .ok()
        .filter(|span| !span.is_negative())
        .context("write a number and a unit, such as 30d, 12h or 4w")?;
    Ok(jiff::ZonedDateTime::now()
        .checked_sub(span)?
        .timestamp()
        .try_into()?)
}

pub fn store(common: &Common) -> Result<Store> {
    Ok(setup::session_store(&common.settings()?, false))
}

pub fn given_or_latest(id: Option<String>, store: &Store) -> Result<String> {
    id.or_else(|| store.latest(false))
        .context("this folder has no session; `agent sessions` lists all")
        .map_err(misuse)
}

pub fn run(flags: Flags, common: &Common) -> Result<()> {
    let store = store(common)?;
    let wanted = match flags.action {
        Some(Action::Show { id }) => return show(&given_or_latest(id, &store)?, &store, common),
        Some(Action::Rm { ids, older_than }) => return remove(&store, ids, older_than),
        Some(Action::Search { text }) => Some(Phrase::new(&text.join(" "))?),
        None | Some(Action::List) => None,
    };
    let (all, limit) = (
        store.newest_first(),
        if flags.limit == 0 {
            usize::MAX
        } else {
            flags.limit
        },
    );
    let listing = |(changed, id): &(SystemTime, String)| {
        wanted
            .as_ref()
            .is_none_or(|wanted| store.mentions(id, wanted))
            .then(|| store.listing(*changed, id.clone()))?
    };
    let batches = all.chunks(if wanted.is_some() {
        2_048
    } else {
        limit.saturating_add(1)
    });
    let mut found: Vec<_> = batches
        .flat_map(|batch| filter_map_on_all_cores(batch, listing))
        .take(limit.saturating_add(1))
        .collect();
    if found.len() > limit {
        found.truncate(limit);
        ui::tell(&format!(
            "these are the newest {limit}; --limit 0 lists all"
        ));
    }
    listings::sessions(&found, &store.folder, common.json)
}

fn show(id: &str, store: &Store, common: &Common) -> Result<()> {
    let lines = store.read(id)?;
    if common.json {
        ui::print_json(&lines)
    } else {
        ui::print_markdown(&ui::transcript::markdown(id, &lines))
    }
}

fn remove(store: &Store, mut ids: Vec<String>, older_than: Option<SystemTime>) -> Result<()> {
    if let Some(cutoff) = older_than {
        ids = store
            .newest_first()
            .into_iter()
            .filter(|(changed, _)| *changed <= cutoff)
            .map(|(_, id)| id)
            .collect();
    }
    let failures: Vec<String> = ids
        .iter()
        .filter_map(|id| store.remove(id).err())
        .map(|error| format!("{error:#}"))
        .collect();
    ui::print(&format!(
        "removed {}",
        text::count(ids.len() - failures.len(), "session")
    ))?;
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}

pub fn trace(flags: TraceFlags, common: &Common) -> Result<()> {
    let store = store(common)?;
    let lines = store.read(&given_or_latest(flags.id, &store)?)?;
    let Some(step) = flags.request else {
        let turns = trace::turns(&lines);
        let drawn = || {
            turns
                .iter()
                .map(|turn| ui::timeline::draw(turn, Paint::for_stdout(), ui::width()))
                .collect::<Vec<_>>()
        };
        return if common.json {
            ui::print_json(&turns)
        } else {
            ui::write_out(&drawn().join("\n"))
        };
    };
    let (url, body) = trace::request_of_step(lines, step)?;
    let body = String::from_utf8(body)?;
    if common.json {
        return ui::print(&body);
    }
    let headers =
        r#"-H "Authorization: Bearer $MODEL_API_KEY" -H 'Content-Type: application/json'"#;
    // The body is one line of JSON, so nothing in it can end the here-document.
    ui::print(&format!(
        "curl -N {} {headers} -d @- <<'JSON'\n{body}\nJSON",
        text::shell_quote(&url)
    ))
}
