//! Judges each socket of a confined command at the moment that it connects or listens.
//!
//! Unix sockets lead to Docker, D-Bus and the editor, all of which run commands outside the sandbox.
//! A seccomp filter hands those calls to bufmate, which makes them itself, on the command's own socket
//! and with a copy of the address. The kernel never reads the command's memory again, so a thread
//! that changes the address after the check gains nothing.

mod address;
mod filter;
mod own_listeners;
mod supervisor;
mod system_call;

pub use filter::{confine_unsupervised, why_unsupervised};
pub use own_listeners::OwnListeners;
pub use supervisor::Supervisor;
