//! `agent trust`.

use anyhow::Result;

use super::flags::Common;
use crate::config::sections::mcp::parse_mcp_json;
use crate::config::trust::{DOTENV, FOLDER_CONFIG, MCP_JSON};
use crate::config::{Settings, file};
use crate::ui;
use crate::util::disk;

pub fn run(revoke: bool, common: &Common) -> Result<()> {
    let settings: Settings = common.settings()?;
    if revoke {
        settings.trust().revoke()?;
        if settings
            .file
            .folders
            .contains_key(&*settings.folder.to_string_lossy())
        {
            settings.save_folder_rights(Vec::clear)?;
        }
        return ui::print(&format!(
            "{} is not trusted, and has no saved rights",
            settings.folder.display()
        ));
    }
    let mut report = Vec::new();
    for name in [DOTENV, FOLDER_CONFIG, MCP_JSON] {
        let Some(content) = disk::read_optional(&settings.folder.join(name))? else {
            continue;
        };
        // A file that cannot be read would stop every command here once it counts.
        match name {
            FOLDER_CONFIG => {
                drop(file::File::parse(name.as_ref(), &content).map_err(super::exit::misuse)?)
            }
            MCP_JSON => drop(parse_mcp_json(&content).map_err(super::exit::misuse)?),
            _ => {}
        }
        settings.trust().accept(name, &content)?;
        report.push(format!("trusted {name}, until it changes"));
    }
    ui::print(&if report.is_empty() {
        format!("nothing to trust: there is no {DOTENV}, {FOLDER_CONFIG} or {MCP_JSON} here")
    } else {
        report.join("\n")
    })
}
