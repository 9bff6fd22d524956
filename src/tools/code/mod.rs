//! The tools that ask a language server.

pub mod diagnostics;
pub mod navigate;
pub mod rename;
pub mod server_edits;
