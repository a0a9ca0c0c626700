//! The listings and reports that a command and its slash command share.

use std::path::Path;

use anyhow::Result;

use crate::agent::Agent;
use crate::memory::Entry;

use crate::session::store::Listing;
use crate::tool::Exposure;
use crate::util::text::one_line;

/// The columns that are left for a last column. In a pipe it is hardly ever cut.
fn room(taken: usize) -> usize {
    if *super::stdout::IS_TERMINAL {
        super::width().saturating_sub(taken).max(30)
    } else {
        4_000
    }
}

pub fn tools(agent: &Agent, json: bool) -> Result<()> {
    let offered = agent.tools().offer(&Default::default(), &[]);
    let mut specs = Vec::new();
    for entry in agent.tools().all() {
        // The tool that finds other tools is of no use while all of them are offered.
        if entry.tool.exposure() != Exposure::Finder || offered.contains(&entry.spec) {
            specs.push(entry.spec.clone());
        }
    }
    if json {
        return super::print_json(&specs);
    }
    let longest_name = specs.iter().map(|spec| spec.name.len()).max().unwrap_or(0);
    let mut rows = Vec::new();
    for spec in &specs {
        rows.push(vec![
            spec.name.clone(),
            one_line(&spec.description, room(longest_name + 2)),
        ]);
    }
    super::print_rows(rows, "no tools")
}

pub fn sessions(listings: &[Listing], here: &Path, json: bool) -> Result<()> {
    if json {
        return super::print_json(&listings);
    }
    let mut rows = Vec::new();
    for listing in listings {
        rows.push(vec![
            listing.id.clone(),
            local_time(listing, "%Y-%m-%d %H:%M"),
            folder_name(listing, here),
            one_line(&listing.title, room(56)),
        ]);
    }
    super::print_rows(rows, "no sessions found")
}

/// For picking one by its number.
pub fn numbered_sessions(listings: &[Listing], here: &Path) -> Result<()> {
    let mut rows = Vec::new();
    for (index, listing) in listings.iter().enumerate() {
        let mut title = listing.title.clone();
        if listing.folder != here {
            title = format!("[{}] {title}", folder_name(listing, here));
        }
        let updated = local_time(listing, "%m-%d %H:%M");
        rows.push(vec![
            format!("{:>2}", index + 1),
            updated,
            one_line(&title, room(17)),
        ]);
    }
    super::print_rows(rows, "there is no other conversation")
}

fn local_time(listing: &Listing, format: &str) -> String {
    let local = listing
        .updated
        .to_zoned_datetime(jiff::tz::TimeZone::system());
    local.strftime(format).to_string()
}

fn folder_name(listing: &Listing, here: &Path) -> String {
    if listing.folder == here {
        return ".".into();
    }
    one_line(
        &listing
            .folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
        16,
    )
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
