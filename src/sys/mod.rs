//! All that differs between operating systems, the sandbox aside.

pub mod files;
pub mod process;
pub mod signals;
pub mod terminal;
pub mod tree;
pub mod worker;

/// The system and the shell of commands, as a model is told them.
pub fn describe() -> &'static str {
    if cfg!(target_os = "macos") {
        "macOS, bash"
    } else {
        "Linux, bash"
    }
}
