//! Asks language servers about the code: the editor's own, or ones that bufmate starts.

mod capacity;
mod connection;
mod definition;
mod helix;
pub mod mentions;
pub mod notifications;
mod server;
mod servers;
mod session;
mod site;
pub mod symbols;
pub mod wire;

pub use definition::{extensions_beside, installed, is_source};
pub use server::Server;
pub use servers::{Absence, Servers, Start};
pub use session::{FilePosition, Session};
