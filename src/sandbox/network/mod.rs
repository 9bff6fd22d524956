//! What a confined command can reach over the network. Browser's relay shares `socks` and `dial`.

pub mod dial;
pub mod gate;
pub mod loopback;
pub(super) mod proxy;
pub(super) mod route;
pub mod socks;
