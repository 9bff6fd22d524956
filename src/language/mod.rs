//! Asks language servers about the code: the editor's own, or ones that bufmate starts.

mod capacity;
mod connection;
mod definition;
mod environment;
mod helix;
pub mod left_out;
pub mod mentions;
pub mod notifications;
mod server;
mod servers;
mod session;
mod site;
mod slow_checks;
pub mod symbols;
pub mod wire;

pub use definition::{extensions_beside, installed, is_source};
pub use environment::inactive_python;
pub use server::Server;
pub use servers::{Absence, Servers, Start};
pub use session::{FilePosition, Session};
pub use slow_checks::doubt_in_editor;
