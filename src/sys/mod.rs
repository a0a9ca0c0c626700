//! All that differs between operating systems, the sandbox aside.

pub mod signals;
