//! The answer checks that the user can ask for.

pub mod command;
pub mod reflect;
pub mod shape;
