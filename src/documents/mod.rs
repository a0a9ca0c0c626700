//! Documents as text.

pub mod worker;
