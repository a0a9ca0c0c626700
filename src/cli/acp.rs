//! `agent acp`.

use anyhow::Result;

use super::exit::SUCCESS;
use super::flags::{Common, RunFlags};
use crate::acp;

#[derive(clap::Args)]
#[command(after_help = "Example, for Zed's settings.json:
  \"agent_servers\": {\"agent\": {\"type\": \"custom\", \"command\": \"agent\", \"args\": [\"acp\"]}}")]
pub struct Flags {
    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(flags: Flags, common: &Common) -> Result<u8> {
    let stopped_by = acp::run(flags.run.options(common)?).await?;
    Ok(stopped_by.unwrap_or(SUCCESS))
}
