//! The process that parses a document.

pub fn run_if_asked() {}
