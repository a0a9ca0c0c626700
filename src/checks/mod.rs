//! The answer checks.

pub mod arithmetic;
pub mod command;
pub mod dropped;
pub mod reflect;
pub mod shape;
