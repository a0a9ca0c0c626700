//! `agent init`: the keys that put `agent command` on a shell's prompt line.

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::ui;

#[derive(Args)]
#[command(after_help = "Put one of these lines in the shell's settings:
  eval \"$(agent init bash)\"
  eval \"$(agent init zsh)\"
  agent init fish | source

Then Alt-A turns the words on the prompt line into a command, and Alt-W explains why the last command failed.")]
pub struct Flags {
    /// The shell to print the keys for
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn run(flags: Flags) -> Result<()> {
    ui::write_out(match flags.shell {
        Shell::Bash => include_str!("init/bash.sh"),
        Shell::Zsh => include_str!("init/zsh.zsh"),
        Shell::Fish => include_str!("init/fish.fish"),
    })
}
