//! What files add to a conversation: `AGENTS.md`, and skills.

mod agents_md;
mod front_matter;
mod skills;
mod touched;

pub use agents_md::from_files;
pub use skills::{Skill, linked_places, skill_list, skills};
pub use touched::TouchedFolders;
