//! `agent acp`.

use anyhow::{Result, bail};

use super::flags::Common;

#[derive(clap::Args)]
pub struct Flags {}

pub async fn run(_: Flags, _: &Common) -> Result<u8> {
    bail!("not built")
}
