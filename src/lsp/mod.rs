//! The language server: the only module that knows LSP.

mod actions;
pub mod chat_file;
mod commands;
mod documents;
mod editor;
pub mod frames;
mod marks;
mod methods;
mod notebooks;
mod outbox;
mod presenter;
mod server;
mod transport;

pub use commands::COMMANDS;
pub use methods::METHODS;
pub use transport::serve;
