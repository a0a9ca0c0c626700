//! The user's hooks.
