//! The data and traits that all layers share.

pub mod context;
pub mod effect;
pub mod event;
pub mod input;
pub mod message;
pub mod model;
pub mod outcome;
pub mod reply;
pub mod rights;
