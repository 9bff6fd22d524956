//! What a confined command can reach over the network.

pub mod loopback;
