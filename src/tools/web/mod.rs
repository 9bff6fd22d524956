//! The tools that reach the web.

pub mod browser;
pub mod web_fetch;
pub mod web_search;
