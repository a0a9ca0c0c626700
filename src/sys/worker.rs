//! A bounded child process.
