//! `agent sessions` and `agent trace`: the commands that read saved sessions.

pub mod saved;

use std::time::SystemTime;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use saved::{Saved, Stores};

use super::flags::Common;
use crate::session::store::{Listing, Phrase};
use crate::trace;
use crate::ui::style::Paint;
use crate::ui::{self, listings};
use crate::util::sync::filter_map_on_all_cores;
use crate::util::text;

const DEFAULT_LIMIT: usize = 50;
/// How many sessions a search reads at a time, before it looks whether it has enough.
const SEARCH_BATCH: usize = 2_048;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
struct Filter {
    /// How many to list, the newest first; 0 for all [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only those of this user of `agent serve`
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

impl Filter {
    /// The options may stand before the command or after it.
    fn or(self, other: Self) -> Self {
        Self {
            limit: self.limit.or(other.limit),
            user: self.user.or(other.user),
        }
    }
}

#[derive(Subcommand)]
enum Action {
    /// List them; the same as no command
    #[command(alias = "ls")]
    List(Filter),
    /// Print a conversation as Markdown, or with --json its records
    Show {
        /// The session [default: the last one here]
        id: Option<String>,
    },
    /// List the conversations that mention TEXT
    Search {
        #[arg(required = true)]
        text: Vec<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Remove conversations
    Rm {
        #[arg(required_unless_present = "older_than", conflicts_with = "older_than")]
        ids: Vec<String>,
        /// All of yours that were last used this long ago or more, such as 30d, 12h or 4w
        #[arg(long, value_name = "AGE", value_parser = cutoff)]
        older_than: Option<SystemTime>,
        /// Those of this user of `agent serve`, instead of yours
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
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
    let span = match age.parse::<jiff::Span>() {
        Ok(span) if !span.is_negative() => span,
        _ => bail!("write a number and a unit, such as 30d, 12h or 4w"),
    };
    let then = jiff::ZonedDateTime::now().checked_sub(span)?;
    Ok(then.timestamp().try_into()?)
}

pub fn run(flags: Flags, common: &Common) -> Result<()> {
    let stores = Stores::new(&common.settings()?);
    match flags.action {
        None => list(&stores, flags.filter, None, common),
        Some(Action::List(filter)) => list(&stores, filter.or(flags.filter), None, common),
        Some(Action::Search { text, filter }) => {
            let phrase = Phrase::new(&text.join(" "))?;
            list(&stores, filter.or(flags.filter), Some(&phrase), common)
        }
        Some(Action::Show { id }) => {
            let id = id.map(|id| with_user(id, &flags.filter.user));
            show(&stores.find(id)?, common)
        }
        Some(Action::Rm {
            ids,
            older_than,
            user,
        }) => remove(&stores, ids, older_than, user.or(flags.filter.user)),
    }
}

/// The full id of a session that was named beside `--user`.
fn with_user(id: String, user: &Option<String>) -> String {
    match user {
        Some(user) if !id.contains('/') => format!("{user}/{id}"),
        _ => id,
    }
}

fn list(stores: &Stores, filter: Filter, phrase: Option<&Phrase>, common: &Common) -> Result<()> {
    let sessions = match &filter.user {
        Some(user) => stores.of_user(Some(user))?,
        None => stores.newest_first(),
    };
    let limit = match filter.limit.unwrap_or(DEFAULT_LIMIT) {
        0 => sessions.len(),
        limit => limit.min(sessions.len()),
    };
    // One more than the limit is read, to know whether there are more.
    let batch_size = if phrase.is_some() {
        SEARCH_BATCH
    } else {
        limit + 1
    };
    let mut found = Vec::new();
    for batch in sessions.chunks(batch_size) {
        found.extend(filter_map_on_all_cores(batch, |(changed, saved)| {
            listing(*changed, saved, phrase)
        }));
        if found.len() > limit {
            found.truncate(limit);
            ui::tell(&format!(
                "these are the newest {limit}; --limit 0 lists all"
            ));
            break;
        }
    }
    listings::sessions(&found, &stores.own.folder, common.json)
}

fn listing(changed: SystemTime, saved: &Saved, phrase: Option<&Phrase>) -> Option<Listing> {
    if let Some(phrase) = phrase
        && !saved.store.mentions(&saved.name, phrase)
    {
        return None;
    }
    let mut listing = saved.store.listing(changed, saved.name.clone())?;
    listing.id = saved.id();
    Some(listing)
}

fn show(saved: &Saved, common: &Common) -> Result<()> {
    let lines = saved.store.read(&saved.name)?;
    if common.json {
        ui::print_json(&lines)
    } else {
        ui::print_markdown(&ui::transcript::markdown(&saved.id(), &lines))
    }
}

/// A served conversation is removed only if its user is named.
fn remove(
    stores: &Stores,
    ids: Vec<String>,
    older_than: Option<SystemTime>,
    user: Option<String>,
) -> Result<()> {
    let mut chosen = Vec::new();
    if let Some(cutoff) = older_than {
        for (changed, saved) in stores.of_user(user.as_deref())? {
            if changed <= cutoff {
                chosen.push(Ok(saved));
            }
        }
    }
    for id in ids {
        chosen.push(stores.exact(&with_user(id, &user)));
    }
    let mut removed = 0;
    let mut failures = Vec::new();
    for saved in chosen {
        match saved.and_then(|saved| saved.store.remove(&saved.name)) {
            Ok(()) => removed += 1,
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    ui::print(&format!("removed {}", text::count(removed, "session")))?;
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}

pub fn trace(flags: TraceFlags, common: &Common) -> Result<()> {
    let stores = Stores::new(&common.settings()?);
    let saved = stores.find(flags.id)?;
    let lines = saved.store.read(&saved.name)?;
    if let Some(step) = flags.request {
        let (url, body) = trace::request_of_step(lines, step)?;
        return print_request(&url, &String::from_utf8(body)?, common);
    }
    let turns = trace::turns(&lines);
    if common.json {
        return ui::print_json(&turns);
    }
    let mut drawn = Vec::new();
    for turn in &turns {
        drawn.push(ui::timeline::draw(turn, Paint::for_stdout(), ui::width()));
    }
    ui::write_out(&drawn.join("\n"))
}

fn print_request(url: &str, body: &str, common: &Common) -> Result<()> {
    if common.json {
        return ui::print(body);
    }
    let key_headers = if url.ends_with("/messages") {
        r#"-H "x-api-key: $MODEL_API_KEY" -H 'anthropic-version: 2023-06-01'"#
    } else {
        r#"-H "Authorization: Bearer $MODEL_API_KEY""#
    };
    let url = text::shell_quote(url);
    // The body is one line of JSON, so nothing in it can end the here-document.
    ui::print(&format!(
        "curl -N {url} {key_headers} -H 'Content-Type: application/json' -d @- <<'JSON'\n{body}\nJSON"
    ))
}
