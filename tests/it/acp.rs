//! Acp.
