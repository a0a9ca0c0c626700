//! `web_search`.
