//! `agent usage`.

use anyhow::{Result, bail};

use super::flags::Common;

#[derive(clap::Args)]
pub struct Flags {}

pub fn run(_: Flags, _: &Common) -> Result<()> {
    bail!("not built")
}
