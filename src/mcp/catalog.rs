//! What a server offers, and the cache that saves starting it to ask.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::handshake::Revision;
use crate::types::model::ToolSpec;
use crate::util::disk;

const FORMAT_VERSION: u32 = 2;
/// How long a catalog is believed, if its server is not used meanwhile.
const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How long a server that hung is left alone, so that not every run waits for it.
const LIFE_OF_FAILURE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Serialize, Deserialize)]
pub struct Catalog {
    /// Under the server's own names.
    pub tools: Vec<ToolSpec>,
    pub instructions: String,
    pub revision: Revision,
}

#[derive(Serialize, Deserialize)]
struct Cached {
    version: u32,
    until: Timestamp,
    /// The error is why the server hung.
    catalog: Result<Catalog, String>,
}

/// `None` if the server has to be asked.
pub fn load(file: &Path) -> Option<Result<Catalog, String>> {
    let cached: Cached = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let is_fresh = cached.version == FORMAT_VERSION && cached.until > Timestamp::now();
    is_fresh.then_some(cached.catalog)
}

pub fn save(file: &Path, catalog: Result<Catalog, String>) {
    let life = if catalog.is_ok() {
        LIFE
    } else {
        LIFE_OF_FAILURE
    };
    let cached = Cached {
        version: FORMAT_VERSION,
        until: Timestamp::now() + life,
        catalog,
    };
    if let Err(error) = disk::save_private(file, &serde_json::to_vec(&cached).unwrap_or_default()) {
        log::debug!("the next run will have to ask this MCP server again: {error:#}");
    }
}
