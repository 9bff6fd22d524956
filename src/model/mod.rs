//! Talking to models: messages, wire formats and retries.

mod client;
mod discovery;
mod failure;
mod message;
mod provider;
mod reply;
pub mod wire;

pub use client::Progress;
pub use discovery::{HOW_TO_GET_ONE, NoModel, reachable_models};
pub use failure::{Failure, FailureKind};
pub use message::*;
pub use provider::{Model, PROVIDERS};
pub use reply::{Delta, Reply, Stop};
