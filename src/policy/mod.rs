//! What a call may do: its effect is compared with the session's rights, and what is lacking is asked.

mod approval;
mod judge;

pub use approval::{AllowedBy, Denied, ask, permit};
pub use judge::{Verdict, access, is_read_only, judge};
