//! The language server: the only module that knows LSP.

mod actions;
mod backend;
pub mod chat_file;
mod client;
mod commands;
mod convert;
mod draft_files;
mod editor;
mod guests;
mod marks;
mod notebooks;
mod other_chats;
mod outbox;
mod presenter;
pub mod protocol;
mod redraw;
mod requests;
mod server;
mod sync;
mod transport;

pub use commands::command_names;
pub use transport::serve;
