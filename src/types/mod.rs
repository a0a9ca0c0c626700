//! The data and traits that all layers share.

pub mod context;
pub mod event;
pub mod message;
pub mod model;
pub mod outcome;
