//! The file tools. Each declares the path that it touches; the policy decides whether it may.

mod commit;
mod edit;
mod encoding;
mod list;
mod matches;
mod near_miss;
mod page;
mod paths;
mod read;
mod search;
mod seen;
mod walk;
mod write;

pub use edit::EditFile;
pub use list::ListFiles;
pub use read::ReadFile;
pub use search::SearchFiles;
pub use write::WriteFile;
