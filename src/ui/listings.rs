//! The listings and reports that a command and its slash command share.

use std::path::Path;

use anyhow::Result;

use crate::agent::Agent;
use crate::memory::Entry;

use crate::session::store::Listing;
use crate::util::text::one_line;

fn room(taken: usize) -> usize {
    if *super::stdout::IS_TERMINAL {
        super::width().saturating_sub(taken).max(30)
    } else {
        4_000
    }
}

pub fn tools(agent: &Agent, json: bool) -> Result<()> {
    let (entries, offered) = (
        agent.tools().all(),
        agent.tools().offer(&Default::default(), &[]),
    );
    let in_use = entries.iter().filter(|entry| {
        entry.tool.exposure() != crate::tool::Exposure::Finder || offered.contains(&entry.spec)
    });
    let specs: Vec<_> = in_use.map(|entry| entry.spec.clone()).collect();
    if json {
        return super::print_json(&specs);
    }
    let room = room(
        specs
            .iter()
            .map(|spec| spec.name.len() + 2)
            .max()
            .unwrap_or(0),
    );
    super::print_rows(
        specs
            .iter()
            .map(|spec| vec![spec.name.clone(), one_line(&spec.description, room)])
            .collect(),
        "no tools",
    )
}

pub fn sessions(listings: &[Listing], here: &Path, json: bool) -> Result<()> {
    if json {
        return super::print_json(&listings);
    }
    let zone = jiff::tz::TimeZone::system();
    let row = |listing: &Listing| {
        let updated = listing
            .updated
            .to_zoned_datetime(zone.clone())
            .strftime("%Y-%m-%d %H:%M")
            .to_string();
        let folder = if listing.folder == here {
            ".".into()
        } else {
            listing
                .folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
        };
        vec![
            listing.id.clone(),
            updated,
            one_line(&folder, 16),
            one_line(&listing.title, room(56)),
        ]
    };
    super::print_rows(listings.iter().map(row).collect(), "no sessions found")
}

pub fn memories(entries: &[Entry], json: bool) -> Result<()> {
    if json {
        return super::print_json(&entries);
    }
    let row = |entry: &Entry| {
        let source = if entry.folder.is_some() {
            format!("{} (here)", entry.source)
        } else {
            entry.source.clone()
        };
        let source = source.rsplit('/').next().unwrap_or_default();
        vec![
            entry.id.to_string(),
            entry.date.clone(),
            one_line(source, 32),
            one_line(&entry.text, room(54)),
        ]
    };
    super::print_rows(entries.iter().map(row).collect(), "no memories found")
}
